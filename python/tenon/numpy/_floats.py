"""Functions that mind the sign of zero, the gaps between floats, or their range."""

import math
from typing import Any

from tenon._context import operation
from tenon._native import private
from tenon.numpy import _elementwise as each
from tenon.numpy._elementwise import as_floats, in_float32, where
from tenon.numpy._making import asarray

# Beyond this, 1 is lost beside the square of any float.
_LARGE = 2.0**27


def _bits(x: Any) -> Any:
    return private.bitcast(private.stop_gradient(x), f"int{8 * x.dtype.itemsize}")


def _alike(a: Any, b: Any) -> tuple[Any, Any]:
    """As floats of one dtype and shape."""
    a, b = as_floats(a), as_floats(b)
    return where(True, a, b), where(True, b, a)


@operation
def signbit(x: Any) -> Any:
    """Whether the sign of x is minus, as that of -0.0 is."""
    return _bits(asarray(as_floats(x))) < 0


@operation
def copysign(a: Any, b: Any) -> Any:
    """The magnitude of a, with the sign of b."""
    a, b = _alike(a, b)
    return where(signbit(a) != signbit(b), -a, a)


@operation
def nextafter(a: Any, b: Any) -> Any:
    """The float that is next to a, on the side of b."""
    a, b = _alike(a, b)
    bits = _bits(where(a == 0, copysign(a, b), a))
    stepped = private.bitcast(
        where((a == 0) | ((a < b) == (a > 0)), bits + 1, bits - 1), a.dtype.name
    )
    return where(each.isnan(a) | each.isnan(b), math.nan, where(a == b, b, stepped))


@operation
def hypot(a: Any, b: Any) -> Any:
    """sqrt(a * a + b * b), without its overflow."""
    a, b = _alike(a, b)
    larger = private.stop_gradient(each.maximum(abs(a), abs(b)))
    unit = where(each.isfinite(larger) & (larger > 0), larger, 1)
    length = unit * each.sqrt(each.square(a / unit) + each.square(b / unit))
    return where(each.isinf(a) | each.isinf(b), math.inf, length)


def _log_of_twice_or(x: Any, otherwise: Any) -> Any:
    """Each side sees only operands that keep its derivative finite."""
    is_large = x > _LARGE
    return where(
        is_large, each.log(where(is_large, x, 1)) + math.log(2), otherwise(where(is_large, 2, x))
    )


@operation
@in_float32
def arcsinh(x: Any) -> Any:
    """The number whose hyperbolic sine is x."""
    x = asarray(as_floats(x))
    sign = copysign(1.0, x)
    return sign * _log_of_twice_or(
        x * sign, lambda a: each.log1p(a + a * a / (1 + each.sqrt(1 + a * a)))
    )


@operation
@in_float32
def arccosh(x: Any) -> Any:
    """The number, not negative, whose hyperbolic cosine is x."""
    return _log_of_twice_or(
        asarray(as_floats(x)), lambda a: each.log1p(a - 1 + each.sqrt(a - 1) * each.sqrt(a + 1))
    )


@operation
@in_float32
def arctanh(x: Any) -> Any:
    """The number whose hyperbolic tangent is x."""
    x = as_floats(x)
    return (each.log1p(x) - each.log1p(-x)) / 2
