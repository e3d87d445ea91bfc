"""Packed functions, and Python's own, as operations of a traced function."""

import numbers
import os
import types
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tenon._arrays import Array, Ref, Tensor, writable_view
from tenon._bridge import Function
from tenon._context import context, refusal, user_place
from tenon._native import private
from tenon._numbers import Symbolic
from tenon._tracing.shadows import Globals
from tenon._tracing.tracer import current_tracer
from tenon.numpy._making import dtype_name


@dataclass(frozen=True)
class ArrayType:
    """The declared type of a result of `call_packed`.

    Args:
      dtype: A NumPy dtype, or its name.
      shape: Its sizes. One of what the function returns may be None, for the call to tell.
    """

    dtype: Any
    shape: Sequence[int | None] = ()

    def _parts(self) -> list[Any]:
        return [dtype_name(self.dtype), list(self.shape)]


@dataclass(frozen=True)
class _RefOperand:
    effect: str
    ref: Ref


def result_like(x: Any) -> ArrayType:
    """The type of a result with the dtype and the shape of the array `x`."""
    return ArrayType(x.dtype, x.shape)


def reads(ref: Ref) -> Any:
    """For `call_packed`: the function only looks at the contents of `ref`."""
    return _RefOperand("reads", ref)


def writes(ref: Ref) -> Any:
    """For `call_packed`: the function changes the contents of `ref` in place."""
    return _RefOperand("writes", ref)


def accumulates(ref: Ref) -> Any:
    """For `call_packed`: the function only adds to the contents of `ref`."""
    return _RefOperand("accumulates", ref)


def _outside_the_trace(value: Any) -> Any:
    """The user's own object for one that the trace has put in its place, since it is used later."""
    value = current_tracer().host_key(value)
    if isinstance(value, Array):
        raise refusal(
            "a function that call_packed calls later uses a traced array from around it",
            "pass that array among the operands",
        )
    if not isinstance(value, types.FunctionType) or not isinstance(value.__globals__, Globals):
        return value
    cells = [types.CellType(_outside_the_trace(x.cell_contents)) for x in value.__closure__ or ()]
    defaults = tuple(map(_outside_the_trace, value.__defaults__ or ()))
    namespace = value.__globals__.original
    return types.FunctionType(value.__code__, namespace, value.__name__, defaults, tuple(cells))


def _role_and_value(operand: Any) -> tuple[str, Any]:
    if isinstance(operand, _RefOperand):
        return operand.effect, operand.ref
    if isinstance(operand, ArrayType):
        return "result", operand._parts()
    if isinstance(operand, Ref):
        raise refusal(
            "call_packed must be told what the function does to a ref",
            "pass tenon.reads(ref), tenon.writes(ref) or tenon.accumulates(ref)",
        )
    is_array = isinstance(operand, Symbolic | numbers.Real) or hasattr(operand, "shape")
    return ("array", operand) if is_array else ("fixed", _outside_the_trace(operand))


def _on_numpy_arrays(function: Callable[..., Any]) -> Callable[..., Any]:
    def call(*arguments: Any) -> Any:
        returned = function(*(writable_view(x) if isinstance(x, Tensor) else x for x in arguments))
        return np.asarray(returned) if isinstance(returned, np.generic) else returned

    return call


def call_packed(
    function: Callable[..., Any],
    *operands: Any,
    returns: ArrayType | Sequence[ArrayType] = (),
) -> Any:
    """Under `jit`, calls a function from outside each time that the program runs.

    Its writes to refs keep their order among the program's others, and are undone with them. A
    call that has results and writes no ref is left out if nothing uses them.

    Args:
      function: From `tenon.ffi`, or any Python callable. That gets NumPy arrays, which are copies.
      operands: Its arguments. An array or a number is read. A ref comes through `reads`, `writes`
        or `accumulates`. An `ArrayType` is room for a result, which the function fills. All else
        is passed to each call as it is.
      returns: The type of what the function itself returns, or one for each of several values.

    Returns:
      The results among the operands, and then those of `returns`: None, one array, or a tuple.
    """
    if context.tracer is None:
        raise refusal("call_packed is an operation of a traced function", "call it under tenon.jit")
    file, line = user_place()
    private.set_label(f"{os.path.basename(file)}:{line}")
    is_python = not isinstance(function, Function)
    described = [_role_and_value(each) for each in operands]
    results = private.call_packed(
        _on_numpy_arrays(_outside_the_trace(function)) if is_python else function,
        is_python,
        [role for role, _ in described],
        [value for _, value in described],
        [each._parts() for each in ([returns] if isinstance(returns, ArrayType) else returns)],
    )
    return tuple(results) if len(results) > 1 else next(iter(results), None)
