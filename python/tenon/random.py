"""Random numbers that are a function of a key.

A key is a uint32[2]. It gives the same numbers each time, on every backend and under `vmap`, so
split it for each use. The generator is Threefry-2x32, which is not for cryptography.
"""

import operator
from typing import Any

from tenon import _indices
from tenon import numpy as _numpy
from tenon._context import operation as _operation
from tenon._native import private as _private
from tenon.numpy._making import dtype_name as _dtype_name

# fmt: off
__all__ = [
    "bernoulli", "bits", "categorical", "fold_in", "gumbel", "key", "normal", "permutation",
    "randint", "split", "truncated_normal", "uniform",
]
# fmt: on


def key(seed: int) -> Any:
    """The key for an integer `seed`, of which the low 64 bits count."""
    return _private.random_key((operator.index(seed) + 2**63) % 2**64 - 2**63)


@_operation
def split(key: Any, count: int = 2) -> Any:
    """`count` new keys, as the rows of a matrix."""
    return _private.random_split(key, _indices.size(count))


@_operation
def fold_in(key: Any, data: Any) -> Any:
    """A new key for each value of the integer scalar `data`, such as the number of a step."""
    return _private.random_fold_in(key, data)


@_operation
def bits(key: Any, shape: Any = ()) -> Any:
    """An array of `shape` and uint32, each of whose values is as likely as any other."""
    return _private.random_bits(key, _indices.sizes(shape))


@_operation
def uniform(
    key: Any, shape: Any = (), dtype: Any = "float32", *, low: Any = 0.0, high: Any = 1.0
) -> Any:
    """Floats of `shape`, spread evenly from `low` up to `high`."""
    shares = _private.random_uniform(key, _indices.sizes(shape), _dtype_name(dtype))
    return low + shares * (high - low)


@_operation
def normal(key: Any, shape: Any = (), dtype: Any = "float32") -> Any:
    """Floats of `shape` from the normal distribution with mean 0 and variance 1."""
    return _private.random_normal(key, _indices.sizes(shape), _dtype_name(dtype))


@_operation
def truncated_normal(
    key: Any, lower: Any, upper: Any, shape: Any = (), dtype: Any = "float32"
) -> Any:
    """As `normal`, given that each lies between `lower` and `upper`."""
    return _private.random_truncated_normal(
        key, lower, upper, _indices.sizes(shape), _dtype_name(dtype)
    )


@_operation
def gumbel(key: Any, shape: Any = (), dtype: Any = "float32") -> Any:
    """Floats of `shape` from the standard Gumbel distribution."""
    return _private.random_gumbel(key, _indices.sizes(shape), _dtype_name(dtype))


@_operation
def bernoulli(key: Any, chance: Any = 0.5, shape: Any = None) -> Any:
    """Bools that are true with this `chance`, in `shape` or else in that of the chances."""
    sizes = _numpy.asarray(chance).shape if shape is None else shape
    return _private.random_bernoulli(key, chance, _indices.sizes(sizes))


@_operation
def randint(key: Any, shape: Any, low: Any, high: Any) -> Any:
    """An int64 array of `shape`, spread evenly from `low` up to, but not with, `high`."""
    return _private.random_randint(key, _indices.sizes(shape), low, high)


@_operation
def categorical(key: Any, logits: Any, axis: int = -1) -> Any:
    """A position on `axis` for each line of `logits`, drawn by the softmax of that line."""
    return _private.random_categorical(key, _numpy.asarray(logits), int(axis))


@_operation
def permutation(key: Any, x: Any, axis: int = 0) -> Any:
    """The array x, shuffled along `axis`. An integer stands for `arange(x)`."""
    if not getattr(x, "shape", ()):
        return _private.random_permutation(key, _indices.size(x))
    return _numpy.take(x, _private.random_permutation(key, x.shape[axis]), axis)
