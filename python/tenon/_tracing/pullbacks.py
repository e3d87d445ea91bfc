"""`vjp` outside `jit`. The function runs once, and its pullback uses copies of what it read."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from tenon import numpy
from tenon._arrays import Ref, Tensor
from tenon._native import private
from tenon._tracing.jit import Jit, pipeline_for
from tenon._tracing.tracer import current_tracer
from tenon._tracing.trees import Tree

Function = Callable[..., Any]


def _copy(argument: Any) -> Any:
    if isinstance(argument, Ref):
        return argument[...]
    return argument if type(argument) in (int, float) else Tensor(argument)


class _Recorded(Jit):
    """One program for both passes. Its last arguments are the cotangents, and its first results
    the gradients."""

    def __init__(self, vjp: Function) -> None:
        super().__init__(lambda *arguments: self._both_passes(vjp, *arguments), {})
        self._zeros: list[np.ndarray[Any, Any]] = []
        self._positions: list[int] = []

    def _both_passes(self, vjp: Function, *arguments: Any) -> Any:
        tracer = current_tracer()
        result, back = vjp(*arguments)
        form, cotangents = Tree(result, has_refs=True), []
        for leaf in form.leaves:
            self._zeros.append(np.zeros([int(size) for size in leaf.shape], leaf.dtype))
            self._positions.append(len(tracer.script.arguments))
            source = tracer.script.constant(self._zeros[-1])
            cotangents.append(tracer.add_argument(self._zeros[-1], source))
        return Tree(back(form.rebuild(cotangents))).leaves, result

    def _compile(self, record: Function) -> Function:
        run, self._inline = private.record_to_repeat(pipeline_for({}), record)

        def run_and_keep(*arguments: Any) -> Any:
            self.copies = tuple(map(_copy, arguments))
            return run(*arguments)

        return run_and_keep

    def pull_back(self, primals: Tree, result: Tree, copies: Any, cotangent: Any) -> Any:
        given = result.leaves_of(cotangent, "the cotangent differs from the result")
        arguments = [
            x if isinstance(x, int | float) else numpy.reshape(x, [int(size) for size in x.shape])
            for x in copies
        ]
        for position, zeros, x in zip(self._positions, self._zeros, given, strict=True):
            arguments[position] = numpy.full(zeros.shape, x, zeros.dtype)
        return primals.rebuild(self._inline(arguments))


def eager_vjp(vjp: Function, function: Function, primals: Any) -> tuple[Any, Function]:
    recorded = _Recorded(vjp)
    result = recorded(function, *primals)[1]
    forms = Tree(primals, has_refs=True), Tree(result, has_refs=True)
    pull_back = Jit(lambda *arguments: recorded.pull_back(*forms, *arguments), {})
    return result, functools.partial(pull_back, recorded.copies)
