"""The functions of neural networks that NumPy lacks. Outside `jit` they run at once.

Images are [batch, channels, ...], with one to three spatial axes. A stride, a dilation or a window
is one number for all those axes, or one for each. A padding is the same, or a pair (before, after)
for each axis, or "valid" for none, or "same" for as much as keeps the size over the stride.
"""

from collections.abc import Sequence
from typing import Any

from tenon import _indices
from tenon import numpy as _numpy
from tenon._context import operation as _operation
from tenon._errors import make_error as _make_error
from tenon._native import private as _private
from tenon.numpy._elementwise import native as _native

# fmt: off
__all__ = [
    "attention", "avg_pool", "conv", "conv_transpose", "cross_entropy", "dropout", "erf", "gelu",
    "gelu_tanh", "group_norm", "layer_norm", "log_softmax", "max_pool", "one_hot", "relu",
    "rms_norm", "rotary", "rotary_embedding", "sigmoid", "silu", "softmax", "top_k",
]
# fmt: on

_PerAxis = int | Sequence[int]
_Padding = int | str | Sequence[int | Sequence[int]]

erf = _native("erf", "erf(x): the error function.")
gelu = _native("gelu", "gelu(x): x times the chance that a standard normal number is below it.")
gelu_tanh = _native("gelu_tanh", "gelu_tanh(x): GELU by its approximation with tanh.")
relu = _native("relu", "relu(x): x, or 0 if that is greater.")
sigmoid = _native("sigmoid", "sigmoid(x): 1 / (1 + exp(-x)).")
silu = _native("silu", "silu(x): x * sigmoid(x).")


@_operation
def softmax(x: Any, axis: int = -1) -> Any:
    """exp(x), divided by its sum along `axis`."""
    return _private.softmax(_numpy.asarray(x), int(axis))


@_operation
def log_softmax(x: Any, axis: int = -1) -> Any:
    """The logarithm of `softmax(x, axis)`, without its overflow."""
    return _private.log_softmax(_numpy.asarray(x), int(axis))


@_operation
def layer_norm(x: Any, scale: Any = 1.0, bias: Any = 0.0, epsilon: float = 1e-5) -> Any:
    """(x - mean) / sqrt(variance + epsilon) * scale + bias, over the last axis."""
    return _private.layer_norm(_numpy.asarray(x), scale, bias, float(epsilon))


@_operation
def one_hot(labels: Any, count: int, dtype: Any = "float32") -> Any:
    """A new last axis of `count` zeros, with a one at each label."""
    return _numpy.astype(_numpy.asarray(labels)[..., None] == _numpy.arange(count), dtype)


def _optional(x: Any) -> Any:
    return None if x is None else _numpy.asarray(x)


def _sides(padding: _Padding) -> list[list[int]] | None:
    """What goes before each axis and what goes after; or None for "same"."""
    if isinstance(padding, str):
        if padding not in ("same", "valid"):
            raise _make_error(
                "ValueError", f'padding is "same", "valid" or numbers, not {padding!r}'
            )
        return None if padding == "same" else [[0], [0]]
    pairs = [
        _indices.axes(each) for each in (padding if isinstance(padding, Sequence) else [padding])
    ]
    return [[pair[0] for pair in pairs], [pair[-1] for pair in pairs]]


def _conv_options(
    bias: Any, stride: _PerAxis, padding: _Padding, dilation: _PerAxis, groups: int
) -> list[Any]:
    return [
        _optional(bias),
        _indices.axes(stride),
        _sides(padding),
        _indices.axes(dilation),
        int(groups),
    ]


