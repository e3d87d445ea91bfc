"""Narrow floats are rounded once, and smooth operators have their true derivatives everywhere."""

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp

from tests.onnx.nodes import floats, i32, load, one_node, ours


def halves(*shape, value=None):
    return (floats(*shape) if value is None else np.full(shape, value)).astype(np.float16)


def narrow_nodes():
    """In each, something on the way overflows float16, or loses small terms in it."""
    large, ones = halves(2, 4, value=40000), halves(4, value=1)
    spread = large * np.float16([1, 0, -1, 0.5])
    yield "Sum", [large, large, -large], {}
    yield "Mean", [large, large], {}
    yield "ReduceMean", [large], {}
    yield "ReduceL2", [large / 100], {}
    yield "ReduceLogSum", [large], {}
    yield "ReduceSum", [halves(5000, value=1)], {}
    yield "ReduceL1", [halves(5000, 2, value=1), [0]], {}
    yield "ReduceProd", [np.float16([1000, 1000, 0.001])], {}
    yield "CumSum", [halves(5000, value=1), np.int64(0)], {}
    yield (
        "ScatterND",
        [halves(1, value=0), np.zeros((5000, 1), int), halves(5000, value=1)],
        {"reduction": "add"},
    )
    yield "Gemm", [large, large.T / 1000], {"alpha": 0.001}
    yield "com.microsoft.FusedMatMul", [large, large.T / 1000], {"alpha": 0.001}
    yield "Einsum", [large, large, ones / 60000], {"equation": "ij,ij,j->ij"}
    yield "Einsum", [large, ones[:2] / 100], {"equation": "ij,i->i"}
    yield "LayerNormalization", [spread, ones], {}
    yield "LayerNormalization", [spread, large * 1.6, -large * np.float16([1, 0, -1, 0])], {}
    yield "RMSNormalization", [spread, ones], {"opset": 23}
    yield "InstanceNormalization", [spread[None], ones[:2], ones[:2]], {}
    yield "LpNormalization", [spread], {}
    yield "MeanVarianceNormalization", [spread], {"axes": [1]}
    yield "GlobalAveragePool", [large[None]], {}
    yield "GlobalLpPool", [large[None] / 100], {}
    for op in ("SkipLayerNormalization", "SkipSimplifiedLayerNormalization"):
        yield f"com.microsoft.{op}", [spread[None], spread[None], ones], {}
    yield (
        "com.microsoft.EmbedLayerNormalization",
        [i32([[0, 1]]), None, spread, spread, None, ones, ones],
        {},
    )
    yield "com.microsoft.BiasGelu", [-large, -large[0]], {}
    yield (
        "Attention",
        [halves(1, 1, 2, 4, value=300), *[halves(1, 1, 2, 4, value=300)] * 2],
        {"opset": 23},
    )


NARROW = list(narrow_nodes())


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize(("op", "inputs", "options"), NARROW, ids=[each[0] for each in NARROW])
def test_float16_gives_what_float64_gives_rounded(op, inputs, options, backend):
    wide = [x.astype(float) if getattr(x, "dtype", None) == np.float16 else x for x in inputs]
    expected = ours(*one_node(op, wide, **options), backend="reference")[0]
    result = ours(*one_node(op, inputs, **options), backend=backend)[0]
    assert result.dtype == np.float16
    assert np.isfinite(result).all()
    np.testing.assert_allclose(result, expected, 1e-3, 1e-3)


