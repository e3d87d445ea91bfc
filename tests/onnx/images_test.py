"""Which steps `cpu` makes of the layers of image networks, and that those agree with `reference`."""

import numpy as np
import onnx
import pytest
import tenon
from onnx import numpy_helper

from tests.onnx.nodes import RANDOM, f32, floats, load, one_node, ours, positive, theirs

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
WINOGRAD = "conv f32 by Winograd's method"
SAME = "<pads=[1, 1, 1, 1]>"


def network(shape, body, **constants):
    """From x to y. The body need not use all of the constants."""
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]>'
        f" g (float[{', '.join(map(str, shape))}] x) => (y) {{ {body} }}"
    )
    for name, value in constants.items():
        model.graph.initializer.append(numpy_helper.from_array(np.asarray(value), name))
    return model


def filters(*shape):
    return floats(*shape) / f32(np.prod(shape[1:]) ** 0.5)


def checked_steps(model, x, threads=2):
    """The kinds of the steps, without the copies that transpose at the two ends."""
    session = load(model, backend="cpu", threads=threads).session()
    expected = ours(model, {"x": x}, backend="reference")[0]
    np.testing.assert_allclose(session.run({"x": x})["y"], expected, 2e-5, 2e-5, strict=True)
    rows = session.profile({"x": x})
    return sorted(row.kind for row in rows if row.kind != "copy" or row.operations == ["concat"])


ACTIVATIONS = {
    "none": "y = Identity(a)",
    "relu6": "y = Clip(a, zero, six)",
    "hard swish": "y = HardSwish(a)",
    "spelled hard swish": "b = Add(a, three) c = Clip(b, zero, six) d = Mul(a, c) y = Div(d, six)",
    "leaky": "y = LeakyRelu(a)",
    "prelu": "y = PRelu(a, slopes)",
    "elu": "y = Elu(a)",
    "residual": "b = Relu(a) c = Add(a, b) y = Sigmoid(c)",
}
LAYERS = {
    WINOGRAD: (1, 3),
    "conv f32": (1, 1),
    "depthwise conv f32": (36, 3),
    "conv f32 in small groups": (18, 3),
}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize("kind", LAYERS)
def test_a_convolution_and_its_activation_are_one_step(kind, activation):
    groups, side = LAYERS[kind]
    model = network(
        (1, 36, 15, 16),
        f"a = Conv <group={groups}, pads={[side // 2] * 4}> (x, w, bias) {ACTIVATIONS[activation]}",
        w=filters(36, 36 // groups, side, side) * 3,
        bias=floats(36),
        slopes=floats(36, 1, 1),
        zero=f32(0),
        three=f32(3),
        six=f32(6),
    )
    assert checked_steps(model, floats(1, 36, 15, 16)) == [kind]


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 3, 50), (2, 9, 7), (1, 23, 22)])
def test_winograds_method_takes_any_size_from_one_compilation(shape, threads):
    body = f"a = Conv {SAME} (x, first, bias) b = Conv {SAME} (a, second) c = Add(a, b) y = Relu(c)"
    weights = {"first": filters(72, 35, 3, 3), "second": filters(72, 72, 3, 3), "bias": floats(72)}
    model = network(("n", 35, "h", "w"), body, **weights)
    assert checked_steps(model, floats(shape[0], 35, *shape[1:]), threads) == [WINOGRAD] * 2


@pytest.mark.parametrize("side", [10, 24])
@pytest.mark.parametrize("outlier", [1, 1e6, 1e30, np.inf, np.nan])
def test_an_outlier_reaches_only_the_windows_that_hold_it(outlier, side):
    x, w = floats(1, 64, side, side), filters(64, 64, 3, 3)
    x[0, 5, 4, 3] = outlier
    x[0, :, :2] = 0
    model = network(x.shape, f"y = Conv {SAME} (x, w)", w=w)
    session = load(model).session()
    assert WINOGRAD in {row.kind for row in session.profile({"x": x})}
    result = np.asarray(session.run({"x": x})["y"])

    padded = np.pad(x[0].astype(float), [(0, 0), (1, 1), (1, 1)])
    windows = np.lib.stride_tricks.sliding_window_view(padded, (3, 3), (1, 2))
    exact = np.einsum("chwij,fcij->fhw", windows, w)
    magnitudes = np.einsum("chwij,fcij->fhw", np.abs(windows), np.abs(w))
    finite = np.isfinite(exact)
    np.testing.assert_array_equal(result[0][~finite], exact[~finite])
    errors = np.abs(result[0][finite] - exact[finite])
    assert (errors <= 32 * np.finfo("f").eps * magnitudes[finite]).all()


