"""The Python function that serves each call of one compilation.

It reads what the trace read, checks what the trace relied on, runs the program, gathers every new
value, and only then stores them. The user's keys and names reach it as constants, never as source.
"""

import math
from collections.abc import Callable
from typing import Any

ABSENT: Any = object()  # A key or an attribute that is not there.
MISS: Any = object()  # The compilation does not hold for this call.


def same(a: Any, b: Any) -> bool:
    """Whether no program could tell two immutable values apart."""
    if type(a) is not type(b):
        return False
    if type(a) is float:
        return (a == b or (a != a and b != b)) and math.copysign(1, a) == math.copysign(1, b)
    if type(a) is tuple:
        return len(a) == len(b) and all(map(same, a, b))
    return a is b or (
        isinstance(a, str | bytes | int | complex | frozenset | range) and bool(a == b)
    )


class Script:
    def __init__(self) -> None:
        self._namespace: dict[str, Any] = {"ABSENT": ABSENT, "MISS": MISS, "same": same}
        self._constants: dict[int, str] = {}
        self._checks: list[str] = []
        self._guards: set[str] = set()
        self._gathers: list[str] = []
        self._stores: list[str] = []
        self.arguments: list[str] = []

    def constant(self, value: Any) -> str:
        name = self._constants.setdefault(id(value), f"c{len(self._constants)}")
        self._namespace[name] = value
        return name

    def read(self, source: str) -> str:
        """A variable with the value that `source` has before the run."""
        if source.isidentifier():
            return source
        variable = f"v{len(self._checks)}"
        self._checks.append(f"{variable} = {source}")
        return variable

    def guard(self, condition: str) -> None:
        if condition not in self._guards:
            self._guards.add(condition)
            self._checks.append(f"if not ({condition}): return MISS")

    def guard_equal(self, source: str, value: Any) -> None:
        self.guard(f"same({source}, {self.constant(value)})")

    def gather(self, source: str) -> str:
        """A variable with the value that `source` has after the run, whose results are `r`."""
        variable = f"g{len(self._gathers)}"
        self._gathers.append(f"{variable} = {source}")
        return variable

    def fill(self, statement: str) -> None:
        """Changes an object that this call has made."""
        self._gathers.append(statement)

    def store(self, statement: str) -> None:
        self._stores.append(statement)

    def finish(self, run: Callable[..., Any], result: str) -> Callable[..., Any]:
        lines = [
            "def call(function, args, kwargs):",
            " try:",
            *(f"  {line}" for line in self._checks),
            " except Exception: return MISS",  # A new trace meets it again, at the user's line.
            f" r = {self.constant(run)}({', '.join(self.arguments)})",
            " if r is None: return MISS",
            *(f" {line}" for line in self._gathers + self._stores),
            f" return {result}",
        ]
        exec(compile("\n".join(lines), "<frozen tenon.jit>", "exec"), self._namespace)
        function: Callable[..., Any] = self._namespace["call"]
        return function
