"""Python's subscripts and shapes, as the packed functions take them."""

import operator
from typing import Any

from tenon._context import services
from tenon._native import private
from tenon._numbers import Size


def size(value: Any) -> Any:
    """An integer, or a size that stays symbolic."""
    if type(value) is Size:
        return value
    return private.as_size(value) if hasattr(type(value), "_is_borrowed") else operator.index(value)


def sizes(shape: Any) -> list[Any]:
    return [size(each) for each in (shape if isinstance(shape, tuple | list) else [shape])]


def axes(given: Any) -> list[int]:
    return [
        operator.index(each) for each in (given if isinstance(given, tuple | list) else [given])
    ]


def _packed_index(index: Any) -> Any:
    if index is ...:
        return "..."
    if isinstance(index, slice):
        ends = [None if end is None else size(end) for end in (index.start, index.stop)]
        return [*ends, 1 if index.step is None else operator.index(index.step)]
    if isinstance(index, list | range):
        return services.numpy.asarray(index, None if len(index) else "int64")
    if isinstance(index, str | float):
        raise IndexError(f"a {index.__class__.__name__} is not an index")
    return index


def packed_indices(index: Any) -> list[Any]:
    return [_packed_index(each) for each in (index if isinstance(index, tuple) else (index,))]
