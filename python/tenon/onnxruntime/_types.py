"""ONNX's types of elements."""

from typing import Any

import numpy as np

from tenon._models import Port
from tenon._native import dtype_named

# By NumPy's name: ONNX's name and number.
_TYPES = {
    "float32": ("float", 1), "uint8": ("uint8", 2), "int8": ("int8", 3), "uint16": ("uint16", 4),
    "int16": ("int16", 5), "int32": ("int32", 6), "int64": ("int64", 7), "bool": ("bool", 9),
    "float16": ("float16", 10), "float64": ("double", 11), "uint32": ("uint32", 12),
    "uint64": ("uint64", 13), "bfloat16": ("bfloat16", 16), "float8_e4m3fn": ("float8e4m3fn", 17),
    "float8_e5m2": ("float8e5m2", 19),
}  # fmt: skip


def tensor_type(dtype: np.dtype[Any]) -> str:
    return f"tensor({_TYPES.get(dtype.name, [dtype.name])[0]})"


def type_of(port: Port) -> str:
    text = tensor_type(np.dtype(port.dtype))
    return f"optional({text})" if port.is_optional else f"seq({text})" if port.is_list else text


def number_of(dtype: np.dtype[Any]) -> int:
    return _TYPES[dtype.name][1]


def dtype_of(given: Any) -> np.dtype[Any]:
    """From ONNX's number or "tensor(...)", or from anything that NumPy takes for a dtype."""
    for name, (own, number) in _TYPES.items():
        if isinstance(given, int | str) and given in (number, f"tensor({own})"):
            return dtype_named(name)
    dtype: np.dtype[Any] = np.dtype(given)
    return dtype


class TypeHelper:
    """What Optimum takes from `onnxruntime.transformers.io_binding_helper`."""

    @staticmethod
    def ort_type_to_numpy_type(ort_type: str) -> type:
        return dtype_of(ort_type).type

    @staticmethod
    def ort_type_to_torch_type(ort_type: str) -> Any:
        return getattr(__import__("torch"), dtype_of(ort_type).name)
