"""Derivatives against finite differences at awkward points, and sums of narrow floats."""

import itertools
import math

import ml_dtypes
import numpy as np
import pytest
import tenon
import tenon.numpy as tnp
from tenon import nn

# Zeros, ties and both, in float64.
POINTS = np.array(
    [[0, 0, 0, 0], [0, 0, 0.5, -0.3], [0.4, 0, 0.7, 0], [0.3, 0.3, 0.3, 0.3], [0.6, -0.2, 0, 0.6]]
)
WEIGHTS = np.array([0.9, -1.3, 0.4, 2.1])
NAMES = "arccos arcsin arctan cos cosh exp expm1 log1p negative sin sinh square tan tanh"
REDUCTIONS = "cumprod cumsum mean prod sum var"

SMOOTH = {
    **{name: getattr(tnp, name) for name in f"{NAMES} {REDUCTIONS}".split()},
    **{
        name: getattr(nn, name) for name in nn.__all__ if name not in ("dropout", "one_hot", "relu")
    },
    **{
        name: lambda x, name=name: getattr(tnp, name)(x + 1)
        for name in ["log", "log2", "log10", "sqrt"]
    },
    **{
        name: lambda x, name=name: getattr(tnp, name)(x[:2], x[2:])
        for name in ["add", "dot", "logaddexp", "multiply", "outer", "subtract"]
    },
    **{f"power {n}": lambda x, n=n: x**n for n in range(5)},
    "power of both": lambda x: (x[:2] + 2) ** x[2:],
    "divide": lambda x: x[:2] / (1 + x[2:]),
    "arctan2": lambda x: tnp.arctan2(x[:2], 1 + x[2:]),
    "std": lambda x: tnp.std(x + WEIGHTS),
    "prod of rows": lambda x: tnp.prod(x.reshape(2, 2), 1),
    "prod of two axes": lambda x: tnp.prod(x.reshape(2, 2)),
    "cumprod of columns": lambda x: tnp.cumprod(x.reshape(2, 2), 0),
    "einsum": lambda x: tnp.einsum("i,i,j->j", x, x, x),
    "layer_norm of all three": lambda x: nn.layer_norm(x, x + 1, x, epsilon=0.1),
    "layer_norm": lambda x: nn.layer_norm(x, epsilon=0.1),
    "rms_norm": lambda x: nn.rms_norm(x, epsilon=0.1),
    "group_norm": lambda x: nn.group_norm(x.reshape(1, 2, 2), 1, epsilon=0.1),
    "attention": lambda x: nn.attention(*[x.reshape(1, 1, 2, 2)] * 3),
    "conv": lambda x: nn.conv(x.reshape(1, 1, 4), x[:2].reshape(1, 1, 2)),
    "conv_transpose": lambda x: nn.conv_transpose(x[1:].reshape(1, 1, 3), x[:2].reshape(1, 1, 2)),
    "avg_pool": lambda x: nn.avg_pool((x * x).reshape(1, 1, 4), 2),
    "max_pool": lambda x: nn.max_pool((x * x + WEIGHTS).reshape(1, 1, 4), 2),
    "top_k": lambda x: nn.top_k(x * x + 10 * WEIGHTS, 2)[0],
    "cross_entropy": lambda x: nn.cross_entropy(x.reshape(2, 2), np.array([1, 0])),
    "rotary": lambda x: nn.rotary(x[None], tnp.cos(x[None, :2]), tnp.sin(x[None, :2])),
    "rotary_embedding": lambda x: nn.rotary_embedding((x * x)[None], np.array([3])),
}

WRITTEN = {
    "gelu_tanh": "gelu_tanh(x)",
    "rms_norm": "rms_norm(x, x + 1, epsilon=0.1)",
    "attention": "q = reshape(x, shape=[1, 1, 2, 2])\n attention(q, q, q, scale=0.5, causal=1)",
    "scatter by mul": 'scatter(x + 1, x, [0, 0, 1, 0], axis=0, combine="mul")',
    "scatter onto zeros": 'scatter(x, x, [0, 2, 2, 1], axis=0, combine="mul")',
    "reduce_prod": "reduce_prod(x, axes=[0])",
}


def differences(function, x, step=1e-5):
    return np.array(
        [(np.asarray(function(x + h)) - np.asarray(function(x - h))) for h in step * np.eye(len(x))]
    ) / (2 * step)


