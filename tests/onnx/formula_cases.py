"""Nodes that ONNX Runtime cannot judge, each with its first output by NumPy or ONNX's reference."""

from dataclasses import dataclass

import ml_dtypes
import numpy as np
from onnx import TensorProto, helper, numpy_helper
from onnx.reference import ReferenceEvaluator

from tests.onnx.nodes import RANDOM, f32, floats, i32, one_node, positive, theirs

DOUBLE = TensorProto.DOUBLE


@dataclass
class Draws:
    """What random numbers should be like."""

    dtype: type
    mean: float
    deviation: float


def by_reference(op, inputs, **options):
    model, feed = one_node(op, inputs, **options)
    with np.errstate(all="ignore"):
        return op, inputs, options, ReferenceEvaluator(model).run(None, feed)[0]


def first_opsets():
    along_rows = {"opset": 6, "broadcast": 1, "axis": 0}
    a, b = positive(3, 3), positive(3)
    for op, function in [
        ("Add", np.add),
        ("Sub", np.subtract),
        ("Mul", np.multiply),
        ("Div", np.divide),
        ("Pow", np.power),
        ("Less", np.less),
        ("Greater", np.greater),
    ]:
        yield op, [a, b], along_rows, function(a, b[:, None])
    a, b = np.tri(3, dtype=bool), np.array([True, False, False])
    for op, function in [
        ("And", np.logical_and),
        ("Or", np.logical_or),
        ("Xor", np.logical_xor),
        ("Equal", np.equal),
    ]:
        yield op, [a, b], along_rows, function(a, b[:, None])
    x = floats(1, 2, 2, 2)
    yield (
        "Pad",
        [x[0, 0]],
        {"opset": 1, "paddings": [1, 0, 0, 1]},
        np.pad(x[0, 0], [(1, 0), (0, 1)]),
    )
    yield (
        "Upsample",
        [x],
        {"opset": 1, "height_scale": 2.0, "width_scale": 3.0},
        x.repeat(2, 2).repeat(3, 3),
    )
    yield "PRelu", [x, f32([2, 3])], {"opset": 6}, np.where(x < 0, x * f32([[[2]], [[3]]]), x)
    ones, tested = np.ones(2, "f"), {"opset": 6, "is_test": 1, "epsilon": 3.0}
    yield "BatchNormalization", [x, ones, ones, ones, ones], tested, (x - 1) / 2 + 1


def constants_and_types():
    yield "Constant", [], {"value_floats": [1.0, 2.5]}, f32([1, 2.5])
    sparse = helper.make_sparse_tensor(
        *map(numpy_helper.from_array, (f32([7]), np.array([1]))), [3]
    )
    yield "Constant", [], {"sparse_value": sparse}, f32([0, 7, 0])
    yield "Optional", [f32([1, 2])], {}, f32([1, 2])
    yield "Optional", [], {"type": helper.make_tensor_type_proto(1, [2])}, None
    powers = f32([2, 4]).astype(ml_dtypes.float8_e8m0fnu)
    down = {"round_mode": "down", "opset": 24}
    yield "Cast", [f32([3.5, 5])], {"to": TensorProto.FLOAT8E8M0, **down}, powers
    yield "CastLike", [f32([3.5, 5]), powers], down, powers
    halves = {"output_dtype": TensorProto.FLOAT16, "opset": 23}
    yield "DequantizeLinear", [np.int8([3, -4]), f32(0.5)], halves, np.float16([1.5, -2])
    # In float16, 2.5001 is a tie, which rounds to even.
    yield (
        "QuantizeLinear",
        [f32([2.5001]), f32(1)],
        {"precision": TensorProto.FLOAT16, "opset": 23},
        np.uint8([2]),
    )
    infinite = f32([1, np.inf]).astype(ml_dtypes.float8_e5m2)
    yield (
        "QuantizeLinear",
        [f32([1, 1e9]), f32(1)],
        {"saturate": 0, "output_dtype": TensorProto.FLOAT8E5M2},
        infinite,
    )


def double_precision():
    """Inputs whose squares or products overflow float32, unless the node asks for float64."""
    x, ones, stash = f32([[[3e30, -3e30]]]), np.ones(2, "f"), {"stash_type": DOUBLE, "opset": 23}
    for op in ("LayerNormalization", "RMSNormalization", "SimplifiedLayerNormalization"):
        yield op, [x, ones], stash, f32([[[1, -1]]])
    yield "GroupNormalization", [x, ones[:1], ones[:1]], {"num_groups": 1, **stash}, f32([[[2, 0]]])
    heads = x.reshape(1, 1, 2, 1)
    for op in ("Attention", "ai.onnx.preview.FlexAttention"):
        yield op, [heads] * 3, {"softmax_precision": DOUBLE, "opset": 23}, heads
    bounds = [np.array(each, ml_dtypes.bfloat16) for each in (-(2.0**127), 2.0**127, 2.0**127)]
    yield (
        "Range",
        bounds,
        {"stash_type": DOUBLE, "opset": 27},
        np.array([-(2.0**127), 0], ml_dtypes.bfloat16),
    )


