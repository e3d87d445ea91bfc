"""Models that export.py has written to $TENON_MODELS. check.sh runs both."""

import os
from pathlib import Path

import numpy as np
import pytest
import tenon

from tests.models.comparison import Pair, Peer, next_cache, sentences

MODELS = Path(os.environ["TENON_MODELS"])


def noise(*shape):
    return np.random.default_rng(0).normal(0, 1, shape).astype(np.float32)


def test_resnet_matches_at_several_sizes():
    resnet = Pair(MODELS / "resnet50/model.onnx")
    for shape in [(1, 3, 224, 224), (2, 3, 161, 195)]:
        resnet.check({"pixel_values": noise(*shape)}, 1e-4)


def test_vit_matches():
    vit = Pair(MODELS / "vit/model.onnx")
    for batch in (1, 2):
        vit.check({"pixel_values": noise(batch, 3, 224, 224)}, 1e-4)


@pytest.mark.parametrize("name", ["bert", "minilm-fused"])
def test_text_encoder_matches(name):
    encoder = Pair(MODELS / name / "model.onnx")
    encoder.check(sentences(1, 16), 1e-4)
    encoder.check(sentences(3, 45, padded=True), 1e-4)


def test_quantised_minilm_is_nearer_to_onnx_runtime_than_to_the_float_model():
    # One rounding that falls the other way moves everything after it, so the bound is the error
    # that quantising brings, and not that of float32.
    quantised = Pair(MODELS / "minilm-int8/model.onnx")
    exact = Peer(MODELS / "minilm-export/model.onnx")
    for inputs in (sentences(1, 16), sentences(3, 45, padded=True)):
        ours, theirs, floats = (
            outputs["last_hidden_state"] for outputs in (*quantised.run(inputs), exact.run(inputs))
        )
        assert np.linalg.norm(ours - theirs) < 0.5 * np.linalg.norm(floats - theirs)


def check_merged_decoder(path, inputs, steps=4):
    """The first step fills the cache by one branch of the model, and later ones take the other."""
    decoder = Pair(path)
    inputs = {**inputs, **decoder.peer.empty_cache(len(inputs["input_ids"]))}
    stateful = tenon.load(path, state="auto").session()
    for step in range(steps):
        inputs["use_cache_branch"] = np.array([step > 0])
        outputs = decoder.check(inputs, 1e-3)
        logits = stateful.run({port.name: inputs[port.name] for port in stateful.model.inputs})[
            "logits"
        ]
        np.testing.assert_allclose(np.asarray(logits), outputs["logits"], rtol=0, atol=1e-3)
        cache = next_cache(outputs)
        inputs |= {name: cache[name] for name in cache if step == 0 or ".decoder." in name}
        inputs["input_ids"] = outputs["logits"][:, -1:].argmax(-1)


def test_t5_matches():
    words = sentences(2, 19, padded=True)
    encoded = Pair(MODELS / "t5-small/encoder_model.onnx").check(words, 1e-4)
    inputs = {
        "input_ids": np.zeros((2, 1), np.int64),
        "encoder_hidden_states": encoded["last_hidden_state"],
        "encoder_attention_mask": words["attention_mask"],
    }
    check_merged_decoder(MODELS / "t5-small/decoder_model_merged.onnx", inputs)


def test_whisper_matches():
    encoder = Pair(MODELS / "whisper-tiny/encoder_model.onnx")
    # Smooth and then silent, as a recording is. On white noise the two runtimes are each about 2e-3
    # from the float64 result.
    bands, frames = np.ogrid[:80, :3000]
    speech = np.sin(frames / 9) * np.cos(bands / 7 + frames / 40) * np.exp(-bands / 60)
    features = np.where(frames < 1200, speech, -0.7).astype(np.float32)
    encoded = encoder.check({"input_features": features[None]}, 1e-3)
    inputs = {
        "input_ids": np.array([[50258, 50259, 50359, 50363]]),
        "encoder_hidden_states": encoded["last_hidden_state"],
    }
    check_merged_decoder(MODELS / "whisper-tiny/decoder_model_merged.onnx", inputs)


def greedy_tokens(run, prompt, mask, count):
    tokens = [prompt]
    for _ in range(count):
        places = np.maximum(mask.cumsum(1) - 1, 0)[:, -tokens[-1].shape[1] :]
        outputs = run({"input_ids": tokens[-1], "attention_mask": mask, "position_ids": places})
        tokens.append(np.asarray(outputs["logits"])[:, -1:].argmax(-1))
        mask = np.pad(mask, [(0, 0), (0, 1)], constant_values=1)
    return np.concatenate(tokens[1:], 1)


def peers_greedy_tokens(peer, prompt, mask, count):
    cache = dict(peer.empty_cache(len(prompt)))

    def run(inputs):
        outputs = peer.run(inputs | cache)
        cache.update(next_cache(outputs))
        return outputs

    return greedy_tokens(run, prompt, mask, count)


@pytest.mark.parametrize("name", ["distilgpt2", "gpt2", "smollm2", "smollm2-q4"])
def test_decoder_with_state_gives_the_same_greedy_tokens(name):
    path = MODELS / name / "model.onnx"
    model, peer = tenon.load(path, state="auto"), Peer(path)
    prompts = np.array([[464, 3139, 286, 4881, 318, 257], [0, 0, 7454, 2402, 257, 640]])
    for prompt in (prompts[:1], prompts):  # The second row is padded on the left.
        mask = (prompt != 0).astype(np.int64)
        np.testing.assert_array_equal(
            greedy_tokens(model.session().run, prompt, mask, 32),
            peers_greedy_tokens(peer, prompt, mask, 32),
        )
