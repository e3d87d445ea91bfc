"""One trace of a Python function. All that it reads from the host becomes an input or a guard."""

import collections
import contextlib
import functools
import io
import types
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tenon._arrays import Array, Ref, Tensor
from tenon._context import context, leak, refusal
from tenon._native import private
from tenon._numbers import Symbolic
from tenon._tracing.collection_proxies import DefaultDictProxy, DequeProxy, OrderedDictProxy
from tenon._tracing.containers import DictProxy, ListProxy, Proxy, SetProxy
from tenon._tracing.host_numbers import HostNumber
from tenon._tracing.journal import Container, Journal
from tenon._tracing.objects import Slots, is_proxy, proxy_of, require_no_direct_write
from tenon._tracing.ownership import Ownership
from tenon._tracing.script import ABSENT, Script
from tenon._tracing.shadows import Globals, Shadows
from tenon._tracing.static_attributes import StaticAttributes

_VALUES = (str, bytes, complex, frozenset, range)
_CONTAINERS = (dict, list, collections.OrderedDict, collections.defaultdict, collections.deque)
_UNTRACKED = (dict, list, collections.deque, collections.UserDict, collections.UserList, bytearray)


class Wrapper:
    """One of Tenon's callables that holds functions of the user's."""

    def _wrap_functions(self, tracer: "Tracer", variable: str) -> Callable[..., Any]:
        raise NotImplementedError


