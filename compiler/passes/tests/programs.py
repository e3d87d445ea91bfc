"""Small programs, each with the operations that the optimiser must leave of it."""

import re
from dataclasses import dataclass

LOWEST = "-3.4028234663852886e38"

# The inputs that a body may use.
INPUTS = {
    "x": "f32[5, 4]",
    "gain": "f32[4]",
    "shift": "f32[4]",
    "stack": "f32[2, 5, 4]",
    "image": "f32[1, 2, 5, 5]",
    "q": "f32[2, 2, 9, 4]",
    "k": "f32[2, 2, 11, 4]",
    "v": "f32[2, 2, 11, 3]",
    "q1": "f32[2, 2, 1, 4]",
    "k1": "f32[2, 1, 11, 4]",
    "v1": "f32[2, 1, 11, 3]",
    "keys": "bool[2, 1, 1, 11]",
    "rows": "bool[2, 1, 9, 1]",
    "bias": "f32[2, 1, 9, 11]",
}

DEFINITIONS = f"""
lowest = {LOWEST}
weights = f32([[0.5, -0.5], [-0.5, 0.25], [0.5, 0.5], [0.25, -1.0]])
filters = reshape(f32(range(0, 36, 1)) / 36.0 - 0.49, shape=[2, 2, 3, 3])
fn scores(q, k) {{ q @ transpose(k, permutation=[0, 1, 3, 2]) }}
fn mix(s, v) {{ softmax(s, axis=3) @ v }}
fn past(extra) {{ range(0, 11, 1) <= range(0, 9, 1)[:, none] + extra }}
fn twice(x) {{
  width = shape(x)[3]
  reshape(broadcast(x[:, :, none], shape=[2, 1, 2, 11, width]), shape=[2, 2, 11, width])
}}
fn last_mean(x) {{ mean(x, axis=1, keepdims=true) }}
fn convolve(x, by=filters) {{
  conv(x, by, strides=[1, 1], dilations=[1, 1], low=[0, 0], high=[0, 0], groups=1)
}}
fn frame(x, value) {{
  pad(x, value, low=[0, 0, 1, 1], high=[0, 0, 1, 1], interior=[0, 0, 0, 0])
}}
fn real(levels, scale=0.03125, zero=0.0) {{ dequantise(levels, scale, zero, axis=0, block=1) }}
fn rounded(x, dtype="u8", zero=100.0) {{ real(quantise(x, 0.03125, zero, dtype=dtype), zero=zero) }}
"""


@dataclass(frozen=True)
class Program:
    body: str
    # What the optimised text has, in order. With `...` it may have others too.
    operations: str
    lacks: str = ""
    says: str = ""

    @property
    def inputs(self) -> dict[str, str]:
        return {name: kind for name, kind in INPUTS.items() if re.search(rf"\b{name}\b", self.body)}

    @property
    def text(self) -> str:
        parameters = ", ".join(f"{name}: {kind}" for name, kind in self.inputs.items())
        return f"tenon 1\n{DEFINITIONS}\nfn main({parameters}) {{\n{self.body}\n}}\n"


def fused(body: str, operation: str, causal: int = 0, guard: str = "") -> Program:
    says = f"causal={causal}" + (f', guard="{guard}"' if guard else "")
    return Program(body, f"... {operation}", lacks="softmax matmul", says=says)


def missed(body: str, lacks: str) -> Program:
    return Program(body, "...", lacks=lacks)


GELU_TANH = "0.5 * x * (1.0 + tanh(0.7978845608028654 * (x + {} * x * x * x)))"
EXPONENTIALS = "e = exp(x - reduce_max(x, axes=[{}]))\n"
CENTRED = "c = x - last_mean(x)\n"

