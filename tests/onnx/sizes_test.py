"""Sizes: exporters' sentinels never overflow, and sizes that must be equal are required to be."""

import itertools

import numpy as np
import pytest
import tenon
from onnx import parser

from tests.onnx.nodes import f32, floats, i32, levels, load, one_node, ours, positive, theirs

LEAST, GREATEST = -(2**63), 2**63 - 1
SENTINELS = [LEAST, LEAST + 1, -(2**31), -(2**31) + 1, 2**31 - 1, GREATEST]


def sliced(size, start, end, step):
    """As the standard says. Python differs where a backward slice starts before the first element."""
    return list(range(size))[max(start, -size) if step < 0 else start : end : step]


@pytest.mark.parametrize("step", [1, 2, -1, -3, *SENTINELS])
@pytest.mark.parametrize("free", [(), (0,)])
def test_slices_take_constant_sentinels(step, free):
    for start, end in itertools.product([1, -2, *SENTINELS], repeat=2):
        model, feed = one_node("Slice", [np.arange(5), [start], [end], [0], [step]], free=free)
        assert ours(model, feed, backend="reference")[0].tolist() == sliced(5, start, end, step), (
            start,
            end,
        )


@pytest.mark.parametrize("step", [1, 2, -1, -3, *SENTINELS])
def test_slices_take_sentinels_that_arrive_as_inputs(step):
    model, feed = one_node("Slice", [np.arange(5), [0], [0], [0], [step]], free=(0,), fed=3)
    session = load(model).session()
    for size, start, end in itertools.product((0, 5), *[[1, -2, *SENTINELS]] * 2):
        result = session.run({"x0": np.arange(size), "x1": [start], "x2": [end]})["y0"]
        assert result.tolist() == sliced(size, start, end, step), (size, start, end)


