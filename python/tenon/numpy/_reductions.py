"""Functions along axes, and products."""

import math
from collections.abc import Callable
from typing import Any

from tenon import _indices
from tenon._context import operation
from tenon._errors import make_error
from tenon._native import private
from tenon._operators import operand, operands
from tenon.numpy._elementwise import in_float32, multiply, sqrt, square
from tenon.numpy._layout import diagonal, expand_dims, ravel, reshape, take_along_axis, transpose
from tenon.numpy._making import asarray, astype


def _named(function: Callable[..., Any], name: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"NumPy's {name}."
    return operation(function)


def _refuse_out(out: None) -> None:
    """NumPy's own functions pass `out=None` on to the methods of an array."""
    if out is not None:
        raise make_error("TypeError", "results are immutable, so there is no `out`")


def _reduction(name: str) -> Callable[..., Any]:
    def function(
        x: Any, axis: Any = None, *, keepdims: bool = False, dtype: Any = None, out: None = None
    ) -> Any:
        _refuse_out(out)
        axes = None if axis is None else _indices.axes(axis)
        result = getattr(private, name)(asarray(x, dtype), axes, bool(keepdims))
        return result if dtype is None else astype(result, dtype)

    return _named(function, name)


def _along(name: str, x: Any, axis: int | None) -> Any:
    return getattr(private, name)(ravel(x) if axis is None else operand(x), int(axis or 0))


def _cumulative(name: str) -> Callable[..., Any]:
    def function(x: Any, axis: int | None = None, *, dtype: Any = None, out: None = None) -> Any:
        _refuse_out(out)
        result = _along(name, asarray(x, dtype), axis)
        return result if dtype is None else astype(result, dtype)

    return _named(function, name)


def _search(name: str) -> Callable[..., Any]:
    def function(
        x: Any, axis: int | None = None, *, keepdims: bool = False, out: None = None
    ) -> Any:
        _refuse_out(out)
        result = _along(name, x, axis)
        if not keepdims:
            return result
        return expand_dims(result, list(range(asarray(x).ndim)) if axis is None else axis)

    return _named(function, name)


sum, prod, mean, max, min = map(_reduction, ["sum", "prod", "mean", "max", "min"])
argmax, argmin = map(_search, ["argmax", "argmin"])
cumsum, cumprod = map(_cumulative, ["cumsum", "cumprod"])


@operation
def any(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(astype(x, bool), axis, keepdims=keepdims) > 0


@operation
def all(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return ~any(~astype(x, bool), axis, keepdims=keepdims)


@operation
@in_float32
def var(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    x = asarray(x)
    count = x.size if axis is None else math.prod(x.shape[i] for i in _indices.axes(axis))
    return sum(square(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims) / (count - ddof)


@operation
@in_float32
def std(x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False) -> Any:
    return sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


@operation
def argsort(x: Any, axis: int | None = -1) -> Any:
    return _along("argsort", x, axis)


@operation
def sort(x: Any, axis: int | None = -1) -> Any:
    return take_along_axis(ravel(x) if axis is None else x, argsort(x, axis), axis or 0)


@operation
def matmul(a: Any, b: Any) -> Any:
    return private.matmul(*operands([a, b]))


@operation
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = asarray(a), asarray(b)
    given = (list(range(-axes, 0)), list(range(axes))) if isinstance(axes, int) else axes
    left, right = (
        [i % x.ndim for i in _indices.axes(side)] for x, side in zip((a, b), given, strict=True)
    )
    rows, columns = (
        [i for i in range(x.ndim) if i not in side] for x, side in ((a, left), (b, right))
    )

    def matrix(x: Any, first: list[int], second: list[int]) -> Any:
        shape = [math.prod(x.shape[i] for i in side) for side in (first, second)]
        return reshape(transpose(x, first + second), shape)

    product = matrix(a, rows, left) @ matrix(b, right, columns)
    return reshape(product, [a.shape[i] for i in rows] + [b.shape[i] for i in columns])


@operation
def dot(a: Any, b: Any) -> Any:
    ranks = asarray(a).ndim, asarray(b).ndim
    if 0 in ranks:
        return multiply(a, b)
    return matmul(a, b) if ranks[1] <= 2 else tensordot(a, b, (-1, -2))


@operation
def outer(a: Any, b: Any) -> Any:
    return ravel(a)[:, None] * ravel(b)


@operation
def einsum(equation: str, *arrays: Any) -> Any:
    return private.einsum(equation, operands(arrays))


@operation
def trace(x: Any) -> Any:
    return sum(diagonal(x), -1)


@operation
def count_nonzero(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    return sum(astype(x, bool), axis, keepdims=keepdims)