@pytest.mark.parametrize(("side", "stride"), [(3, 1), (3, 2), (5, 1), (5, 2), (7, 1), (4, 3)])
@pytest.mark.parametrize(("depth", "features"), [(1, 1), (1, 3), (2, 2)])
def test_small_groups_fold_their_windows(side, stride, depth, features):
    options = f"group=19, strides={[stride] * 2}, pads=[{side // 2}, {side // 2}, 0, 1]"
    x, w = floats(2, 19 * depth, 9, 21), filters(19 * features, depth, side, side)
    kind = "depthwise conv f32" if features == 1 else "conv f32 in small groups"
    assert checked_steps(network(x.shape, f"y = Conv <{options}> (x, w)", w=w), x) == [kind]


@pytest.mark.parametrize("stride", [1, 2, 3])
@pytest.mark.parametrize("channels", [5, 64, 150])
@pytest.mark.parametrize("weights_zero", [0, -9])
def test_a_depthwise_convolution_of_bytes_is_exact(channels, stride, weights_zero):
    x = RANDOM.integers(0, 256, (2, channels, 6, 37), np.uint8)
    w = RANDOM.integers(-128, 128, (channels, 1, 3, 3), np.int8)
    zero, w_zero, scales = np.uint8(201), np.int8(weights_zero), 2 ** np.round(floats(channels))
    options = {"group": channels, "strides": [stride] * 2, "pads": [3, 1, 1, 2]}
    sums = one_node("ConvInteger", [x, w, zero, w_zero], **options)
    operands = [
        x,
        f32(0.5),
        zero,
        w,
        scales,
        w_zero,
        f32(256),
        zero,
        np.arange(channels, dtype="i"),
    ]
    for model, feed in (sums, one_node("QLinearConv", operands, **options)):
        np.testing.assert_array_equal(ours(model, feed), ours(model, feed, backend="reference"))
        assert "depthwise conv u8" in {row.kind for row in load(model).session().profile(feed)}


def test_an_infinite_channel_stays_in_its_group():
    x, w = floats(1, 32, 5, 5), positive(32, 2, 3, 3)
    x[0, 3] = np.inf
    y = ours(network(x.shape, "y = Conv <group=16> (x, w)", w=w), {"x": x})[0]
    assert np.flatnonzero(~np.isfinite(y).all((0, 2, 3))).tolist() == [2, 3]


@pytest.mark.parametrize(
    ("shape", "line", "weights"),
    [
        ((2, 1, 2500), "Conv <pads=[20, 3]> (x, w)", (1, 1, 41)),
        ((1, 1, 2500), "Conv <strides=[3], dilations=[2]> (x, w)", (1, 1, 9)),
        ((2, 3, 9, 40), "Conv <group=3, pads=[2, 2, 2, 2]> (x, w)", (3, 1, 5, 5)),
        ((1, 3, 4, 5, 20), "Conv <strides=[2, 1, 1]> (x, w)", (2, 3, 2, 3, 3)),
        ((2, 2, 9, 70), "MaxPool <kernel_shape=[3, 3], strides=[2, 2], pads=[1, 1, 1, 1]> (x)", ()),
    ],
)
def test_few_channels_run_along_their_rows(shape, line, weights):
    model = network(shape, f"y = {line}", w=f32(filters(*weights)))
    kind = "conv f32 along rows" if weights else "pool along rows"
    assert checked_steps(model, floats(*shape)) == [kind]


def test_layers_write_straight_into_their_concatenation():
    body = """a = Conv(x, narrow)  b = Relu(a)  c = Conv <group=16, pads=[1, 1, 1, 1]> (b, each)
        d = MaxPool <kernel_shape=[3, 3], pads=[1, 1, 1, 1]> (c)  e = Elu(d)
        f = Concat <axis=1> (b, c, e)  y = Conv(f, wide)"""
    weights = {"narrow": (16, 8, 1, 1), "each": (16, 1, 3, 3), "wide": (8, 48, 1, 1)}
    model = network(("n", 8, "h", "w"), body, **{k: filters(*v) for k, v in weights.items()})
    steps = checked_steps(model, floats(2, 8, 6, 9))
    assert steps == ["conv f32", "conv f32", "depthwise conv f32", "pool"]


