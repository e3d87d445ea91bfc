"""Whether this thread is tracing, and where in the user's code it is."""

import contextlib
import functools
import linecache
import os
import sys
import threading
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any, ParamSpec, Protocol, TypeVar

import numpy as np

from tenon._errors import TraceError
from tenon._native import private

PACKAGE = os.path.dirname(__file__) + os.sep

_NOT_THE_USERS = (PACKAGE, "<frozen", contextlib.__file__, os.path.dirname(np.__file__) + os.sep)

P = ParamSpec("P")
R = TypeVar("R")


class Trace(Protocol):
    """What an array asks of the trace that it belongs to."""

    def specialise_scalar(self, array: Any) -> Any: ...


class _Context(threading.local):
    tracer: Trace | None = None


class _Services:
    """What arrays need of the modules that are built on them. The package sets it on import."""

    numpy: ModuleType
    compile_eagerly: Callable[..., Any]


context = _Context()
services = _Services()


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
    eager: Any = None

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        nonlocal eager
        if context.tracer is not None:
            file, line = user_place()
            private.set_label(f"{os.path.basename(file)}:{line}")
            return function(*args, **kwargs)
        if eager is None:
            eager = services.compile_eagerly(function)
        result: R = eager(*args, **kwargs)
        return result

    return call
