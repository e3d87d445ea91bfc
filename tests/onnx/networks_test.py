"""The operators of networks against ONNX Runtime, where the standard's own tests do not reach: old
opsets, symbolic sizes, constant parameters, mixtures of attributes, and the com.microsoft domain.
"""

import itertools

import numpy as np
import onnxruntime
import pytest
import tenon
from onnx import TensorProto, helper, numpy_helper, parser

RANDOM = np.random.default_rng(0)
onnxruntime.set_default_logger_severity(3)


def floats(*shape):
    return RANDOM.normal(0, 1, shape).astype(np.float32)


def positive(*shape):
    return RANDOM.uniform(0.5, 2, shape).astype(np.float32)


def levels(dtype, *shape):
    return RANDOM.integers(np.iinfo(dtype).min // 2, np.iinfo(dtype).max // 2, shape, dtype)


def f32(value):
    return np.array(value, np.float32)


def i32(value):
    return np.array(value, np.int32)


def one_node(op, inputs, outputs=1, opset=22, free=(), **attributes):
    """A model and its feed. Only the first input is not a constant; its `free` axes are symbols."""
    domain, _, op = op.rpartition(".")
    names = ["" if value is None else f"x{i}" for i, value in enumerate(inputs)]
    results = [f"y{i}" for i in range(outputs)] if isinstance(outputs, int) else outputs
    shape = [f"n{i}" if i in free else size for i, size in enumerate(inputs[0].shape)]
    graph = helper.make_graph(
        [helper.make_node(op, names, results, domain=domain, **attributes)],
        op,
        [
            helper.make_tensor_value_info(
                "x0", helper.np_dtype_to_tensor_dtype(inputs[0].dtype), shape
            )
        ],
        [helper.make_empty_tensor_value_info(name) for name in results if name],
        [
            numpy_helper.from_array(np.asarray(x), name)
            for x, name in zip(inputs[1:], names[1:], strict=True)
            if name
        ],
    )
    opsets = [helper.make_opsetid("", opset), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=10), {"x0": inputs[0]}


def case(op, *inputs, **options):
    return pytest.param(op, inputs, options, id=op)


def convolutions():
    for pad, stride, group in itertools.product(
        ["SAME_UPPER", "SAME_LOWER", "VALID"], (1, 2), (1, 2)
    ):
        options = {"auto_pad": pad, "strides": [stride, 3], "group": group, "free": (0, 2, 3)}
        yield case("Conv", floats(2, 4, 7, 9), floats(6, 4 // group, 2, 3), floats(6), **options)
        yield case(
            "ConvTranspose", floats(2, 4, 3, 4), floats(4, 3, 4, 3), floats(3 * group), **options
        )
    yield case("Conv", floats(1, 2, 4, 5, 6), floats(3, 2, 2, 2, 2), dilations=[1, 2, 3], free=(4,))
    x, weights = floats(1, 2, 5), floats(2, 3, 3)
    yield case("ConvTranspose", x, weights, strides=[3], pads=[2, 0], output_padding=[2], free=(2,))
    yield case("ConvTranspose", x, weights, strides=[2], output_shape=[8])
    yield case(
        "Col2Im", floats(2, 12, 12), [5, 6], [2, 3], strides=[2, 1], pads=[1, 0, 0, 0], free=(0,)
    )
    operands = (
        floats(2, 4, 5, 6),
        floats(6, 2, 2, 3),
        floats(2, 24, 5, 2),
        floats(6),
        positive(2, 12, 5, 2),
    )
    yield case("DeformConv", *operands, group=2, offset_group=2, pads=[1, 0, 0, 0], strides=[1, 2])


def pools():
    for ceil, pads, dilation in itertools.product((0, 1), ([0, 0, 0, 0], [1, 0, 2, 1]), (1, 2)):
        options = {"kernel_shape": [3, 2], "strides": [2, 3], "ceil_mode": ceil, "pads": pads}
        options |= {"dilations": [dilation, 1], "free": (0, 2, 3)}
        x = floats(2, 3, 8, 9)
        yield case("MaxPool", x, outputs=2, storage_order=ceil, **options)
        yield case("LpPool", x, p=3, **options)
        for include in (0, 1):
            yield case("AveragePool", x, count_include_pad=include, **options)
    yield case("MaxPool", np.ones((1, 2, 4, 3, 4), np.float32), outputs=2, kernel_shape=[2, 2, 3])
    yield case("GlobalLpPool", floats(2, 3, 4, 5), p=3, opset=21, free=(2,))


def normalisations():
    x, scale, bias = floats(2, 6, 3, 4), floats(6), floats(6)
    for opset in (7, 9, 15):
        yield case(
            "BatchNormalization", x, scale, bias, floats(6), positive(6), opset=opset, free=(0, 2)
        )
    yield case("BatchNormalization", x, *(positive(6, 3, 4) for _ in range(4)), spatial=0, opset=7)
    yield case("InstanceNormalization", x, scale, bias, free=(0, 2, 3))
    yield case("GroupNormalization", x, scale, bias, num_groups=2, free=(0, 2))
    yield case("LRN", x, size=3, alpha=0.5, free=(0, 2))
    yield case("SimplifiedLayerNormalization", x, floats(3, 4), axis=2, free=(0,))
    x, skip, summed = floats(2, 5, 6), floats(2, 5, 6), ["y", "", "", "sum"]
    yield case(
        "com.microsoft.SkipLayerNormalization", x, skip, scale, bias, floats(6), outputs=summed
    )
    yield case("com.microsoft.SkipLayerNormalization", x, skip[0], scale, free=(0,))
    yield case(
        "com.microsoft.SkipSimplifiedLayerNormalization", x, skip, scale, bias, outputs=summed
    )


def resizes():
    x, free = floats(1, 2, 7, 10), (0, 2, 3)
    coordinates = [
        "half_pixel",
        "half_pixel_symmetric",
        "pytorch_half_pixel",
        "align_corners",
        "asymmetric",
    ]
    for mode, coordinate in itertools.product(["nearest", "linear", "cubic"], coordinates):
        options = {"mode": mode, "coordinate_transformation_mode": coordinate, "free": free}
        yield case("Resize", x, None, f32([1, 1, 2, 0.5]), **options)
        yield case("Resize", x, None, None, [1, 2, 4, 17], **options)
    yield case("Resize", x, None, f32([1, 1, 1.3, 0.7]), mode="linear", free=free)
    yield case("Resize", x, None, None, [1, 2, 3, 4], mode="linear", antialias=1, free=free)
    yield case("Resize", x, f32([]), f32([]), [1, 2, 9, 3], opset=11, nearest_mode="floor")
    yield case("Resize", levels(np.uint8, 1, 1, 3, 4), None, f32([1, 1, 2, 3]))
    for mode in ("nearest", "linear"):
        yield case("Resize", x, f32([1, 1, 0.6, 2.5]), mode=mode, opset=10, free=free)
        yield case("Upsample", x, f32([1, 1, 2, 3]), mode=mode, opset=9, free=free)
        yield case("Upsample", x, scales=[1.0, 1.0, 2.0, 1.5], mode=mode, opset=7)


def regions():
    x = floats(2, 3, 6, 7)
    modes = ["linear", "nearest", "cubic"], ["zeros", "border", "reflection"], (0, 1)
    for mode, padding, align in itertools.product(*modes):
        options = {"mode": mode, "padding_mode": padding, "align_corners": align}
        yield case("GridSample", x, 2 * floats(2, 4, 5, 2), free=(2, 3), **options)
    boxes = f32([[0, 0, 12, 10], [3.5, 1, 5, 2], [-4, 6, 20, 15], [4, 4, 4, 4]])
    for opset, mode, ratio in itertools.product((10, 16), ["avg", "max"], (0, 2)):
        options = {"output_height": 2, "output_width": 3, "spatial_scale": 0.5, "opset": opset}
        yield case("RoiAlign", x, boxes, [0, 1, 1, 0], mode=mode, sampling_ratio=ratio, **options)
    labelled = np.concatenate([f32([[0], [1], [1], [0]]), boxes], 1)
    yield case("MaxRoiPool", x, labelled, pooled_shape=[2, 3], spatial_scale=0.5, opset=21)
    for centred, count, limit in [(0, 40, 100), (1, 40, 3), (0, 0, 5)]:
        operands = 3 * positive(2, count, 4), floats(2, 3, count), [limit], f32([0.2]), f32([-0.5])
        yield case("NonMaxSuppression", *operands, center_point_box=centred, free=(1,))


def recurrences():
    def layer(op, gates, direction, *more, **options):
        count = 2 if direction == "bidirectional" else 1
        weights = floats(count, gates * 4, 3), floats(count, gates * 4, 4), floats(count, gates * 8)
        operands = floats(5, 3, 3), *weights, i32([5, 2, 4]), floats(count, 3, 4), *more
        options |= {"hidden_size": 4, "direction": direction, "free": (0, 1)}
        return case(op, *operands, outputs=3 if op == "LSTM" else 2, **options)

    for direction in ("forward", "reverse", "bidirectional"):
        yield layer("RNN", 1, direction)
        yield layer("GRU", 3, direction)
        yield layer("GRU", 3, direction, linear_before_reset=1, clip=1.5)
        yield layer("LSTM", 4, direction)
    yield layer("LSTM", 4, "bidirectional", floats(2, 3, 4), floats(2, 12), clip=0.8)
    yield layer("LSTM", 4, "forward", input_forget=1)
    functions = {"activations": ["HardSigmoid", "Softsign", "LeakyRelu"]}
    yield layer(
        "LSTM", 4, "forward", activation_alpha=[0.3, 0.1], activation_beta=[0.4], **functions
    )


def signals():
    yield case("DFT", floats(2, 9, 2), np.int64(12), free=(0, 1))
    yield case("DFT", floats(2, 7, 3, 1), axis=1, onesided=1, opset=17, free=(1,))


def quantised():
    x, scale, zero = levels(np.uint8, 2, 4, 6, 7), f32(0.02), np.uint8(60)
    weights, options = (
        levels(np.int8, 6, 2, 3, 2),
        {"group": 2, "pads": [1, 0, 1, 1], "free": (0, 2)},
    )
    yield case(
        "ConvInteger", x, levels(np.uint8, 6, 2, 3, 2), zero, np.uint8(9), strides=[2, 1], **options
    )
    operands = x, scale, zero, weights, positive(6) / 50, np.zeros(6, np.int8), f32(0.1), zero
    yield case("QLinearConv", *operands, i32(range(0, 600, 100)), **options)
    b, b_zero = levels(np.int8, 7, 5), levels(np.int8, 5)
    yield case("MatMulInteger", x, b, zero, b_zero, free=(0, 2))
    yield case(
        "com.microsoft.MatMulIntegerToFloat", x, b, scale, positive(5), zero, b_zero, floats(5)
    )
    yield case(
        "com.microsoft.DynamicQuantizeMatMul", floats(3, 7), b // 2, positive(5), None, floats(5)
    )
    yield case("DynamicQuantizeLinear", np.zeros((2, 3), np.float32), outputs=3)
    for bits in (2, 4, 8):
        packed = RANDOM.integers(0, 256, (5, 3, 2 * bits), np.uint8)
        options = {"bits": bits, "block_size": 16, "K": 40, "N": 5, "free": (0, 1)}
        operands = floats(2, 3, 40), packed, positive(5, 3) / 2**bits
        zeros = RANDOM.integers(0, 256, (5, (3 * bits + 7) // 8), np.uint8)
        yield case("com.microsoft.MatMulNBits", *operands, **options)
        yield case("com.microsoft.MatMulNBits", *operands, zeros, None, floats(5), **options)
    operands = levels(np.uint8, 9, 24), np.array([[8, 0], [3, 3]]), positive(9, 3)
    yield case("com.microsoft.GatherBlockQuantized", *operands, block_size=16)
    yield case(
        "com.microsoft.GatherBlockQuantized", *operands, levels(np.uint8, 9, 2), block_size=16
    )


def transformer_parts():
    x = floats(2, 3, 16)
    for op in ("Gelu", "FastGelu", "QuickGelu"):
        yield case(f"com.microsoft.{op}", x, free=(0, 1))
    for op in ("BiasGelu", "FastGelu"):
        yield case(f"com.microsoft.{op}", x, floats(16))
    yield case("com.microsoft.FusedMatMul", x, floats(2, 5, 3), transA=1, transB=1, alpha=0.5)
    tables = floats(9, 16), floats(5, 16), floats(2, 16), floats(16), floats(16)
    ids, mask = i32([[1, 8, 0], [2, 2, 5]]), i32([[1, 1, 1], [1, 1, 0]])
    yield case("com.microsoft.EmbedLayerNormalization", ids, 1 - mask, *tables, mask, outputs=3)
    rotary, angles = "com.microsoft.RotaryEmbedding", (floats(9, 4), floats(9, 4))
    yield case(rotary, x, [4], *angles, free=(0, 1))
    yield case(
        rotary, x, ids.astype(np.int64), *angles, interleaved=1, num_heads=1, rotary_embedding_dim=8
    )
    yield case(rotary, floats(2, 2, 3, 8), ids.astype(np.int64), *angles)


def attentions():
    query, key, value = floats(2, 3, 16), floats(2, 3, 16), floats(2, 3, 16)
    past, mask = (floats(2, 2, 4, 8), floats(2, 2, 4, 8)), i32([[1, 1, 1], [1, 1, 0]])
    multi, options = "com.microsoft.MultiHeadAttention", {"num_heads": 2, "free": (0, 1)}
    for padding in (None, mask, i32([3, 1]), i32(np.triu(np.ones((2, 3, 3))))):
        yield case(multi, query, key, value, floats(48), padding, floats(1, 2, 3, 3), **options)
    yield case(
        multi, query, key, value, None, None, None, *past, outputs=3, unidirectional=1, **options
    )
    yield case(multi, query, *past, scale=0.2, **options)
    projecting = "com.microsoft.Attention", query, floats(16, 48) / 4, floats(48)
    for padding in (None, mask, i32([3, 2]), i32([3, 2, 1, 0])):
        yield case(*projecting, padding, **options)
    yield case(*projecting, None, np.stack(past), outputs=2, unidirectional=1, **options)
    yield case(
        "Attention",
        query,
        key,
        value,
        None,
        *past,
        outputs=3,
        opset=23,
        is_causal=1,
        q_num_heads=2,
        kv_num_heads=2,
        free=(0, 1, 2),
    )

    def grouped(length, cached, ends, *more, packed=False, **options):
        rows = [floats(len(ends), length, width) for width in (64, 32, 32)]
        rows = [np.concatenate(rows, 2), None, None] if packed else rows
        cache = [floats(len(ends), 2, cached, 16) for _ in range(2)]
        for (row, end), past in itertools.product(enumerate(ends), cache):
            past[row, :, end - length :] = 0
        operands = *rows, *cache, i32(ends) - 1, i32(max(ends)), *more
        options |= {"num_heads": 4, "kv_num_heads": 2, "outputs": 3, "free": (0, 1)}
        return case("com.microsoft.GroupQueryAttention", *operands, **options)

    angles = floats(12, 8), floats(12, 8)
    for length, cached, ends in [(5, 0, [5, 5]), (1, 5, [6, 3]), (3, 4, [7]), (1, 10, [4, 7])]:
        yield grouped(length, cached, ends)
        yield grouped(length, cached, ends, *angles, do_rotary=1, packed=True, local_window_size=2)
    yield grouped(1, 5, [6], *angles, do_rotary=1, rotary_interleaved=1, softcap=2.0, scale=0.3)
    yield grouped(3, 0, [3], None, None, None, floats(1, 4, 3, 3), floats(4))
    yield grouped(3, 0, [3], smooth_softmax=1)


FAMILIES = (
    convolutions,
    pools,
    normalisations,
    resizes,
    regions,
    recurrences,
    signals,
    quantised,
    transformer_parts,
    attentions,
)


@pytest.fixture
def load(tmp_path):
    def load_model(model, **options):
        path = tmp_path / "model.onnx"
        path.unlink(missing_ok=True)
        path.write_bytes(model.SerializeToString())
        return tenon.load(path, **options)

    return load_model


@pytest.mark.parametrize(("op", "inputs", "options"), [c for family in FAMILIES for c in family()])
def test_matches_onnx_runtime(load, op, inputs, options):
    model, feed = one_node(op, inputs, **options)
    expected = onnxruntime.InferenceSession(model.SerializeToString()).run(None, feed)
    for backend in ("reference", "cpu"):
        results = load(model, backend=backend).session().run(feed)
        for output, wanted in zip(model.graph.output, expected, strict=True):
            np.testing.assert_allclose(results[output.name], wanted, 1e-4, 2e-5, strict=True)


# Against NumPy, since ONNX Runtime's own error at such lengths is above the tolerance.
@pytest.mark.parametrize(("shape", "step", "size"), [((2, 1000, 1), 160, 400), ((1, 50), 5, 20)])
def test_short_time_transforms_match_numpy(load, shape, step, size):
    signal, window = floats(*shape), positive(size)
    model, feed = one_node("STFT", [signal, np.int64(step), window], free=(0, 1))
    frames = np.lib.stride_tricks.sliding_window_view(signal.reshape(shape[:2]), size, 1)[:, ::step]
    result = np.asarray(load(model).session().run(feed)["y0"]) @ [1, 1j]
    np.testing.assert_allclose(result, np.fft.rfft(frames * window.astype(float)), 1e-4, 2e-5)


@pytest.mark.parametrize("length", [257, 1000, 1 << 17])
@pytest.mark.parametrize("inverse", [0, 1])
def test_long_transforms_match_numpy(load, length, inverse):
    model, feed = one_node("DFT", [floats(2, length, 2)], inverse=inverse)
    result = np.asarray(load(model).session().run(feed)["y0"]) @ [1, 1j]
    expected = (np.fft.ifft if inverse else np.fft.fft)(feed["x0"] @ [1, 1j])
    np.testing.assert_allclose(result, expected, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize(
    ("op", "chance", "options", "mean", "deviation"),
    [
        ("RandomUniformLike", 0, {"low": 2.0, "high": 5.0}, 3.5, 0.75**0.5),
        ("RandomUniformLike", 0, {"dtype": TensorProto.DOUBLE}, 0.5, 12**-0.5),
        ("RandomNormalLike", 0, {"mean": -1.0, "scale": 2.0}, -1, 2),
        ("Bernoulli", 0.2, {}, 0.2, 0.4),
    ],
)
def test_random_numbers_have_their_moments(load, op, chance, options, mean, deviation):
    model, feed = one_node(op, [np.full(40_000, chance, np.float32)], seed=3.0, **options)
    drawn = np.asarray(load(model).session().run(feed)["y0"])
    assert drawn.mean() == pytest.approx(mean, abs=0.02 * deviation)
    assert drawn.std() == pytest.approx(deviation, rel=0.02)
    assert abs(np.corrcoef(drawn[1:], drawn[:-1])[0, 1]) < 0.02


def test_multinomial_draws_each_class_as_often_as_it_is_likely(load):
    logits = f32([[0, -np.inf, np.log(3), -np.inf]])
    model, feed = one_node("Multinomial", [logits], sample_size=20_000, seed=1.0)
    drawn = np.asarray(load(model).session().run(feed)["y0"])
    assert np.bincount(drawn[0]) / 20_000 == pytest.approx([0.25, 0, 0.75], rel=0.05)


def test_dropout_in_training_drops_its_ratio_and_scales_the_rest(load):
    model, feed = one_node("Dropout", [floats(20_000), f32(0.25), np.True_], outputs=2, seed=1)
    kept, mask = map(np.asarray, load(model).session().run(feed).values())
    assert mask.mean() == pytest.approx(0.75, abs=0.01)
    np.testing.assert_allclose(kept, feed["x0"] * mask / 0.75, 1e-6)


def test_draws_follow_the_seed_on_every_backend_and_repeat_after_a_rollback(load):
    model, feed = one_node("RandomUniformLike", [floats(50)])

    def draws(**options):
        session = load(model, **options).session()
        first = session.run(feed)["y0"]
        mark = session.checkpoint()
        second = session.run(feed)["y0"]
        session.rollback(mark)
        np.testing.assert_array_equal(session.run(feed)["y0"], second)
        assert not np.array_equal(first, second)
        return np.stack([first, second])

    np.testing.assert_array_equal(draws(seed=1, backend="cpu"), draws(seed=1, backend="reference"))
    assert not np.array_equal(draws(seed=1), draws(seed=2))
    assert not np.array_equal(draws(), draws())


def test_an_input_of_the_branch_not_taken_may_have_any_length():
    text = """<ir_version: 10, opset_import: ["": 21]>
    g (bool cached, float[b, n] fresh, float[b, n] past) => (float[b, n] y) {
        y = If <then_branch = t () => (float[b, n] p) { p = Neg(past) },
                else_branch = e () => (float[b, n] f) { f = Abs(fresh) }> (cached) }"""
    session = tenon.load_from_memory(parser.parse_model(text).SerializeToString()).session()
    inputs = {"cached": np.array(False), "fresh": [[-1, 2]], "past": np.zeros((1, 0), "f")}
    assert session.run(inputs)["y"].tolist() == [[1, 2]]
