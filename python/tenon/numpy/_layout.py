"""Rearranging elements."""

import itertools
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from tenon import _indices
from tenon._context import context, operation, services
from tenon._errors import make_error
from tenon._native import private
from tenon._operators import operand, operands, view_of
from tenon.numpy._elementwise import where
from tenon.numpy._making import arange, asarray, zeros, zeros_like


def _at(x: Any, axis: int, index: Any) -> Any:
    return x[(slice(None),) * normalize_axis_index(int(axis), x.ndim) + (index,)]


@operation
def reshape(x: Any, shape: Any, *, copy: bool | None = None) -> Any:
    """The elements of x in the same order, in `shape`. One size may be -1, for what is left."""
    return view_of(x, private.reshape(operand(x), _indices.sizes(shape)))


def ravel(x: Any) -> Any:
    """The elements of x as a vector, with the last axis running fastest."""
    return reshape(x, -1)


@operation
def transpose(x: Any, axes: Any = None) -> Any:
    """x with its axes in the order `axes`, or else reversed."""
    return view_of(x, private.transpose(operand(x), None if axes is None else _indices.axes(axes)))


@operation
def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    """x with `axis1` and `axis2` exchanged."""
    order = list(range(asarray(x).ndim))
    first, second = (normalize_axis_index(int(each), len(order)) for each in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(x, order)


@operation
def moveaxis(x: Any, source: Any, destination: Any) -> Any:
    """x with the axis or axes `source` moved to `destination`. The others keep their order."""
    rank = asarray(x).ndim
    sources, places = (
        normalize_axis_tuple(_indices.axes(each), rank) for each in (source, destination)
    )
    order = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(places, sources, strict=True)):
        order.insert(place, axis)
    return transpose(x, order)


@operation
def expand_dims(x: Any, axis: Any = 0) -> Any:
    """x with new axes of size 1, at the position or positions `axis` of the result."""
    return view_of(x, private.expand_dims(operand(x), _indices.axes(axis)))


@operation
def squeeze(x: Any, axis: Any = None) -> Any:
    """x without the axis or axes `axis`, which must be of size 1; by default, all such."""
    if axis is None:
        axis = [i for i, size in enumerate(asarray(x).shape) if size == 1]
    return view_of(x, private.squeeze(operand(x), _indices.axes(axis)))


@operation
def broadcast_to(x: Any, shape: Any) -> Any:
    """x, repeated along its axes of size 1, and along new ones in front, to fill `shape`."""
    return private.broadcast_to(operand(x), _indices.sizes(shape))


@operation
def concatenate(arrays: Any, axis: int | None = 0) -> Any:
    """The arrays, end to end along `axis`. With None they are flattened first."""
    parts = operands(arrays)
    return private.concatenate(list(map(ravel, parts)) if axis is None else parts, int(axis or 0))


@operation
def stack(arrays: Any, axis: int = 0) -> Any:
    """The arrays, which have one shape, side by side along a new axis at `axis`."""
    return private.stack(operands(arrays), int(axis))


