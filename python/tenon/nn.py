"""The functions of neural networks that NumPy lacks. Outside `jit` they run at once."""

from typing import Any

from tenon import numpy as _numpy
from tenon._context import operation as _operation
from tenon._native import private as _private
from tenon.numpy._elementwise import native as _native

__all__ = [
    "erf",
    "gelu",
    "layer_norm",
    "log_softmax",
    "one_hot",
    "relu",
    "sigmoid",
    "silu",
    "softmax",
]

erf, gelu, relu, sigmoid, silu = map(_native, ["erf", "gelu", "relu", "sigmoid", "silu"])


@_operation
def softmax(x: Any, axis: int = -1) -> Any:
    """exp(x), divided by its sum along an axis."""
    return _private.softmax(_numpy.asarray(x), int(axis))


@_operation
def log_softmax(x: Any, axis: int = -1) -> Any:
    """The logarithm of softmax, without its overflow."""
    return _private.log_softmax(_numpy.asarray(x), int(axis))


@_operation
def layer_norm(x: Any, scale: Any = 1.0, bias: Any = 0.0, epsilon: float = 1e-5) -> Any:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the last axis."""
    return _private.layer_norm(_numpy.asarray(x), scale, bias, float(epsilon))


@_operation
def one_hot(labels: Any, count: int, dtype: Any = "float32") -> Any:
    """A new last axis of `count` zeros, with a one at each label."""
    return _numpy.astype(_numpy.asarray(labels)[..., None] == _numpy.arange(count), dtype)
