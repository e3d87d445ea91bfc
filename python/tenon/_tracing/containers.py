"""What a traced function sees in place of the caller's dicts, lists and sets."""

import functools
import operator
from collections.abc import (
    ItemsView,
    Iterable,
    Iterator,
    KeysView,
    MutableMapping,
    MutableSequence,
    ValuesView,
)
from typing import Any, ClassVar, Self

from tenon._context import refusal
from tenon._tracing.journal import Container, Journal
from tenon._tracing.script import ABSENT


class Proxy:
    """Reads and edits go through the journal."""

    plain: ClassVar[type]  # The kind of container that it stands for.

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        """`type(x)(items)`, as in `dataclasses.asdict`, makes a plain container."""
        if args and type(args[0]) is Journal:
            return super().__new__(cls)
        return cls.plain(*args, **kwargs)

    def __init__(self, journal: Journal, container: Container) -> None:
        self._journal, self._container = journal, container

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return self.plain

    def copy(self) -> Any:
        return self.__class__(self)

    def __tenon__(self) -> Any:
        return self.copy()

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.copy().__reduce_ex__(protocol)

    def __repr__(self) -> str:
        return repr(self.copy())

    def __eq__(self, other: object) -> bool:
        return bool(self.copy() == _plain(other))


def _plain(value: Any) -> Any:
    return value.copy() if isinstance(value, Proxy) else value


class _Reversible(Iterable[Any]):
    def __reversed__(self) -> Iterator[Any]:
        return reversed(list(self))


class _Keys(KeysView[Any], _Reversible):
    pass


class _Values(ValuesView[Any], _Reversible):
    pass


class _Items(ItemsView[Any, Any], _Reversible):
    pass


class DictProxy(Proxy, MutableMapping[Any, Any]):
    plain: ClassVar[type] = dict
    fromkeys = dict.fromkeys

    def keys(self) -> _Keys:
        return _Keys(self)

    def values(self) -> _Values:
        return _Values(self)

    def items(self) -> _Items:
        return _Items(self)

    def __getitem__(self, key: Any) -> Any:
        value = self._journal.get(self._container, key)
        if value is ABSENT:
            raise KeyError(key)
        return value

    def __setitem__(self, key: Any, value: Any) -> None:
        self._journal.set(self._container, key, value)

    def __delitem__(self, key: Any) -> None:
        if key not in self:
            raise KeyError(key)
        self._journal.set(self._container, key, ABSENT)

    def __iter__(self) -> Iterator[Any]:
        return iter(self._journal.keys(self._container))

    def __reversed__(self) -> Iterator[Any]:
        return reversed(self._journal.keys(self._container))

    def __len__(self) -> int:
        return len(self._journal.keys(self._container))

    def popitem(self) -> tuple[Any, Any]:
        for key in reversed(self):
            return key, self.pop(key)
        raise KeyError("popitem(): dictionary is empty")

    def __or__(self, other: Any) -> Any:
        return {**self, **other}

    def __ror__(self, other: Any) -> Any:
        return {**other, **self}

    def __ior__(self, other: Any) -> Self:
        self.update(other)
        return self


@functools.total_ordering
class ListProxy(Proxy, MutableSequence[Any]):
    plain: ClassVar[type] = list

    def __len__(self) -> int:
        return self._journal.size(self._container)

    def _position(self, index: Any) -> int:
        position, length = operator.index(index), len(self)
        if not -length <= position < length:
            raise IndexError("list index out of range")
        return position % length

    def _assign(self, items: list[Any]) -> None:
        self.clear()
        self.extend(items)

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        return self._journal.item(self._container, self._position(index))

    def __setitem__(self, index: Any, value: Any) -> None:
        if not isinstance(index, slice):
            return self._journal.set_item(self._container, self._position(index), value)
        items = self.copy()
        items[index] = value
        self._assign(items)

    def __delitem__(self, index: Any) -> None:
        positions = range(len(self))[index] if isinstance(index, slice) else [self._position(index)]
        for position in sorted(positions, reverse=True):
            self._journal.erase(self._container, position)

    def insert(self, index: int, value: Any) -> None:
        self._journal.insert(self._container, len(range(len(self))[:index]), value)

    def append(self, value: Any) -> None:
        self._journal.append(self._container, value)

    def clear(self) -> None:
        del self[:]

    def sort(self, *, key: Any = None, reverse: bool = False) -> None:
        self._assign(sorted(self, key=key, reverse=reverse))

    def __lt__(self, other: Any) -> bool:
        return bool(self.copy() < _plain(other))

    def __add__(self, other: Iterable[Any]) -> list[Any]:
        return [*self, *other]

    def __radd__(self, other: Iterable[Any]) -> list[Any]:
        return [*other, *self]

    def __mul__(self, count: int) -> list[Any]:
        return [*self] * operator.index(count)

    __rmul__ = __mul__

    def __imul__(self, count: int) -> Self:
        self._assign(self * count)
        return self


class SetProxy(frozenset[Any]):
    """The journal has no sets, so a change is refused, and is not lost."""

    def _refuse(self, *others: Any) -> Any:
        raise refusal("changes to a set cannot be followed", "use the keys of a dict")

    add = clear = discard = pop = remove = update = _refuse
    difference_update = intersection_update = symmetric_difference_update = _refuse
    __iand__ = __ior__ = __isub__ = __ixor__ = _refuse

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return set

    def copy(self) -> Any:
        return set(self)


def _on_a_copy(name: str) -> Any:
    return lambda self, *others: getattr(set(self), name)(*others)


# What is derived from it is an ordinary set.
for _name in (
    "union",
    "intersection",
    "difference",
    "symmetric_difference",
    "__reduce_ex__",
    "__repr__",
    "__or__",
    "__and__",
    "__sub__",
    "__xor__",
):
    setattr(SetProxy, _name, _on_a_copy(_name))
