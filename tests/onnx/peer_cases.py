"""Nodes on which ONNX Runtime is the judge, where the standard's own tests do not reach: old
opsets, symbolic sizes, constant parameters, mixtures of attributes, and com.microsoft.
"""

import itertools

import ml_dtypes
import numpy as np
from onnx import TensorProto, parser

from tests.onnx.nodes import RANDOM, f32, floats, i32, levels, positive


def case(op, *inputs, **options):
    """The arguments of `one_node`."""
    return op, inputs, options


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


def rarer_attributes():
    """Those that neither the standard's cases nor the ones above set."""
    x, vector = floats(2, 4, 3), positive(4)
    statistics = {"training_mode": 1, "momentum": 0.7, "outputs": 3}
    yield case("BatchNormalization", x, vector, vector, vector, vector, **statistics)
    yield case("SimplifiedLayerNormalization", x, floats(3), epsilon=0.5)
    yield case("Pad", x, pads=[0, 1, 0, 0, 0, 2], value=2.0, opset=10)
    yield case("TopK", x, k=2, outputs=2, opset=9)
    yield case("TensorScatter", x, floats(2, 4, 1), [2, 0], axis=2, opset=24)
    yield case("MaxUnpool", floats(1, 1, 2), [[[1, 0]]], kernel_shape=[2], strides=[2], pads=[1, 1])
    for name in ("L1", "L2", "LogSum", "LogSumExp", "Mean", "Min", "Prod", "SumSquare"):
        yield case(f"Reduce{name}", positive(2, 3), noop_with_empty_axes=1)
    for name in ("Blackman", "Hamming", "Hann"):
        yield case(f"{name}Window", np.int64(6), output_datatype=TensorProto.DOUBLE)
    mels = np.int64(4), np.int64(16), np.int64(8192), f32(0), f32(4096)
    yield case("MelWeightMatrix", *mels, output_datatype=TensorProto.DOUBLE)
    yield case("STFT", floats(1, 8, 1), np.int64(2), positive(4), onesided=0)
    yield case(
        "DeformConv", floats(1, 1, 4, 4), floats(1, 1, 2, 2), floats(1, 8, 2, 2), dilations=[2, 2]
    )
    ngrams = {"ngram_counts": [0], "ngram_indexes": [0, 1], "pool_int64s": [3, 5]}
    ngrams |= {"min_gram_length": 1, "max_gram_length": 1, "max_skip_count": 0}
    yield case("TfIdfVectorizer", i32([3, 5, 3]), mode="TFIDF", weights=[2.0, 3.0], **ngrams)

    gates = {"activation_alpha": [0.3], "activation_beta": [0.4], "hidden_size": 2}
    yield case(
        "RNN", x, floats(1, 2, 3), floats(1, 2, 2), activations=["HardSigmoid"], clip=0.5, **gates
    )
    yield case(
        "GRU", x, floats(1, 6, 3), floats(1, 6, 2), activations=["HardSigmoid", "Tanh"], **gates
    )
    started = floats(1, 8, 3), floats(1, 8, 2), None, i32([0, 2, 1, 0]), *floats(2, 1, 4, 2)
    yield case("LSTM", x, *started, hidden_size=2, outputs=3)
    body = parser.parse_graph(
        "b (float[3] sum, float[3] row) => (float[3] next, float[3] seen)"
        "{ next = Add(sum, row)  seen = Neg(next) }"
    )
    scanned = {"body": body, "num_scan_inputs": 1, "outputs": 2}
    turned = dict.fromkeys(
        ["scan_input_axes", "scan_input_directions", "scan_output_axes", "scan_output_directions"],
        [1],
    )
    yield case("Scan", floats(3), floats(3, 3), **scanned, **turned)
    yield case("Scan", None, floats(1, 3), floats(1, 4, 3), directions=[1], opset=8, **scanned)
    body = parser.parse_graph(
        "b (int64 i, bool c, float v) => (bool d, float w) { d = Identity(c)  w = Neg(v) }"
    )
    yield case("Loop", np.int64(3), np.False_, f32(1), body=body)

    image, filters = levels(np.uint8, 1, 2, 6, 7), levels(np.uint8, 3, 2, 2, 2)
    scale, zero = f32(0.02), np.uint8(60)
    for window in (
        {"auto_pad": "SAME_UPPER", "kernel_shape": [2, 2]},
        {"dilations": [2, 1], "strides": [1, 2]},
    ):
        yield case("ConvInteger", image, filters, **window)
        yield case(
            "QLinearConv", image, scale, zero, filters, scale, zero, f32(0.1), zero, **window
        )


