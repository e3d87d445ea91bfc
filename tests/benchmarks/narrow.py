"""Narrow types, beside ONNX Runtime and OpenVINO. Each peer may round as far as Tenon may."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import openvino
import tenon
import tokenizers
from huggingface_hub import hf_hub_download

from tests.benchmarks.models import (
    MODELS,
    THREADS,
    decoding_step,
    minilm_path,
    noise,
    peer_decoding_step,
    peer_session,
    require_close,
    tokens_for,
)
from tests.benchmarks.timing import Row, Run, interleaved
from tests.models.comparison import sentences

IMAGE = {"pixel_values": noise(1, 3, 224, 224)}


def on_tenon(path: str | Path, inputs: Any, precision: str) -> Run:
    session = tenon.load(path, backend="cpu", precision=precision).session()
    return lambda: next(iter(session.run(inputs).values()))


def on_onnxruntime(path: str | Path, inputs: Any) -> Run:
    session = peer_session(path)
    return lambda: session.run(None, inputs)[0]


def on_openvino(path: str | Path, inputs: Any, precision: str) -> Run:
    """It is told the shapes, which is its fastest way."""
    core = openvino.Core()
    model = core.read_model(path)
    model.reshape({name: list(value.shape) for name, value in inputs.items()})
    settings = {"INFERENCE_NUM_THREADS": THREADS, "INFERENCE_PRECISION_HINT": precision}
    request = core.compile_model(model, "CPU", settings).create_infer_request()
    return lambda: request.infer(inputs, share_inputs=True, share_outputs=True)[0]


def _against_the_faster(name: str, path: str | Path, inputs: Any, tolerance: float) -> Row:
    ours = on_tenon(path, inputs, "f32")
    peers = {
        "ONNX Runtime": on_onnxruntime(path, inputs),
        "OpenVINO": on_openvino(path, inputs, "f32"),
    }
    require_close(ours(), peers["ONNX Runtime"](), tolerance)
    time, *others = interleaved(ours, *peers.values())
    (best, peer), (worse, other) = sorted(zip(others, peers, strict=True))
    return Row(name, time, best, peer, note=f"{other} {worse / time:.2f}×")


def bfloat16() -> Iterator[Row]:
    for name, path, inputs in [
        ("MiniLM 1×128", Path(minilm_path()), sentences(1, 128)),
        ("MiniLM 8×128", Path(minilm_path()), sentences(8, 128)),
        ("BERT 1×128", MODELS / "bert/model.onnx", sentences(1, 128)),
        ("ViT-B/16", MODELS / "vit/model.onnx", IMAGE),
        ("ResNet-50", MODELS / "resnet50/model.onnx", IMAGE),
        (
            "Whisper-tiny's encoder",
            MODELS / "whisper-tiny/encoder_model.onnx",
            {"input_features": noise(1, 80, 3000)},
        ),
    ]:
        ours, exact = on_tenon(path, inputs, "bf16"), on_tenon(path, inputs, "f32")
        theirs = on_openvino(path, inputs, "bf16")
        want = np.asarray(exact())
        # No further from float32 than twice what the peer is, or than 2%.
        peer_error = float(np.linalg.norm(theirs() - want) / np.linalg.norm(want))
        require_close(ours(), want, max(0.02, 2 * peer_error))
        time, peer_time, exact_time = interleaved(ours, theirs, exact)
        note = f"its own float32 {exact_time / time:.2f}×"
        yield Row(f"{name}, bf16", time, peer_time, "OpenVINO", note=note)


def float16_files() -> Iterator[Row]:
    for name, folder, inputs in [
        ("MiniLM 1×128", "minilm-fp16", sentences(1, 128)),
        ("ResNet-50", "resnet50-fp16", IMAGE),
    ]:
        path = MODELS / folder / "model.onnx"
        yield _against_the_faster(f"{name}, float16 file", path, inputs, 0.01)


# In these two, one rounding that falls the other way moves all that follows.
def static_int8() -> Iterator[Row]:
    for name, folder in [("ResNet-50", "resnet50-qdq"), ("MobileNetV2", "mobilenet-qdq")]:
        yield _against_the_faster(f"{name}, QDQ file", MODELS / folder / "model.onnx", IMAGE, 0.2)


def dynamic_int8() -> Iterator[Row]:
    for name, path in [
        ("Xenova's int8", hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx")),
        ("qint8", MODELS / "minilm-qint8/model.onnx"),
        ("quint8", MODELS / "minilm-quint8/model.onnx"),
    ]:
        yield _against_the_faster(f"MiniLM 1×128, {name} file", path, sentences(1, 128), 0.2)


def four_bits() -> Iterator[Row]:
    tokens = np.arange(100, 612)[None]
    for name, tolerance in [("q4", 1e-3), ("q4f16", 0.02), ("genai", 0.1)]:
        path = MODELS / f"smollm2-{name}/model.onnx"
        model, peer = tenon.load(path, backend="cpu", state="auto"), peer_session(path)
        for work, seen, new in [("a prompt of 512", 0, 512), ("a token", 16, 1)]:
            before, feed = tokens[:, :seen], tokens_for(peer, tokens[:, :new], seen)
            ours = decoding_step(model, before, feed)
            theirs = peer_decoding_step(peer, before, feed)
            require_close(ours(), theirs(), tolerance)
            time, peer_time = interleaved(ours, theirs)
            yield Row(f"SmolLM2 {name}, {work}", time, peer_time)


def float64_product() -> Iterator[Row]:
    model = onnx.parser.parse_model(
        """<ir_version: 10, opset_import: ["": 21]>
        g (double[256, 512] x) => (double[256, 512] y) { y = MatMul(x, w) }"""
    )
    model.graph.initializer.append(onnx.numpy_helper.from_array(noise(512, 512).astype("d"), "w"))
    contents, inputs = model.SerializeToString(), {"x": noise(256, 512).astype("d")}
    session, peer = tenon.load_from_memory(contents).session(), peer_session(contents)
    require_close(session.run(inputs)["y"], peer.run(None, inputs)[0], 1e-12)
    time, peer_time = interleaved(lambda: session.run(inputs), lambda: peer.run(None, inputs))
    yield Row("A float64 product, 256×512×512", time, peer_time)


def embedding_cost() -> Iterator[Row]:
    """The least cosine to float32 over the sentences of the licence, beside the time."""
    source = hf_hub_download("Xenova/all-MiniLM-L6-v2", "tokenizer.json")
    tokenizer = tokenizers.Tokenizer.from_file(source).compile()
    feeds = []
    for sentence in " ".join(Path("LICENSE").read_text().split()).split(". "):
        ids = np.array([tokenizer.encode(sentence).ids], np.int64)
        ids = ids[ids > 0][None]
        feeds.append(
            {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": 0 * ids}
        )

    def embedder(precision: str) -> Run:
        session = tenon.load(minilm_path(), backend="cpu", precision=precision).session()

        def embed() -> Any:
            means = np.stack(
                [np.mean(np.asarray(*session.run(feed).values()), axis=(0, 1)) for feed in feeds]
            )
            return means / np.linalg.norm(means, axis=1, keepdims=True)

        return embed

    exact = embedder("f32")
    for precision in ("bf16", "int8"):
        rounded = embedder(precision)
        cosine = np.min(np.sum(rounded() * exact(), axis=1))
        time, exact_time = interleaved(rounded, exact)
        name = f"MiniLM on {len(feeds)} sentences, {precision}"
        yield Row(name, time, exact_time, "Tenon, float32", note=f"cosine {cosine:.5f}")
