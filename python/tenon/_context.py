"""Whether this thread is tracing, and where in the user's code it is."""

import contextlib
import functools
import linecache
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType
from typing import TYPE_CHECKING, Any, ParamSpec, TypeVar

import numpy as np

from tenon._errors import TraceError
from tenon._native import private

if TYPE_CHECKING:
    from tenon._tracer import Tracer

PACKAGE = os.path.dirname(__file__) + os.sep

_NOT_THE_USERS = (PACKAGE, "<frozen", contextlib.__file__, os.path.dirname(np.__file__) + os.sep)

P = ParamSpec("P")
R = TypeVar("R")


class _Context(threading.local):
    tracer: "Tracer | None" = None


context = _Context()


def user_place() -> tuple[str, int]:
    """The file and the line of the user's innermost frame."""
    frame: FrameType | None = sys._getframe(1)
    while frame and frame.f_code.co_filename.startswith(_NOT_THE_USERS):
        frame = frame.f_back
    return (frame.f_code.co_filename, frame.f_lineno) if frame else ("?", 0)


def refusal(problem: str, way_out: str) -> TraceError:
    file, line = user_place()
    text = linecache.getline(file, line).strip()
    return TraceError(f"{file}:{line}: {problem}\n" + f"    {text}\n" * bool(text) + f"  {way_out}")


def leak() -> TraceError:
    return refusal(
        "a traced value has leaked from the function that made it",
        "return it, or store it in a Ref or in a dict, list or attribute of an argument",
    )


def operation(function: Callable[P, R]) -> Callable[P, R]:
    """Under a trace, the result records `function`. Elsewhere it compiles and runs it at once."""
    at_once: Any = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal at_once
        if context.tracer is not None:
            file, line = user_place()
            private.set_label(f"{os.path.basename(file)}:{line}")
            return function(*args, **kwargs)
        if at_once is None:
            from tenon._jit import Jit  # It is built on the operations.

            at_once = Jit(function, {})
        result: R = at_once(*args, **kwargs)
        return result

    return call
