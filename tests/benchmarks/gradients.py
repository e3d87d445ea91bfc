"""Sweeps the differentiable functions for cliffs: each gradient beside its own forward pass."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import tenon
import tenon.numpy as tnp
from tenon import nn

from tests.benchmarks.timing import Row, briefly_interleaved

MATRIX, IMAGES, HEADS = (512, 1024), (4, 64, 56, 56), (2, 8, 512, 64)
INDICES = np.random.default_rng(0).integers(0, 512, 512)
UNARY = "abs arcsinh arctan cos cosh exp expm1 log log1p round sin sqrt square tan tanh"
BINARY = "add arctan2 divide hypot logaddexp maximum multiply power remainder"
ALONG = "cumprod cumsum flip max mean prod sort std sum"


def _rows_written_by_scan(x: Any) -> Any:
    rows = tenon.Ref(tnp.zeros_like(x))

    def write(i: Any, row: Any) -> Any:
        rows[i] = row * row
        return i + 1, None

    tenon.scan(write, 0, x)
    return rows[...]


def _cases() -> Iterator[tuple[str, Callable[..., Any], list[tuple[int, ...]]]]:
    for name in UNARY.split():
        yield name, getattr(tnp, name), [MATRIX]
    for name in ["erf", "gelu", "gelu_tanh", "relu", "sigmoid", "silu", "softmax", "log_softmax"]:
        yield name, getattr(nn, name), [MATRIX]
    for name in BINARY.split():
        yield name, getattr(tnp, name), [MATRIX, MATRIX[1:]]
    for name in ALONG.split():
        for axis in (0, 1):
            yield (
                f"{name} on axis {axis}",
                lambda x, n=name, a=axis: getattr(tnp, n)(x, a),
                [MATRIX],
            )
    yield "matmul", tnp.matmul, [MATRIX, (1024, 256)]
    yield "matmul by a vector", tnp.matmul, [MATRIX, (1024,)]
    yield "matmul of a batch", tnp.matmul, [HEADS, (64, 64)]
    yield "take", lambda x: x[INDICES], [MATRIX]
    yield "take of columns", lambda x: x[:, INDICES], [MATRIX]
    yield "a strided slice", lambda x: x[::2, ::-3], [MATRIX]
    yield "pad", lambda x: tnp.pad(x, 3), [MATRIX]
    yield "concatenate", lambda a, b: tnp.concatenate([a, b], 1), [MATRIX, MATRIX]
    yield "top_k", lambda x: nn.top_k(x, 8)[0], [MATRIX]
    yield "layer_norm", nn.layer_norm, [MATRIX, MATRIX[1:], MATRIX[1:]]
    yield "rms_norm", nn.rms_norm, [MATRIX, MATRIX[1:]]
    yield "group_norm", lambda x, scale: nn.group_norm(x, 8, scale), [IMAGES, (64,)]
    yield "cross_entropy", lambda x: nn.cross_entropy(x, INDICES), [MATRIX]
    yield "dropout", lambda x: nn.dropout(tenon.random.key(0), x, 0.1), [MATRIX]
    yield "rotary", lambda x: nn.rotary_embedding(x, tnp.arange(512)), [HEADS]
    yield "attention", nn.attention, [HEADS] * 3
    yield "causal attention", lambda *x: nn.attention(*x, causal=True), [HEADS] * 3
    yield "max_pool", lambda x: nn.max_pool(x, 3, stride=2, padding=1), [IMAGES]
    yield "avg_pool", lambda x: nn.avg_pool(x, 3, stride=2, padding=1), [IMAGES]
    yield "avg_pool of 7×7", lambda x: nn.avg_pool(x, 7), [IMAGES]
    convolutions: list[tuple[str, list[tuple[int, ...]], dict[str, Any]]] = [
        ("3×3", [IMAGES, (64, 64, 3, 3)], {"padding": 1}),
        ("1×1", [IMAGES, (64, 64, 1, 1)], {}),
        ("strided", [IMAGES, (64, 64, 3, 3)], {"stride": 2}),
        ("dilated", [IMAGES, (64, 64, 3, 3)], {"dilation": 2}),
        ("grouped", [IMAGES, (64, 8, 3, 3)], {"groups": 8}),
        ("depthwise", [IMAGES, (64, 1, 3, 3)], {"groups": 64}),
        ("of patches", [(1, 3, 224, 224), (768, 3, 16, 16)], {"stride": 16}),
        ("in one axis", [(4, 64, 4096), (64, 64, 5)], {}),
        ("in three axes", [(1, 16, 16, 32, 32), (16, 16, 3, 3, 3)], {}),
    ]
    for name, shapes, options in convolutions:
        yield f"conv, {name}", lambda x, w, o=options: nn.conv(x, w, **o), shapes
    yield "conv_transpose", lambda x, w: nn.conv_transpose(x, w, stride=2), [IMAGES, (64, 32, 4, 4)]
    yield "a scan that writes rows", _rows_written_by_scan, [MATRIX]
    yield "a loop over rows", lambda x: tnp.stack([x[i] * x[i] for i in range(512)]), [MATRIX]


def gradients() -> Iterator[Row]:
    random = np.random.default_rng(0)
    for name, function, shapes in _cases():
        operands = [tnp.asarray(random.uniform(0.9, 1.1, shape), "float32") for shape in shapes]
        forward = tenon.jit(function, backend="cpu", threads=1)
        both = tenon.jit(
            lambda given, *x, f=function: tenon.vjp(f, *x)[1](given), backend="cpu", threads=1
        )
        given = forward(*operands)
        ours, theirs = briefly_interleaved(
            partial(both, given, *operands),
            partial(forward, *operands),
            threads=1,
        )
        yield Row(f"The gradient of {name}", ours, theirs, "its forward pass")
