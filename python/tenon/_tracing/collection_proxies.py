"""What a traced function sees in place of the containers of the `collections` module."""

import collections
import operator
from collections.abc import Callable, Iterable
from typing import Any

from tenon._context import refusal
from tenon._tracing.containers import DictProxy, ListProxy
from tenon._tracing.journal import Container, Journal
from tenon._tracing.script import ABSENT


class OrderedDictProxy(DictProxy):
    plain = collections.OrderedDict

    def move_to_end(self, key: Any, last: bool = True) -> None:
        self[key] = self.pop(key)
        if not last:
            for other in list(self)[:-1]:
                self[other] = self.pop(other)

    def popitem(self, last: bool = True) -> tuple[Any, Any]:
        for key in reversed(self) if last else self:
            return key, self.pop(key)
        raise KeyError("dictionary is empty")


class DefaultDictProxy(DictProxy):
    """Only `x[key]` makes a default, so the methods that would go through it are its own."""

    plain = collections.defaultdict

    def __init__(self, journal: Journal, container: Container, factory: Any) -> None:
        super().__init__(journal, container)
        self._factory: Callable[[], Any] | None = factory

    @property
    def default_factory(self) -> Callable[[], Any] | None:
        return self._factory

    @default_factory.setter
    def default_factory(self, _: Any) -> None:
        raise refusal("a new default_factory cannot be followed", "set it before the call")

    def __getitem__(self, key: Any) -> Any:
        if self._factory is not None and key not in self:
            self[key] = self._factory()
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        return self._journal.get(self._container, key) is not ABSENT

    def get(self, key: Any, default: Any = None) -> Any:
        value = self._journal.get(self._container, key)
        return default if value is ABSENT else value

    def pop(self, key: Any, default: Any = ABSENT) -> Any:
        if key in self:
            return super().pop(key)
        if default is ABSENT:
            raise KeyError(key)
        return default

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def copy(self) -> Any:
        return collections.defaultdict(self._factory, self)


class DequeProxy(ListProxy):
    plain = collections.deque

    def __init__(self, journal: Journal, container: Container, maxlen: int | None) -> None:
        super().__init__(journal, container)
        self._maxlen = maxlen

    @property
    def maxlen(self) -> int | None:
        return self._maxlen

    def _is_overfull(self) -> bool:
        return self._maxlen is not None and len(self) > self._maxlen

    def append(self, value: Any) -> None:
        super().append(value)
        if self._is_overfull():
            self.popleft()

    def appendleft(self, value: Any) -> None:
        super().insert(0, value)
        if self._is_overfull():
            self.pop()

    def insert(self, index: int, value: Any) -> None:
        if len(self) == self._maxlen:
            raise IndexError("deque already at its maximum size")
        super().insert(index, value)

    def extendleft(self, values: Iterable[Any]) -> None:
        for value in list(values):
            self.appendleft(value)

    def popleft(self) -> Any:
        return self.pop(0)

    def rotate(self, steps: int = 1) -> None:
        for _ in range(operator.index(steps) % max(len(self), 1)):
            self.appendleft(self.pop())

    def copy(self) -> Any:
        return collections.deque(self, self._maxlen)

    def __add__(self, other: Iterable[Any]) -> Any:
        return self.copy() + collections.deque(other)

    def __mul__(self, count: int) -> Any:
        return self.copy() * operator.index(count)

    __rmul__ = __mul__
