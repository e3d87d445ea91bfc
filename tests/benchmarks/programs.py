"""Small programs beside ONNX Runtime and JAX."""

import contextlib
import statistics
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np
import onnx.parser
import onnxruntime
import tenon

from tests.benchmarks.models import peer_session
from tests.benchmarks.timing import Row, interleaved
from tests.cli.scaling import costs, write_chain

HEADER = '<ir_version: 10, opset_import: ["": 21]>'
RANDOM = np.random.default_rng(0)
LAYERS = [(784, 512), (512, 512), (512, 10)]


def _onnx(text: str) -> Any:
    return onnx.parser.parse_model(HEADER + text).SerializeToString()


def _runs(text: str, inputs: Any) -> tuple[Any, Any]:
    session, peer = (
        tenon.load_from_memory(_onnx(text), backend="cpu").session(),
        peer_session(_onnx(text)),
    )
    runs = lambda: session.run(inputs)["y"], lambda: peer.run(None, inputs)[0]
    np.testing.assert_allclose(runs[0](), runs[1](), rtol=1e-4, atol=1e-5)
    return runs


def elementwise() -> Iterator[Row]:
    yield from _chain("4M", 4 << 20)
    yield from _chain("64K", 64 << 10)


def _chain(title: str, count: int) -> Iterator[Row]:
    x = RANDOM.normal(size=count).astype(np.float32)
    text = """chain (float[n] x) => (float[n] y) <float p = {1.5}, float q = {0.25}> {
        a = Mul(x, p)  b = Add(a, q)  c = Relu(b)  d = Mul(c, x)
        e = Sub(d, q)  f = Abs(e)  g = Mul(f, p)  y = Add(g, x) }"""
    compiled = jax.jit(lambda x: abs(jax.nn.relu(x * 1.5 + 0.25) * x - 0.25) * 1.5 + x)
    placed = jax.numpy.asarray(x)
    ours, theirs, jaxs = interleaved(
        *_runs(text, {"x": x}), lambda: compiled(placed).block_until_ready()
    )
    yield Row(f"8 operations on {title} floats", ours, theirs, bytes_read=2 * x.nbytes)
    yield Row(f"8 operations on {title} floats", ours, jaxs, "JAX", bytes_read=2 * x.nbytes)


def loop() -> Iterator[Row]:
    turns = 10_000
    text = """loop (float[4] x, int64 n) => (float[4] y) <float p = {0.999}, float q = {0.1}> {
        y = Loop <body = turn (int64 i, bool go, float[4] a) => (bool again, float[4] c) {
            again = Identity(go)  b = Mul(a, p)  c = Add(b, q) }> (n, , x) }"""
    ours, theirs = interleaved(*_runs(text, {"x": np.ones(4, np.float32), "n": np.array(turns)}))
    yield Row("A turn of a tiny loop", ours / turns, theirs / turns)


def one_add() -> Iterator[Row]:
    count = 1000
    module = tenon.ffi.load_module("tests/benchmarks/libone_add.so")
    library = next((Path(onnxruntime.__file__).parent / "capi").glob("libonnxruntime.so*"))
    with tempfile.NamedTemporaryFile(suffix=".onnx", buffering=0) as file:
        file.write(_onnx("add (float[4] a, float[4] b) => (float[4] c) { c = Add(a, b) }"))
        runs = module["on_tenon"](file.name), module["on_peer"](library, file.name)
        assert runs[0](count) == runs[1](count) == 2 * count
        ours, theirs = interleaved(lambda: runs[0](count), lambda: runs[1](count))
    yield Row("A run of one Add from C++", ours / count, theirs / count)


def tiny_call() -> Iterator[Row]:
    def function(x: Any) -> Any:
        return x * 2 + 1

    ours, theirs = tenon.jit(function, backend="cpu"), jax.jit(function)
    a, b = tenon.numpy.ones(4), jax.numpy.ones(4)
    np.testing.assert_array_equal(ours(a), theirs(b))
    times = interleaved(
        lambda: [ours(a) for _ in range(100)],
        lambda: [theirs(b).block_until_ready() for _ in range(100)],
    )
    yield Row("A call of a tiny function from Python", times[0] / 100, times[1] / 100, "JAX")


def _weights() -> list[Any]:
    return [
        [RANDOM.normal(0, n**-0.5, (n, m)).astype(np.float32), np.zeros(m, np.float32)]
        for n, m in LAYERS
    ]


def _network(nn: Any, weights: Any, x: Any) -> Any:
    for matrix, bias in weights[:-1]:
        x = nn.relu(x @ matrix + bias)
    return x @ weights[-1][0] + weights[-1][1]


