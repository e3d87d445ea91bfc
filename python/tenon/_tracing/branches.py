"""What the bodies of control flow may do to the host's objects."""

import contextlib
import functools
import types
from collections.abc import Iterator
from typing import Any

from tenon._context import refusal
from tenon._tracing.containers import ListProxy
from tenon._tracing.journal import Container
from tenon._tracing.objects import Slots, is_proxy, slot_names
from tenon._tracing.shadows import Globals
from tenon._tracing.tracer import Tracer


def _parts(tracer: Tracer, value: Any) -> list[Any]:
    """What a plain object holds. Those that the journal follows hold nothing."""
    cls = type(value)
    if cls is dict:
        return [*value, *value.values()]
    if cls is list or issubclass(cls, tuple):
        return list(value)
    if cls is types.CellType:
        return [] if tracer.shadows.owns(value) else [Slots(value).get("cell_contents", None)]
    if cls is types.FunctionType:
        is_users = isinstance(value.__globals__, Globals) or tracer.ownership.owns_function(value)
        return [*(value.__closure__ or ()), *(value.__defaults__ or ())] if is_users else []
    if cls is types.MethodType:
        return [value.__func__, value.__self__]
    if cls is functools.partial:
        return [value.func, value.args, value.keywords]
    if is_proxy(value) or not tracer.ownership.owns_class(cls):
        return []
    return [
        getattr(value, "__dict__", None),
        *(Slots(value).get(name, None) for name in slot_names(cls)),
    ]


@contextlib.contextmanager
def locals_unchanged(tracer: Tracer, construct: str, *roots: Any) -> Iterator[None]:
    """What the traced function made itself has no journal, so a body must leave it alone."""
    before: dict[int, tuple[Any, list[Any]]] = {}
    pending = [*roots, *tracer.journal.values]
    while pending:
        value = pending.pop()
        if id(value) not in before:
            before[id(value)] = (value, _parts(tracer, value))
            pending += before[id(value)][1]
    yield
    for value, parts in before.values():
        if list(map(id, parts)) != list(map(id, _parts(tracer, value))):
            raise refusal(
                f"a body of this {construct} changes a local variable or container outside it",
                "return the new value from the body, or keep it in a tenon.Ref",
            )


@contextlib.contextmanager
def host_unchanged(tracer: Tracer, construct: str, body: Any) -> Iterator[None]:
    start = tracer.checkpoint()
    with locals_unchanged(tracer, construct, body):
        yield
    if tracer.changed(start):
        raise refusal(
            f"the body of this {construct} would change a Python object once for each turn",
            "carry the value through the loop, or keep it in a tenon.Ref",
        )


class BranchChanges:
    """The places that either branch of a cond has changed since they began."""

    def __init__(self, tracer: Tracer) -> None:
        self._tracer, self._journal = tracer, tracer.journal
        self.start = tracer.checkpoint()
        self._before = {each: self._changes(each) for each in tracer.changed()}
        self._keys: dict[Container, dict[Any, None]] = {}
        self._is_appended: dict[Container, bool] = {}

    def _changes(self, container: Container) -> Any:
        journal = self._journal
        return (
            journal.list_changes(container)
            if container.is_list
            else journal.dict_changes(container)
        )

    def _extent(self) -> tuple[int, ...]:
        return (
            sum(map(len, self._keys.values())),
            len(self._is_appended),
            sum(self._is_appended.values()),
        )

    def note(self) -> bool:
        """Adds what the present branch changed, and returns whether any of it is new."""
        extent = self._extent()
        for container in self._tracer.changed(self.start):
            now = self._changes(container)
            if container.is_list:
                self._is_appended[container] = self._is_appended.get(container, True) and now[0]
                continue
            before = self._before.get(container, {})
            changed = (key for key in now if key not in before or before[key][1] is not now[key][1])
            self._keys.setdefault(container, {}).update(dict.fromkeys(changed))
        return extent != self._extent()

    def _appended_before(self, container: Container) -> int:
        return len(self._before[container][1]) if container in self._before else 0

    def contents(self) -> tuple[list[Any], list[Any]]:
        journal = self._journal
        return (
            [{key: journal.get(each, key) for key in keys} for each, keys in self._keys.items()],
            [
                journal.list_changes(each)[1][self._appended_before(each) :]
                if is_appended
                else list(ListProxy(journal, each))
                for each, is_appended in self._is_appended.items()
            ],
        )

    def apply(self, contents: tuple[list[Any], list[Any]]) -> None:
        self._tracer.restore(self.start)
        for container, items in zip(self._keys, contents[0], strict=True):
            for key, value in items.items():
                self._journal.set(container, key, value)
        for (container, is_appended), items in zip(
            self._is_appended.items(), contents[1], strict=True
        ):
            proxy = ListProxy(self._journal, container)
            if not is_appended:
                proxy.clear()
            proxy.extend(items)
        self._tracer.shadows.refresh()
