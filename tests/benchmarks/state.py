"""Many sessions of one model: batches, forks, caches that are written in place, and beams."""

from collections.abc import Iterator
from functools import partial
from importlib.metadata import distribution
from typing import Any

import numpy as np
import onnxruntime
import tenon

from tests.benchmarks.models import (
    HEAD_SIZE,
    MODELS,
    decoding_step,
    noise,
    peer_session,
    require_close,
    tokens_for,
)
from tests.benchmarks.timing import Row, Run, interleaved

WORDS = np.random.default_rng(0).integers(100, 40_000, (8, 2100))
BEAMS = 5


def _smollm2() -> tenon.Model:
    return tenon.load(MODELS / "smollm2/model.onnx", backend="cpu", state="auto")


def _feed(tokens: Any, start: int) -> dict[str, Any]:
    batch, end = len(tokens), start + tokens.shape[1]
    return {
        "input_ids": np.ascontiguousarray(tokens),
        "attention_mask": np.ones((batch, end), np.int64),
        "position_ids": np.tile(np.arange(start, end), (batch, 1)),
    }


def _after(model: tenon.Model, prompt: Any) -> tenon.Session:
    session = model.session()
    for start in range(0, prompt.shape[1], 256):
        session.run(_feed(prompt[:, start : start + 256], start))
    return session


def _undone(sessions: list[tenon.Session], *runs: Run) -> list[Run]:
    """Each run, followed by a rollback of the sessions."""
    marks = [each.checkpoint() for each in sessions]

    def repeatable(run: Run) -> Any:
        result = run()
        for session, mark in zip(sessions, marks, strict=True):
            session.rollback(mark)
        return result

    return [partial(repeatable, run) for run in runs]


def chat_batch() -> Iterator[Row]:
    model, lengths = _smollm2(), [16, 48, 80, 112, 144, 176, 208, 240]
    sessions = [_after(model, WORDS[i : i + 1, :n]) for i, n in enumerate(lengths)]
    feeds = [_feed(WORDS[i : i + 1, n : n + 1], n) for i, n in enumerate(lengths)]
    mean = sum(lengths) // len(lengths)
    whole, whole_feed = _after(model, WORDS[:, :mean]), _feed(WORDS[:, mean : mean + 1], mean)

    together, apart = _undone(
        sessions,
        lambda: tenon.run_batch(sessions, feeds),
        lambda: [session.run(feed) for session, feed in zip(sessions, feeds, strict=True)],
    )
    for ours, theirs in zip(together(), apart(), strict=True):
        require_close(ours["logits"], np.asarray(theirs["logits"]), 1e-4)
    batch, one_by_one, equal = interleaved(
        together, apart, *_undone([whole], lambda: whole.run(whole_feed))
    )
    name = "SmolLM2, 8 sessions in one run_batch"
    yield Row(name, batch, one_by_one, "Tenon, one by one")
    yield Row(name, batch, equal, "Tenon, a batch of equal lengths")


def silero_streams() -> Iterator[Row]:
    path = str(distribution("silero-vad").locate_file("silero_vad/data/silero_vad.onnx"))
    model, audio = tenon.load(path, backend="cpu", state={"state": "stateN"}), noise(64, 576)
    rate = np.array(16_000)
    streams, whole = [model.session() for _ in audio], model.session()
    feeds = [{"input": row[None], "sr": rate} for row in audio]
    runs = (
        lambda: tenon.run_batch(streams, feeds),
        lambda: whole.run({"input": audio, "sr": rate}),
        lambda: [stream.run(feed) for stream, feed in zip(streams, feeds, strict=True)],
    )
    ours = np.concatenate([each["output"] for each in runs[0]()])
    require_close(ours, np.asarray(runs[1]()["output"]), 1e-4)
    batch, stacked, one_by_one = interleaved(*runs)
    yield Row("Silero, 64 streams in one run_batch", batch, one_by_one, "Tenon, one by one")
    yield Row("Silero, 64 streams in one run_batch", batch, stacked, "Tenon, one batch of 64")


