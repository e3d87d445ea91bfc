"""Functions of each element."""

import functools
import math
from collections.abc import Callable
from typing import Any, ParamSpec

from tenon._context import operation
from tenon._native import private
from tenon._operators import operands
from tenon.numpy._making import asarray, astype, zeros_like

P = ParamSpec("P")


def native(name: str, meaning: str, packed_name: str = "") -> Callable[..., Any]:
    packed = getattr(private, packed_name or name)

    def function(*values: Any) -> Any:
        return packed(*operands(values))

    function.__name__ = function.__qualname__ = name
    function.__doc__ = meaning
    return operation(function)


negative = native("negative", "negative(x): -x.")
invert = native("invert", "invert(x): each bit of an integer or a bool, flipped.")
abs = native("abs", "abs(x): the distance of x from zero.")
sign = native("sign", "sign(x): -1, 0 or 1, as x is below, at or above zero.")
floor = native("floor", "floor(x): the greatest whole number that is not above x.")
ceil = native("ceil", "ceil(x): the least whole number that is not below x.")
rint = native("rint", "rint(x): the nearest whole number; at a tie, the even one.", "round")
sqrt = native("sqrt", "sqrt(x): the square root, and NaN for a negative x.")
exp = native("exp", "exp(x): e to the power x.")
expm1 = native("expm1", "expm1(x): exp(x) - 1, which stays precise for a small x.")
log = native("log", "log(x): the natural logarithm, and NaN for a negative x.")
log1p = native("log1p", "log1p(x): log(1 + x), which stays precise for a small x.")
sin = native("sin", "sin(x): the sine of an angle in radians.")
cos = native("cos", "cos(x): the cosine of an angle in radians.")
tanh = native("tanh", "tanh(x): the hyperbolic tangent.")
arctan2 = native("arctan2", "arctan2(y, x): the angle of the point (x, y), from -pi to pi.")
isnan = native("isnan", "isnan(x): whether x is NaN.")
isfinite = native("isfinite", "isfinite(x): whether x is neither infinite nor NaN.")
maximum = native("maximum", "maximum(a, b): the greater, and NaN if either is.")
minimum = native("minimum", "minimum(a, b): the lesser, and NaN if either is.")
add = native("add", "add(a, b): a + b. Integers wrap round.")
subtract = native("subtract", "subtract(a, b): a - b. Integers wrap round.")
multiply = native("multiply", "multiply(a, b): a * b. Integers wrap round.")
divide = native("divide", "divide(a, b): a / b, which is a float even for integers.")
floor_divide = native("floor_divide", "floor_divide(a, b): a / b, rounded down.")
remainder = native("remainder", "remainder(a, b): a - b * (a // b), which has the sign of b.")
power = native("power", "power(a, b): a to the power b.")
bitwise_and = native("bitwise_and", "bitwise_and(a, b): the bits that are set in both.")
bitwise_or = native("bitwise_or", "bitwise_or(a, b): the bits that are set in either.")
bitwise_xor = native("bitwise_xor", "bitwise_xor(a, b): the bits that are set in just one.")
left_shift = native("left_shift", "left_shift(a, b): the bits of a, moved up by b places.")
right_shift = native("right_shift", "right_shift(a, b): a over 2 to the power b, rounded down.")
where = native("where", "where(condition, a, b): a where the condition holds, and else b.")
equal = native("equal", "equal(a, b): a == b. NaN equals nothing.")
not_equal = native("not_equal", "not_equal(a, b): a != b. NaN differs from everything.")
less = native("less", "less(a, b): a < b.")
less_equal = native("less_equal", "less_equal(a, b): a <= b.")
greater = native("greater", "greater(a, b): a > b.")
greater_equal = native("greater_equal", "greater_equal(a, b): a >= b.")


def as_floats(x: Any, dtype: str = "float32") -> Any:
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
    """+x, which is x itself."""
    return multiply(x, True)


@operation
@in_float32
def round(x: Any, decimals: int = 0) -> Any:
    """The nearest multiple of 10 to the power `-decimals`; at a tie, the even one."""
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
    """x * x."""
    return multiply(x, x)


