"""Small models that keep a history, one for each way in which exporters write that."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx.parser
import tenon
from onnx import numpy_helper

WIDTH, HEADS, DEPTH = 32, 2, 16
CAPACITY, WINDOW = 300, 70

# Each takes x[b, n, WIDTH], and has the heads of its queries, keys and values as q, k and v. It
# leaves `mixed`, of q's shape. `probe` picks a column last of all, so a bad one fails a run late.
_FRAME = """<ir_version: 10, opset_import: ["": 24, "com.microsoft": 1]>
g (float[b, n, 32] x, int64[1] probe, {inputs}) => (float[b, n, 1] y, {outputs})
  <int64[4] split = {{0, 0, 2, 16}}, int64[3] joined = {{0, 0, 32}}, int64[1] time = {{2}},
   int64[1] end = {{1000000}}, int64[1] window = {{-70}}, int64[1] last = {{1}},
   int64[1] three = {{3}}, int64[1] rest = {{-1}}, int64[5] twice = {{1, 1, 2, 1, 1}},
   int64[4] heads4 = {{0, 4, -1, 16}}> {{
  q0 = MatMul(x, wq)  q1 = Reshape(q0, split)  q = Transpose <perm = [0, 2, 1, 3]> (q1)
  k0 = MatMul(x, wk)  k1 = Reshape(k0, split)  k = Transpose <perm = [0, 2, 1, 3]> (k1)
  v0 = MatMul(x, wv)  v1 = Reshape(v0, split)  v = Transpose <perm = [0, 2, 1, 3]> (v1)
  {body}
  turned = Transpose <perm = [0, 2, 1, 3]> (mixed)  flat = Reshape(turned, joined)
  out = MatMul(flat, wo)  y = Gather <axis = 2> (out, probe)
}}"""

_WRITTEN_OUT = """keys = Transpose <perm = [0, 1, 3, 2]> ({0})  scores = MatMul(q, keys)
  shares = Softmax(scores)  mixed = MatMul(shares, {1})"""
_APPEND = "k2 = Concat <axis = 2> (pk, k)  v2 = Concat <axis = 2> (pv, v)"
_SLIDE = """ka = Concat <axis = 2> (pk, k)  va = Concat <axis = 2> (pv, v)
  k2 = Slice(ka, window, end, time)  v2 = Slice(va, window, end, time)"""

Feed = Callable[[np.random.Generator, int, int, int], dict[str, Any]]


def _nothing(*_: Any) -> dict[str, Any]:
    return {}


@dataclass(frozen=True)
class Spelling:
    body: str
    length: int | str = "p"  # Of the state's third axis.
    inputs: str = ""
    # The other inputs, from the batch size, the tokens so far and the new ones.
    feed: Feed = _nothing
    can_truncate: bool = False
    rows: str = "b"
    in_place: bool = True
    paged: bool = True
    tolerance: float = 2e-5
    pairs: dict[str, str] = field(default_factory=lambda: {"pk": "k2", "pv": "v2"})

    def contents(self) -> bytes:
        state = f"float[{self.rows}, 2, {self.length}, 16]"
        text = _FRAME.format(
            inputs=f"{self.inputs} {state} pk, {state} pv",
            outputs="float[?, 2, ?, 16] k2, float[?, 2, ?, 16] v2",
            body=self.body,
        )
        model, random = onnx.parser.parse_model(text), np.random.default_rng(0)
        for name in ("wq", "wk", "wv", "wo"):
            weights = random.normal(0, 0.15, (WIDTH, WIDTH)).astype(np.float32)
            model.graph.initializer.append(numpy_helper.from_array(weights, name))
        return bytes(model.SerializeToString())

    def load(self, **options: Any) -> tenon.Model:
        return tenon.load_from_memory(self.contents(), state=self.pairs, **options)

    def first_state(self, batch: int) -> dict[str, Any]:
        length = self.length if isinstance(self.length, int) else 0
        return {name: np.zeros((batch, HEADS, length, DEPTH), np.float32) for name in self.pairs}

    def step(self, random: np.random.Generator, batch: int, past: int, new: int) -> dict[str, Any]:
        x = random.normal(size=(batch, new, WIDTH)).astype(np.float32)
        return {"x": x, "probe": np.array([3])} | self.feed(random, batch, past, new)


def _lengths(_: Any, batch: int, past: int, new: int) -> dict[str, Any]:
    return {
        "ends": np.full(batch, past + new - 1, np.int32),
        "total": np.array(past + new, np.int32),
    }


def _ring(_: Any, batch: int, past: int, new: int) -> dict[str, Any]:
    seen = np.arange(CAPACITY) < past + new
    return {"at": np.full(batch, past), "mask": np.tile(seen, (batch, 1, new, 1))}


def _positions(_: Any, batch: int, past: int, new: int) -> dict[str, Any]:
    return {"at": (np.arange(past, past + new) % CAPACITY)[:, None]}


def _beams(random: np.random.Generator, batch: int, *_: int) -> dict[str, Any]:
    return {"beam": random.integers(0, batch, batch)}


def _holes(random: np.random.Generator, batch: int, past: int, new: int) -> dict[str, Any]:
    return {"mask": random.random((batch, 1, new, past + new)) < 0.8}


def _repeated(cache: str, result: str) -> str:
    return f"""{result}a = Unsqueeze({cache}, time)  {result}b = Expand({result}a, twice)
      {result} = Reshape({result}b, heads4)"""


def _scattered(cache: str, rows: str, result: str) -> str:
    return f"""{result}a = Transpose <perm = [2, 0, 1, 3]> ({cache})
      {result}b = Transpose <perm = [2, 0, 1, 3]> ({rows})
      {result}c = ScatterND({result}a, at, {result}b)
      {result} = Transpose <perm = [1, 2, 0, 3]> ({result}c) """


SPELLINGS = {
    "concatenation": Spelling(f"{_APPEND} {_WRITTEN_OUT.format('k2', 'v2')}", can_truncate=True),
    "Attention with a past": Spelling(
        'mixed, k2, v2 = Attention <is_causal = 1> (q, k, v, "", pk, pv)', can_truncate=True
    ),
    "Attention on repeated heads": Spelling(
        f"""{_APPEND} {_repeated("k2", "kr")} {_repeated("v2", "vr")}  qq = Concat <axis = 1> (q, q)
            four = Attention(qq, kr, vr, mask)  mixed = Slice(four, last, three, last)""",
        inputs="bool[b, 1, n, all] mask,",
        feed=_holes,
        can_truncate=True,
    ),
    "keys transposed between reshapes": Spelling(
        f"""{_APPEND} {_repeated("k2", "kr")} {_repeated("v2", "vr")}  qq = Concat <axis = 1> (q, q)
            t = Shape <start = 2, end = 3> (k2)  d = Shape <start = 3> (k2)
            o = Shape <end = 2> (kr)
            stack = Concat <axis = 0> (rest, t, d)  apart = Concat <axis = 0> (o, d, t)
            ks = Reshape(kr, stack)  kt = Transpose <perm = [0, 2, 1]> (ks)
            keys = Reshape(kt, apart)
            scores = MatMul(qq, keys)  shares = Softmax(scores)  four = MatMul(shares, vr)
            mixed = Slice(four, last, three, last)""",
        can_truncate=True,
    ),
    "float16 inside": Spelling(
        """hk = Cast <to = 10> (pk)  nk = Cast <to = 10> (k)  ka = Concat <axis = 2> (hk, nk)
           hv = Cast <to = 10> (pv)  nv = Cast <to = 10> (v)  va = Concat <axis = 2> (hv, nv)
           k2 = Cast <to = 1> (ka)  v2 = Cast <to = 1> (va)
           hq = Cast <to = 10> (q)  half = Attention(hq, ka, va)  mixed = Cast <to = 1> (half)""",
        can_truncate=True,
        tolerance=4e-3,
    ),
    "attention to the past alone": Spelling(
        f"{_APPEND} mixed = Attention(q, pk, pv)", can_truncate=True
    ),
    "a window that is cut first": Spelling(
        """ka = Slice(pk, window, end, time)  k2 = Concat <axis = 2> (ka, k)
           va = Slice(pv, window, end, time)  v2 = Concat <axis = 2> (va, v)
           mixed = Attention(q, k2, v2)""",
        can_truncate=True,
    ),
    "GroupQueryAttention": Spelling(
        """all, k2, v2 = com.microsoft.GroupQueryAttention
             <num_heads = 2, kv_num_heads = 2, local_window_size = 40>
             (q0, k0, v0, pk, pv, ends, total)
           heads = Reshape(all, split)  mixed = Transpose <perm = [0, 2, 1, 3]> (heads)""",
        inputs="int32[b] ends, int32 total,",
        feed=_lengths,
        can_truncate=True,
    ),
    "TensorScatter": Spelling(
        """k2 = TensorScatter <mode = "circular"> (pk, k, at)
           v2 = TensorScatter <mode = "circular"> (pv, v, at)
           mixed = Attention(q, k2, v2, mask)""",
        length=CAPACITY,
        inputs=f"int64[b] at, bool[b, 1, n, {CAPACITY}] mask,",
        feed=_ring,
    ),
    "ScatterND between transposes": Spelling(
        _scattered("pk", "k", "k2") + _scattered("pv", "v", "v2") + "mixed = Attention(q, k2, v2)",
        length=CAPACITY,
        inputs="int64[n, 1] at,",
        feed=_positions,
    ),
    "ScatterND with no attention": Spelling(
        _scattered("pk", "k", "k2")
        + _scattered("pv", "v", "v2")
        + "a = ReduceMean(k2, time)  c = ReduceMean(v2, time)  mixed = Sum(q, a, c)",
        length=CAPACITY,
        inputs="int64[n, 1] at,",
        feed=_positions,
        paged=False,
    ),
    "a window that fills": Spelling(f"{_SLIDE} mixed = Attention(q, ka, va)", can_truncate=True),
    "a window of a fixed length": Spelling(f"{_SLIDE} mixed = Attention(q, k2, v2)", length=WINDOW),
    "a window in one buffer": Spelling(
        f"""{_SLIDE} keys = Transpose <perm = [0, 1, 3, 2]> (k2)  scores = MatMul(q, keys)
            shares = Sigmoid(scores)  mixed = MatMul(shares, v2)""",
        can_truncate=True,
        paged=False,
    ),
    "a gather by beam": Spelling(
        """bk = Gather(pk, beam)  k2 = Concat <axis = 2> (bk, k)
           bv = Gather(pv, beam)  v2 = Concat <axis = 2> (bv, v)  mixed = Attention(q, k2, v2)""",
        inputs="int64[b] beam,",
        feed=_beams,
        can_truncate=True,
    ),
    "a sum that is replaced": Spelling(
        """a = ReduceMean(k, time)  ka = Add(pk, a)  k2 = Tanh(ka)
           c = ReduceMean(v, time)  va = Add(pv, c)  v2 = Tanh(va)  mixed = Sum(q, k2, v2)""",
        length=1,
        in_place=False,
        paged=False,
    ),
}
