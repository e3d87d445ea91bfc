"""A small decoder with seeded weights, in the form that Optimum exports."""

from typing import Any

import numpy as np
import onnx.parser
from onnx import numpy_helper

WORDS, WIDTH, HEADS = 50, 32, 4

_TEXT = f"""<ir_version: 10, opset_import: ["": 21]>
decoder (int64[b, s] input_ids, int64[b, s] position_ids, int64[b, all] attention_mask,
         float[b, {HEADS}, past, 8] "past_key_values.0.key", float[b, {HEADS}, past, 8] "past_key_values.0.value")
    => (float[b, s, {WORDS}] logits,
        float[b, {HEADS}, all, 8] "present.0.key", float[b, {HEADS}, all, 8] "present.0.value")
    <int64[4] split = {{0, 0, {HEADS}, 8}}, int64[3] joined = {{0, 0, {WIDTH}}}, int64[2] outer = {{1, 3}},
     int64[2] inner = {{1, 2}}, int64 one = {{1}}, float lowest = {{-1e9}}, float zero = {{0}}> {{
    word = Gather(words, input_ids)  place = Gather(places, position_ids)  x = Add(word, place)
    q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose <perm = [0, 2, 1, 3]> (q1)
    k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose <perm = [0, 2, 1, 3]> (k1)
    v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose <perm = [0, 2, 1, 3]> (v1)
    "present.0.key" = Concat <axis = 2> ("past_key_values.0.key", k)
    "present.0.value" = Concat <axis = 2> ("past_key_values.0.value", v)
    counts = CumSum <exclusive = 1> (attention_mask, one)  columns = Unsqueeze(counts, inner)
    rows = Unsqueeze(position_ids, outer)  is_later = Greater(columns, rows)
    mask = Where(is_later, lowest, zero)
    keys = Transpose <perm = [0, 1, 3, 2]> ("present.0.key")  scores = MatMul(q, keys)
    masked = Add(scores, mask)  shares = Softmax(masked)  mixed = MatMul(shares, "present.0.value")
    turned = Transpose <perm = [0, 2, 1, 3]> (mixed)  flat = Reshape(turned, joined)
    sum = Add(x, flat)  normal = LayerNormalization(sum, gain, bias)  logits = MatMul(normal, head)
}}"""


def tiny_decoder(noise: float = 0) -> bytes:
    """With some `noise` on its weights, it makes a draft model that is often right."""
    model = onnx.parser.parse_model(_TEXT)
    shapes = {"words": (WORDS, WIDTH), "places": (256, WIDTH), "head": (WIDTH, WORDS)}
    shapes |= dict.fromkeys(["wq", "wk", "wv"], (WIDTH, WIDTH))
    random = np.random.default_rng(0)
    for name, shape in [*shapes.items(), ("gain", (WIDTH,)), ("bias", (WIDTH,))]:
        weights = random.normal(0, 0.4, shape) + noise * random.normal(0, 0.4, shape)
        model.graph.initializer.append(numpy_helper.from_array(weights.astype(np.float32), name))
    return bytes(model.SerializeToString())


def step(tokens: list[int], start: int) -> dict[str, Any]:
    end = start + len(tokens)
    return {
        "input_ids": [tokens],
        "position_ids": [list(range(start, end))],
        "attention_mask": [[1] * end],
    }