@pytest.mark.parametrize("mode", ["reflect", "edge", "wrap"])
def test_padding_with_copies_between_convolutions(mode):
    body = f'a = Conv(x, w)  b = Pad <mode="{mode}"> (a, pads)  y = Conv(b, w)'
    model = network((2, 20, 7, 9), body, w=filters(20, 20, 1, 1), pads=[0, 0, 1, 3, 0, 0, 2, 1])
    assert checked_steps(model, floats(2, 20, 7, 9)).count("conv f32") == 2


def test_pytorchs_group_norm_takes_in_its_scale_and_activation():
    body = """a = Conv(x, w)  b = Reshape(a, groups)  c = InstanceNormalization(b, s, t)
        size = Shape(a)  d = Reshape(c, size)  e = Mul(d, scale)  f = Add(e, bias)  y = Relu(f)"""
    vectors = {
        "s": positive(4),
        "t": floats(4),
        "scale": floats(24, 1, 1),
        "bias": floats(24, 1, 1),
    }
    model = network((2, 8, 13, 11), body, w=filters(24, 8, 1, 1), groups=[0, 4, -1], **vectors)
    assert checked_steps(model, floats(2, 8, 13, 11)) == ["conv f32", "group_norm"]


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
def test_resizing_between_convolutions_leaves_the_channels_innermost(mode):
    body = f'a = Conv(x, w)  b = Resize <mode="{mode}"> (a, , scales)  y = Conv(b, w)'
    model = network((2, 20, 7, 9), body, w=filters(20, 20, 1, 1), scales=f32([1, 1, 2, 1.5]))
    x = floats(2, 20, 7, 9)
    assert checked_steps(model, x).count("gather" if mode == "nearest" else "resample") == 2
    assert sum(row.kind == "copy" for row in load(model).session().profile({"x": x})) == 2


@pytest.mark.parametrize("largest", [0, 1])
@pytest.mark.parametrize("k", [1, 24, 25, 400, 3000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.int32, np.int64])
def test_top_k_of_long_rows_is_the_start_of_a_stable_sort(dtype, k, largest):
    rows = np.stack([floats(3000) * 9, np.arange(3000), -np.arange(3000), np.zeros(3000)])
    rows = np.round(rows).astype(dtype)
    model, feed = one_node("TopK", [rows, [k]], outputs=2, largest=largest)
    values, positions = ours(model, feed, backend="cpu")
    np.testing.assert_array_equal(
        positions, np.argsort(rows * (1 - 2 * largest), 1, "stable")[:, :k]
    )
    np.testing.assert_array_equal(values, np.take_along_axis(rows, positions, 1), strict=True)


@pytest.mark.parametrize("backend", ["cpu", "reference"])
@pytest.mark.parametrize("most", [0, 5, np.iinfo(np.int64).max])
def test_suppression_of_crowded_boxes_matches_onnx_runtime(most, backend):
    corners = positive(2, 150, 2) * 20
    boxes = np.concatenate([corners, corners + positive(2, 150, 2) * 8], axis=2)
    inputs = [boxes, floats(2, 3, 150), [most], f32([0.3]), f32([-0.5])]
    for fed in (2, 5):
        model, feed = one_node("NonMaxSuppression", inputs, fed=fed)
        np.testing.assert_array_equal(ours(model, feed, backend=backend), theirs(model, feed))


@pytest.mark.parametrize(
    "line", ['Resize <mode="cubic"> (x, , scales)', "GroupNormalization <num_groups=2> (x, s, s)"]
)
def test_the_composites_are_differentiated_and_batched(line):
    x, direction = floats(3, 1, 4, 5, 6), floats(3, 1, 4, 5, 6)
    model = load(network(x.shape[1:], f"y = {line}", scales=f32([1, 1, 2, 0.5]), s=positive(4)))

    def loss(image):
        return tenon.numpy.sum(tenon.numpy.sin(model({"x": image})["y"]))

    slopes = np.sum(np.asarray(tenon.vmap(tenon.grad(loss))(x)) * direction, (1, 2, 3, 4))
    ahead, behind = (np.asarray(tenon.vmap(loss)(x + step * direction)) for step in (0.01, -0.01))
    np.testing.assert_allclose(slopes, (ahead - behind) / 0.02, 0.01, 0.01)
