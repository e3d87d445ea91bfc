"""Functions of each element."""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec

from tenon._context import operation
from tenon._native import private
from tenon._operators import operands
from tenon.numpy._making import asarray, astype

P = ParamSpec("P")


def native(name: str) -> Callable[..., Any]:
    packed = getattr(private, name)

    def function(*values: Any) -> Any:
        return packed(*operands(values))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = f"The elementwise function {name}."
    return operation(function)


negative, invert, abs, sign = map(native, ["negative", "invert", "abs", "sign"])
floor, ceil, rint, sqrt = map(native, ["floor", "ceil", "round", "sqrt"])
exp, expm1, log, log1p = map(native, ["exp", "expm1", "log", "log1p"])
sin, cos, tanh, arctan2 = map(native, ["sin", "cos", "tanh", "arctan2"])
isnan, isfinite, maximum, minimum = map(native, ["isnan", "isfinite", "maximum", "minimum"])
add, subtract, multiply, divide = map(native, ["add", "subtract", "multiply", "divide"])
floor_divide, remainder, power = map(native, ["floor_divide", "remainder", "power"])
bitwise_and, bitwise_or, bitwise_xor = map(native, ["bitwise_and", "bitwise_or", "bitwise_xor"])
left_shift, right_shift, where = map(native, ["left_shift", "right_shift", "where"])
equal, not_equal, less, less_equal = map(native, ["equal", "not_equal", "less", "less_equal"])
greater, greater_equal = map(native, ["greater", "greater_equal"])
absolute, mod, true_divide = abs, remainder, divide


def _real(x: Any, dtype: str = "float32") -> Any:
    """As floats, before any arithmetic that could wrap."""
    if isinstance(x, int | float):
        return x * 1.0
    return astype(x, dtype) if asarray(x).dtype.kind in "iub" else asarray(x)


def in_float32(function: Callable[P, Any]) -> Callable[P, Any]:
    """For a function of several steps, so that a narrow float is rounded only after the last."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> Any:
        if not args or isinstance(args[0], int | float):
            return function(*args, **kwargs)
        dtype = asarray(args[0]).dtype
        if "float" not in dtype.name or dtype.itemsize >= 4:
            return function(*args, **kwargs)
        widened: Any = (astype(args[0], "float32"), *args[1:])
        return astype(function(*widened, **kwargs), dtype)

    return call


@operation
def positive(x: Any) -> Any:
    return multiply(x, True)


@operation
@in_float32
def round(x: Any, decimals: int = 0) -> Any:
    x = asarray(x)
    if x.dtype.kind in "iu" and decimals < 0:
        unit = 10 ** -int(decimals)
        units, rest = divmod(x, unit)
        return (units + ((rest > unit // 2) | ((rest == unit // 2) & (units % 2 == 1)))) * unit
    if x.dtype.kind in "iub":
        return positive(x)
    return rint(x) if decimals == 0 else rint(multiply(x, 10.0**decimals)) / 10.0**decimals


@operation
def square(x: Any) -> Any:
    return multiply(x, x)


def _logarithm(x: Any, base: int) -> Any:
    """Exact at the powers of the base."""
    near = log(x) / math.log(base)
    is_exact = isfinite(near) & equal(power(base, rint(near)), x)
    return near + private.stop_gradient(where(is_exact, rint(near) - near, 0))


@operation
@in_float32
def log2(x: Any) -> Any:
    return _logarithm(x, 2)


@operation
@in_float32
def log10(x: Any) -> Any:
    return _logarithm(x, 10)


@operation
def logaddexp(a: Any, b: Any) -> Any:
    a, b = _real(a), _real(b)
    is_first = greater_equal(a, b)  # Unlike maximum and abs, this keeps all derivatives at a tie.
    larger, smaller = where(is_first, a, b), where(is_first, b, a)
    gap = where(equal(a, b) & ~isfinite(a), 0, smaller - larger)
    return larger + log1p(exp(gap))


@operation
@in_float32
def tan(x: Any) -> Any:
    return sin(x) / cos(x)


@operation
def arctan(x: Any) -> Any:
    return arctan2(x, 1)


@operation
@in_float32
def sinh(x: Any) -> Any:
    half = divide(x, 2)  # exp(x) would overflow before the result does.
    return (expm1(half) - expm1(-half)) / 2 * (exp(half) + exp(-half))


@operation
@in_float32
def cosh(x: Any) -> Any:
    half = divide(x, 2)
    difference = expm1(half) - expm1(-half)
    return 1 + difference / 2 * difference


@operation
def isinf(x: Any) -> Any:
    return ~isfinite(x) & ~isnan(x)


@operation
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    x = positive(x) if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@operation
def logical_not(x: Any) -> Any:
    return ~astype(x, bool)


@operation
def logical_and(a: Any, b: Any) -> Any:
    return astype(a, bool) & astype(b, bool)


@operation
def logical_or(a: Any, b: Any) -> Any:
    return astype(a, bool) | astype(b, bool)


@operation
def logical_xor(a: Any, b: Any) -> Any:
    return astype(a, bool) ^ astype(b, bool)


@operation
@in_float32
def arcsin(x: Any) -> Any:
    x = _real(x)
    return arctan2(x, sqrt(subtract(1, x) * add(1, x)))


@operation
@in_float32
def arccos(x: Any) -> Any:
    x = _real(x)
    return arctan2(sqrt(subtract(1, x) * add(1, x)), x)


@operation
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    a, b = _real(a, "float64"), _real(b, "float64")
    return equal(a, b) | (isfinite(b) & (abs(subtract(a, b)) <= atol + rtol * abs(b)))
