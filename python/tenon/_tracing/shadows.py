"""Copies of the user's functions, whose globals and closures go through the journal.

Python writes a global or a cell directly, with no hook. So each shadow is swept for such writes
before anything depends on the journal, and is refreshed after the journal is restored.
"""

import dis
import functools
import types
from typing import Any

from tenon._tracing.interfaces import Tracing
from tenon._tracing.journal import Container, Journal
from tenon._tracing.objects import Slots
from tenon._tracing.script import ABSENT

_CONTENTS = "cell_contents"
_UNREAD = object()

# Python itself reads these without the dict's methods.
_FIXED = ("__builtins__", "__name__", "__package__", "__spec__", "__file__", "__loader__")


@functools.lru_cache(1024)
def _deleted_globals(code: types.CodeType) -> frozenset[str]:
    own = (each.argval for each in dis.get_instructions(code) if each.opname == "DELETE_GLOBAL")
    inner = (_deleted_globals(each) for each in code.co_consts if isinstance(each, types.CodeType))
    return frozenset(own).union(*inner)


class Globals(dict[str, Any]):
    """Its own items are the writes since the last sweep, and a mark for each name to be deleted."""

    def __init__(self, journal: Journal, container: Container) -> None:
        super().__init__(
            {name: container.original[name] for name in _FIXED if name in container.original}
        )
        self._journal, self._container = journal, container
        self._deletable: set[str] = set()
        self._marked: set[str] = set()

    @property
    def original(self) -> dict[str, Any]:
        namespace: dict[str, Any] = self._container.original
        return namespace

    def allow_deleting(self, names: frozenset[str]) -> None:
        if not names <= self._deletable:
            self._deletable |= names
            self.sweep()

    def sweep(self) -> None:
        written = {name: value for name, value in self.items() if name not in _FIXED}
        for name in sorted(self._marked - written.keys()):
            self._journal.set(self._container, name, ABSENT)
        for name, value in written.items():
            if value is not _UNREAD:
                self._journal.set(self._container, name, value)
        self.refresh()

    def refresh(self) -> None:
        for name in self.keys() - _FIXED:
            super().__delitem__(name)
        self._marked = set()  # Reading may bring in another function, which sweeps.
        present = {
            name
            for name in sorted(self._deletable)
            if self._journal.get(self._container, name) is not ABSENT
        }
        self.update(dict.fromkeys(present, _UNREAD))
        self._marked = present

    def get(self, name: str, default: Any = None) -> Any:
        self.sweep()
        value = self._journal.get(self._container, name)
        return default if value is ABSENT else value

    def __getitem__(self, name: str) -> Any:
        value = self.get(name, ABSENT)
        if value is ABSENT:
            raise KeyError(name)
        return value

    def __contains__(self, name: Any) -> bool:
        return self.get(name, ABSENT) is not ABSENT

    def __delitem__(self, name: str) -> None:
        self[name]
        self._journal.set(self._container, name, ABSENT)
        self.refresh()


class Cell:
    def __init__(self, journal: Journal, container: Container) -> None:
        self._journal, self._container = journal, container
        self.cell = types.CellType()
        self._placed = ABSENT

    def sweep(self) -> None:
        contents = Slots(self.cell).get(_CONTENTS, ABSENT)
        if contents is not self._placed:
            self._journal.set(self._container, _CONTENTS, contents)
            self._placed = contents

    def refresh(self) -> None:
        self._placed = self._journal.get(self._container, _CONTENTS)
        if self._placed is ABSENT:
            del self.cell.cell_contents
        else:
            self.cell.cell_contents = self._placed


class Shadows:
    def __init__(self, tracer: Tracing) -> None:
        self._tracer = tracer
        self._globals: dict[int, Globals] = {}
        self._cells: list[Cell] = []

    def _all(self) -> list[Globals | Cell]:
        return [*self._globals.values(), *self._cells]

    def sweep(self) -> None:
        for shadow in self._all():
            shadow.sweep()

    def refresh(self) -> None:
        for shadow in self._all():
            shadow.refresh()

    def owns(self, cell: types.CellType) -> bool:
        return any(shadow.cell is cell for shadow in self._cells)

    def _globals_of(self, function: types.FunctionType) -> Globals:
        namespace, tracer = function.__globals__, self._tracer
        if id(namespace) not in self._globals:
            container = tracer.wrap_constant(namespace)._container
            self._globals[id(namespace)] = Globals(tracer.journal, container)
        return self._globals[id(namespace)]

    def _cell_of(self, cell: types.CellType, source: str, fresh: list[Cell]) -> types.CellType:
        tracer = self._tracer
        variable = tracer.script.read(source)
        if tracer.recall(cell, variable) is ABSENT:
            fresh.append(Cell(tracer.journal, tracer.add_slots(cell, variable)))
            tracer.remember(cell, variable, fresh[-1].cell)
        shadow: types.CellType = tracer.recall(cell, variable)
        return shadow

    def function(self, original: types.FunctionType, variable: str) -> types.FunctionType:
        """Guards on the code, so a new closure of the same lambda needs no new trace."""
        tracer, script = self._tracer, self._tracer.script
        script.guard(
            f"{variable}.__code__ is {script.constant(original.__code__)} and "
            f"{variable}.__globals__ is {script.constant(original.__globals__)}"
        )
        fresh: list[Cell] = []
        cells = enumerate(original.__closure__ or ())
        closure = tuple(
            self._cell_of(cell, f"{variable}.__closure__[{i}]", fresh) for i, cell in cells
        )
        namespace = self._globals_of(original)
        shadow = types.FunctionType(original.__code__, namespace, original.__name__, None, closure)
        shadow.__dict__.update(original.__dict__)
        tracer.remember(original, variable, shadow, must_differ=False)  # It may refer to itself.
        for cell in fresh:
            cell.refresh()
        self._cells += fresh
        namespace.allow_deleting(_deleted_globals(original.__code__))
        if original.__defaults__:
            shadow.__defaults__ = tracer.wrap(original.__defaults__, f"{variable}.__defaults__")
        if original.__kwdefaults__:
            shadow.__kwdefaults__ = dict(
                tracer.wrap(original.__kwdefaults__, f"{variable}.__kwdefaults__")
            )
        return shadow
