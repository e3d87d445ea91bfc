"""Compiling Python functions."""

import functools
import os
import types
from collections.abc import Callable
from typing import Any, overload

from tenon._context import context, refusal
from tenon._native import private
from tenon._tracing.global_guards import guarding_globals
from tenon._tracing.replay import Replay
from tenon._tracing.script import MISS
from tenon._tracing.tracer import Tracer, Wrapper, current_tracer

_KEPT = 64


@functools.lru_cache(1)
def _default_pipeline(plugin_path: str | None) -> Any:
    return private.pipeline(None)


def pipeline_for(options: dict[str, Any]) -> Any:
    return (
        private.pipeline(options)
        if options
        else _default_pipeline(os.environ.get("TENON_PLUGIN_PATH"))
    )


class Jit(Wrapper):
    """A compiled function. `trace_count` says how often it has been traced."""

    trace_count: int

    def __init__(
        self, function: Callable[..., Any], options: dict[str, Any], is_eager: bool = False
    ) -> None:
        functools.update_wrapper(self, function, updated=())
        self._function, self._options, self._is_eager = function, options, is_eager
        self._scripts: list[Callable[..., Any]] = []
        self.trace_count = 0

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self._function
        if context.tracer is not None:
            return current_tracer().wrap_constant(function)(*args, **kwargs)
        for script in self._scripts:
            result = script(function, args, kwargs)
            if result is not MISS:
                return result
        script = self._trace(args, kwargs)
        self._scripts = [script, *self._scripts[: _KEPT - 1]]
        result = script(function, args, kwargs)
        if result is MISS:
            raise refusal(
                "something that the function read was changed while it was traced",
                "change it in the function itself, not in a constructor, a method of a new object "
                "or a decorated helper",
            )
        return result

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _wrap_functions(self, tracer: Tracer, variable: str) -> Callable[..., Any]:
        function: Callable[..., Any] = tracer.wrap(self._function, f"{variable}._function")
        return functools.partial(function)

    def _trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Callable[..., Any]:
        self.trace_count += 1
        tracer = Tracer()
        script, replay, returned = tracer.script, Replay(tracer), []

        def record() -> Any:
            with tracer.active():
                function = tracer.wrap(self._function, "function")
                script.guard(
                    f"tuple(kwargs) == {script.constant(tuple(kwargs))}" if kwargs else "not kwargs"
                )
                named = {
                    key: tracer.wrap(kwargs[key], f"kwargs[{script.constant(key)}]")
                    for key in kwargs
                }
                with guarding_globals(tracer):
                    result = function(*tracer.wrap(args, "args"), **named)
                returned.append(replay.variable(result))
                for container in tracer.changed():
                    replay.commit(container)
                tracer.guard_distinctness()
                return replay.outputs, []

        run = self._compile(record)
        return script.finish(run, returned[0])

    def _compile(self, record: Callable[[], Any]) -> Callable[..., Any]:
        run: Callable[..., Any] = private.record_function(
            pipeline_for(self._options), record, self._is_eager
        )
        return run


@overload
def jit(function: Callable[..., Any], /, **options: Any) -> Jit: ...
@overload
def jit(**options: Any) -> Callable[[Callable[..., Any]], Jit]: ...
def jit(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compiles a function of arrays, refs, numbers and containers. The options are those of `load`.

    Its changes to refs, to the dicts, lists and attributes that it reaches, and to its globals and
    closure, happen in every call: all of them, or after a failure none.
    """
    return functools.partial(Jit, options=options) if function is None else Jit(function, options)


def compile_eagerly(function: Callable[..., Any]) -> Jit:
    """For an operation that is called outside any trace. It keeps no large buffer between calls."""
    return Jit(function, {}, is_eager=True)
