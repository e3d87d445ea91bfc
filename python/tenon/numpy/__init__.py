"""NumPy's common functions, under NumPy's names. Outside `jit` they run at once.

Results are immutable. Python's floats make float32, and an integer never widens a float.
"""

from ml_dtypes import bfloat16
from numpy import bool_, e, float16, float32, float64, inf, int8, int16, int32, int64, nan, newaxis, pi, uint8, uint16, uint32, uint64

from tenon.numpy._elementwise import abs, absolute, add, arctan, arctan2, bitwise_and, bitwise_or, bitwise_xor, ceil, clip, cos, cosh, divide, equal, exp, expm1, floor, floor_divide, greater, greater_equal, invert, isfinite, isinf, isnan, left_shift, less, less_equal, log, log1p, log2, log10, logaddexp, logical_and, logical_not, logical_or, logical_xor, maximum, minimum, mod, multiply, negative, not_equal, positive, power, remainder, right_shift, rint, round, sign, sin, sinh, sqrt, square, subtract, tan, tanh, true_divide, where
from tenon.numpy._layout import broadcast_to, concatenate, diagonal, expand_dims, flatnonzero, flip, moveaxis, pad, ravel, repeat, reshape, roll, split, squeeze, stack, swapaxes, take, take_along_axis, tile, transpose, tril, triu
from tenon.numpy._making import arange, array, asarray, astype, copy, eye, full, full_like, linspace, ones, ones_like, zeros, zeros_like
from tenon.numpy._reductions import all, any, argmax, argmin, argsort, cumprod, cumsum, dot, matmul, max, mean, min, outer, prod, sort, std, sum, tensordot, var

# fmt: off
__all__ = [
    "abs", "absolute", "add", "all", "any", "arange", "arctan", "arctan2", "argmax", "argmin",
    "argsort", "array", "asarray", "astype", "bfloat16", "bitwise_and", "bitwise_or", "bitwise_xor",
    "bool_", "broadcast_to", "ceil", "clip", "concatenate", "copy", "cos", "cosh", "cumprod",
    "cumsum", "diagonal", "divide", "dot", "e", "equal", "exp", "expand_dims", "expm1", "eye",
    "flatnonzero", "flip", "float16", "float32", "float64", "floor", "floor_divide", "full",
    "full_like", "greater", "greater_equal", "inf", "int16", "int32", "int64", "int8", "invert",
    "isfinite", "isinf", "isnan", "left_shift", "less", "less_equal", "linspace", "log", "log10",
    "log1p", "log2", "logaddexp", "logical_and", "logical_not", "logical_or", "logical_xor",
    "matmul", "max", "maximum", "mean", "min", "minimum", "mod", "moveaxis", "multiply", "nan",
    "negative", "newaxis", "not_equal", "ones", "ones_like", "outer", "pad", "pi", "positive",
    "power", "prod", "ravel", "remainder", "repeat", "reshape", "right_shift", "rint", "roll",
    "round", "sign", "sin", "sinh", "sort", "split", "sqrt", "square", "squeeze", "stack", "std",
    "subtract", "sum", "swapaxes", "take", "take_along_axis", "tan", "tanh", "tensordot", "tile",
    "transpose", "tril", "triu", "true_divide", "uint16", "uint32", "uint64", "uint8", "var",
    "where", "zeros", "zeros_like",
]
# fmt: on
