"""Rearranging elements."""

import itertools
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from tenon import _indices
from tenon._context import operation
from tenon._errors import make_error
from tenon._native import private
from tenon._operators import operand, operands, view_of
from tenon.numpy._elementwise import where
from tenon.numpy._making import arange, asarray, zeros_like


def _at(x: Any, axis: int, index: Any) -> Any:
    return x[(slice(None),) * normalize_axis_index(int(axis), x.ndim) + (index,)]


@operation
def reshape(x: Any, shape: Any) -> Any:
    return view_of(x, private.reshape(operand(x), _indices.sizes(shape)))


def ravel(x: Any) -> Any:
    return reshape(x, -1)


@operation
def transpose(x: Any, axes: Any = None) -> Any:
    return view_of(x, private.transpose(operand(x), None if axes is None else _indices.axes(axes)))


@operation
def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    order = list(range(asarray(x).ndim))
    first, second = (normalize_axis_index(int(each), len(order)) for each in (axis1, axis2))
    order[first], order[second] = second, first
    return transpose(x, order)


@operation
def moveaxis(x: Any, source: int, destination: int) -> Any:
    order = list(range(asarray(x).ndim))
    order.insert(normalize_axis_index(int(destination), len(order)), order.pop(source))
    return transpose(x, order)


@operation
def expand_dims(x: Any, axis: Any) -> Any:
    return view_of(x, private.expand_dims(operand(x), _indices.axes(axis)))


@operation
def squeeze(x: Any, axis: Any = None) -> Any:
    if axis is None:
        axis = [i for i, size in enumerate(asarray(x).shape) if size == 1]
    return view_of(x, private.squeeze(operand(x), _indices.axes(axis)))


@operation
def broadcast_to(x: Any, shape: Any) -> Any:
    return private.broadcast_to(operand(x), _indices.sizes(shape))


@operation
def concatenate(arrays: Any, axis: int | None = 0) -> Any:
    parts = operands(arrays)
    return private.concatenate(list(map(ravel, parts)) if axis is None else parts, int(axis or 0))


@operation
def stack(arrays: Any, axis: int = 0) -> Any:
    return private.stack(operands(arrays), int(axis))


@operation
def split(x: Any, indices_or_sections: Any, axis: int = 0) -> list[Any]:
    x, cuts = asarray(x), indices_or_sections
    if isinstance(cuts, int):
        if x.shape[axis] % int(cuts) != 0:
            raise make_error("ValueError", "the axis does not split into equal parts")
        cuts = [x.shape[axis] // int(cuts) * i for i in range(1, cuts)]
    return [_at(x, axis, slice(*ends)) for ends in itertools.pairwise([None, *cuts, None])]


@operation
def flip(x: Any, axis: Any = None) -> Any:
    x = asarray(x)
    for each in range(x.ndim) if axis is None else _indices.axes(axis):
        x = _at(x, each, slice(None, None, -1))
    return x


@operation
def take(x: Any, indices: Any, axis: int | None = None) -> Any:
    return _at(ravel(x) if axis is None else asarray(x), axis or 0, asarray(indices))


@operation
def take_along_axis(x: Any, indices: Any, axis: int = -1) -> Any:
    return private.take_along_axis(operand(x), operand(indices), int(axis))


@operation
def roll(x: Any, shift: Any, axis: Any = None) -> Any:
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
def repeat(x: Any, repeats: int, axis: int | None = None) -> Any:
    if isinstance(repeats, list | tuple):
        raise make_error("TypeError", "repeat takes one count for all elements\n  use take")
    x, repeats = asarray(x), _indices.size(repeats)
    return take(x, arange((x.size if axis is None else x.shape[axis]) * repeats) // repeats, axis)


@operation
def tile(x: Any, reps: Any) -> Any:
    x, reps = asarray(x), _indices.sizes(reps)
    shape = [1] * (len(reps) - x.ndim) + list(x.shape)
    pairs = list(zip([1] * (len(shape) - len(reps)) + reps, shape, strict=True))
    spread = reshape(x, [size for each in shape for size in (1, each)])
    copies = broadcast_to(spread, [size for pair in pairs for size in pair])
    return reshape(copies, [count * size for count, size in pairs])


@operation
def pad(x: Any, pad_width: Any, *, constant_values: Any = 0) -> Any:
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
    """The main diagonal of the first two axes, as the last axis."""
    x = asarray(x)
    positions = arange(x.shape[0] if x.shape[0] == x.shape[1] else min(x.shape[:2]))
    return view_of(x, moveaxis(x[positions, positions], 0, -1))


def _as_matrices(x: Any) -> Any:
    """As in NumPy, a vector stands for the square matrix that has it in each row."""
    x = asarray(x)
    return broadcast_to(x, (x.shape[0], x.shape[0])) if x.ndim == 1 else x


@operation
def tril(x: Any, k: int = 0) -> Any:
    x = _as_matrices(x)
    return where(arange(x.shape[-2])[:, None] + k >= arange(x.shape[-1]), x, zeros_like(x))


@operation
def triu(x: Any, k: int = 0) -> Any:
    return swapaxes(tril(swapaxes(_as_matrices(x), -1, -2), -k), -1, -2)


@operation
def flatnonzero(x: Any) -> Any:
    return private.flatnonzero(operand(x))


@operation
def hstack(arrays: Any) -> Any:
    parts = [ravel(x) if asarray(x).ndim == 0 else asarray(x) for x in arrays]
    return concatenate(parts, min(parts[0].ndim - 1, 1))


@operation
def vstack(arrays: Any) -> Any:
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
def diff(x: Any, *, axis: int = -1) -> Any:
    return _at(asarray(x), axis, slice(1, None)) - _at(asarray(x), axis, slice(None, -1))
