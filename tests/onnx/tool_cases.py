"""Nodes that ONNX Runtime's quantisers, optimiser and model builder write."""

import itertools

import numpy as np

from tests.onnx.nodes import RANDOM, f32, floats, i32, levels, positive


def case(op, *inputs, **options):
    """The arguments of `one_node`."""
    return f"com.microsoft.{op}", inputs, options


def quantised(*shape, dtype=np.uint8):
    """Levels, their scale and their zero point."""
    return levels(dtype, *shape), f32(RANDOM.uniform(0.02, 0.04)), dtype(RANDOM.integers(30, 60))


def scale_and_zero(dtype=np.uint8):
    return quantised(dtype=dtype)[1:]


WINDOWS = (
    {"kernel_shape": [2, 3], "auto_pad": "SAME_UPPER"},
    {"kernel_shape": [2, 3], "pads": [1, 0, 0, 1], "strides": [2, 3]},
)


def requantising():
    for dtype in (np.uint8, np.int8):
        x, y = quantised(2, 4, 6, 7, dtype=dtype), scale_and_zero(dtype)
        for op in ("QLinearAdd", "QLinearMul"):
            yield case(op, *x, *quantised(4, 1, 7, dtype=dtype), *y, free=(0, 2))
        yield case("QLinearLeakyRelu", *x, *y, alpha=0.3)
        yield case("QLinearSigmoid", *x, *y)
        for last in (0, 1):
            yield case("QLinearGlobalAveragePool", *x, *y, channels_last=last)
    x, y = quantised(2, 4, 6, 7), scale_and_zero()
    for window in WINDOWS:
        yield case("QLinearAveragePool", *x, *y, count_include_pad=1, **window)
        yield case("QLinearAveragePool", *x, *y, channels_last=1, ceil_mode=1, **window)
        yield case("NhwcMaxPool", x[0], ceil_mode=1, **window)
    yield case("NhwcMaxPool", x[0], kernel_shape=[2, 2], dilations=[2, 1])
    for opset in (12, 13):
        yield case("QLinearSoftmax", *x, f32(1 / 256), np.uint8(0), axis=1, attribute_opset=opset)
    signed = *quantised(3, 4, dtype=np.int8), f32(1 / 256), np.int8(-128)
    yield case("QLinearSoftmax", *signed, attribute_opset=13)
    yield case("QLinearConcat", *y, *x, *quantised(2, 1, 6, 7), axis=1, fed=0)
    yield case("QLinearWhere", floats(6, 7) > 0, *x, *quantised(7), *y)

    x, y = quantised(2, 6, 7, 4), (f32(0.2), np.uint8(100))
    for window in (*WINDOWS, {"dilations": [2, 1]}):
        operands = *x, *quantised(6, 2, 2, 3), *y, i32(range(0, 6000, 1000))
        yield case("QLinearConv", *operands, group=2, channels_last=1, **window)
    yield case("QGemm", *quantised(3, 7), *quantised(7, 5))
    by_column = levels(np.int8, 5, 7), positive(5) / 50, levels(np.int8, 5)
    operands = *quantised(7, 3), *by_column, i32(range(0, 5000, 1000)), *y
    yield case("QGemm", *operands, transA=1, transB=1, alpha=0.5)


def quantised_layers():
    x, weights = quantised(2, 3, 16), quantised(16, 48)
    operands = x[0], weights[0], floats(48), x[1], weights[1] / 8
    mask, zeros = i32([[1, 1, 1], [1, 0, 0]]), (x[2], weights[2])
    options = {"num_heads": 2, "free": (0, 1)}
    yield case("QAttention", *operands, mask, *zeros, mask_filter_value=-2.0, scale=0.1, **options)
    past = floats(2, 2, 2, 4, 8)
    yield case("QAttention", *operands, None, *zeros, past, unidirectional=1, outputs=2, **options)

    tables = [quantised(*shape) for shape in [(9, 16), (5, 16), (2, 16), (16,), (16,)]]
    stored, scales, zeros = zip(*tables, strict=True)
    operands = i32([[1, 8, 0], [2, 2, 5]]), 1 - mask, *stored, mask, *scales, *zeros
    yield case("QEmbedLayerNormalization", *operands, epsilon=0.5, outputs=2)

    def lstm(count, scales, *more, **options):
        weights = levels(np.int8, count, 3, 16), levels(np.int8, count, 4, 16)
        zeros = np.zeros(scales, np.int8)
        operands = floats(5, 1, 3), *weights, *more, *[None] * (5 - len(more))
        operands += positive(*scales) / 60, zeros, positive(*scales) / 60, zeros
        return case("DynamicQuantizeLSTM", *operands, hidden_size=4, outputs=3, **options)

    started = floats(2, 32), i32([5]), *floats(2, 2, 1, 4), floats(2, 12)
    yield lstm(2, (2, 16), *started, direction="bidirectional", clip=0.8)
    yield lstm(1, (1,), None, i32([3]), input_forget=1)
    functions = {"activation_alpha": [0.3], "activation_beta": [0.4]}
    yield lstm(1, (1,), activations=["HardSigmoid", "Tanh", "Tanh"], **functions)

    for kind in (0, 1):
        operands = floats(2, 3, 21), RANDOM.integers(0, 256, 53, np.uint8), positive(7)
        yield case("MatMulBnb4", *operands, K=21, N=5, block_size=16, quant_type=kind, free=(0, 1))


