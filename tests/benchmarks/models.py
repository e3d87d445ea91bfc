"""Whole models beside ONNX Runtime."""

import functools
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tenon
import tokenizers
from huggingface_hub import hf_hub_download

from tests.benchmarks.timing import Row, interleaved
from tests.models.comparison import sentences

MODELS = Path(os.environ["TENON_MODELS"])
THREADS = len(os.sched_getaffinity(0))
GPT2 = MODELS / "gpt2/model.onnx"
HEAD_SIZE = 64  # Of GPT-2 and of SmolLM2. Not every file states it.
GPT2_WEIGHTS = 123.5e6  # Those that a step reads.


def peer_session(path: str | Path | bytes) -> Any:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = THREADS
    return onnxruntime.InferenceSession(path, options, providers=["CPUExecutionProvider"])


def require_close(ours: Any, theirs: Any, tolerance: float) -> None:
    error = np.linalg.norm(np.asarray(ours) - theirs) / np.linalg.norm(theirs)
    if not error < tolerance:
        raise AssertionError(f"the outputs differ by {error:.1e} of their norm")


class Contest:
    def __init__(self, path: str | Path, tolerance: float = 1e-4) -> None:
        self._session, self._peer = tenon.load(path, backend="cpu").session(), peer_session(path)
        self._tolerance = tolerance

    def row(self, name: str, inputs: Any, **bounds: Any) -> Row:
        runs = lambda: self._session.run(inputs), lambda: self._peer.run(None, inputs)
        require_close(next(iter(runs[0]().values())), runs[1]()[0], self._tolerance)
        ours, theirs = interleaved(*runs)
        return Row(name, ours, theirs, **bounds)