def fork() -> Iterator[Row]:
    session = _after(_smollm2(), WORDS[:1, :2000])
    twin = session.fork()
    twin.run(_feed(WORDS[:1, :1], 2000))
    twin.trim()
    state = [np.asarray(each) for each in session.state().values()]
    shared, copied = interleaved(session.fork, lambda: [each.copy() for each in state])
    note = f"{twin.memory().total / 1e6:.1f} MB of its own after a token"
    yield Row("SmolLM2, a fork at context 2,000", shared, copied, "NumPy's copy", note=note)


def _step_on_shared_buffer(peer: Any, prompt: Any, feed: dict[str, Any]) -> Run:
    """Each past and its present are one buffer, as onnxruntime-genai binds them."""
    binding = peer.io_binding()
    for port in peer.get_inputs():
        if port.name.startswith("past_key_values."):
            room = np.zeros((1, port.shape[1], prompt.size + 64, HEAD_SIZE), np.float32)
            cache = onnxruntime.OrtValue.ortvalue_from_numpy(room)
            binding.bind_ortvalue_input(port.name, cache)
            binding.bind_ortvalue_output(port.name.replace("past_key_values.", "present."), cache)

    def run(inputs: dict[str, Any]) -> Any:
        for name, value in inputs.items():
            binding.bind_cpu_input(name, np.ascontiguousarray(value))
        binding.bind_output("logits")
        peer.run_with_iobinding(binding)
        return binding.get_outputs()[-1].numpy()

    run(tokens_for(peer, prompt, 0))
    return lambda: run(feed)


def long_context() -> Iterator[Row]:
    path, prompt = MODELS / "smollm2-genai/model.onnx", WORDS[:1, :2048]
    model, peer = tenon.load(path, backend="cpu", state="auto"), peer_session(path)
    feed = tokens_for(peer, WORDS[1:2, :1], prompt.size)
    ours, theirs = decoding_step(model, prompt, feed), _step_on_shared_buffer(peer, prompt, feed)
    require_close(ours(), theirs(), 0.1)
    time, peer_time = interleaved(ours, theirs)
    yield Row("SmolLM2 genai, a token at context 2,048", time, peer_time)


def beams() -> Iterator[Row]:
    """The peer reorders only the decoder's own cache, since every beam has the same encoder's."""
    folder, order = MODELS / "whisper-tiny", [1, 0, 0, 3, 2]
    encoded, prompt, token = noise(1, 1500, 384), WORDS[:1, :24], WORDS[:BEAMS, 24:25].copy()

    first = peer_session(folder / "decoder_model.onnx")
    results = first.run(None, {"input_ids": prompt, "encoder_hidden_states": encoded})
    cache = {
        port.name.replace("present.", "past_key_values."): np.repeat(value, BEAMS, axis=0)
        for port, value in zip(first.get_outputs()[1:], results[1:], strict=True)
    }
    peer = peer_session(folder / "decoder_with_past_model.onnx")
    position = {"cache_position": np.array([prompt.size])}

    def taken(ports: Any, feed: dict[str, Any]) -> dict[str, Any]:
        return {port.name: feed[port.name] for port in ports if port.name in feed}

    def theirs() -> Any:
        chosen = {name: each[order] if "decoder" in name else each for name, each in cache.items()}
        return peer.run(None, taken(peer.get_inputs(), chosen | position | {"input_ids": token}))[0]

    model = tenon.load(folder / "decoder_model_merged.onnx", backend="cpu", state="auto")
    session = model.session()
    start = {"input_ids": prompt, "encoder_hidden_states": encoded, "use_cache_branch": [False]}
    session.run(taken(model.inputs, start | position))
    session.select([0] * BEAMS)
    later = {
        "input_ids": token,
        "encoder_hidden_states": np.repeat(encoded, BEAMS, axis=0),
        "use_cache_branch": np.array([True]),
    }
    feed = taken(model.inputs, later | position)

    def step() -> Any:
        session.select(order)
        return session.run(feed)["logits"]

    [ours] = _undone([session], step)
    require_close(ours(), theirs(), 1e-4)
    time, peer_time = interleaved(ours, theirs)
    yield Row("Whisper-tiny, a step of five beams", time, peer_time)
