"""What a traced function sees in place of the caller's own objects and modules."""

import functools
import types
from dataclasses import dataclass
from typing import Any

from tenon._context import refusal
from tenon._tracing.containers import DictProxy
from tenon._tracing.interfaces import Tracing
from tenon._tracing.script import ABSENT

_NOT_FORWARDED = {
    "__init__",
    "__new__",
    "__del__",
    "__getattribute__",
    "__setattr__",
    "__delattr__",
}


class Slots:
    """An object's slots, or a closure's cell, with a little of a dict's interface."""

    def __init__(self, owner: Any) -> None:
        self._owner = owner

    def get(self, name: str, default: Any) -> Any:
        try:
            return object.__getattribute__(self._owner, name)
        except (AttributeError, ValueError):
            return default

    def __setitem__(self, name: str, value: Any) -> None:
        object.__setattr__(self._owner, name, value)

    def pop(self, name: str, default: None) -> None:
        if self.get(name, ABSENT) is not ABSENT:
            object.__delattr__(self._owner, name)


def slot_names(cls: type) -> list[str]:
    members = (item for base in cls.__mro__ for item in vars(base).items())
    return [
        name
        for name, member in members
        if isinstance(member, types.MemberDescriptorType) and name != "__dict__"
    ]


@dataclass
class _Link:
    tracer: Tracing
    cls: type
    attributes: Any  # A DictProxy, or None for an object without a dict.
    slots: Any

    def member(self, name: str) -> Any:
        return next((vars(base)[name] for base in self.cls.__mro__ if name in vars(base)), ABSENT)

    def store_for(self, name: str) -> Any:
        return self.slots if name in slot_names(self.cls) else self.attributes


def _link(proxy: Any) -> _Link:
    link: _Link = object.__getattribute__(proxy, "_tenon_link")
    return link


def _get(self: Any, name: str) -> Any:
    link = _link(self)
    if name == "__class__":
        return link.cls
    if name == "__dict__" and link.attributes is not None:
        return link.attributes
    member, store = link.member(name), link.store_for(name)
    if name == "__reduce_ex__" and member is object.__reduce_ex__:
        return _copy(self).__reduce_ex__
    script = link.tracer.script
    on_class = f"getattr({script.constant(link.cls)}, {script.constant(name)}, ABSENT)"
    is_code = isinstance(member, property | types.FunctionType)
    is_missing = member is ABSENT and (store is None or name not in store)
    if (is_code or is_missing) and getattr(link.cls, name, ABSENT) is member:
        script.guard(f"{on_class} is {script.constant(member)}")
    if isinstance(member, property):
        return link.tracer.wrap_constant(member.fget)(self)
    is_slot = name in slot_names(link.cls)
    if store is not None and (is_slot or not hasattr(type(member), "__set__")) and name in store:
        return store[name]
    if is_slot or member is ABSENT:
        raise AttributeError(f"{link.cls.__name__!r} object has no attribute {name!r}")
    if isinstance(member, types.FunctionType):
        return types.MethodType(link.tracer.wrap_constant(member), self)
    if hasattr(type(member), "__get__"):
        return member.__get__(self, link.cls)
    return link.tracer.wrap(member, on_class)


def _set(self: Any, name: str, value: Any) -> None:
    """ABSENT deletes."""
    link = _link(self)
    if isinstance(link.member("__setattr__"), types.FunctionType):
        raise refusal(
            f"a {link.cls.__name__} is frozen, or has its own __setattr__",
            "keep what changes in a dict or a tenon.Ref",
        )
    member, store = link.member(name), link.store_for(name)
    if isinstance(member, property):
        method = member.fdel if value is ABSENT else member.fset
        if method is None:
            raise AttributeError(f"property {name!r} cannot be changed")
        link.tracer.wrap_constant(method)(self, *([] if value is ABSENT else [value]))
    elif value is not ABSENT and store is not link.slots and hasattr(type(member), "__set__"):
        member.__set__(self, value)
    elif store is None or (value is ABSENT and name not in store):
        raise AttributeError(f"{link.cls.__name__!r} object has no attribute {name!r}")
    else:
        store[name] = value


def _forwarder(name: str) -> Any:
    return lambda self, *args, **kwargs: _get(self, name)(*args, **kwargs)


def _copy(self: Any) -> Any:
    link = _link(self)
    made = blank(link.cls)
    for name in [*slot_names(link.cls), *(link.attributes or ())]:
        if name in link.store_for(name):
            object.__setattr__(made, name, link.store_for(name)[name])
    return made


@functools.cache
def _proxy_class(cls: type) -> type:
    """A subclass, so that isinstance, super() and the class's operators all work."""
    members: dict[str, Any] = {"__slots__": ("_tenon_link",), "__hash__": cls.__hash__}
    members["__copy__"] = _copy
    for base in reversed(cls.__mro__):
        for name, member in vars(base).items():
            is_special = (
                name.startswith("__") and name.endswith("__") and name not in _NOT_FORWARDED
            )
            if is_special and isinstance(member, types.FunctionType):
                members[name] = _forwarder(name)
    hooks: dict[str, Any] = {
        "__new__": lambda _, *args, **kwargs: cls(*args, **kwargs),
        "__getattribute__": _get,
        "__setattr__": _set,
        "__delattr__": lambda self, name: _set(self, name, ABSENT),
        "__del__": lambda self: None,
    }
    return types.new_class(
        cls.__name__, (cls,), exec_body=lambda body: body.update(members | hooks)
    )


def is_proxy(value: Any) -> bool:
    return "_tenon_link" in vars(type(value))


def require_no_direct_write(proxy: Any) -> None:
    """`object.__setattr__` writes to the proxy itself, which the caller never sees."""
    link, own = _link(proxy), Slots(proxy)
    written = [name for name in slot_names(link.cls) if own.get(name, ABSENT) is not ABSENT]
    for name in (*written, *own.get("__dict__", ())):
        if not name.startswith("__"):
            raise refusal(
                f"{link.cls.__name__}.{name} is set in a way that cannot be followed",
                "assign the attribute with =, or keep what changes in a dict or a tenon.Ref",
            )


def blank(cls: type) -> Any:
    """An instance on which none of the class's code has run."""
    base = next(
        each for each in cls.__mro__ if each in (object, types.SimpleNamespace, types.ModuleType)
    )
    return base.__new__(cls)


def proxy_of(tracer: Tracing, original: Any, variable: str) -> Any:
    cls: Any = type(original)
    attributes = slots = None
    if hasattr(original, "__dict__"):
        attributes = tracer.wrap(vars(original), f"{variable}.__dict__")
    if slot_names(cls):
        slots = DictProxy(tracer.journal, tracer.add_slots(original, variable))
    proxy = blank(_proxy_class(cls))
    object.__setattr__(proxy, "_tenon_link", _Link(tracer, cls, attributes, slots))
    return proxy