def newer_operators():
    """By ONNX's reference, beyond the few cases that it publishes."""
    formats = {
        "q1_0": (128, 18),
        "q2_0": (64, 18),
        "q4_0": (32, 18),
        "q4_1": (32, 20),
        "q5_0": (32, 22),
        "q5_1": (32, 24),
        "q8_0": (32, 34),
        "q8_1": (32, 36),
        "q2_k": (256, 84),
        "q3_k": (256, 110),
        "q4_k": (256, 144),
        "q5_k": (256, 176),
        "q6_k": (256, 210),
        "q8_k": (256, 292),
        "iq4_nl": (32, 18),
        "iq4_xs": (256, 136),
        "tq1_0": (256, 54),
        "tq2_0": (256, 66),
        "mxfp4": (32, 17),
        "nvfp4": (64, 36),
    }
    for name, (weights, size) in formats.items():
        blocks = RANDOM.integers(0, 256, 6 * size, np.uint8)
        yield by_reference(
            "DequantizePacked", [blocks], format=f"gguf:{name}", shape=[3, 2 * weights], opset=29
        )
    codings = [{"bits": bits} for bits in (1, 3, 4, 7, 8)]
    codings += [
        {"radix": radix, "group_size": size} for radix, size in [(3, 5), (5, 3), (3, 39), (256, 7)]
    ]
    for coding in codings:
        codes = RANDOM.integers(0, coding.get("radix") or 2 ** coding["bits"], (2, 50, 3), np.uint8)
        options = {"axis": 1, "opset": 29, "free": (1,), **coding}
        for word in (TensorProto.UINT8, TensorProto.UINT32):
            packed = by_reference("Pack", [codes], output_type=word, **options)
            yield packed
            yield "Unpack", [packed[3], np.int64(50)], options, codes
    for tokens, groups in [(1, 8), (40, 3), (9, 9)]:
        x, weights = floats(tokens, 4), floats(groups, 4, 5)
        selected = np.minimum(*RANDOM.integers(0, groups, (2, tokens, 2)))
        expected = np.einsum("mk,mskn->msn", x, weights[selected])
        yield (
            "GroupedMatMul",
            [x, weights, selected],
            {"opset": 29, "free": "all", "fed": 3},
            expected,
        )
    for n in (0, 1, 2, 3, 6):
        x = floats(2, n, n)
        yield "Det", [x], {"free": "all"}, np.linalg.det(x)
    x, updates = floats(3), floats(2, 3)
    yield (
        "ScatterND",
        [x, np.zeros((2, 0), int), updates],
        {"reduction": "mean", "opset": 29},
        (x + updates.sum(0)) / 3,
    )

    training, state = (
        "ai.onnx.preview.training",
        [f32(0.1), np.int64(2), floats(3), floats(3), positive(3)],
    )
    yield by_reference(f"{training}.Adagrad", state, outputs=2, decay_factor=0.5, epsilon=1e-6)
    *adam, doubles = by_reference(
        f"{training}.Adam", [*state, positive(3)], outputs=3, norm_coefficient_post=0.5
    )
    yield *adam, f32(doubles)


def normalised_heads():
    """ONNX Runtime's CPU refuses the norms, so it is given heads that are normalised already."""
    op, heads = (
        "com.microsoft.GroupQueryAttention",
        {"num_heads": 1, "kv_num_heads": 1, "outputs": 3},
    )
    (query, key, value), weights = floats(3, 1, 3, 16), positive(2, 16)
    rest = [value, None, None, i32([2]), i32(3)]
    for given, epsilons in [
        ({"qk_norm_epsilon": 0.5}, (0.5, 0.5)),
        ({"q_norm_epsilon": 1.0, "k_norm_epsilon": 2.0}, (1, 2)),
    ]:
        normal = [
            x / np.sqrt((x * x).mean(2, keepdims=True) + epsilon) * weight
            for x, epsilon, weight in zip((query, key), epsilons, weights, strict=True)
        ]
        expected = theirs(*one_node(op, [*normal, *rest], **heads))[0]
        yield op, [query, key, *rest, *[None] * 7, *weights], heads | given, expected


def random_numbers():
    like, doubles = np.full(40_000, 0.2, np.float32), {"dtype": DOUBLE, "seed": 3.0}
    uniform, normal = {"low": 2.0, "high": 5.0, **doubles}, {"mean": -1.0, "scale": 2.0, **doubles}
    yield "RandomUniformLike", [like], uniform, Draws(np.float64, 3.5, 0.75**0.5)
    yield "RandomUniformLike", [like], {"seed": 3.0}, Draws(np.float32, 0.5, 12**-0.5)
    yield "RandomUniform", [], {"shape": [40_000], **uniform}, Draws(np.float64, 3.5, 0.75**0.5)
    yield "RandomNormalLike", [like], normal, Draws(np.float64, -1, 2)
    yield "RandomNormal", [], {"shape": [40_000], **normal}, Draws(np.float64, -1, 2)
    yield "Bernoulli", [like], doubles, Draws(np.float64, 0.2, 0.4)
    drawn = {"sample_size": 40_000, "seed": 3.0, "dtype": TensorProto.INT64}
    yield "Multinomial", [np.log(f32([[4, 1]]))], drawn, Draws(np.int64, 0.2, 0.4)
    yield "Dropout", [like * 5, f32(0.5), np.True_], {"seed": 3}, Draws(np.float32, 1, 1)


FAMILIES = (
    first_opsets,
    constants_and_types,
    double_precision,
    newer_operators,
    normalised_heads,
    random_numbers,
)
FORMULA_CASES = [each for family in FAMILIES for each in family()]