def tuple_like(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    return tuple.__new__(type(original), items)


class Tracer:
    def __init__(self, follows_host: bool = True) -> None:
        self.script = Script()
        self.journal = Journal(self)
        self.shadows = Shadows(self)
        self.ownership = Ownership()
        self.static_attributes = StaticAttributes()
        self._follows_host = follows_host
        self._by_source: dict[str, Any] = {}
        self._seen: dict[int, tuple[str, Any]] = {}
        self._distinct: list[str] = []
        self._origins: dict[int, tuple[str, Any, Any]] = {}

    @contextlib.contextmanager
    def active(self) -> Iterator[None]:
        outer, context.tracer = context.tracer, self
        try:
            yield
            self.static_attributes.require_unchanged()
            for _, stand_in in self._seen.values():
                if is_proxy(stand_in):
                    require_no_direct_write(stand_in)
        finally:
            self.static_attributes.undo()
            context.tracer = outer
            self.journal.close()

    def checkpoint(self) -> int:
        self.shadows.sweep()
        return self.journal.checkpoint()

    def restore(self, mark: int) -> None:
        self.journal.restore(mark)
        self.shadows.refresh()

    def changed(self, since: int | None = None) -> list[Container]:
        self.shadows.sweep()
        return self.journal.changed(since)

    # ---- Identity. Each call must have the aliases that the trace had, and no others. ----

    def recall(self, original: Any, variable: str) -> Any:
        first, stand_in = self._seen.get(id(original), (variable, ABSENT))
        if first != variable:
            self.script.guard(f"{variable} is {first}")
        return stand_in

    def remember(
        self, original: Any, variable: str, stand_in: Any, must_differ: bool = True
    ) -> Any:
        self._seen[id(original)] = (variable, stand_in)
        if must_differ:
            self._distinct.append(variable)
        return self._stand_for(original, variable, stand_in)

    def _stand_for(self, original: Any, variable: str, stand_in: Any) -> Any:
        self._origins[id(stand_in)] = (variable, original, stand_in)  # Both ids must stay taken.
        return stand_in

    def variable_of(self, stand_in: Any) -> str | None:
        """The variable that holds the host's object for which this stands."""
        return self._origins[id(stand_in)][0] if id(stand_in) in self._origins else None

    def guard_distinctness(self) -> None:
        if len(self._distinct) > 1:
            identities = ", ".join(f"id({variable})" for variable in self._distinct)
            self.script.guard(f"len({{{identities}}}) == {len(self._distinct)}")

    def host_key(self, key: Any) -> Any:
        if isinstance(key, Symbolic):
            return key.specialise()
        if isinstance(key, tuple):
            return tuple_like(key, [self.host_key(each) for each in key])
        if id(key) not in self._origins:
            return key
        variable, original, _ = self._origins[id(key)]
        self.script.guard(f"{variable} is {self.script.constant(original)}")
        return original

    def specialise_scalar(self, array: Array) -> Any:
        """The value of the NumPy scalar for which this stands, if it does."""
        variable, original, _ = self._origins.get(id(array), ("", None, None))
        if not isinstance(original, np.generic):
            return None
        self.script.guard_equal(f"{variable}.item()", original.item())
        return original.item()

    def wrap_key(self, key: Any) -> Any:
        return (
            self.wrap_constant(key)
            if isinstance(key, Ref) or self.ownership.owns_class(type(key))
            else key
        )

    # ---- Reading ----

    def add_argument(self, example: Any, variable: str) -> Any:
        traced = private.add_argument(example)
        self.script.arguments.append(variable)
        return traced

    def add_slots(self, owner: Any, variable: str) -> Container:
        return self.journal.add(
            Slots(owner), self.script.read(f"{self.script.constant(Slots)}({variable})")
        )

    def wrap_constant(self, value: Any) -> Any:
        """For an object that was reached by a way that cannot change, and may be of this trace."""
        is_shadowed = isinstance(value, types.FunctionType) and isinstance(
            value.__globals__, Globals
        )
        if is_shadowed or is_proxy(value) or id(value) in self._origins:
            return value
        return self.wrap(value, self.script.constant(value))

    def wrap(self, value: Any, source: str) -> Any:
        """What the function sees of a host value, which each call finds at `source`."""
        if not self._follows_host:
            return value
        if source not in self._by_source:
            variable = self.script.read(source)
            known = self.recall(value, variable)
            self._by_source[source] = self._stand_in(value, variable) if known is ABSENT else known
            self._watch_attributes(value, self._by_source[source])
        return self._by_source[source]

    def _watch_attributes(self, original: Any, stand_in: Any) -> None:
        cls = type(stand_in)
        if stand_in is not original and cls in (types.FunctionType, functools.partial):
            self.static_attributes.watch(stand_in)
        elif is_proxy(stand_in) or issubclass(cls, type):
            for base in (cls if is_proxy(stand_in) else stand_in).__mro__:
                if "_tenon_link" in vars(base) or self.ownership.owns_class(base):
                    self.static_attributes.watch(base)

    def _stand_in(self, value: Any, variable: str) -> Any:
        cls, script = type(value), self.script
        if cls is Array or issubclass(cls, Symbolic | Proxy) or is_proxy(value):
            if not self._is_mine(value):
                raise leak()
            return value
        if issubclass(cls, _VALUES) or cls is bool:
            script.guard_equal(variable, value)
            return value
        make = self._maker_for(value)
        if make is None:
            script.guard(f"{variable} is {script.constant(value)}")
            return value
        script.guard(f"type({variable}) is {script.constant(cls)}")
        return make(value, variable)

    def _is_mine(self, value: Any) -> bool:
        """Code that is not followed may close over traced values. A stale one fails when used."""
        if type(value) is not Array:
            return True
        try:
            return bool(value.dtype)
        except Exception:
            return False

    def _maker_for(self, value: Any) -> Callable[[Any, str], Any] | None:
        cls = type(value)
        if cls in (int, float):
            return functools.partial(HostNumber, self)
        if cls is Ref:
            return self._ref
        if issubclass(cls, np.generic) or hasattr(cls, "__dlpack__"):
            return self._array
        if cls in _CONTAINERS:
            return self._container
        if issubclass(cls, tuple):
            return self._tuple
        if cls is set:
            return self._set
        if issubclass(cls, Wrapper):
            return lambda wrapper, variable: self._stand_for(
                wrapper, variable, wrapper._wrap_functions(self, variable)
            )
        if cls is types.FunctionType and self.ownership.owns_function(value):
            return None if isinstance(value.__globals__, Globals) else self.shadows.function
        if cls in (slice, functools.partial, types.MethodType):
            return self._record
        if cls is types.BuiltinMethodType and type(value.__self__) in _CONTAINERS:
            return self._container_method
        if issubclass(cls, _UNTRACKED):
            raise refusal(
                f"changes to a {cls.__name__} cannot be followed",
                "use a plain dict, list, tuple, OrderedDict, defaultdict or deque",
            )
        if issubclass(cls, Iterator) and not issubclass(cls, io.IOBase):
            raise refusal("an iterator would move on only once", "pass its next item, or a list")
        is_own_module = cls is types.ModuleType and self.ownership.owns_module(value.__name__)
        return self._object if is_own_module or self.ownership.owns_class(cls) else None

    def _ref(self, ref: Ref, variable: str) -> Any:
        return (
            ref if ref._is_local else self.remember(ref, variable, self.add_argument(ref, variable))
        )

    def _array(self, value: Any, variable: str) -> Any:
        array = self.add_argument(value, variable)
        array._is_borrowed = not isinstance(value, Tensor | np.generic) and hasattr(
            value, "__iadd__"
        )
        return self._stand_for(value, variable, array)

    def _container(self, value: Any, variable: str) -> Any:
        cls, container = type(value), self.journal.add(value, variable)
        proxy: Proxy
        if cls is collections.deque:
            self.script.guard_equal(f"{variable}.maxlen", value.maxlen)
            proxy = DequeProxy(self.journal, container, value.maxlen)
        elif cls is collections.defaultdict:
            factory = self.wrap(value.default_factory, f"{variable}.default_factory")
            proxy = DefaultDictProxy(self.journal, container, factory)
        elif cls is collections.OrderedDict:
            proxy = OrderedDictProxy(self.journal, container)
        else:
            proxy = (ListProxy if cls is list else DictProxy)(self.journal, container)
        return self.remember(value, variable, proxy)

    def _tuple(self, value: tuple[Any, ...], variable: str) -> Any:
        self.script.guard(f"len({variable}) == {len(value)}")
        items = [self.wrap(item, f"{variable}[{i}]") for i, item in enumerate(value)]
        return self._stand_for(value, variable, tuple_like(value, items)) if items else value

    def _set(self, value: set[Any], variable: str) -> Any:
        self.script.guard_equal(f"tuple({variable})", tuple(value))
        return self._stand_for(value, variable, SetProxy(value))

    def _record(self, value: Any, variable: str) -> Any:
        def part(name: str) -> Any:
            return self.wrap(getattr(value, name), f"{variable}.{name}")

        if isinstance(value, slice):
            return slice(part("start"), part("stop"), part("step"))
        if isinstance(value, functools.partial):
            made: Any = functools.partial(part("func"), *part("args"), **part("keywords"))
        else:
            made = types.MethodType(part("__func__"), part("__self__"))
        return self._stand_for(value, variable, made)

    def _container_method(self, method: Any, variable: str) -> Any:
        self.script.guard_equal(f"{variable}.__name__", method.__name__)
        return getattr(self.wrap(method.__self__, f"{variable}.__self__"), method.__name__)

    def _object(self, value: Any, variable: str) -> Any:
        return self.remember(value, variable, proxy_of(self, value, variable))


def current_tracer() -> Tracer:
    """For code that runs only under a trace."""
    assert isinstance(context.tracer, Tracer)
    return context.tracer