FIRING = {
    "gelu": Program("x * (erf(x / 1.4142135623730951) + 1.0) * 0.5", "gelu"),
    "gelu, bracketed otherwise": Program("(0.5 * x) * (1.0 + erf(x * 0.7071067811865476))", "gelu"),
    "gelu by tanh": Program(GELU_TANH.format(0.044715), "gelu_tanh"),
    "silu": Program("x * sigmoid(x)", "silu"),
    "silu as a quotient": Program("x / (1.0 + exp(-x))", "silu"),
    "sigmoid": Program("1.0 / (1.0 + exp(-x))", "sigmoid"),
    "log of a sigmoid": Program("log(1.0 / (1.0 + exp(-x)))", "sigmoid log"),
    "softmax": Program(EXPONENTIALS.format(1) + "e / reduce_sum(e, axes=[1])", "softmax"),
    "log of a softmax": Program(
        EXPONENTIALS.format(1) + "log(e / reduce_sum(e, axes=[1]))", "softmax log"
    ),
    "log_softmax": Program(
        "s = x - reduce_max(x, axes=[1])\ns - log(reduce_sum(exp(s), axes=[1]))", "log_softmax"
    ),
    "layer norm": Program(
        CENTRED + "c / sqrt(last_mean(c * c) + 1e-5) * gain + shift", "layer_norm"
    ),
    "rms norm": Program("x * (1.0 / sqrt(last_mean(x * x) + 1e-6)) * gain", "rms_norm"),
    "a quantised layer": Program(
        "rounded(rounded(x) @ real(i8(weights * 64.0)) + f32([0.3, -0.7]))",
        "... matmul_integer convert mul add round add convert convert sub mul",
    ),
    "a small scale of a product": Program("(x @ weights) * f32([0.5, -1.0])", "matmul"),
    "a batch norm": Program(
        "(convolve(image) + f32([[[1.0]], [[2.0]]])) * f32([[[0.5]], [[0.25]]])"
        " + f32([[[3.0]], [[4.0]]])",
        "conv add",
    ),
    "padding before a convolution": Program("convolve(frame(image, 0.0))", "conv"),
    "a flattened product": Program(
        "reshape(reshape(stack, shape=[10, 4]) @ weights + f32([1.0, 2.0]), shape=[2, 5, 2])",
        "matmul add",
    ),
    "a transposed product": Program(
        "transpose(transpose(x, permutation=[1, 0]) @ stack[0], permutation=[1, 0])",
        "... transpose matmul",
    ),
    "a quantised product": Program(
        "rounded(x) @ real(i8(weights * 64.0), f32([0.5, 0.25]))", "... matmul_integer convert mul"
    ),
    "a quantised product of two inputs": Program(
        'scores(rounded(q, "i8", -3.0), rounded(k))', "... matmul_integer convert mul"
    ),
    "a quantised convolution": Program(
        "convolve(rounded(image), real(i8(filters * 200.0)))", "... conv_integer convert mul"
    ),
    "narrow weights": Program("x @ real(i4(weights * 6.0), f32([0.5, 0.25]))", "matmul_quantized"),
    "a quantised table": Program(
        "real(i8(weights * 64.0))[i64(x > 0.0)]", "... gather convert mul"
    ),
    "rounding twice": Program("rounded(rounded(x))", "div round add convert convert sub mul"),
    "attention": fused("mix(scores(q, k) / 2.0, v)", "attention"),
    "attention with scaled operands": fused("mix(scores(q * 0.1, k * 0.1), v)", "attention"),
    "attention with a scale that grows": fused("mix(scores(q, k) * 3.0, v)", "attention"),
    "attention of one row": fused("mix(scores(q1, k) * 0.5, v)", "attention"),
    "attention with shared heads": Program(
        "mix(scores(q, twice(k1)), twice(v1))", "... attention", lacks="softmax broadcast"
    ),
    "an added mask": fused("mix(scores(q, k) * 0.5 + bias, v)", "attention"),
    "two added masks": fused(
        "mix(scores(q, k) + where(keys, 0.0, lowest) + where(rows, 0.0, lowest), v)", "attention"
    ),
    "an added causal mask": fused("mix(scores(q, k) + where(past(2), 0.0, -inf), v)", "attention"),
    "a causal selection": fused("mix(where(past(2), scores(q, k), -inf), v)", "attention", 1),
    "a causal selection of the lowest float": fused(
        "mix(where(past(2), scores(q, k), lowest), v)", "masked_attention"
    ),
    "a selection that is one key off causal": fused(
        "mix(where(past(1), scores(q, k), -inf), v)", "masked_attention"
    ),
    "a causal selection of some keys": fused(
        "mix(where(past(2) & keys, scores(q, k), -inf), v)", "masked_attention", 1
    ),
    "a selection": fused("mix(where(keys, scores(q, k), -inf), v)", "masked_attention"),
    "a selection for one row": fused(
        "mix(where(keys, scores(q1, k), lowest), v)", "masked_attention"
    ),
    "a selection of a modest fill": fused(
        "mix(where(keys, -10000.0, scores(q, k)) * 0.5, v)", "masked_attention"
    ),
    "two selections": fused(
        "mix(where(keys, where(rows, scores(q, k), lowest), lowest), v)", "masked_attention"
    ),
    "a selection and then a mask": fused(
        "mix(where(past(2), scores(q, k), lowest) + bias, v)", "masked_attention"
    ),
    "a mask and then a selection": fused(
        "mix(where(keys, scores(q, k) + bias, lowest), v)", "masked_attention"
    ),
    "a guard against NaN": fused(
        "p = softmax(scores(q, k) + bias, axis=3)\nwhere(p != p, 0.0, p) @ v",
        "masked_attention",
        guard="nan",
    ),
}

