"""Single operators at the sizes, dtypes and attributes of real models, and at awkward ones.

Left out are those that only compute a shape or steer control, draw random numbers, or have no
kernel in ONNX Runtime.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tests.onnx.nodes import f32, floats, levels, positive

RANDOM = np.random.default_rng(0)
TOKENS, IMAGE = (1, 384, 768), (1, 64, 56, 56)


@dataclass
class Case:
    """The arguments of `one_node`."""

    op: str
    inputs: list[Any]
    options: dict[str, Any]

    @property
    def name(self) -> str:
        def brief(x: Any) -> str:
            x = np.asarray(x)
            dtype = "" if x.dtype == np.float32 else f"{x.dtype} "
            return dtype + "×".join(map(str, x.shape)) if x.size > 8 else str(x.tolist())

        inputs = [brief(x) for x in self.inputs[:4] if x is not None]
        hidden = ("fed", "outputs", "opset", "pads")
        options = [f"{key}={value}" for key, value in self.options.items() if key not in hidden]
        return f"{self.op.rpartition('.')[2]} {', '.join(inputs + options)}"


def case(op: str, *inputs: Any, **options: Any) -> Case:
    return Case(op, list(inputs), options)


def indices(bound: int, *shape: int) -> Any:
    return RANDOM.integers(0, bound, shape)


def elementwise() -> Iterator[Case]:
    x, y, fraction = floats(*TOKENS), positive(*TOKENS), positive(*TOKENS) * 0.4
    unary = """Abs Asinh Atan Ceil Celu Cos Cosh Elu Erf Exp Floor Gelu HardSigmoid HardSwish IsInf
        IsNaN LeakyRelu Mish Neg Relu Round Selu Shrink Sigmoid Sign Sin Sinh Softplus Softsign Tan
        Tanh ThresholdedRelu com.microsoft.FastGelu com.microsoft.QuickGelu"""
    yield from (case(op, x) for op in unary.split())
    yield from (case(op, y + 1) for op in ["Acosh", "Log", "Reciprocal", "Sqrt"])
    yield from (case(op, fraction) for op in ["Acos", "Asin", "Atanh"])
    binary = "Add Sub Mul Div Max Min Mean Sum Equal Greater GreaterOrEqual Less LessOrEqual"
    yield from (case(op, x, y, fed=2) for op in binary.split())
    yield from (case("Pow", y, f32(power)) for power in [2, 3, 0.5, -1, 1.7])
    yield case("Pow", y, x, fed=2)
    yield case("Mod", x, y, fed=2, fmod=1)
    yield case("Clip", x, f32(0), f32(6))
    yield case("com.microsoft.BiasGelu", x, floats(768))
    yield case("PRelu", floats(*IMAGE), floats(64, 1, 1))
    yield case("Add", floats(*IMAGE), floats(64, 1, 1))
    yield case("Mul", floats(1, 960, 7, 7), floats(1, 960, 1, 1), fed=2)
    yield case("Sub", floats(1, 480, 640, 3), floats(3))
    yield case("Mul", floats(100_000, 2), floats(100_000, 1), fed=2)
    yield case("Where", x > 0, x, y, fed=3)
    yield case("Not", x > 0)
    yield from (case(op, x > 0, y > 1, fed=2) for op in ["And", "Or", "Xor"])
    for dtype in (np.int32, np.int64):
        a, b = (indices(1000, *TOKENS).astype(dtype) + 1 for _ in range(2))
        integral = "Add Mul Div Mod Max Equal Less BitwiseAnd BitwiseOr BitwiseXor"
        yield from (case(op, a, b, fed=2) for op in integral.split())
        yield from (case(op, a) for op in ["Neg", "BitwiseNot"])
        yield case("Where", x > 0, a, b, fed=3)
        yield case("Cast", a, to=1)
    yield case("BitShift", levels(np.uint8, *TOKENS), np.uint8(4), direction="RIGHT")
    yield from (case("Cast", x, to=code) for code in [6, 7, 9, 10, 11])
    yield from (
        case("Cast", each, to=1) for each in [x > 0, x.astype("e"), levels(np.uint8, *TOKENS)]
    )
    yield from (case(op, x.astype("d"), y.astype("d"), fed=2) for op in ["Add", "Div"])
    yield case("Add", x.astype("e"), y.astype("e"), fed=2)


def reductions() -> Iterator[Case]:
    x, image = floats(*TOKENS), floats(*IMAGE)
    for kind in ["Sum", "Mean", "Max", "Min", "L1", "L2", "SumSquare", "LogSumExp"]:
        yield from (case(f"Reduce{kind}", x, [axis]) for axis in (1, 2))
    yield case("ReduceLogSum", positive(*TOKENS), [2])
    yield case("ReduceProd", 1 + x / 100, [2])
    yield case("ReduceMean", image, [2, 3])
    yield case("ReduceSum", floats(100_000, 3), [1])
    yield case("ReduceMax", floats(100_000, 3), [0])
    yield case("ReduceSum", indices(2, 64, 4096), [1])
    yield case("ArgMax", floats(8, 50257), axis=1)
    yield case("ArgMax", floats(1, 21, 256, 256), axis=1)
    yield case("ArgMin", floats(8400, 80), axis=1)
    yield from (case("CumSum", x, np.int64(axis)) for axis in (1, 2))
    yield case("CumSum", indices(2, 8, 4096), np.int64(1))
    for op in ("Softmax", "LogSoftmax"):
        yield case(op, floats(12, 128, 128))
        yield case(op, floats(1, 21, 128, 128), axis=1)
        yield case(op, floats(20_000, 2))
    yield case("Hardmax", x)
    yield case("SoftmaxCrossEntropyLoss", floats(128, 5000), indices(5000, 128), fed=2)
    yield case("NegativeLogLikelihoodLoss", floats(128, 5000), indices(5000, 128), fed=2)


def orderings() -> Iterator[Case]:
    for shape, k in [((1, 50257), 50), ((1000, 1000), 5), ((512, 8), 2), ((1, 20_000), 20_000)]:
        yield case("TopK", floats(*shape), [k], outputs=2)
    yield case("TopK", floats(1, 100_000), [1000], outputs=2)
    yield case("TopK", floats(1, 80, 2000), [3], outputs=2, axis=1)
    yield case("TopK", np.arange(50_000, dtype=np.float32), [50], outputs=2)
    yield case("TopK", indices(1000, 64, 1000), [10], outputs=2, largest=0)
    yield case("Unique", indices(1000, 50_000), outputs=4)
    yield case("NonZero", floats(512, 512) > 1)
    yield case("NonZero", np.maximum(floats(200_000), 0))
    yield case("Compress", floats(8400, 84), floats(8400) > 1, fed=2, axis=0)
    corners = np.abs(floats(1, 8400, 2)) * 100
    boxes = np.concatenate([corners, corners + 20], axis=2)
    for classes, most, least in [(80, 100, 3.5), (1, 300, -9), (1, 1 << 40, 1)]:
        scores = floats(1, classes, 8400)
        yield case("NonMaxSuppression", boxes, scores, [most], f32([0.5]), f32([least]), fed=2)


def normalisations() -> Iterator[Case]:
    x, image, channels = floats(*TOKENS), floats(*IMAGE), [positive(64) for _ in range(4)]
    yield case("BatchNormalization", image, *channels)
    yield case("InstanceNormalization", image, *channels[:2])
    yield case("InstanceNormalization", floats(1, 64, 8000), *channels[:2])
    yield case("GroupNormalization", image, *channels[:2], num_groups=8)
    yield case("LayerNormalization", x, floats(768), floats(768))
    yield case("LayerNormalization", floats(3136, 40), floats(40), floats(40))
    yield case("RMSNormalization", x, floats(768), opset=23)
    yield case("com.microsoft.SkipLayerNormalization", x, x, floats(768), floats(768), fed=2)
    yield case("LpNormalization", x)
    yield case("MeanVarianceNormalization", image)
    yield case("LRN", image, size=5)


def movements() -> Iterator[Case]:
    x, image = floats(*TOKENS), floats(*IMAGE)
    for shape, order in [
        (IMAGE, [0, 2, 3, 1]),
        ((1, 384, 12, 64), [0, 2, 1, 3]),
        ((1, 480, 640, 3), [0, 3, 1, 2]),
        ((1, 3, 480, 640), [0, 2, 3, 1]),
        ((1, 2, 58, 28, 28), [0, 2, 1, 3, 4]),
        ((1000, 1000), [1, 0]),
    ]:
        yield case("Transpose", floats(*shape), perm=order)
    yield case("Transpose", levels(np.uint8, 480, 640, 3), perm=[2, 0, 1])
    yield case("Transpose", indices(9, 500, 500))
    yield case("Concat", image, image, fed=2, axis=1)
    yield case("Concat", floats(100_000, 1), floats(100_000, 1), fed=2, axis=1)
    yield case("Split", x, outputs=3, num_outputs=3, axis=2)
    yield case("Slice", image, [0, 0], [56, 56], [2, 3], [2, 2])
    yield case("Slice", x, [-1], [-1000], [2], [-1])
    yield case("Slice", floats(25_200, 85), [0], [4], [1])
    yield case("Expand", floats(1, 1, 384), [12, 384, 384])
    yield case("Expand", floats(384, 1), [384, 768])
    yield case("Tile", floats(64, 56), [8, 8])
    for mode in ("constant", "reflect", "edge", "wrap"):
        yield case("Pad", image, [0, 0, 2, 2] * 2, mode=mode)
    yield case("Pad", floats(1, 1, 160_000), [0, 0, 200] * 2, mode="reflect")
    yield case("CenterCropPad", floats(3, 256, 256), [224, 224], axes=[1, 2])
    yield from (case("DepthToSpace", image, blocksize=2, mode=mode) for mode in ("DCR", "CRD"))
    yield case("SpaceToDepth", image, blocksize=2)
    yield case("Trilu", floats(512, 512))
    yield case("OneHot", indices(1000, 256), np.int64(1000), f32([0, 1]))
    yield case("ReverseSequence", floats(100, 8, 256), indices(100, 8) + 1)
    yield case("Col2Im", floats(1, 144, 3136), [56, 56], [3, 3], pads=[1] * 4)
    yield case("Gather", floats(5000, 768), indices(5000, 384), fed=2)
    yield case("Gather", x, indices(768, 500), fed=2, axis=2)
    yield case("Gather", floats(100_000), indices(100_000, 100_000), fed=2)
    yield case("GatherElements", x, indices(768, *TOKENS), fed=2, axis=2)
    yield case("GatherElements", x, indices(384, 1, 100, 768), fed=2, axis=1)
    yield case("GatherND", floats(100, 100, 16), indices(100, 10_000, 2), fed=2)
    rows = RANDOM.permutation(5000)[:1000, None]
    yield case("ScatterND", floats(5000, 64), rows, floats(1000, 64), fed=3)
    updates = indices(768, 1, 384, 100), floats(1, 384, 100)
    yield case("ScatterElements", x, *updates, fed=3, axis=2, reduction="add")


def resampling() -> Iterator[Case]:
    image, photo = floats(1, 32, 64, 64), floats(1, 3, 720, 1280)
    for mode in ("nearest", "linear", "cubic"):
        yield case("Resize", image, None, f32([1, 1, 2, 2]), mode=mode)
        yield case("Resize", photo, None, None, [1, 3, 224, 224], mode=mode)
        grid = floats(1, 64, 64, 2) / 2
        yield case("GridSample", image, grid, fed=2, mode=mode)
    yield case("Resize", photo, None, None, [1, 3, 224, 224], mode="linear", antialias=1)
    yield case("Resize", floats(1, 256, 20, 20), None, f32([1, 1, 2, 2]), mode="nearest")
    yield case("Resize", floats(1, 21, 32, 32), None, f32([1, 1, 8, 8]), mode="linear")
    yield case("Resize", floats(1, 360, 640, 3), None, f32([1, 2, 2, 1]), mode="linear")
    yield case("Resize", floats(1, 9, 400), None, f32([1, 1, 300]), mode="linear")
    yield case("Resize", levels(np.uint8, 1, 3, 256, 256), None, f32([1, 1, 2, 2]))
    yield case("GridSample", floats(1, 3, 256, 256), floats(1, 256, 256, 2) / 2, fed=2)
    yield case("GridSample", floats(576, 1, 24, 24), floats(576, 7, 7, 2) / 2, fed=2)
    yield case("AffineGrid", floats(4, 2, 3), [4, 3, 128, 128])
    corners = positive(100, 2) * 10
    regions = np.concatenate([corners, corners + 14], axis=1)
    bins = {"output_height": 7, "output_width": 7, "sampling_ratio": 2}
    yield case("RoiAlign", floats(1, 256, 50, 50), regions, indices(1, 100), fed=3, **bins)
    regions = np.pad(regions, [(0, 0), (1, 0)])
    yield case("MaxRoiPool", floats(1, 64, 50, 50), regions, fed=2, pooled_shape=[7, 7])


def pools() -> Iterator[Case]:
    image = floats(1, 64, 112, 112)
    for op in ("MaxPool", "AveragePool"):
        yield case(op, image, kernel_shape=[3, 3], strides=[2, 2], pads=[1] * 4)
        yield case(op, image, kernel_shape=[2, 2], strides=[2, 2])
        yield case(op, floats(1, 256, 20, 20), kernel_shape=[5, 5], pads=[2] * 4)
        yield case(op, floats(1, 1, 1000, 1000), kernel_shape=[3, 3])
        yield case(op, floats(1, 64, 8000), kernel_shape=[4], strides=[4])
        yield case(op, floats(1, 16, 16, 32, 32), kernel_shape=[2] * 3, strides=[2] * 3)
    yield case("MaxPool", image, kernel_shape=[2, 2], strides=[2, 2], outputs=2)
    yield case("MaxPool", levels(np.uint8, *IMAGE), kernel_shape=[3, 3], strides=[2, 2])
    yield case("LpPool", floats(*IMAGE), kernel_shape=[3, 3])
    places = np.arange(64 * 28 * 28).reshape(1, 64, 28, 28) * 4
    yield case(
        "MaxUnpool", floats(*places.shape), places, kernel_shape=[2, 2], strides=[2, 2], fed=2
    )
    for op in ("GlobalAveragePool", "GlobalMaxPool", "GlobalLpPool"):
        yield from (case(op, x) for x in (floats(1, 2048, 7, 7), floats(*IMAGE)))


def convolutions() -> Iterator[Case]:
    def conv(shape: tuple[int, ...], features: int, side: int, **options: Any) -> Case:
        axes, depth = len(shape) - 2, shape[1] // options.get("group", 1)
        pads = [side // 2 * options.get("dilations", [1])[0]] * 2 * axes
        weights = floats(features, depth, *[side] * axes)
        return case("Conv", floats(*shape), weights, floats(features), pads=pads, **options)

    yield from (conv(IMAGE, features, side) for features, side in [(64, 3), (256, 1), (3, 3)])
    yield conv((1, 256, 14, 14), 256, 3)
    yield conv((1, 512, 7, 7), 512, 3)
    yield conv(IMAGE, 128, 3, strides=[2, 2])
    yield conv(IMAGE, 64, 3, dilations=[4, 4])
    yield conv((1, 3, 224, 224), 64, 7, strides=[2, 2])
    yield conv((1, 3, 224, 224), 16, 3, strides=[2, 2])
    yield case("Conv", floats(1, 3, 224, 224), floats(192, 3, 16, 16), strides=[16, 16])
    yield from (conv(IMAGE, 64, side, group=64) for side in (3, 5, 7))
    yield conv(IMAGE, 64, 3, group=64, strides=[2, 2])
    yield conv(IMAGE, 128, 3, group=64)
    yield from (conv(IMAGE, 64, 3, group=groups) for groups in (2, 8, 16))
    yield conv((1, 3, 512, 512), 3, 5, group=3)
    yield conv((1, 1, 512, 512), 1, 3)
    yield conv((1, 1, 160_000), 1, 255)
    yield conv((1, 1, 16_000), 256, 10, strides=[5])
    yield conv((1, 128, 2000), 128, 7, dilations=[3])
    yield conv((1, 256, 500), 256, 31, group=256)
    yield conv((1, 32, 20_000), 1, 7)
    yield conv((1, 16, 8, 28, 28), 32, 3)
    twice = {"strides": [2, 2]}
    yield case("ConvTranspose", floats(*IMAGE), floats(64, 32, 2, 2), floats(32), **twice)
    yield case("ConvTranspose", floats(*IMAGE), floats(64, 32, 4, 4), pads=[1] * 4, **twice)
    yield case("ConvTranspose", floats(*IMAGE), floats(64, 3, 3, 3), pads=[1] * 4, **twice)
    yield case("ConvTranspose", floats(*IMAGE), floats(64, 1, 4, 4), group=64, **twice)
    yield case("ConvTranspose", floats(1, 128, 200), floats(128, 64, 16), strides=[8], pads=[4, 4])
    yield case("ConvTranspose", floats(1, 514, 200), floats(514, 1, 512), strides=[128])
    offsets = floats(1, 18, 26, 26)
    yield case("DeformConv", floats(1, 64, 28, 28), floats(64, 64, 3, 3), offsets, fed=3)


def products() -> Iterator[Case]:
    yield case("MatMul", floats(128, 768), floats(768, 768))
    yield case("MatMul", floats(1, 768), floats(768, 3072))
    yield case("MatMul", floats(12, 128, 64), floats(12, 64, 128), fed=2)
    yield case("MatMul", floats(5000, 4, 4), floats(5000, 4, 4), fed=2)
    yield case("MatMul", floats(4096, 512), floats(512), fed=2)
    yield case("MatMul", floats(100_000, 3), floats(3, 3))
    yield case("Gemm", floats(8, 2048), floats(1000, 2048), floats(1000), transB=1)
    yield case("Einsum", floats(8, 64, 64), floats(8, 64, 64), fed=2, equation="bid,bjd->bij")
    yield case("Einsum", floats(2000, 64), floats(2000, 64), fed=2, equation="id,id->i")
    yield case("Det", floats(500, 3, 3))
    yield case("DFT", floats(100, 512, 1), onesided=1)
    yield case("STFT", floats(1, 48_000, 1), np.int64(160), positive(400))
    heads = [floats(1, 8, 256, 64) for _ in range(3)]
    yield case("Attention", *heads, fed=3, opset=23, is_causal=1)
    tables = floats(256, 32), floats(256, 32), np.arange(256)[None]
    for interleaved in (0, 1):
        yield case("RotaryEmbedding", heads[0], *tables, opset=23, interleaved=interleaved)
    for op, gates in [("RNN", 1), ("GRU", 3), ("LSTM", 4)]:
        for batch, width in [(1, 32), (1, 256), (16, 128)]:
            weights = [floats(1, gates * width, width) / width for _ in range(2)]
            yield case(op, floats(100, batch, width), *weights, hidden_size=width)


def quantised() -> Iterator[Case]:
    x, grid = floats(*TOKENS), (f32(0.05), np.uint8(128))
    image, rows = levels(np.uint8, *IMAGE), levels(np.uint8, 128, 768)
    weight_grid, wide = (f32(0.002), np.int8(0)), (f32(0.5), np.uint8(128))
    yield case("QuantizeLinear", x, *grid)
    yield case("DequantizeLinear", image, *grid)
    yield case("DynamicQuantizeLinear", x, outputs=3)
    yield case("MatMulInteger", rows, levels(np.int8, 768, 768), grid[1])
    yield case("QLinearMatMul", rows, *grid, levels(np.int8, 768, 768), *weight_grid, *wide)
    yield case("ConvInteger", image, levels(np.uint8, 64, 64, 3, 3), grid[1])
    for depth, groups in [(64, 1), (1, 64)]:
        weights = levels(np.int8, 64, depth, 3, 3)
        yield case("QLinearConv", image, *grid, weights, *weight_grid, *wide, group=groups)
    for op in ("Add", "Mul"):
        yield case(f"com.microsoft.QLinear{op}", image, *grid, image, *grid, *wide)
    yield case("com.microsoft.QLinearSigmoid", image, *grid, *grid)
    yield case("com.microsoft.QLinearGlobalAveragePool", image, *grid, *grid)


FAMILIES = [
    elementwise,
    reductions,
    orderings,
    normalisations,
    movements,
    resampling,
    pools,
    convolutions,
    products,
    quantised,
]
