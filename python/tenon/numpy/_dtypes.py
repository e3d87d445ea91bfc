"""Questions about dtypes, and about this namespace, as the array API standard asks them."""

import functools
from typing import Any

import ml_dtypes
import numpy as np

from tenon._native import dtype_named
from tenon._operators import DEVICE, check_device
from tenon.numpy._elementwise import where
from tenon.numpy._making import dtype_name, zeros

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def _dtype_of(given: Any) -> np.dtype[Any]:
    is_array = hasattr(given, "dtype") and not isinstance(given, type)
    return dtype_named(dtype_name(given.dtype if is_array else given))


def finfo(dtype: Any) -> Any:
    """The `bits`, `eps`, `max`, `min` and `smallest_normal` of a float dtype, or of an array's."""
    return ml_dtypes.finfo(_dtype_of(dtype))


def iinfo(dtype: Any) -> Any:
    """The `bits`, `max` and `min` of an integer dtype, or of an array's."""
    return ml_dtypes.iinfo(_dtype_of(dtype))


def isdtype(dtype: Any, kind: Any) -> bool:
    """Whether `dtype` is of `kind`: a dtype, a name such as "real floating", or a tuple."""
    if isinstance(kind, tuple):
        return any(isdtype(dtype, each) for each in kind)
    if not isinstance(kind, str):
        return _dtype_of(dtype) == _dtype_of(kind)
    return np.isdtype(np.float32 if "float" in _dtype_of(dtype).name else _dtype_of(dtype), kind)


def result_type(*arrays_and_dtypes: Any) -> np.dtype[Any]:
    """The dtype in which arithmetic on these arrays, dtypes and Python numbers is done."""
    numbers = [each for each in arrays_and_dtypes if isinstance(each, int | float)]
    arrays = [
        zeros((), _dtype_of(each))
        for each in arrays_and_dtypes
        if not isinstance(each, int | float)
    ]
    return _dtype_of(functools.reduce(functools.partial(where, True), arrays + numbers))


def can_cast(from_: Any, to: Any) -> bool:
    """Whether every value of the dtype or array `from_` is one of the dtype `to`, too."""
    return bool(np.can_cast(_dtype_of(from_), _dtype_of(to)))


class NamespaceInfo:
    """What `__array_namespace_info__()` gives."""

    def capabilities(self) -> dict[str, Any]:
        return {"boolean indexing": True, "data-dependent shapes": True, "max dimensions": 32}

    def default_device(self) -> str:
        return DEVICE

    def devices(self) -> list[str]:
        return [DEVICE]

    def default_dtypes(self, *, device: Any = None) -> dict[str, Any]:
        check_device(device)
        return {"real floating": np.float32, "integral": np.int64, "indexing": np.int64}

    def dtypes(self, *, device: Any = None, kind: Any = None) -> dict[str, Any]:
        check_device(device)
        names = ["bool", *_INTEGERS, "float32", "float64"]
        return {name: np.dtype(name) for name in names if kind is None or isdtype(name, kind)}
