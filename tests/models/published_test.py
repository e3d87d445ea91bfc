"""Models whose ONNX files are published, unmodified."""

import numpy as np
import pytest
import tenon
from huggingface_hub import hf_hub_download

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


def test_kokoro_says_what_onnx_runtime_says():
    kokoro = Pair(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx"))
    inputs = {
        "input_ids": np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        "style": np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        "speed": np.ones(1, np.float32),
    }
    ours, theirs = (outputs["waveform"][0] for outputs in kokoro.run(inputs))
    assert ours.shape == theirs.shape

    # The model takes the phase of bins that hold only rounding noise, so the samples differ.
    def spectrogram(samples):
        return np.abs(np.fft.rfft(samples.reshape(-1, 600) * np.hanning(600))).ravel()

    assert np.corrcoef(spectrogram(ours), spectrogram(theirs))[0, 1] > 0.98
