"""Guards on the globals of the user's functions that run without a shadow.

A constructor, a method of a new object and a function under a library's decorator are called by
code that no proxy sees. What they read must stay as it was, so a change of theirs is refused.
"""

import contextlib
import dis
import functools
import sys
import types
from collections.abc import Iterator
from typing import Any

import numpy as np

from tenon._context import PACKAGE
from tenon._tracing.script import ABSENT
from tenon._tracing.shadows import Globals
from tenon._tracing.tracer import Tracer


@functools.lru_cache(1024)
def _globals_named(code: types.CodeType) -> frozenset[str]:
    instructions = dis.get_instructions(code)
    return frozenset(each.argval for each in instructions if each.opname.endswith("_GLOBAL"))


def _contents(value: Any) -> Any:
    """An immutable copy of the outermost level."""
    if type(value) is np.ndarray:
        return value.dtype.str, value.shape, value.tobytes()
    if type(value) is dict:
        return tuple(value.items())
    return tuple(value) if type(value) is list else value


@contextlib.contextmanager
def guarding_globals(tracer: Tracer) -> Iterator[None]:
    seen: set[types.CodeType] = set()
    script = tracer.script

    def on_event(frame: types.FrameType, event: str, _: Any) -> None:
        code, namespace = frame.f_code, frame.f_globals
        if event != "call" or code.co_filename.startswith(PACKAGE) or code in seen:
            return
        if isinstance(namespace, Globals):
            return
        seen.add(code)
        if "__name__" in namespace and tracer.ownership.owns_module(namespace["__name__"]):
            for name in sorted(_globals_named(code)):
                source = f"{script.constant(namespace)}.get({script.constant(name)}, ABSENT)"
                now = _contents(namespace.get(name, ABSENT))
                script.guard_equal(f"{script.constant(_contents)}({source})", now)

    if sys.getprofile() is not None:  # A profiler, or an enclosing trace, has the only hook.
        yield
        return
    sys.setprofile(on_event)
    try:
        yield
    finally:
        sys.setprofile(None)
