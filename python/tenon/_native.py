"""The packed functions of libtenon.so, and how Python's other objects cross to them."""

import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import ml_dtypes
import numpy as np

from tenon import _bridge
from tenon._errors import make_error

# DLPack's numbers for devices and for CUDA's streams.
HOST, CUDA = (1, 0), 2
LEGACY_STREAM, NO_STREAM = 1, -1

public: Any = SimpleNamespace(
    **_bridge.load_module(str(Path(__file__).resolve().parent / "lib/libtenon.so.1"))
)
private: Any = SimpleNamespace(**public._private())


def dtype_named(name: str) -> np.dtype[Any]:
    return np.dtype(getattr(ml_dtypes, name, name))


def import_dlpack(array: Any) -> Any:
    """Runs follow CUDA's legacy default stream, so a producer is asked to order its work there."""
    is_on_cuda = hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] == CUDA
    request = {"stream": LEGACY_STREAM} if is_on_cuda else {}
    try:
        capsule = array.__dlpack__(max_version=(1, 0), **request)
    except TypeError:  # The producer is from before DLPack 1.0.
        capsule = array.__dlpack__(**request)
    return _bridge.from_capsule(capsule)


def _from_numpy(array: np.ndarray[Any, Any]) -> Any:
    """For the arrays that a buffer cannot describe as they are."""
    dtype = array.dtype
    if dtype.kind in "biuf" and dtype.char in "?bhilqBHILQefd":
        return array.astype(dtype.newbyteorder("="), order="C")
    if not hasattr(ml_dtypes, dtype.name):
        raise make_error("TypeError", f"arrays of {dtype} are not supported")
    # Tenon keeps a narrow integer with its sign in the whole byte.
    is_signed_integer = dtype.name.startswith("int")
    bits = array.astype(np.int8) if is_signed_integer else array.view(f"u{dtype.itemsize}")
    return private.reinterpret(bits, dtype.name)


def coerce(value: Any) -> Any:
    """Something that can cross in place of `value`; or, for a callable, itself."""
    if hasattr(type(value), "__tenon__"):
        return value.__tenon__()
    if isinstance(value, np.ndarray | np.generic):
        return _from_numpy(np.asarray(value))
    if hasattr(value, "__dlpack__"):
        return import_dlpack(value)
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, float):
        return float(value)
    if callable(value):
        return value
    raise make_error("TypeError", f"a {type(value).__name__} cannot be passed to Tenon")


def register(classes: dict[str, type]) -> None:
    """Says which class stands for each kind of packed object."""
    _bridge.configure({"function": _bridge.Function, **classes}, coerce, make_error)
    # Python handles signals whenever it enters a function, so this lets Ctrl-C stop a run.
    private.set_interrupt(lambda: None)
