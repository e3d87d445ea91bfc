"""Nested tuples, lists, dicts and dataclasses, taken apart into arrays and put together again."""

import dataclasses
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tenon._arrays import Array, Ref
from tenon._context import refusal
from tenon._tracing.containers import Proxy
from tenon._tracing.objects import blank, is_proxy
from tenon._tracing.script import same


def _is_array(value: Any) -> bool:
    return isinstance(value, Array | int | float | np.generic) or hasattr(type(value), "__dlpack__")


def _children(node: Any) -> dict[Any, Any] | None:
    if isinstance(node, dict):
        return dict(node)
    if isinstance(node, list | tuple):
        return dict(enumerate(node))
    if not isinstance(node, type) and dataclasses.is_dataclass(node.__class__):
        return {field.name: getattr(node, field.name) for field in dataclasses.fields(node)}
    return None


class Tree:
    """The form of a value. What is neither a container nor an array is a fixed part of the form."""

    def __init__(self, value: Any, *, has_refs: bool = False, has_proxies: bool = True) -> None:
        """Refs are leaves if `has_refs`. The host's containers are opened if `has_proxies`."""
        is_closed = not has_proxies and (isinstance(value, Proxy) or is_proxy(value))
        self._value = value
        self._is_leaf = _is_array(value) or (has_refs and isinstance(value, Ref))
        self._children = None
        self.leaves = [value] if self._is_leaf else []
        children = None if self._is_leaf or is_closed else _children(value)
        if children is not None:
            self._children = {
                key: Tree(child, has_refs=has_refs, has_proxies=has_proxies)
                for key, child in children.items()
            }
            self.leaves = [leaf for child in self._children.values() for leaf in child.leaves]

    def _pairs(self, other: Any, what: str) -> Iterator[tuple["Tree", Any]]:
        children = _children(other)
        assert self._children is not None
        if children is None or children.keys() != self._children.keys():
            raise self._mismatch(other, what)
        return ((child, children[key]) for key, child in self._children.items())

    def _mismatch(self, other: Any, what: str) -> Exception:
        def show(value: Any) -> str:
            children = _children(value)
            name = "nothing" if type(value) is object else f"a {value.__class__.__name__}"
            return name if children is None else f"{name} with the keys {list(children)}"

        return refusal(
            f"{what}: {show(self._value)} against {show(other)}", "give both the same form"
        )

    def leaves_of(self, other: Any, what: str) -> list[Any]:
        """The leaves of a value of this form, in this order."""
        if self._children is not None:
            return [
                leaf
                for child, item in self._pairs(other, what)
                for leaf in child.leaves_of(item, what)
            ]
        if not (
            _is_array(other) or isinstance(other, Ref)
            if self._is_leaf
            else same(self._value, other)
        ):
            raise self._mismatch(other, what)
        return [other] * self._is_leaf

    def spread(self, prefix: Any, what: str) -> list[Any]:
        """For each leaf, the value that stands over it in a tree that may stop short."""
        if self._children is None or _children(prefix) is None:
            return [prefix] * len(self.leaves)
        return [
            each for child, item in self._pairs(prefix, what) for each in child.spread(item, what)
        ]

    def rebuild(self, leaves: Iterable[Any]) -> Any:
        remaining = iter(leaves)
        if self._children is None:
            return next(remaining) if self._is_leaf else self._value
        items = {key: child.rebuild(remaining) for key, child in self._children.items()}
        cls = self._value.__class__
        if issubclass(cls, dict):
            return items
        if issubclass(cls, list | tuple):
            return (
                list(items.values())
                if issubclass(cls, list)
                else tuple.__new__(cls, items.values())
            )
        made = blank(cls)
        for name, item in items.items():
            object.__setattr__(made, name, item)
        return made
