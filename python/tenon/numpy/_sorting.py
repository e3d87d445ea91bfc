"""Sorting, searching and sets."""

from typing import Any, NamedTuple

from tenon._context import operation
from tenon._errors import make_error
from tenon._native import private
from tenon.numpy._elementwise import isnan, maximum
from tenon.numpy._layout import (
    concatenate,
    diff,
    flatnonzero,
    flip,
    ravel,
    reshape,
    take_along_axis,
)
from tenon.numpy._making import arange, asarray, full


@operation
def argsort(x: Any, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """The positions along `axis` that put x in order, rising unless `descending`.

    With None for an axis, x is flattened first. Equal elements always keep their order, and NaN is
    greater than any number.
    """
    x, axis = ravel(x) if axis is None else asarray(x), int(axis or 0)
    if not descending:
        return private.argsort(x, axis)
    return x.shape[axis] - 1 - flip(private.argsort(flip(x, axis), axis), axis)


@operation
def sort(x: Any, axis: int | None = -1, *, descending: bool = False, stable: bool = True) -> Any:
    """x in the order that `argsort` gives for the same arguments."""
    order = argsort(x, axis, descending=descending)
    return take_along_axis(ravel(x) if axis is None else x, order, axis or 0)


@operation
def searchsorted(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """Where each of `v` would go in the rising vector `a`, on this `side` of its equals.

    If `a` is not in order, `sorter` gives the positions that put it so.
    """
    if side not in ("left", "right"):
        raise make_error("ValueError", f'side is "left" or "right", not {side!r}')
    a = asarray(a) if sorter is None else asarray(a)[sorter]
    sought = ravel(v)
    if side == "left":
        order = argsort(concatenate([sought, a]))
        places, is_of_a = argsort(order)[: sought.size], order >= sought.size
    else:
        order = argsort(concatenate([a, sought]))
        places, is_of_a = argsort(order)[a.size :], order < a.size
    return reshape(is_of_a.astype("int64").cumsum()[places], asarray(v).shape)


@operation
def isin(a: Any, b: Any, *, invert: bool = False) -> Any:
    """Whether each element of a is among those of b or, with `invert`, is not."""
    known = sort(b, None)
    is_found = (searchsorted(known, a, "right") > searchsorted(known, a)) & ~isnan(a)
    return ~is_found if invert else is_found


@operation
def nonzero(x: Any) -> tuple[Any, ...]:
    """For each axis of x, the positions on it of the elements that are not zero."""
    rest, positions = flatnonzero(x), []
    for size in reversed(asarray(x).shape):
        positions.append(rest % maximum(size, 1))
        rest = rest // maximum(size, 1)
    return tuple(reversed(positions))


class UniqueAll(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueCounts(NamedTuple):
    values: Any
    counts: Any


class UniqueInverse(NamedTuple):
    values: Any
    inverse_indices: Any


@operation
def unique_all(x: Any) -> UniqueAll:
    """The distinct elements of x in rising order, and how they relate to x. Each NaN is distinct.

    `indices` says where each first is in the flattened x, and `counts` how often it is there.
    `values[inverse_indices]` is x.
    """
    flat = ravel(x)
    order, positions = argsort(flat), arange(flat.size)
    ordered = flat[order]
    is_first = (positions == 0) | (ordered != ordered[maximum(positions - 1, 0)])
    starts = flatnonzero(is_first)
    ranks = (is_first.astype("int64").cumsum() - 1)[argsort(order)]
    counts = diff(concatenate([starts, full(1, flat.size, "int64")]))
    return UniqueAll(ordered[starts], order[starts], reshape(ranks, asarray(x).shape), counts)


@operation
def unique_counts(x: Any) -> UniqueCounts:
    """The `values` and `counts` of `unique_all(x)`."""
    found = unique_all(x)
    return UniqueCounts(found.values, found.counts)


@operation
def unique_inverse(x: Any) -> UniqueInverse:
    """The `values` and `inverse_indices` of `unique_all(x)`."""
    found = unique_all(x)
    return UniqueInverse(found.values, found.inverse_indices)


@operation
def unique_values(x: Any) -> Any:
    """The distinct elements of x, in rising order."""
    return unique_all(x).values
