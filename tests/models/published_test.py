"""Models whose ONNX files are published, unmodified."""

import numpy as np
import onnx
import pytest
import tenon
from huggingface_hub import hf_hub_download
from onnx import helper

from tests.models.comparison import Pair, sentences

PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


@pytest.fixture(scope="module")
def minilm():
    return Pair(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"))


@pytest.mark.parametrize(
    ("batch", "length", "padded"),
    [(1, 16, False), (1, 1, False), (8, 128, False), (5, 93, True), (3, 7, True), (1, 512, False)],
)
def test_minilm_matches_at_every_shape_from_one_compilation(minilm, batch, length, padded):
    minilm.check(sentences(batch, length, padded), 1e-4)


def phonemes(length, noise):
    return {
        "input": np.random.default_rng(length).integers(3, 60, (1, length)),
        "input_lengths": np.array([length]),
        "scales": np.array([noise, 1, noise], np.float32),
    }


def test_piper_matches_without_noise():
    piper = Pair(hf_hub_download(*PIPER))
    for length in (40, 9):
        piper.check(phonemes(length, 0), 1e-3)


def test_pipers_noise_follows_the_seed_and_the_session():
    model = tenon.load(hf_hub_download(*PIPER), seed=7)
    session = model.session()
    first, second = (np.asarray(session.run(phonemes(9, 0.6))["output"]) for _ in range(2))
    assert not np.array_equal(first, second)
    np.testing.assert_array_equal(model.session().run(phonemes(9, 0.6))["output"], first)


def test_kokoro_matches_on_both_sides_of_its_phases(tmp_path):
    """It takes the phase of bins that hold only rounding noise, so no two runtimes agree there."""
    path = hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    whole = np.asarray(tenon.load(path).session().run(inputs)["waveform"])
    assert np.isfinite(whole).all()

    model = onnx.load(path)
    transform = next(node for node in model.graph.node if node.op_type == "STFT")
    cut = helper.make_tensor_value_info(transform.output[0], 1, [1, "frames", 11, 2])
    transform.output[0] = "spectrum"
    model.graph.input.append(cut)
    model.graph.output.append(helper.make_empty_tensor_value_info("spectrum"))
    onnx.save(model, tmp_path / "cut.onnx")
    kokoro = Pair(tmp_path / "cut.onnx")
    inputs[cut.name] = np.ones((1, whole.size // 5 + 1, 11, 2), np.float32)
    inputs[cut.name] = kokoro.peer.run(inputs)["spectrum"]
    ours, theirs = kokoro.run(inputs)
    for name, expected in theirs.items():
        assert np.linalg.norm(ours[name] - expected) < 0.01 * np.linalg.norm(expected)