def fused():
    x, weights = floats(2, 4, 6, 7), floats(6, 2, 2, 3)
    for window, (name, parameters) in zip(
        (*WINDOWS, {"dilations": [2, 1]}),
        [("Clip", [-1.0, 0.5]), ("HardSigmoid", [0.3, 0.4]), ("LeakyRelu", [0.3])],
        strict=True,
    ):
        options = {"activation": name, "activation_params": parameters, "group": 2, **window}
        yield case("FusedConv", x, weights, floats(6), free=(0, 2), **options)
    yield case("FusedConv", x, weights, None, floats(2, 6, 5, 5), group=2, activation="Relu")
    operands = floats(4, 3), floats(5, 4), floats(5)
    options = {"transA": 1, "transB": 1, "alpha": 0.5, "beta": 2.0, "activation_alpha": 0.3}
    yield case("FusedGemm", *operands, activation="HardSigmoid", activation_beta=0.4, **options)
    yield case("FusedGemm", *operands, activation="Selu", activation_gamma=0.4, **options)
    for name in ("Relu", "Sigmoid", "Softplus", "Softsign", "Tanh"):
        yield case("FusedGemm", floats(3, 4), floats(4, 5), activation=name)


def decoder_parts():
    x = floats(2, 3, 16)
    yield case("GatedAdd", x, floats(2, 3, 16), floats(2, 3, 1), free=(0, 1))
    yield case("GatedRMSNorm", x, floats(8), floats(2, 3, 16), epsilon=0.5, free=(0, 1))
    yield case("GatedRMSNorm", x, floats(16), floats(2, 3, 16), activation="sigmoid")
    yield case("LinearAttentionGate", x, floats(16), floats(16), floats(2, 3, 16), outputs=2)
    gates = floats(2, 2, 8, 8), -positive(2, 3, 2), positive(2, 3, 2) / 2
    heads = {"q_num_heads": 2, "kv_num_heads": 2, "outputs": 2, "free": (0, 1)}
    yield case("LinearAttention", *floats(3, 2, 3, 16) / 4, *gates, scale=0.2, **heads)
    yield case("LinearAttention", *floats(3, 2, 3, 16), update_rule="linear", **heads)
    for queries, keys, states in [(2, 2, 4), (2, 4, 4), (4, 1, 2)]:
        operands = [floats(2, 3, 8 * count) for count in (queries, keys, states)]
        options = heads | {"q_num_heads": queries, "kv_num_heads": states}
        yield case("LinearAttention", *operands, update_rule="linear", **options)
    operands = x, floats(3, 1, 4), floats(3), floats(2, 3, 6)
    yield case("CausalConvWithState", *operands, dilation=2, activation="silu", outputs=2)
    operands = x, floats(16, 1, 3), None, floats(2, 2, 16)
    yield case("CausalConvWithState", *operands, channels_last=1, outputs=2, free=(0, 1))

    operands = floats(2, 3, 32), RANDOM.integers(0, 9, (3, 2, 3)), *floats(2, 9, 6)
    options = {"num_heads": 2, "rotary_embedding_dim": 12, "mrope_section": [3, 2, 1]}
    yield case("MRotaryEmbedding", *operands, scale=0.5, free=(0, 1), **options)
    yield case("MRotaryEmbedding", *operands, mrope_layout=1, interleaved=1, **options)

    # Each of these fills the cache, since ONNX Runtime does not initialise the rest of one.
    options = {"num_heads": 2, "kv_num_heads": 1, "local_window_size": 3, "outputs": 3}
    for length, end in [(1, 5), (1, 8), (1, 14), (2, 11)]:
        rows = floats(1, length, 32), *floats(2, 1, length, 16)
        operands = *rows, *floats(2, 1, 1, 5, 16), i32([end - 1]), i32(end), *floats(2, 16, 8)
        yield case("GroupQueryAttention", *operands, sliding_window_cache=1, do_rotary=1, **options)


def experts():
    x, scores = floats(2, 3, 32), floats(6, 4)
    for kind, normalises in itertools.product(["relu", "gelu", "silu", "identity"], (0, 1)):
        operands = x, scores, floats(4, 8, 32) / 4, floats(4, 8), floats(4, 32, 8), floats(4, 32)
        yield case(
            "MoE", *operands, k=2, activation_type=kind, normalize_routing_weights=normalises
        )
    swiglu = {"activation_type": "swiglu", "swiglu_fusion": 1, "swiglu_limit": 1.0, "k": 2}
    swiglu |= {"activation_alpha": 1.702, "activation_beta": 1.0}
    yield case("MoE", x, scores, floats(4, 16, 32) / 4, None, floats(4, 32, 8), **swiglu)

    def layer(bits, width, *blocks):
        weights = RANDOM.integers(0, 256, (4, width, 4 * bits), np.uint8)
        return weights, positive(4, width, *blocks) / 2**bits / 2, floats(4, width)

    for bits in (2, 4, 8):
        operands = x, scores, *layer(bits, 64), *layer(bits, 32)
        yield case("QMoE", *operands, expert_weight_bits=bits, **swiglu)
    operands = x, scores, *layer(4, 64, 2), *layer(4, 32, 2), None, None, None
    zeros = [RANDOM.integers(0, 256, (4, width, 1), np.uint8) for width in (64, 32)]
    yield case("QMoE", *operands, *zeros, block_size=16, **swiglu)
    for normalises in (0, 1):
        shares = None, None, None, positive(6, 4)
        options = {"block_size": 16, "normalize_routing_weights": normalises, **swiglu}
        yield case("QMoE", *operands, *shares, **options)


FAMILIES = requantising, quantised_layers, fused, decoder_parts, experts
TOOL_CASES = [each for family in FAMILIES for each in family()]
