"""Python numbers that may differ between calls of one compilation, until the function looks."""

import math
import operator
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import numpy as np

from tenon import _bridge
from tenon._context import context, leak
from tenon._errors import TraceError
from tenon._native import private

if TYPE_CHECKING:
    from tenon._tracer import Tracer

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
_LOOKS: dict[str, Callable[..., Any]] = {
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
    "divmod": lambda a, b: divmod(a, looked(b)),
    "rdivmod": lambda a, b: divmod(b, a),
    "trunc": math.trunc,
    "floor": math.floor,
    "ceil": math.ceil,
    "array": lambda value, *args, **kwargs: np.array(value, *args),
}


class Symbolic:
    """Behaves as an int or a float. What needs its value makes the compilation depend on it."""

    def look(self) -> Any:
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
        return getattr(self.look(), name)


def looked(value: Any) -> Any:
    return value.look() if isinstance(value, Symbolic) else value


def _binary(name: str, is_reflected: bool) -> Callable[[Symbolic, Any], Any]:
    function = getattr(operator, f"__{name}__")

    def method(self: Symbolic, other: Any, modulus: Any = None) -> Any:
        if modulus is not None:
            operands = (other, self, modulus) if is_reflected else (self, other, modulus)
            return pow(*map(looked, operands))
        if isinstance(other, Symbolic) or type(other) in (bool, int, float):
            return self.combine(function, (other, self) if is_reflected else (self, other))
        if hasattr(type(other), "_is_tenon_array"):
            return NotImplemented
        return function(other, self.look()) if is_reflected else function(self.look(), other)

    return method


def _unary(function: Callable[[Any], Any]) -> Callable[[Symbolic], Any]:
    return lambda self: self.combine(function, (self,))


def _looking(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args, **kwargs: function(self.look(), *args, **kwargs)


for _name in _ARITHMETIC + _COMPARISONS:
    setattr(Symbolic, f"__{_name}__", _binary(_name, False))
for _name in _ARITHMETIC:
    setattr(Symbolic, f"__r{_name}__", _binary(_name, True))
for _name in ("neg", "pos", "abs", "invert"):
    setattr(Symbolic, f"__{_name}__", _unary(getattr(operator, _name)))
for _name, _function in _LOOKS.items():
    setattr(Symbolic, f"__{_name}__", _looking(_function))


class HostNumber(Symbolic):
    """A number read from the host, or worked out from such. Each call works it out anew."""

    def __init__(self, tracer: "Tracer", value: float, variable: str) -> None:
        self._tracer, self._value, self.variable = tracer, value, variable
        self._input: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def _live(self) -> "Tracer":
        if context.tracer is not self._tracer:
            raise leak()
        return self._tracer

    def look(self) -> Any:
        self._live().script.guard_equal(self.variable, self._value)
        return self._value

    def combine(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        if any(isinstance(each, Size) for each in operands):
            return function(*(x.look() if isinstance(x, HostNumber) else x for x in operands))
        script = self._live().script
        try:
            value = function(*(x._value if isinstance(x, HostNumber) else x for x in operands))
        except Exception:  # The function may catch it, and so go a way that only these values take.
            for each in operands:
                looked(each)
            raise
        names = (x.variable if isinstance(x, HostNumber) else script.constant(x) for x in operands)
        variable = script.read(f"{script.constant(function)}({', '.join(names)})")
        if function is operator.pow:  # Its type depends on the operands' signs.
            script.guard(f"type({variable}) is {script.constant(type(value))}")
        result = HostNumber(self._tracer, value, variable)
        return result if type(value) in (int, float) else result.look()

    def __tenon__(self) -> Any:
        if type(self._value) is int and not -(2**63) <= self._value < 2**63:
            return self.look()  # An input is an int64.
        if self._input is None:
            self._input = self._live().add_argument(self._value, self.variable)
        return self._input


class Size(Symbolic, _bridge.Object):
    """A symbolic size of a traced array."""

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return int

    def look(self) -> Any:
        return private.value_of(self)

    def __repr__(self) -> str:
        try:
            return repr(self.look())
        except TraceError:
            return str(private.size_text(self))

    def combine(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        name = function.__name__
        operands = tuple(x.look() if isinstance(x, HostNumber) else x for x in operands)
        if name == "neg":
            return 0 - self  # type: ignore[operator]
        is_exact = all(type(each) in (int, Size) for each in operands)
        if is_exact and name in ("add", "sub", "mul", "floordiv", "mod"):
            return private.size_arithmetic(name, *operands)
        if name in ("eq", "ne") and is_exact and type(operands[0] - operands[1]) is int:
            return function(operands[0] - operands[1], 0)
        return function(*map(looked, operands))
