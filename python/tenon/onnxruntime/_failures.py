"""Errors under ONNX Runtime's names. Each is also a `tenon.Error`."""

import functools
import sys

from tenon._errors import Error

MODULE = "onnxruntime.capi.onnxruntime_pybind11_state"
NAMES = [
    "Fail",
    "InvalidArgument",
    "InvalidGraph",
    "InvalidProtobuf",
    "NoSuchFile",
    "NotImplemented",
    "RuntimeException",
]
CLASSES = {name: type(name, (Error,), {"__module__": MODULE}) for name in NAMES}


@functools.cache
def _as_both(ours: type, theirs: type) -> type:
    return ours if ours is theirs else type(ours.__name__, (ours, theirs), {"__module__": MODULE})


def failure(name: str, message: object) -> Exception:
    """The caller may be catching the class of the real package."""
    theirs = getattr(sys.modules.get(MODULE), name, CLASSES[name])
    error: Exception = _as_both(CLASSES[name], theirs)(str(message))
    return error


def refusal(what: str, way_out: str) -> Exception:
    return failure("NotImplemented", f"Tenon does not support {what}\n  {way_out}")
