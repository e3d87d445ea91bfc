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
from tenon.numpy._layout import diagonal, expand_dims, moveaxis, ravel, reshape, transpose
from tenon.numpy._making import asarray, astype


def _named(function: Callable[..., Any], name: str, meaning: str) -> Callable[..., Any]:
    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return operation(function)


def _refuse_out(out: None) -> None:
    """NumPy's own functions pass `out=None` on to the methods of an array."""
    if out is not None:
        raise make_error("TypeError", "results are immutable, so there is no `out`")


def _reduction(name: str, what: str) -> Callable[..., Any]:
    def function(
        x: Any, axis: Any = None, *, keepdims: bool = False, dtype: Any = None, out: None = None
    ) -> Any:
        _refuse_out(out)
        axes = None if axis is None else _indices.axes(axis)
        result = getattr(private, name)(asarray(x, dtype), axes, bool(keepdims))
        return result if dtype is None else astype(result, dtype)

    return _named(
        function,
        name,
        f"""The {what} of x over the axis or axes `axis`; by default, over all.

    With `keepdims` those axes stay, with size 1. x is first converted to `dtype`, if one is given.
    """,
    )


def _along(name: str, x: Any, axis: int | None) -> Any:
    return getattr(private, name)(ravel(x) if axis is None else operand(x), int(axis or 0))


def _cumulative(name: str, what: str) -> Callable[..., Any]:
    def function(x: Any, axis: int | None = None, *, dtype: Any = None, out: None = None) -> Any:
        _refuse_out(out)
        result = _along(name, asarray(x, dtype), axis)
        return result if dtype is None else astype(result, dtype)

    return _named(
        function,
        name,
        f"""The {what} of x up to and with each position along `axis`.

    Without an axis, x is flattened first. It is converted to `dtype`, if one is given.
    """,
    )


def _search(name: str, what: str) -> Callable[..., Any]:
    def function(
        x: Any, axis: int | None = None, *, keepdims: bool = False, out: None = None
    ) -> Any:
        _refuse_out(out)
        result = _along(name, x, axis)
        if not keepdims:
            return result
        return expand_dims(result, list(range(asarray(x).ndim)) if axis is None else axis)

    return _named(
        function,
        name,
        f"""The position of the first {what} element along `axis`, or else in the flattened x.

    With `keepdims` the axis stays, with size 1. NaN wins over any number.
    """,
    )


sum, prod, mean = (
    _reduction("sum", "sum"),
    _reduction("prod", "product"),
    _reduction("mean", "mean"),
)
max, min = _reduction("max", "greatest element"), _reduction("min", "least element")
argmax, argmin = _search("argmax", "greatest"), _search("argmin", "least")
cumsum, cumprod = _cumulative("cumsum", "sum"), _cumulative("cumprod", "product")


def _after_initial(x: Any, axis: int | None, initial: int) -> Any:
    before = [0] * x.ndim
    before[axis or 0] = 1
    return private.pad(x, before, [0] * x.ndim, initial)


@operation
def cumulative_sum(
    x: Any, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    """As `cumsum`. With `include_initial` the result starts with the sum of nothing, 0."""
    sums = cumsum(x, axis, dtype=dtype)
    return _after_initial(sums, axis, 0) if include_initial else sums


@operation
def cumulative_prod(
    x: Any, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False
) -> Any:
    """As `cumprod`. With `include_initial` the result starts with the product of nothing, 1."""
    products = cumprod(x, axis, dtype=dtype)
    return _after_initial(products, axis, 1) if include_initial else products


@operation
def any(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Whether any element is not zero, over the axis or axes `axis`; by default, over all.

    With `keepdims` those axes stay, with size 1.
    """
    return sum(astype(x, bool), axis, keepdims=keepdims) > 0


@operation
def all(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """Whether no element is zero, over the axis or axes `axis`; by default, over all.

    With `keepdims` those axes stay, with size 1.
    """
    return ~any(~astype(x, bool), axis, keepdims=keepdims)


@operation
@in_float32
def var(
    x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False, correction: float = 0
) -> Any:
    """The variance over the axis or axes `axis`; by default, over all.

    The squares are divided by their count less `ddof`, or its other name, `correction`.
    With `keepdims` those axes stay, with size 1.
    """
    x = asarray(x)
    count = x.size if axis is None else math.prod(x.shape[i] for i in _indices.axes(axis))
    return sum(square(x - mean(x, axis, keepdims=True)), axis, keepdims=keepdims) / (
        count - ddof - correction
    )


@operation
@in_float32
def std(
    x: Any, axis: Any = None, *, ddof: int = 0, keepdims: bool = False, correction: float = 0
) -> Any:
    """The square root of `var`, which takes the same arguments."""
    return sqrt(var(x, axis, ddof=ddof, keepdims=keepdims, correction=correction))


@operation
def matmul(a: Any, b: Any) -> Any:
    """The product of the matrices in the last two axes of a and b. The others broadcast.

    A vector counts as a row on the left, and as a column on the right.
    """
    return private.matmul(*operands([a, b]))


@operation
def tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    """The sum of products over the last `axes` axes of a and as many first ones of b.

    `axes` may also be a pair: the axes of a, and those of b.
    """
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
    """The sum of products over the last axis of a and the last but one of b."""
    ranks = asarray(a).ndim, asarray(b).ndim
    if 0 in ranks:
        return multiply(a, b)
    return matmul(a, b) if ranks[1] <= 2 else tensordot(a, b, (-1, -2))


@operation
def outer(a: Any, b: Any) -> Any:
    """The matrix of each element of a times each of b."""
    return ravel(a)[:, None] * ravel(b)


@operation
def einsum(equation: str, *arrays: Any) -> Any:
    """The sums of products that an `equation` such as "ij,jk->ik" describes.

    It has a letter for each axis of each array. Those that are not in the result are summed over.
    """
    return private.einsum(equation, operands(arrays))


@operation
def trace(x: Any) -> Any:
    """The sum of the main diagonal of the first two axes of x."""
    return sum(diagonal(x), -1)


@operation
def count_nonzero(x: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """How many elements are not zero, over the axis or axes `axis`; by default, over all.

    With `keepdims` those axes stay, with size 1.
    """
    return sum(astype(x, bool), axis, keepdims=keepdims)


@operation
def vecdot(a: Any, b: Any, *, axis: int = -1) -> Any:
    """The sum of a * b along `axis`. The other axes broadcast."""
    products = moveaxis(a, axis, -1) * moveaxis(b, axis, -1)
    return sum(products, -1, dtype=products.dtype)