def smooth_nodes():
    """Each is differentiated in the input at `at`, where that holds zeros or ties."""
    zeros_and_ties = np.array([0, 0, 0.5, 0.5, -0.25])
    for op in ["Acos", "Asin", "Asinh", "Atan", "Atanh", "Cos", "Cosh", "Erf", "Exp", "Expm1", "Gelu", "Log1p", "LogSoftmax", "Mish", "Sigmoid", "Sin", "Sinh", "Softmax", "Softplus", "Swish", "Tan", "Tanh", "com.microsoft.FastGelu", "com.microsoft.QuickGelu"]:  # fmt: skip
        yield op, [zeros_and_ties], {}
    for op in ["LogCumSumExp", "LpNormalization", "ReduceL2", "ReduceLogSumExp", "ReduceMean", "ReduceSumSquare"]:  # fmt: skip
        yield op, [zeros_and_ties], {}
    for factors in ([0.0, 2, 3], [0.0, 0, 3], [0.0, 0, 0]):
        yield "ReduceProd", [np.array(factors)], {}
        yield "CumProd", [np.array(factors), np.int64(0)], {}
        yield (
            "ScatterElements",
            [np.array([2.0]), [0, 0, 0], np.array(factors)],
            {"reduction": "mul", "at": 2},
        )
    for exponent in (1.0, 2.0, 3.0):
        yield "Pow", [zeros_and_ties, exponent], {}
    for op in ("GeGLU", "SwiGLU"):
        yield op, [zeros_and_ties, zeros_and_ties[::-1].copy()], {}
    rows, ones = zeros_and_ties[None, None], np.ones(5)
    for p in (2, 4):
        yield "GlobalLpPool", [rows], {"p": p}
        yield "LpPool", [rows], {"p": p, "kernel_shape": [3]}
    yield "LRN", [zeros_and_ties[None, :, None]], {"size": 3, "alpha": 0.5}
    yield "LayerNormalization", [rows, ones], {}
    yield "RMSNormalization", [rows, ones], {}
    yield "MeanVarianceNormalization", [rows], {"axes": [2]}
    yield "SoftmaxCrossEntropyLoss", [rows[0], [2]], {}
    yield (
        "Attention",
        [
            np.zeros((1, 1, 2, 2)),
            *np.ones((2, 1, 1, 2, 2)).cumsum(3),
            np.array([[False, False], [True, True]]),
        ],
        {},
    )
    yield (
        "RNN",
        [np.zeros((2, 1, 1)), np.ones((1, 1, 1)), np.zeros((1, 1, 1))],
        {"activations": ["Softplus"]},
    )
    full = np.array([[0.0, 2, 1, 3], [0, 1, 4, 1], [0, 5, 2, 2], [1, 1, 3, 7]])
    for rank in range(5):
        yield "Det", [full * (np.arange(4) >= 4 - rank)], {}
    for singular in ([[0.0]], [[0.0, 1], [0, 2]], np.ones((3, 3))):
        yield "Det", [np.array(singular)], {}


SMOOTH = list(smooth_nodes())


def differences(function, x, step=1e-5):
    steps = step * np.eye(x.size).reshape(-1, *x.shape)
    return np.array(
        [
            (np.asarray(function(x + each)) - np.asarray(function(x - each))) / (2 * step)
            for each in steps
        ]
    )


def weighted_sum(op, inputs, options):
    """A scalar function of one input, and that input."""
    options = {"opset": 29} | options
    name = f"x{options.pop('at', 0)}"
    model, feed = one_node(op, inputs, fed=int(name[1:]) + 1, **options)
    loaded = load(model, backend="reference")
    shape = loaded.session().run(feed)["y0"].shape
    weights = np.linspace(1, 2, int(np.prod(shape))).reshape(shape)
    return lambda x: tnp.sum(loaded(feed | {name: x})["y0"] * weights), feed[name]


@pytest.mark.parametrize(("op", "inputs", "options"), SMOOTH, ids=[each[0] for each in SMOOTH])
def test_first_and_second_derivatives_match_finite_differences(op, inputs, options):
    function, x = weighted_sum(op, inputs, options)
    gradient = tenon.jit(tenon.grad(function))
    np.testing.assert_allclose(
        np.ravel(gradient(x)), differences(tenon.jit(function), x), 1e-6, 1e-7, equal_nan=False
    )

    curvature = tenon.jit(
        tenon.grad(lambda x, direction: tnp.sum(tenon.grad(function)(x) * direction))
    )
    hessian = [curvature(x, direction) for direction in np.eye(x.size).reshape(-1, *x.shape)]
    np.testing.assert_allclose(hessian, differences(gradient, x), 1e-5, 1e-6, equal_nan=False)


ON_PIXELS = np.arange(16.0).reshape(1, 1, 4, 4) ** 2


@pytest.mark.parametrize(
    ("op", "inputs", "options"),
    [
        ("Elu", [np.zeros(2)], {}),
        ("Celu", [np.zeros(2)], {"alpha": 2.0}),
        ("Softsign", [np.zeros(2)], {}),
        ("GridSample", [ON_PIXELS, np.full((1, 1, 1, 2), -0.25)], {"at": 1}),
        ("GridSample", [ON_PIXELS, np.full((1, 1, 1, 2), -0.25)], {"at": 1, "mode": "cubic"}),
        ("DeformConv", [ON_PIXELS, np.ones((1, 1, 3, 3)), np.zeros((1, 18, 2, 2))], {"at": 2}),
    ],
)
def test_the_slope_where_two_pieces_meet_is_that_of_the_next_piece(op, inputs, options):
    function, x = weighted_sum(op, inputs, options)
    ahead = differences(tenon.jit(function), x + 1e-7, step=5e-8)
    np.testing.assert_allclose(np.ravel(tenon.grad(function)(x)), ahead, 1e-4, 1e-3)


@pytest.mark.parametrize("op", ["ReduceL2", "LpNormalization", "GlobalLpPool"])
def test_the_norm_of_zeros_has_a_gradient_of_zeros(op):
    function, x = weighted_sum(op, [np.zeros((1, 1, 3))], {})
    np.testing.assert_array_equal(tenon.grad(function)(x), x)
