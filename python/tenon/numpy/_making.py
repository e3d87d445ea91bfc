"""Making arrays, and changing their dtypes."""

import builtins
import math
from typing import Any

import numpy as np

from tenon import _indices
from tenon._arrays import Array, Ref, Tensor
from tenon._context import context, leak, operation
from tenon._errors import make_error
from tenon._native import dtype_named, import_dlpack, private
from tenon._numbers import Symbolic, concrete
from tenon._operators import check_device, operand, view_of


def dtype_name(dtype: Any) -> str:
    return (dtype_named(dtype) if isinstance(dtype, str) else np.dtype(dtype)).name


def _is_traced(values: Any) -> bool:
    if isinstance(values, list | tuple):
        return builtins.any(_is_traced(each) for each in values)
    return isinstance(values, Array | Ref | Symbolic)


def asarray(values: Any, dtype: Any = None, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array of `values`: numbers, nested lists of them, or any library's array.

    Without a `dtype`, Python's floats become float32. `copy=False` refuses what needs converting.
    """
    check_device(device)
    is_at_hand = isinstance(values, Array | Tensor) and (dtype is None or values.dtype == dtype)
    if copy is False and not is_at_hand:
        raise make_error("ValueError", "these values must be copied to make an array of them")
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
    """As `asarray`, but never a view of the caller's array."""
    return copy(asarray(values, dtype)) if context.tracer else asarray(values, dtype)


@operation
def astype(x: Any, dtype: Any, *, copy: bool = True, device: Any = None) -> Any:
    """x, converted to `dtype`. A float loses its fraction to become an integer."""
    check_device(device)
    return private.astype(operand(x), dtype_name(dtype))


@operation
def copy(x: Any) -> Any:
    """The same values, as an array that is no view of the caller's."""
    return astype(x, asarray(x).dtype)


@operation
def full(shape: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """An array of `shape` with `fill_value` everywhere, of that value's dtype by default."""
    check_device(device)
    return private.broadcast_to(asarray(fill_value, dtype), _indices.sizes(shape))


def zeros(shape: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """Zeros of `shape`, and by default of float32."""
    return full(shape, 0.0, dtype, device=device)


def ones(shape: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """Ones of `shape`, and by default of float32."""
    return full(shape, 1.0, dtype, device=device)


@operation
def full_like(x: Any, fill_value: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """`fill_value` everywhere, in the shape and by default the dtype of x."""
    check_device(device)
    x = asarray(x)
    return full(x.shape, fill_value, x.dtype if dtype is None else dtype)


def zeros_like(x: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """Zeros in the shape, and by default the dtype, of x."""
    return full_like(x, 0, dtype, device=device)


def ones_like(x: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """Ones in the shape, and by default the dtype, of x."""
    return full_like(x, 1, dtype, device=device)


@operation
def arange(
    start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, *, device: Any = None
) -> Any:
    """`start`, `start + step` and so on, short of `stop`. A single bound is the stop, from 0."""
    check_device(device)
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
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    *,
    dtype: Any = None,
    device: Any = None,
) -> Any:
    """`num` evenly spaced numbers from `start` to `stop`, which is the last only if `endpoint`."""
    check_device(device)
    shares = arange(num, dtype="float64") / builtins.max(int(num) - endpoint, 1)
    start, stop = astype(start, "float64"), astype(stop, "float64")
    return astype(start + (stop - start) * shares, dtype or "float32")


@operation
def eye(N: int, M: int | None = None, k: int = 0, dtype: Any = None, *, device: Any = None) -> Any:
    """`N` rows of `M` zeros, or else of `N`, with ones `k` places above the main diagonal."""
    check_device(device)
    return astype(arange(N)[:, None] + k == arange(N if M is None else M), dtype or "float32")


def empty(shape: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """As `zeros`, since an array cannot be filled later."""
    return zeros(shape, dtype, device=device)


def empty_like(x: Any, dtype: Any = None, *, device: Any = None) -> Any:
    """As `zeros_like`, since an array cannot be filled later."""
    return zeros_like(x, dtype, device=device)


def from_dlpack(x: Any, *, device: Any = None, copy: bool | None = None) -> Any:
    """An array that shares the memory of another library's `x`, unless `copy` is true."""
    check_device(device)
    shared = x if isinstance(x, Array) else import_dlpack(x)
    return asarray(shared) if copy or context.tracer else shared