@_operation
def conv(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    stride: _PerAxis = 1,
    padding: _Padding = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Any:
    """Correlates images with `weights[features, channels / groups, ...]`, and adds `bias`.

    The window moves by `stride`, and its taps lie `dilation` apart. Channels and features are cut
    into `groups` runs, and each run of features sees only its own of channels.
    """
    options = _conv_options(bias, stride, padding, dilation, groups)
    return _private.conv(_numpy.asarray(x), _numpy.asarray(weights), options)


@_operation
def conv_transpose(
    x: Any,
    weights: Any,
    bias: Any = None,
    *,
    stride: _PerAxis = 1,
    padding: _Padding = 0,
    output_padding: _PerAxis = 0,
    dilation: _PerAxis = 1,
    groups: int = 1,
) -> Any:
    """The transpose of `conv`, with `weights[channels, features / groups, ...]`.

    `padding` is cut from the result, and `output_padding` is put back after each axis.
    """
    options = _conv_options(bias, stride, padding, dilation, groups)
    return _private.conv_transpose(
        _numpy.asarray(x), _numpy.asarray(weights), options, _indices.axes(output_padding)
    )


def _pool(
    pool: Any, x: Any, window: _PerAxis, stride: _PerAxis | None, padding: _Padding, *rest: Any
) -> Any:
    steps = _indices.axes(window if stride is None else stride)
    return pool(_numpy.asarray(x), _indices.axes(window), steps, _sides(padding), *rest)


@_operation
def max_pool(
    x: Any,
    window: _PerAxis,
    *,
    stride: _PerAxis | None = None,
    padding: _Padding = 0,
    dilation: _PerAxis = 1,
) -> Any:
    """The greatest in each `window` of images. It moves by `stride`, or else by its size."""
    return _pool(_private.max_pool, x, window, stride, padding, _indices.axes(dilation), False)


@_operation
def avg_pool(
    x: Any,
    window: _PerAxis,
    *,
    stride: _PerAxis | None = None,
    padding: _Padding = 0,
    counts_padding: bool = True,
) -> Any:
    """The mean of each `window` of images. It moves by `stride`, or else by its size.

    With `counts_padding` the padding is taken as zeros, and without it is left out of the mean.
    """
    return _pool(_private.avg_pool, x, window, stride, padding, [1], bool(counts_padding))


@_operation
def rms_norm(x: Any, scale: Any = 1.0, epsilon: float = 1e-6) -> Any:
    """x / sqrt(mean(x * x) + epsilon) * scale, over the last axis."""
    return _private.rms_norm(_numpy.asarray(x), scale, float(epsilon))


@_operation
def group_norm(
    x: Any, groups: int, scale: Any = 1.0, bias: Any = 0.0, epsilon: float = 1e-5
) -> Any:
    """As `layer_norm`, over each image and each of `groups` runs of its channels.

    `scale` and `bias` have a number for each channel.
    """
    return _private.group_norm(_numpy.asarray(x), int(groups), scale, bias, float(epsilon))


@_operation
def attention(
    query: Any,
    key: Any,
    value: Any,
    mask: Any = None,
    *,
    causal: bool = False,
    scale: float | None = None,
) -> Any:
    """softmax(query @ key.mT * scale) @ value, where each is [..., heads, length, size].

    There may be fewer heads of keys and values, each of which serves a run of the query's.

    Args:
      mask: It broadcasts to [..., heads, queries, keys]. A float is added to the scores, and a bool
        says which keys are seen. A query that sees none gives zeros.
      causal: Each query sees the keys up to its own, the last query's being the last key.
      scale: By default, one over the square root of a head's size.
    """
    arrays = map(_numpy.asarray, (query, key, value))
    return _private.attention(
        *arrays, _optional(mask), bool(causal), None if scale is None else float(scale)
    )


@_operation
def rotary(x: Any, cosines: Any, sines: Any, *, interleaved: bool = False) -> Any:
    """Turns each pair (a, b) on the last axis into (a cos - b sin, a sin + b cos).

    A pair is two neighbours if `interleaved`, and else lies half the axis apart. `cosines` and
    `sines` broadcast to x with that axis halved.
    """
    return _private.rotary(*map(_numpy.asarray, (x, cosines, sines)), bool(interleaved))


@_operation
def rotary_embedding(
    x: Any, positions: Any, *, base: float = 10000.0, interleaved: bool = False
) -> Any:
    """`rotary` by the angle `position / base ** (2 * i / size)` for pair i.

    `positions` broadcast to x without its last axis.
    """
    return _private.rotary_embedding(
        _numpy.asarray(x), _numpy.asarray(positions), float(base), bool(interleaved)
    )


@_operation
def top_k(x: Any, k: int, axis: int = -1, *, largest: bool = True) -> tuple[Any, Any]:
    """The `k` greatest along `axis`, or else the least, in that order; and their positions."""
    values, positions = _private.top_k(
        _numpy.asarray(x), _indices.size(k), int(axis), bool(largest)
    )
    return values, positions


@_operation
def dropout(key: Any, x: Any, rate: Any) -> Any:
    """Zeros each element with the chance `rate`, and divides the others by `1 - rate`.

    `key` is one of `tenon.random`, and decides which.
    """
    return _private.dropout(_numpy.asarray(key), _numpy.asarray(x), rate)


@_operation
def cross_entropy(
    logits: Any, labels: Any, *, ignore_index: int | None = None, label_smoothing: float = 0.0
) -> Any:
    """The loss of each row of `logits[..., classes]`.

    Args:
      labels: The class of each row, or else chances in the shape of the logits.
      ignore_index: A label whose loss is zero.
      label_smoothing: The share of each label that is spread over all the classes.
    """
    ignored = None if ignore_index is None else int(ignore_index)
    return _private.cross_entropy(
        _numpy.asarray(logits), _numpy.asarray(labels), ignored, float(label_smoothing)
    )