def _logarithm(x: Any, base: int) -> Any:
    """Exact at the powers of the base."""
    near = log(x) / math.log(base)
    is_exact = isfinite(near) & equal(power(base, rint(near)), x)
    return near + private.stop_gradient(where(is_exact, rint(near) - near, 0))


@operation
@in_float32
def log2(x: Any) -> Any:
    """The logarithm of x to base 2."""
    return _logarithm(x, 2)


@operation
@in_float32
def log10(x: Any) -> Any:
    """The logarithm of x to base 10."""
    return _logarithm(x, 10)


@operation
def logaddexp(a: Any, b: Any) -> Any:
    """log(exp(a) + exp(b)), without its overflow."""
    a, b = as_floats(a), as_floats(b)
    is_first = greater_equal(a, b)  # Unlike maximum and abs, this keeps all derivatives at a tie.
    larger, smaller = where(is_first, a, b), where(is_first, b, a)
    gap = where(equal(a, b) & ~isfinite(a), 0, smaller - larger)
    return larger + log1p(exp(gap))


@operation
@in_float32
def tan(x: Any) -> Any:
    """The tangent of an angle in radians."""
    return sin(x) / cos(x)


@operation
def arctan(x: Any) -> Any:
    """The angle from -pi/2 to pi/2 whose tangent is x."""
    return arctan2(x, 1)


@operation
@in_float32
def sinh(x: Any) -> Any:
    """The hyperbolic sine of x."""
    half = divide(x, 2)  # exp(x) would overflow before the result does.
    return (expm1(half) - expm1(-half)) / 2 * (exp(half) + exp(-half))


@operation
@in_float32
def cosh(x: Any) -> Any:
    """The hyperbolic cosine of x."""
    half = divide(x, 2)
    difference = expm1(half) - expm1(-half)
    return 1 + difference / 2 * difference


@operation
def isinf(x: Any) -> Any:
    """Whether x is infinite, of either sign."""
    return ~isfinite(x) & ~isnan(x)


@operation
def clip(x: Any, min: Any = None, max: Any = None) -> Any:
    """x, raised to `min` and then lowered to `max`. None is no bound."""
    x = positive(x) if min is None else maximum(x, min)
    return x if max is None else minimum(x, max)


@operation
def logical_not(x: Any) -> Any:
    """Whether x is zero."""
    return ~astype(x, bool)


@operation
def logical_and(a: Any, b: Any) -> Any:
    """Whether neither a nor b is zero."""
    return astype(a, bool) & astype(b, bool)


@operation
def logical_or(a: Any, b: Any) -> Any:
    """Whether a or b is not zero."""
    return astype(a, bool) | astype(b, bool)


@operation
def logical_xor(a: Any, b: Any) -> Any:
    """Whether just one of a and b is zero."""
    return astype(a, bool) ^ astype(b, bool)


@operation
@in_float32
def arcsin(x: Any) -> Any:
    """The angle from -pi/2 to pi/2 whose sine is x."""
    x = as_floats(x)
    return arctan2(x, sqrt(subtract(1, x) * add(1, x)))


@operation
@in_float32
def arccos(x: Any) -> Any:
    """The angle from 0 to pi whose cosine is x."""
    x = as_floats(x)
    return arctan2(sqrt(subtract(1, x) * add(1, x)), x)


@operation
def isclose(a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8) -> Any:
    """Whether a lies within `atol + rtol * abs(b)` of b."""
    a, b = as_floats(a, "float64"), as_floats(b, "float64")
    return equal(a, b) | (isfinite(b) & (abs(subtract(a, b)) <= atol + rtol * abs(b)))


@operation
def trunc(x: Any) -> Any:
    """x without its fraction, and so rounded towards zero."""
    return where(less(x, 0), ceil(x), floor(x))


@operation
def reciprocal(x: Any) -> Any:
    """1 / x."""
    return divide(1, x)


def real(x: Any) -> Any:
    """x itself, since there are no complex numbers."""
    return positive(x)


def imag(x: Any) -> Any:
    """Zeros like x, since there are no complex numbers."""
    return zeros_like(x)