@pytest.mark.parametrize("fed", [0, 1, 2, 3])
@pytest.mark.parametrize("dtype", [np.int64, np.int32])
def test_ranges_take_sentinels(dtype, fed):
    least, greatest = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    bounds, steps = (
        [least, 0, 3, greatest],
        [least, -(greatest // 2), -2, 1, greatest // 2, greatest],
    )
    for start, limit, delta in itertools.product(bounds, bounds, steps):
        expected = list(itertools.islice(range(start, limit, delta), 9))
        if len(expected) < 9:
            model, feed = one_node("Range", [dtype(start), dtype(limit), dtype(delta)], fed=fed)
            assert ours(model, feed)[0].tolist() == expected, (start, limit, delta)


@pytest.mark.parametrize("sentinel", SENTINELS)
def test_other_operators_take_sentinels(sentinel):
    x, is_high = floats(2, 3), sentinel > 0

    def result(op, *inputs, **options):
        return ours(*one_node(op, inputs, free=(0, 1), **options))[0]

    assert result("Shape", x, end=sentinel).tolist() == ([2, 3] if is_high else [])
    assert result("Shape", x, start=sentinel).tolist() == ([] if is_high else [2, 3])
    np.testing.assert_array_equal(result("Trilu", x, np.int64(sentinel)), 0 * x if is_high else x)
    assert not result("EyeLike", x, k=sentinel).any()
    assert not result("OneHot", np.array([[sentinel]]), np.int64(3), f32([0, 1])).any()
    if is_high:
        np.testing.assert_array_equal(result("SplitToSequence", x, np.int64(sentinel)), [x])
        heads = floats(3, 1, 1, 4, 8)
        window = {"left_window_size": sentinel, "right_window_size": sentinel}
        np.testing.assert_allclose(
            result("Attention", *heads, opset=25, **window),
            result("Attention", *heads, opset=25),
            1e-5,
            1e-6,
        )


@pytest.mark.parametrize("sentinel", SENTINELS)
@pytest.mark.parametrize(
    ("formula", "expected"),
    [
        ("Min(n, far)", min),
        ("Max(n, far)", max),
        ("Clip(n, far)", max),
        ("Where(is_less, n, far)", min),
    ],
)
def test_a_size_may_be_bounded_by_a_sentinel(formula, expected, sentinel):
    model = parser.parse_model(f"""<ir_version: 10, opset_import: ["": 21]>
        g (float[k] x) => (y) <int64 far = {{{sentinel}}}> {{
            n = Size(x)  is_less = Less(n, far)  y = {formula} }}""")
    assert ours(model, {"x": floats(3)})[0] == expected(3, sentinel)


def misfits():
    """Each is a sound node, and the axes of its inputs that may not be 1 instead."""
    x, vector = floats(2, 4, 3, 3), positive(4)
    yield "BatchNormalization", [x, *[vector] * 4], {}, [(1, 0), (2, 0), (3, 0), (4, 0), (0, 1)]
    yield "InstanceNormalization", [x, vector, vector], {}, [(1, 0), (2, 0), (0, 1)]
    yield "GroupNormalization", [x, vector, vector], {"num_groups": 1}, [(1, 0), (2, 0)]
    yield "RMSNormalization", [x, floats(2, 4, 3, 3)], {"opset": 23}, [(0, 0)]
    yield "Conv", [x, floats(2, 4, 2, 2)], {"kernel_shape": [2, 2]}, [(1, 2)]
    yield "GridSample", [x, floats(2, 2, 2, 2)], {}, [(0, 0), (1, 0)]
    yield "DequantizeLinear", [levels(np.int8, 2, 4), vector], {}, [(0, 1)]
    yield "ScatterElements", [floats(3, 2), [[0, 1], [1, 2]], floats(2, 2)], {}, [(2, 0), (2, 1)]
    yield (
        "TensorScatter",
        [floats(2, 4, 3), floats(2, 2, 3), [0, 1]],
        {"opset": 24},
        [(1, 0), (1, 2)],
    )
    yield (
        "NegativeLogLikelihoodLoss",
        [floats(2, 4, 3), np.zeros((2, 3), int), vector],
        {},
        [(1, 0), (1, 1), (2, 0)],
    )
    yield "NonMaxSuppression", [positive(2, 3, 4), floats(2, 1, 3), [2]], {}, [(1, 0)]
    recurrent = [
        floats(3, 2, 4),
        floats(1, 8, 4),
        floats(1, 8, 2),
        floats(1, 16),
        i32([3, 1]),
        floats(1, 2, 2),
    ]
    yield "LSTM", recurrent, {"hidden_size": 2}, [(4, 0), (5, 1), (0, 1)]
    rows, heads = floats(2, 3, 8), floats(2, 2, 3, 4)
    yield (
        "Attention",
        [heads, heads, heads, None, None, None, [3, 2]],
        {"opset": 24},
        [(6, 0), (1, 0), (2, 2)],
    )
    yield (
        "Attention",
        [heads, heads, heads],
        {"opset": 24, "softcap": 1.0},
        [(0, 0), (1, 0), (2, 0)],
    )
    yield (
        "RotaryEmbedding",
        [heads, floats(2, 3, 2), floats(2, 3, 2)],
        {"opset": 23},
        [(1, 1), (2, 1), (0, 2)],
    )
    padded = [rows, rows, rows, None, i32(np.ones((2, 3))), floats(1, 1, 3, 3)]
    yield (
        "com.microsoft.MultiHeadAttention",
        padded,
        {"num_heads": 2},
        [(4, 0), (4, 1), (5, 2), (5, 3)],
    )
    skipped = [rows, rows, floats(8), floats(8), floats(8)]
    yield "com.microsoft.SkipLayerNormalization", skipped, {}, [(0, 0), (1, 1), (1, 2), (4, 0)]
    yield "com.microsoft.BiasGelu", [rows, floats(8)], {}, [(1, 0), (0, 2)]


MISFITS = list(misfits())


@pytest.mark.parametrize("free", [(), "all"])
@pytest.mark.parametrize(
    ("op", "inputs", "options", "axes"), MISFITS, ids=[each[0] for each in MISFITS]
)
def test_sizes_that_must_be_equal_are_not_broadcast(op, inputs, options, axes, free):
    options = options | {"fed": len(inputs), "free": free}
    model, feed = one_node(op, inputs, **options)
    np.testing.assert_allclose(ours(model, feed)[0], theirs(model, feed)[0], 1e-4, 1e-5)
    for position, axis in axes:
        cut = [np.take(x, [0], axis) if i == position else x for i, x in enumerate(inputs)]
        with pytest.raises(tenon.Error, match="must be"):
            ours(*one_node(op, cut, **options))