def first_call() -> Iterator[Row]:
    weights, x = _weights(), RANDOM.normal(size=(128, 784)).astype(np.float32)

    def seconds(library: Any) -> float:
        placed = jax.tree.map(library.numpy.asarray, (weights, x))
        time.sleep(0.1)
        start = time.perf_counter()
        np.asarray(library.jit(lambda weights, x: _network(library.nn, weights, x))(*placed))
        return time.perf_counter() - start

    rounds = [(seconds(tenon), seconds(jax)) for _ in range(7)]
    ours, theirs = (statistics.median(side) for side in zip(*rounds, strict=True))
    yield Row("The first call of an MLP", ours, theirs, "JAX")


def adam() -> Iterator[Row]:
    start, x = _weights(), RANDOM.normal(size=(128, 784)).astype(np.float32)
    labels = np.eye(10, dtype=np.float32)[RANDOM.integers(0, 10, 128)]

    def loss(nn: Any, weights: Any, x: Any, labels: Any) -> Any:
        return -(nn.log_softmax(_network(nn, weights, x)) * labels).sum(1).mean()

    refs = jax.tree.map(tenon.Ref, start)
    optimiser = tenon.AdamW(refs, weight_decay=0)

    @tenon.jit(backend="cpu")
    def step(x: Any, labels: Any) -> Any:
        value, gradients = tenon.value_and_grad(lambda w: loss(tenon.nn, w, x, labels))(refs)
        optimiser.step(gradients, 1e-5)
        return value

    def jax_step(state: Any, x: Any, labels: Any) -> Any:
        weights, means, squares, count = state
        value, gradients = jax.value_and_grad(lambda w: loss(jax.nn, w, x, labels))(weights)
        means = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, means, gradients)
        squares = jax.tree.map(lambda s, g: 0.999 * s + 0.001 * g * g, squares, gradients)
        rate, scale = 1e-5 / (1 - 0.9**count), (1 - 0.999**count) ** -0.5
        weights = jax.tree.map(
            lambda w, m, s: w - rate * m / (s**0.5 * scale + 1e-8), weights, means, squares
        )
        return value, (weights, means, squares, count + 1)

    compiled, batch = (
        jax.jit(jax_step, donate_argnums=0),
        jax.tree.map(jax.numpy.asarray, (x, labels)),
    )
    state = (
        *(jax.tree.map(make, start) for make in (jax.numpy.array, *[jax.numpy.zeros_like] * 2)),
        1.0,
    )

    def run_jax() -> Any:
        nonlocal state
        value, state = jax.block_until_ready(compiled(state, *batch))
        return value

    for _ in range(5):
        np.testing.assert_allclose(step(x, labels), run_jax(), rtol=1e-4)
    ours, theirs = interleaved(lambda: step(x, labels), run_jax)
    step(x[:77], labels[:77])
    assert step.trace_count == 1
    operations = 2 * 128 * (3 * sum(n * m for n, m in LAYERS) - 784 * 512)
    yield Row("An Adam step of an MLP", ours, theirs, "JAX", operations=operations)


def long_programs() -> Iterator[Row]:
    def seconds(count: int) -> float:
        lines = "x = sin(x) + y\n" * (count // 2)
        start = time.perf_counter()
        with contextlib.suppress(KeyError):  # For want of a backend, it stops after inference.
            tenon.load_from_memory(
                f"tenon 1\nfn main(x: f32[n], y: f32[n]) {{\n{lines}x }}", backend="none"
            )
        return time.perf_counter() - start

    rounds = [(seconds(100_000), seconds(10_000)) for _ in range(3)]
    long, short = (statistics.median(side) for side in zip(*rounds, strict=True))
    yield Row("Inferring 100,000 operations", long, 10 * short, "Tenon, 10 × 10,000")


def large_models() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        paths = [write_chain(Path(folder, f"{layers}.onnx"), layers) for layers in (1000, 100)]
        rounds = [list(map(costs, paths)) for _ in range(3)]
    for name, key, scale, unit in [
        ("time", "load_ms", 1e-3, "s"),
        ("peak memory", "peak_rss_mb", 1, "MB"),
    ]:
        large, small = (
            scale * statistics.median(each[key] for each in side)
            for side in zip(*rounds, strict=True)
        )
        yield Row(
            f"Loading 1,000 layers of 1 MiB, {name}",
            large,
            10 * small,
            "Tenon, 10 × 100",
            unit=unit,
        )