def rarer_microsoft_attributes():
    def microsoft(op, *inputs, **options):
        return case(f"com.microsoft.{op}", *inputs, **options)

    x, row = floats(2, 3, 16), floats(16)
    yield microsoft("QuickGelu", x, alpha=0.5)
    yield microsoft("SkipLayerNormalization", x, x, row, epsilon=0.5)
    yield microsoft("SkipSimplifiedLayerNormalization", x, x, row, epsilon=0.5)
    yield microsoft("FusedMatMul", floats(3, 2, 4), floats(4, 2, 5), transBatchA=1, transBatchB=1)
    tables = floats(9, 16), floats(5, 16), None, row, row
    yield microsoft(
        "EmbedLayerNormalization",
        i32([[1, 8]]),
        None,
        *tables,
        None,
        i32([[4, 2]]),
        epsilon=0.5,
        outputs=2,
    )

    scales, zeros = positive(2) / 20, np.uint8([100, 140])
    yield microsoft("QuantizeLinear", x, scales, zeros, axis=0)
    yield microsoft("DequantizeLinear", levels(np.uint8, 2, 3), scales, zeros, axis=0)
    weights = levels(np.uint8, 16, 2)
    yield microsoft("DynamicQuantizeMatMul", x, weights, scales, np.uint8([3, 9]))
    yield microsoft("MatMulIntegerToFloat", levels(np.uint8, 2, 16), weights, scales, f32(0.5))
    yield microsoft(
        "GatherBlockQuantized",
        levels(np.uint8, 3, 32),
        [2, 3, -1, -4],
        positive(3, 2),
        bits=8,
        block_size=16,
    )
    int4 = RANDOM.integers(-8, 8, (32, 3)).astype(ml_dtypes.int4)
    yield microsoft(
        "GatherBlockQuantized",
        int4,
        [2, 0],
        positive(2, 3),
        gather_axis=1,
        quantize_axis=0,
        block_size=16,
        fed=0,
    )

    mask, heads = i32([[1, 1, 1], [1, 0, 0]]), {"num_heads": 2, "mask_filter_value": -2.0}
    projection = floats(16, 40) / 4, floats(40), mask, None, floats(1, 2, 3, 3)
    yield microsoft("Attention", x, *projection, qkv_hidden_sizes=[16, 16, 8], scale=0.2, **heads)
    yield microsoft("MultiHeadAttention", x, x, x, None, mask, **heads)
    yield microsoft("MultiHeadAttention", x, x, x, None, i32([3, 2, 0, 3, 6, 0, 3, 6]), num_heads=2)
    for keys in (2, 5):
        yield microsoft(
            "MultiHeadAttention", x, *floats(2, 2, keys, 16), num_heads=2, unidirectional=1
        )
    heads = {"num_heads": 1, "kv_num_heads": 1, "outputs": 3}
    yield microsoft(
        "GroupQueryAttention", x, x, x, None, None, i32([2, 2]), i32(3), causal=0, **heads
    )
    step = *floats(3, 1, 1, 16), *floats(2, 1, 1, 2, 16), i32([2]), i32(3)
    yield microsoft("GroupQueryAttention", *step, *floats(2, 9, 8), [[7]], do_rotary=1, **heads)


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
    rarer_attributes,
    rarer_microsoft_attributes,
)
PEER_CASES = [each for family in FAMILIES for each in family()]