def minilm_path() -> str:
    return str(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


def minilm() -> Iterator[Row]:
    contest = Contest(minilm_path())
    for batch, length in [(1, 16), (1, 128), (8, 128), (1, 19), (5, 93)]:
        operations = 2 * 6 * batch * length * (12 * 384**2 + 2 * length * 384)
        yield contest.row(
            f"MiniLM {batch}×{length}", sentences(batch, length), operations=operations
        )


def new_shapes() -> Iterator[Row]:
    session = tenon.load(minilm_path(), backend="cpu").session()
    first, second = sentences(1, 16), sentences(1, 17)
    changing, repeated = interleaved(
        lambda: [session.run(each) for each in (first, second) * 4],
        lambda: [session.run(each) for each in [first] * 4 + [second] * 4],
    )
    yield Row("MiniLM, a new shape in each run", changing / 8, repeated / 8, "Tenon, repeating")


def noise(*shape: int) -> Any:
    return np.random.default_rng(0).normal(0, 0.3, shape).astype(np.float32)


def resnet() -> Iterator[Row]:
    image = {"pixel_values": noise(1, 3, 224, 224)}
    yield Contest(MODELS / "resnet50/model.onnx").row("ResNet-50", image, operations=8.18e9)


def vit() -> Iterator[Row]:
    image = {"pixel_values": noise(1, 3, 224, 224)}
    yield Contest(MODELS / "vit/model.onnx").row("ViT-B/16", image, operations=35.1e9)


def whisper() -> Iterator[Row]:
    contest = Contest(MODELS / "whisper-tiny/encoder_model.onnx")
    yield contest.row(
        "Whisper-tiny's encoder", {"input_features": noise(1, 80, 3000)}, operations=36.9e9
    )


def piper() -> Iterator[Row]:
    path = hf_hub_download(
        "rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
    )
    inputs = {
        "input": np.random.default_rng(0).integers(3, 60, (1, 100)),
        "input_lengths": np.array([100]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    yield Contest(path, 1e-3).row("Piper, 100 phonemes", inputs)


def _tokens(tokens: Any, start: int) -> dict[str, Any]:
    end = start + tokens.shape[1]
    return {
        "input_ids": tokens,
        "attention_mask": np.ones((1, end), np.int64),
        "position_ids": np.arange(start, end)[None],
    }


def tokens_for(peer: Any, tokens: Any, start: int) -> dict[str, Any]:
    """Not every decoder takes positions."""
    taken = {port.name for port in peer.get_inputs()}
    return {name: value for name, value in _tokens(tokens, start).items() if name in taken}


def peer_decoding_step(peer: Any, prompt: Any, feed: dict[str, Any]) -> Any:
    """The cache stays in ONNX Runtime's own values, so Python copies nothing."""
    wrap = onnxruntime.OrtValue.ortvalue_from_numpy
    ports = [port for port in peer.get_inputs() if port.name.startswith("past_key_values.")]
    cache = {port.name: np.zeros((1, port.shape[1], 0, HEAD_SIZE), np.float32) for port in ports}
    if prompt.size:
        names = [name.replace("past_key_values.", "present.") for name in cache]
        cache = dict(zip(cache, peer.run(names, tokens_for(peer, prompt, 0) | cache), strict=True))
    values = {name: wrap(np.ascontiguousarray(each)) for name, each in (cache | feed).items()}
    return lambda: peer.run_with_ort_values(None, values)[0].numpy()


def decoding_step(model: tenon.Model, prompt: Any, feed: dict[str, Any]) -> Any:
    session = model.session()
    if prompt.size:
        session.run({name: value for name, value in _tokens(prompt, 0).items() if name in feed})
    mark = session.checkpoint()

    def step() -> Any:
        logits = session.run(feed)["logits"]
        session.rollback(mark)
        return logits

    step.undo = lambda: session.rollback(session.checkpoint())  # type: ignore[attr-defined]
    return step


def _text() -> Any:
    tokenizer = tokenizers.Tokenizer.from_file(str(GPT2.parent / "tokenizer.json")).compile()
    return np.array(tokenizer.encode(" ".join(Path("LICENSE").read_text().split())).ids, np.int64)[
        None, :1000
    ]


def _perplexity(model: tenon.Model, text: Any) -> float:
    logits = model.session().run(_tokens(text, 0))["logits"]
    chances = np.asarray(tenon.nn.log_softmax(logits))[0, np.arange(text.size - 1), text[0, 1:]]
    return float(np.exp(-chances.mean()))


def gpt2() -> Iterator[Row]:
    peer, text = peer_session(GPT2), _text()
    for precision, width, tolerance in [
        ("f32", 4, 1e-4),
        ("bf16", 2, 0.02),
        ("int8", 1.0625, 0.05),
    ]:
        model = tenon.load(GPT2, backend="cpu", state="auto", precision=precision)
        note = f"perplexity {_perplexity(model, text):.3f}"
        for context in (16, 1000):
            feed = _tokens(text[:, :1], context)
            ours = decoding_step(model, text[:, :context], feed)
            theirs = peer_decoding_step(peer, text[:, :context], feed)
            require_close(ours(), theirs(), tolerance)
            step, peer_step, undo = interleaved(ours, theirs, ours.undo)
            read = GPT2_WEIGHTS * width + context * 24 * 768 * 4
            name = f"GPT-2 {precision}, a token at context {context}"
            beside = "ONNX Runtime" if precision == "f32" else "ONNX Runtime in float32"
            yield Row(
                name,
                step,
                peer_step,
                beside,
                bytes_read=read,
                note=f"{note}; undo {undo * 1e6:.1f} µs",
            )


def first_token() -> Iterator[Row]:
    def measure(runtime: str, *cache: str) -> Any:
        script = str(Path(__file__).with_name("first_token.py"))
        command = [sys.executable, script, runtime, str(GPT2), *cache]
        return json.loads(subprocess.run(command, check=True, stdout=subprocess.PIPE).stdout)

    with tempfile.TemporaryDirectory() as cache:
        measure("tenon", cache)
        rounds = [
            (measure("tenon"), measure("tenon", cache), measure("onnxruntime")) for _ in range(3)
        ]
    for name, key, unit in [("time", "seconds", "s"), ("peak memory", "megabytes", "MB")]:
        first, second, theirs = (
            statistics.median(each[key] for each in side) for side in zip(*rounds, strict=True)
        )
        note = f"{second * 1e6 / GPT2.stat().st_size:.2f} of the file" if unit == "MB" else ""
        yield Row(f"GPT-2 to its first token, {name}", first, theirs, unit=unit)
        yield Row(f"The same from the cache, {name}", second, theirs, unit=unit, note=note)


def split_model() -> Iterator[Row]:
    """The example backend has the weights' products, and `cpu` all that lies between them."""
    options: Any = {"backend": "panels", "plugin_paths": ["examples/backends/libpanels.so"]}
    inputs = sentences(1, 128)
    sessions = [tenon.load(minilm_path(), threads=n, **options).session() for n in (THREADS, 1)]
    assert {"panels", "cpu"} <= {row.backend for row in sessions[0].profile(inputs)}
    shared, alone = interleaved(*(functools.partial(each.run, inputs) for each in sessions))
    yield Row("MiniLM 1×128 on two backends", shared, alone, "Tenon, one thread")
