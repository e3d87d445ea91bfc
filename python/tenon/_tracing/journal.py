"""The journal of the `effects` library, over Python's containers. It never changes an original."""

from collections import deque
from dataclasses import dataclass, field
from typing import Any, Protocol

from tenon._context import Trace, context, leak
from tenon._native import private
from tenon._tracing.script import ABSENT, Script


class HostReader(Trace, Protocol):
    """The tracer, through which the journal reads what a container held before the trace."""

    script: Script

    def wrap(self, value: Any, source: str) -> Any: ...
    def wrap_key(self, key: Any) -> Any: ...
    def host_key(self, key: Any) -> Any: ...


@dataclass(eq=False)
class Container:
    """A list or a deque, or something with a dict's `get`, `pop` and item assignment."""

    original: Any
    variable: str
    number: int
    # 1, 1.0 and True are one key, with one number. A dict keeps the spelling that it first had.
    spellings: dict[int, Any] = field(default_factory=dict)
    erased: set[int] = field(default_factory=set)

    @property
    def is_list(self) -> bool:
        return type(self.original) in (list, deque)


@dataclass
class Original:
    """The item that a list had at this index."""

    index: int


class Journal:
    """The library sees only numbers: this keeps the containers, keys and values behind them."""

    def __init__(self, tracer: HostReader) -> None:
        self._tracer = tracer
        self._containers: list[Container] = []
        self._keys: list[Any] = []
        self._key_numbers: dict[Any, int] = {}
        self._reads: dict[tuple[int, int], int | None] = {}
        self.values: list[Any] = []
        self._handle = private.journal(self._read_item, self._read_keys, self._read_size)

    def close(self) -> None:
        self._handle = None  # The collector cannot see the cycle through the library.

    @property
    def _native(self) -> Any:
        if self._handle is None or context.tracer is not self._tracer:
            raise leak()
        return self._handle

    def add(self, original: Any, variable: str) -> Container:
        self._containers.append(Container(original, variable, len(self._containers)))
        return self._containers[-1]

    def _key(self, key: Any) -> int:
        key = self._tracer.host_key(key)
        number = self._key_numbers.setdefault(key, len(self._keys))
        if number == len(self._keys):
            self._keys.append(key)
        return number

    def _value(self, value: Any) -> int:
        self.values.append(value)
        return len(self.values) - 1

    def _read_item(self, number: int, place: int) -> int | None:
        if (number, place) not in self._reads:
            container = self._containers[number]
            if container.is_list:
                value, source = container.original[place], f"{container.variable}[{place}]"
            else:
                key = self._keys[place]
                value = container.original.get(key, ABSENT)
                source = f"{container.variable}.get({self._tracer.script.constant(key)}, ABSENT)"
            seen = self._tracer.wrap(value, source)
            self._reads[number, place] = None if seen is ABSENT else self._value(seen)
        return self._reads[number, place]

    def _read_keys(self, number: int) -> list[int]:
        container = self._containers[number]
        self._tracer.script.guard_equal(f"tuple({container.variable})", tuple(container.original))
        spellings = {self._key(key): key for key in container.original}
        container.spellings |= {n: key for n, key in spellings.items() if n not in container.erased}
        return list(spellings)

    def _spelling(self, container: Container, number: int) -> Any:
        return container.spellings.get(number, self._keys[number])

    def _read_size(self, number: int) -> int:
        container = self._containers[number]
        self._tracer.script.guard(f"len({container.variable}) == {len(container.original)}")
        return len(container.original)

    def checkpoint(self) -> int:
        return int(private.journal_checkpoint(self._native))

    def restore(self, mark: int) -> None:
        private.journal_restore(self._native, mark)

    def changed(self, since: int | None = None) -> list[Container]:
        return [self._containers[number] for number in private.journal_changed(self._native, since)]

    # ---- Dicts. ABSENT stands for a key that is not there. ----

    def get(self, container: Container, key: Any) -> Any:
        number = private.dict_get(self._native, container.number, self._key(key))
        return ABSENT if number is None else self.values[number]

    def set(self, container: Container, key: Any, value: Any) -> None:
        number = self._key(key)
        if value is ABSENT:
            private.dict_erase(self._native, container.number, number)
            container.erased.add(number)
            container.spellings.pop(number, None)
        else:
            private.dict_set(self._native, container.number, number, self._value(value))
            container.spellings.setdefault(number, self._tracer.host_key(key))

    def keys(self, container: Container) -> list[Any]:
        numbers = private.dict_keys(self._native, container.number)
        return [self._tracer.wrap_key(self._spelling(container, number)) for number in numbers]

    def dict_changes(self, container: Container) -> dict[Any, tuple[bool, Any]]:
        """For each key, whether it is first erased, and its new value."""
        return {
            self._spelling(container, key): (is_erased, ABSENT if n is None else self.values[n])
            for key, is_erased, n in private.dict_changes(self._native, container.number)
        }

    # ---- Lists ----

    def size(self, container: Container) -> int:
        return int(private.list_size(self._native, container.number))

    def item(self, container: Container, index: int) -> Any:
        return self.values[private.list_get(self._native, container.number, index)]

    def set_item(self, container: Container, index: int, value: Any) -> None:
        private.list_set(self._native, container.number, index, self._value(value))

    def insert(self, container: Container, index: int, value: Any) -> None:
        private.list_insert(self._native, container.number, index, self._value(value))

    def erase(self, container: Container, index: int) -> None:
        private.list_erase(self._native, container.number, index)

    def append(self, container: Container, value: Any) -> None:
        private.list_append(self._native, container.number, self._value(value))

    def list_changes(self, container: Container) -> tuple[bool, list[Any]]:
        """Whether it was only appended to, and then those items; or else all of its items."""
        length, numbers = private.list_changes(self._native, container.number)
        return length is None, [self.values[n] if n >= 0 else Original(~n) for n in numbers]
