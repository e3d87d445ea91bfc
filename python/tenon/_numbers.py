"""Python numbers that may differ between calls of one compilation, until their value is needed."""

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from tenon import _bridge
from tenon._errors import TraceError
from tenon._native import private

_ARITHMETIC = [
    "add",
    "sub",
    "mul",
    "truediv",
    "floordiv",
    "mod",
    "pow",
    "lshift",
    "rshift",
    "and",
    "or",
    "xor",
]
_COMPARISONS = ["eq", "ne", "lt", "le", "gt", "ge"]
_NEED_THE_VALUE: dict[str, Callable[..., Any]] = {
    "bool": bool,
    "int": int,
    "float": float,
    "complex": complex,
    "index": operator.index,
    "hash": hash,
    "str": str,
    "repr": repr,
    "format": format,
    "round": round,
    "divmod": lambda a, b: divmod(a, concrete(b)),
    "rdivmod": lambda a, b: divmod(b, a),
    "trunc": math.trunc,
    "floor": math.floor,
    "ceil": math.ceil,
    "array": lambda value, *args, **kwargs: np.array(value, *args),
}


class Symbolic:
    """Behaves as an int or a float. What needs its value makes the compilation depend on it."""

    def specialise(self) -> Any:
        raise NotImplementedError

    def combine(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        """`function` of plain numbers and Symbolics, of which this is one."""
        raise NotImplementedError

    def __deepcopy__(self, memo: Any = None) -> "Symbolic":
        return self

    __copy__ = __deepcopy__

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self.specialise(), name)


def concrete(value: Any) -> Any:
    return value.specialise() if isinstance(value, Symbolic) else value


def _binary(name: str, is_reflected: bool) -> Callable[[Symbolic, Any], Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: Symbolic, other: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            operands = (other, self, modulus) if is_reflected else (self, other, modulus)
            return pow(*map(concrete, operands))
        if isinstance(other, Symbolic) or type(other) in (bool, int, float):
            return self.combine(function, (other, self) if is_reflected else (self, other))
        if hasattr(type(other), "_is_tenon_array"):
            return NotImplemented
        return (
            function(other, self.specialise())
            if is_reflected
            else function(self.specialise(), other)
        )

    return method


def _unary(function: Callable[[Any], Any]) -> Callable[[Symbolic], Any]:
    return lambda self: self.combine(function, (self,))


def _specialising(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self.specialise(), *args, **kwargs)


for _name in _ARITHMETIC + _COMPARISONS:
    setattr(Symbolic, f"__{_name}__", _binary(_name, False))
for _name in _ARITHMETIC:
    setattr(Symbolic, f"__r{_name}__", _binary(_name, True))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(Symbolic, f"__{_name}__", _unary(getattr(operator, _name)))
for _name, _function in _NEED_THE_VALUE.items():
    setattr(Symbolic, f"__{_name}__", _specialising(_function))


class Size(Symbolic, _bridge.Object):
    """A symbolic size of a traced array."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def specialise(self) -> Any:
        return private.value_of(self)

    def __repr__(self) -> str:
        try:
            return repr(self.specialise())
        except TraceError:
            return str(private.size_text(self))

    def combine(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        name = function.__name__
        operands = tuple(x if type(x) is Size else concrete(x) for x in operands)
        if name == "neg":
            return 0 - self  # type: ignore[operator]
        is_exact = all(type(each) in (int, Size) for each in operands)
        if is_exact and name in ("add", "sub", "mul", "floordiv", "mod"):
            return private.size_arithmetic(name, *operands)
        if name in ("eq", "ne") and is_exact and type(operands[0] - operands[1]) is int:
            return function(operands[0] - operands[1], 0)
        return function(*map(concrete, operands))
