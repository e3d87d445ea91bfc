"""Making arrays, and changing their dtypes."""

import builtins
import math
from typing import Any

import numpy as np

from tenon import _indices
from tenon._arrays import Array, Ref, Tensor
from tenon._context import context, leak, operation
from tenon._native import dtype_named, private
from tenon._numbers import Symbolic, concrete
from tenon._operators import operand, view_of


def dtype_name(dtype: Any) -> str:
    return (dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)).name


def _is_traced(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return builtins.any(_is_traced(each) for each in values)
    return isinstance(values, Array | Ref | Symbolic)


def asarray(values: Any, dtype: Any = None) -> Any:
    """An array of these values, which are copied. Python's floats become float32."""
    if isinstance(values, Array) and not context.tracer:
        raise leak()
    if isinstance(values, Ref):
        values = values[...]
    if not context.tracer or not _is_traced(values):
        host = Tensor(
            values if dtype is None else np.asarray(values, dtype_named(dtype_name(dtype)))
        )
        return private.astype(host, host.dtype.name) if context.tracer else host
    if isinstance(values, list | tuple):
        rows = [operand(each) if dtype is None else asarray(each, dtype) for each in values]
        return private.stack(rows, 0)
    return view_of(values, astype(values, private.dtype(values) if dtype is None else dtype))


def array(values: Any, dtype: Any = None) -> Any:
    return copy(asarray(values, dtype)) if context.tracer else asarray(values, dtype)


@operation
def astype(x: Any, dtype: Any) -> Any:
    return private.astype(operand(x), dtype_name(dtype))


@operation
def copy(x: Any) -> Any:
    return astype(x, asarray(x).dtype)


@operation
def full(shape: Any, fill_value: Any, dtype: Any = None) -> Any:
    return private.broadcast_to(asarray(fill_value, dtype), _indices.sizes(shape))


def zeros(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 0.0, dtype)


def ones(shape: Any, dtype: Any = None) -> Any:
    return full(shape, 1.0, dtype)


@operation
def full_like(x: Any, fill_value: Any, dtype: Any = None) -> Any:
    x = asarray(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


def zeros_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


@operation
def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        start, stop = 0, start
    step = concrete(step)
    if builtins.any(isinstance(each, float) for each in (start, stop, step)):
        count = math.ceil((concrete(stop) - concrete(start)) / step)
        return astype(astype(private.arange(count), "float64") * step + start, dtype or "float32")
    start = _indices.size(start)
    positions = private.arange(-((start - _indices.size(stop)) // step))
    return astype(positions * step + start, dtype or "int64")


@operation
def linspace(
    start: Any, stop: Any, num: int = 50, endpoint: bool = True, *, dtype: Any = None
) -> Any:
    shares = arange(num, dtype="float64") / builtins.max(int(num) - endpoint, 1)
    start, stop = astype(start, "float64"), astype(stop, "float64")
    return astype(start + (stop - start) * shares, dtype or "float32")


@operation
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None) -> Any:
    return astype(arange(N)[:, None] + k == arange(N if M is None else M), dtype or "float32")