def check_two_orders(function):
    def total(x):
        y = tnp.ravel(function(x))
        return (y * tnp.take(WEIGHTS, tnp.arange(y.shape[0]))).sum()

    gradient = tenon.grad(total)

    def derivatives(x, direction):
        forward = tenon.jvp(total, (x,), (direction,))[1]
        forward_over_reverse = tenon.jvp(gradient, (x,), (direction,))[1]
        reverse_twice = tenon.grad(lambda x: (gradient(x) * direction).sum())(x)
        return total(x), gradient(x), forward, forward_over_reverse, reverse_twice

    compiled = tenon.jit(derivatives, backend="reference")
    for x, i in itertools.product(POINTS, range(4)):
        direction = np.eye(4)[i]
        first = differences(lambda x, way=direction: compiled(x, way)[0], x)
        second = differences(lambda x, way=direction: compiled(x, way)[1], x)[i]
        expected = [first, first[i], second, second]
        for actual, wanted in zip(compiled(x, direction)[1:], expected, strict=True):
            np.testing.assert_allclose(actual, wanted, rtol=1e-6, atol=1e-6, err_msg=str(x))


@pytest.mark.parametrize("name", SMOOTH)
def test_a_smooth_function_has_two_true_derivatives(name):
    check_two_orders(SMOOTH[name])


@pytest.mark.parametrize("name", WRITTEN)
def test_a_smooth_operation_of_the_language_has_two_true_derivatives(name):
    model = tenon.load_from_memory(f"tenon 1\nfn main(x: f64[4]) {{ {WRITTEN[name]} }}")
    check_two_orders(lambda x: model({"x": x})["output"])


@pytest.mark.parametrize("product", [tnp.prod, lambda x: tnp.cumprod(x)[-1]])
def test_a_product_has_its_third_derivative_at_three_zeros(product):
    def slope(function, i):
        return lambda x: tenon.grad(function)(x)[i]

    third = tenon.jit(slope(slope(slope(product, 0), 2), 3))
    for rest in ([], [5, 7], [1, 1, 1, 1, 2]):
        assert third(np.float32([0, 3, 0, 0, *rest])).item() == 3 * math.prod(rest)


def test_a_product_that_underflows_keeps_its_slopes():
    slopes = tenon.grad(tnp.prod)(np.float32([1e-30, 1e-30]))
    np.testing.assert_allclose(slopes, [1e-30, 1e-30], rtol=1e-6)


NARROW = pytest.mark.parametrize("dtype", [np.float16, ml_dtypes.bfloat16])


def assert_rounded_once(actual, expected, dtype):
    assert actual.dtype == dtype
    tolerance = float(ml_dtypes.finfo(dtype).eps)
    np.testing.assert_allclose(np.asarray(actual).astype("d"), expected, rtol=tolerance)


@NARROW
@pytest.mark.parametrize("name", ["mean", "var", "std"])
def test_statistics_of_narrow_floats_are_rounded_once(name, dtype):
    x = np.random.default_rng(0).normal(100, 30, (2, 100_000)).astype(dtype)
    for axis in (None, 1):
        expected = getattr(np, name)(x.astype("d"), axis)
        assert_rounded_once(getattr(tnp, name)(x, axis), expected, dtype)


@NARROW
@pytest.mark.parametrize("name", ["sum", "cumsum"])
def test_sums_of_narrow_floats_do_not_stall(name, dtype):
    x = np.ones(5000, dtype)
    assert_rounded_once(getattr(tnp, name)(x), getattr(np, name)(x.astype("d")), dtype)


@NARROW
@pytest.mark.parametrize("name", ["arccos", "arcsin", "cosh", "log2", "log10", "sinh", "tan"])
def test_functions_of_several_steps_round_a_narrow_float_once(name, dtype):
    x = np.linspace(0.01, 0.99, 200).astype(dtype)
    assert_rounded_once(getattr(tnp, name)(x), getattr(np, name)(x.astype("d")), dtype)


@NARROW
def test_gradients_of_narrow_floats_are_summed_in_float32(dtype):
    table, count = np.ones((2, 3), dtype), 5000
    looked_up = tenon.grad(lambda table: table[np.zeros(count, int)].astype("float32").sum())

    def repeated(table):
        def step(total, _):
            return total + (table * 1).astype("float32").sum(), ()

        return tenon.scan(step, np.float32(0), np.zeros(count, "f"))[0]

    assert_rounded_once(looked_up(table), [[count] * 3, [0] * 3], dtype)
    assert_rounded_once(tenon.grad(repeated)(table), np.full((2, 3), count), dtype)


def test_what_passes_between_the_products_of_an_einsum_may_exceed_float16():
    large, small = np.full((2, 2), 512, "e"), np.full((2, 2), 1 / 512, "e")
    assert tnp.einsum("ij,jk,kl->il", large, large, small).tolist() == [[2048] * 2] * 2