@operation
def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    """x cut along `axis`: into this number of equal parts, or before each of these positions."""
    x, cuts = asarray(x), indices_or_sections
    if isinstance(cuts, int):
        if x.shape[axis] % int(cuts) != 0:
            raise make_error("ValueError", "the axis does not split into equal parts")
        cuts = [x.shape[axis] // int(cuts) * i for i in range(1, cuts)]
    return [_at(x, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@operation
def flip(x: Any, axis: Any = None) -> Any:
    """x in reverse order along the axis or axes `axis`; by default, along all."""
    x = asarray(x)
    for each in range(x.ndim) if axis is None else _indices.axes(axis):
        x = _at(x, each, slice(None, None, -1))
    return x


@operation
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    """The slices of x at `indices` along `axis`. Without an axis, x is flattened first."""
    return _at(ravel(x) if axis is None else asarray(x), axis or 0, asarray(indices))


@operation
def take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    """From each line of x along `axis`, the elements that the same line of `indices` names."""
    return private.take_along_axis(operand(x), operand(indices), int(axis))


@operation
def roll(x: Any, shift: Any, axis: Any = None) -> Any:
    """x moved by `shift` places along `axis`, round the end. Both may be tuples.

    Without an axis, x is rolled as if it were flat.
    """
    x = asarray(x)
    if isinstance(shift, list | tuple) or isinstance(axis, list | tuple):
        count = len(shift if isinstance(shift, list | tuple) else axis)
        both = (
            each if isinstance(each, list | tuple) else [each] * count for each in (shift, axis)
        )
        for pair in zip(*both, strict=True):
            x = roll(x, *pair)
        return x
    length = x.size if axis is None else x.shape[axis]
    return reshape(take(x, (arange(length) - shift) % length, axis), x.shape)


@operation
def repeat(x: Any, repeats: Any, axis: int | None = None) -> Any:
    """Each slice along `axis`, `repeats` times over: one count for all, or one for each.

    Without an axis, x is flattened first.
    """
    x = asarray(x)
    length = x.size if axis is None else x.shape[axis]
    if not isinstance(repeats, list | tuple) and not getattr(repeats, "shape", ()):
        count = _indices.size(repeats)
        return take(x, arange(length * count) // count, axis)
    counts = broadcast_to(asarray(repeats, "int64"), length)
    places = arange(_indices.size(counts.sum()))
    return take(x, services.numpy.searchsorted(counts.cumsum(), places, side="right"), axis)


@operation
def tile(x: Any, reps: Any) -> Any:
    """The whole of x, repeated `reps[i]` times along each axis i, counted from the last."""
    x, reps = asarray(x), _indices.sizes(reps)
    shape = [1] * (len(reps) - x.ndim) + list(x.shape)
    pairs = list(zip([1] * (len(shape) - len(reps)) + reps, shape, strict=True))
    spread = reshape(x, [size for each in shape for size in (1, each)])
    copies = broadcast_to(spread, [size for pair in pairs for size in pair])
    return reshape(copies, [count * size for count, size in pairs])


@operation
def pad(x: Any, pad_width: Any, *, constant_values: Any = 0) -> Any:
    """x with `constant_values` added round it.

    `pad_width` is one width, or a pair (before, after), or such a pair for each axis.
    """
    if isinstance(constant_values, list | tuple):
        raise make_error("TypeError", "pad takes one constant for all sides\n  pad each in turn")
    x = asarray(x)
    widths = pad_width if isinstance(pad_width, list | tuple) else [pad_width]
    pairs = [
        _indices.sizes(each)
        for each in (widths if isinstance(widths[0], list | tuple) else [widths])
    ]
    pairs = pairs * x.ndim if len(pairs) == 1 else pairs
    return private.pad(
        x, [pair[0] for pair in pairs], [pair[-1] for pair in pairs], constant_values
    )


@operation
def diagonal(x: Any) -> Any:
    """The main diagonal of the first two axes of x, as the last axis."""
    x = asarray(x)
    positions = arange(x.shape[0] if x.shape[0] == x.shape[1] else min(x.shape[:2]))
    return view_of(x, moveaxis(x[positions, positions], 0, -1))


def _as_matrices(x: Any) -> Any:
    """As in NumPy, a vector stands for the square matrix that has it in each row."""
    x = asarray(x)
    return broadcast_to(x, (x.shape[0], x.shape[0])) if x.ndim == 1 else x


@operation
def tril(x: Any, k: int = 0) -> Any:
    """The matrices of x, with zeros above the diagonal that lies `k` above the main one."""
    x = _as_matrices(x)
    return where(arange(x.shape[-2])[:, None] + k >= arange(x.shape[-1]), x, zeros_like(x))


@operation
def triu(x: Any, k: int = 0) -> Any:
    """The matrices of x, with zeros below the diagonal that lies `k` above the main one."""
    return swapaxes(tril(swapaxes(_as_matrices(x), -1, -2), -k), -1, -2)


@operation
def flatnonzero(x: Any) -> Any:
    """The positions in the flattened x of the elements that are not zero."""
    return private.flatnonzero(operand(x))


@operation
def hstack(arrays: Any) -> Any:
    """The arrays, end to end along the second axis, or the only one of vectors."""
    parts = [ravel(x) if asarray(x).ndim == 0 else asarray(x) for x in arrays]
    return concatenate(parts, min(parts[0].ndim - 1, 1))


@operation
def vstack(arrays: Any) -> Any:
    """The arrays, end to end along the first axis. A vector counts as one row."""
    return concatenate([reshape(x, (1, -1)) if asarray(x).ndim < 2 else x for x in arrays])


@operation
def diag(x: Any) -> Any:
    """A matrix's main diagonal, or the matrix that has a vector there."""
    x = asarray(x)
    if x.ndim != 1:
        return diagonal(x)
    positions = arange(x.shape[0])
    return where(positions[:, None] == positions, x, zeros_like(x))


@operation
def diff(x: Any, *, axis: int = -1, n: int = 1, prepend: Any = None, append: Any = None) -> Any:
    """Each element minus the one before it along `axis`, `n` times over.

    `prepend` and `append` are first joined to the ends of that axis.
    """
    x = asarray(x)
    edge = list(x.shape)
    edge[axis] = 1
    parts = operands(each for each in (prepend, x, append) if each is not None)
    if len(parts) > 1:
        x = concatenate(
            [each if asarray(each).ndim else broadcast_to(each, edge) for each in parts], axis
        )
    for _ in range(n):
        x = _at(x, axis, slice(1, None)) - _at(x, axis, slice(None, -1))
    return x


@operation
def matrix_transpose(x: Any) -> Any:
    """x with its last two axes exchanged."""
    return swapaxes(x, -1, -2)


@operation
def unstack(x: Any, *, axis: int = 0) -> tuple[Any, ...]:
    """The slices of x along `axis`, each without that axis."""
    x = asarray(x)
    return tuple(_at(x, axis, i) for i in range(int(x.shape[axis])))


def broadcast_shapes(*shapes: Any) -> tuple[int, ...]:
    """The shape of an elementwise function of arrays of these shapes."""
    return (
        tuple(sum((zeros(shape) for shape in shapes), zeros(())).shape)
        if context.tracer
        else np.broadcast_shapes(*shapes)
    )


@operation
def broadcast_arrays(*arrays: Any) -> list[Any]:
    """Each of the arrays, repeated to the shape that they have together."""
    shape = broadcast_shapes(*(asarray(each).shape for each in arrays))
    return [broadcast_to(each, shape) for each in arrays]


@operation
def meshgrid(*arrays: Any, indexing: str = "xy") -> list[Any]:
    """For each vector, its value at every point of the grid that the vectors span.

    With `indexing="ij"` vector i runs along axis i. With "xy" the first two axes are exchanged.
    """
    if indexing not in ("xy", "ij"):
        raise make_error("ValueError", f'indexing is "xy" or "ij", not {indexing!r}')
    last = len(arrays) - 1
    grids = broadcast_arrays(*(reshape(x, [-1] + [1] * (last - i)) for i, x in enumerate(arrays)))
    return [swapaxes(x, 0, 1) for x in grids] if indexing == "xy" and last > 0 else list(grids)
