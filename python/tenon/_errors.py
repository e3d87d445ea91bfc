"""The exceptions."""

import builtins
import functools


class Error(Exception):
    """Every failure. One that Python has a name for, such as TypeError, is also that."""

    def __str__(self) -> str:
        return Exception.__str__(self)  # KeyError's own would quote the message.


class ModelError(Error):
    """A program cannot be read, compiled, or run on these inputs."""


class StateError(Error):
    """A checkpoint or a saved state does not fit."""


class TraceError(Error):
    """A function does something that cannot be captured."""


@functools.cache
def _class_for(kind: str) -> type[Error]:
    for own in (ModelError, StateError, TraceError):
        if kind == own.__name__:
            return own
    builtin = getattr(builtins, kind, None)
    is_known = isinstance(builtin, type) and issubclass(builtin, Exception)
    bases = (Error, builtin) if is_known and builtin is not Exception else (Error,)
    members = {"__module__": "tenon", "__reduce__": lambda self: (make_error, (kind, str(self)))}
    return type(kind, bases, members)  # type: ignore[arg-type]


def make_error(kind: str, message: str) -> Error:
    return _class_for(kind)(message)


for _class in (Error, ModelError, StateError, TraceError):
    _class.__module__ = "tenon"
