"""Numbers that a traced function reads from the host, and which become inputs of its program."""

import operator
from collections.abc import Callable
from typing import Any

from tenon._context import context, leak
from tenon._numbers import Size, Symbolic, concrete
from tenon._tracing.interfaces import Tracing


class HostNumber(Symbolic):
    """A number read from the host, or worked out from such. Each call works it out anew."""

    def __init__(self, tracer: Tracing, value: float, variable: str) -> None:
        self._tracer, self._value, self.variable = tracer, value, variable
        self._input: Any = None

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def _live(self) -> Tracing:
        if context.tracer is not self._tracer:
            raise leak()
        return self._tracer

    def specialise(self) -> Any:
        self._live().script.guard_equal(self.variable, self._value)
        return self._value

    def combine(self, function: Callable[..., Any], operands: tuple[Any, ...]) -> Any:
        if any(isinstance(each, Size) for each in operands):
            return function(*(x.specialise() if isinstance(x, HostNumber) else x for x in operands))
        script = self._live().script
        try:
            value = function(*(x._value if isinstance(x, HostNumber) else x for x in operands))
        except Exception:  # The function may catch it, and so go a way that only these values take.
            for each in operands:
                concrete(each)
            raise
        names = (x.variable if isinstance(x, HostNumber) else script.constant(x) for x in operands)
        variable = script.read(f"{script.constant(function)}({', '.join(names)})")
        if function is operator.pow:  # Its type depends on the operands' signs.
            script.guard(f"type({variable}) is {script.constant(type(value))}")
        result = HostNumber(self._tracer, value, variable)
        return result if type(value) in (int, float) else result.specialise()

    def __tenon__(self) -> Any:
        if type(self._value) is int and not -(2**63) <= self._value < 2**63:
            return self.specialise()  # An input is an int64.
        if self._input is None:
            self._input = self._live().add_argument(self._value, self.variable)
        return self._input