NEAR_MISSES = {
    "gelu with another constant": missed("x * (erf(x / 1.4) + 1.0) * 0.5", "gelu"),
    "gelu by tanh with another constant": missed(GELU_TANH.format(0.05), "gelu_tanh"),
    "a gate of another value": missed("x * sigmoid(x * 1.702)", "silu"),
    "a sigmoid of the wrong sign": missed("1.0 / (2.0 + exp(-x))", "sigmoid"),
    "softmax without its maximum": missed("exp(x) / reduce_sum(exp(x), axes=[1])", "softmax"),
    "softmax over two axes": missed(
        EXPONENTIALS.format(0) + "e / reduce_sum(e, axes=[1])", "softmax"
    ),
    "a norm by another's spread": missed(
        CENTRED + "x / sqrt(last_mean(c * c) + 1e-5)", "layer_norm rms_norm"
    ),
    "a norm down the columns": missed(
        "x / sqrt(mean(x * x, axis=0, keepdims=true) + 1e-5)", "rms_norm"
    ),
    "a large scale of a product": Program("(x @ weights) * f32([4.0, 1e20])", "matmul mul"),
    "a scale that loses a weight": Program("(x @ weights) * f32([1e-45, 1.0])", "matmul mul"),
    "biases that overflow together": Program(
        "x @ weights + f32([3e38, 1.0]) + f32([3e38, 1.0])", "matmul add add"
    ),
    "a product that is used twice": Program(
        "y = x @ weights\ny * f32([0.5, 0.25]) - y", "matmul mul sub"
    ),
    "a zero point that is no level": missed(
        "rounded(x, zero=0.5) @ real(i8(weights * 64.0))", "matmul_integer"
    ),
    "a scale along the depth": missed(
        "rounded(x) @ real(i8(weights * 64.0), f32([[1.0], [2.0], [3.0], [4.0]]))",
        "matmul_integer matmul_quantized",
    ),
    "padding with ones": Program("convolve(frame(image, 1.0))", "pad conv"),
    "a softmax over the rows": missed(
        "softmax(scores(q, k), axis=2) @ v", "attention masked_attention"
    ),
    "weights that are used twice": missed(
        "p = softmax(scores(q, k), axis=3)\np @ v + reduce_max(p, axes=[3])",
        "attention masked_attention",
    ),
    "a negative scale of the scores": missed(
        "mix(scores(q, k) * -1.5, v)", "attention masked_attention"
    ),
    "a fill that is not a constant": missed(
        "mix(where(keys, scores(q, k), bias), v)", "attention masked_attention"
    ),
}
