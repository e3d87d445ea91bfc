"""Writes the part of a script that rebuilds the result and replays the host's changes."""

import collections
import io
import types
from collections.abc import Iterator, MappingView
from typing import Any

import numpy as np

from tenon._arrays import Array, Ref
from tenon._context import refusal
from tenon._numbers import Symbolic
from tenon._tracing.host_numbers import HostNumber
from tenon._tracing.journal import Container, Original
from tenon._tracing.objects import Slots, blank, slot_names
from tenon._tracing.script import ABSENT
from tenon._tracing.shadows import Globals
from tenon._tracing.tracer import Tracer

_NOT_REBUILT = (Iterator, MappingView, dict, list, set, collections.UserDict, collections.UserList)


class Replay:
    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._script = tracer, tracer.script
        self._made: dict[int, tuple[str, Any]] = {}
        self.outputs: list[Array] = []

    def variable(self, value: Any) -> str:
        """What each call has in place of a value of the trace. Aliases and cycles are kept."""
        known = self._tracer.variable_of(value)
        if known:
            return known
        if isinstance(value, Symbolic):
            return (
                value.variable
                if isinstance(value, HostNumber)
                else self._script.constant(value.specialise())
            )
        if id(value) not in self._made:
            self._make(value)
        return self._made[id(value)][0]

    def _make(self, value: Any) -> None:
        script, cls = self._script, type(value)

        def begin(source: str) -> str:
            self._made[id(value)] = (
                source if source.isidentifier() else script.gather(source),
                value,
            )
            return self._made[id(value)][0]

        if cls is Array:
            self.outputs.append(value)
            begin(f"r[{len(self.outputs) - 1}]")
        elif cls is Ref and value._is_local:
            raise refusal(
                "a ref that the function made would escape from it",
                "read it, or freeze it, and return that",
            )
        elif cls is types.FunctionType and isinstance(value.__globals__, Globals):
            raise refusal(
                "a function that was made under jit would escape from it", "define it outside"
            )
        elif issubclass(cls, tuple):
            begin(f"tuple.__new__({script.constant(cls)}, {self._items(value)})")
        elif cls in (list, collections.deque):
            limit = "" if cls is list else f"(), {value.maxlen}"
            script.fill(f"{begin(f'{script.constant(cls)}({limit})')}.extend({self._items(value)})")
        elif cls in (dict, collections.OrderedDict, collections.Counter, collections.defaultdict):
            factory = self.variable(value.default_factory) if cls is collections.defaultdict else ""
            self._fill(begin(f"{script.constant(cls)}({factory})"), value)
        elif cls in (set, frozenset):
            begin(f"{script.constant(cls)}({self._items(value)})")
        elif cls is slice:
            begin(f"slice{self._items((value.start, value.stop, value.step))}")
        elif issubclass(cls, _NOT_REBUILT) and not issubclass(cls, io.IOBase):
            raise refusal(
                f"a {cls.__name__} that the function made cannot be made again for each call",
                "make it a plain list or dict",
            )
        elif cls in (np.ndarray, bytearray):
            begin(f"{script.constant(value)}.copy()")
        elif self._tracer.ownership.owns_class(cls):
            made = begin(f"{script.constant(blank)}({script.constant(cls)})")
            self._fill(f"{made}.__dict__", getattr(value, "__dict__", {}))
            slots = {name: Slots(value).get(name, ABSENT) for name in slot_names(cls)}
            self._fill(f"{script.constant(Slots)}({made})", slots)
        else:
            begin(script.constant(value))

    def _items(self, values: Any) -> str:
        return f"({''.join(f'{self.variable(each)}, ' for each in values)})"

    def _fill(self, target: str, items: dict[Any, Any]) -> None:
        for key, value in items.items():
            if value is not ABSENT:
                self._script.fill(f"{target}[{self.variable(key)}] = {self.variable(value)}")

    def commit(self, container: Container) -> None:
        script, journal, target = self._script, self._tracer.journal, container.variable
        if container.is_list:
            is_appended, items = journal.list_changes(container)
            parts = [
                f"{target}[{x.index}]" if isinstance(x, Original) else self.variable(x)
                for x in items
            ]
            gathered = script.gather(f"[{', '.join(parts)}]")
            if not is_appended:
                script.store(f"{target}.clear()")
            return script.store(f"{target}.extend({gathered})")
        for key, (is_erased, value) in journal.dict_changes(container).items():
            if is_erased:
                script.store(f"{target}.pop({script.constant(key)}, None)")
            if value is not ABSENT:
                script.store(f"{target}[{script.constant(key)}] = {self.variable(value)}")
