"""Silero's voice detector, from its own package. Its state has no size with a name."""

from importlib.metadata import distribution

import numpy as np
import pytest
import tenon

from tests.models.comparison import Peer

DATA = distribution("silero-vad").locate_file("silero_vad/data")


def vowels(channels, rate, samples):
    """Harmonics of a pitch for each channel, which swell and fade, over a little noise."""
    time = np.arange(samples) / rate
    pitch = 110 + 40 * np.arange(channels)[:, None] + 15 * np.sin(9 * time)
    phase = 2 * np.pi * np.cumsum(pitch, 1) / rate
    voice = sum(np.sin(k * phase) / k for k in range(1, 12)) * np.sin(7 * time) ** 2
    return (0.2 * voice + np.random.default_rng(0).normal(0, 0.01, voice.shape)).astype("f")


@pytest.mark.parametrize(
    ("file", "rate", "chunk", "channels"),
    [
        ("silero_vad.onnx", 16000, 576, 3),
        ("silero_vad.onnx", 16000, 576, 1),
        ("silero_vad.onnx", 8000, 288, 3),
        ("silero_vad_16k_op15.onnx", 16000, 576, 3),
    ],
)
def test_it_streams_with_its_state_in_the_session(file, rate, chunk, channels):
    session, peer = tenon.load(DATA / file, state={"state": "stateN"}).session(), Peer(DATA / file)
    state, chances = np.zeros((2, channels, 128), "f"), []
    for samples in np.split(vowels(channels, rate, 30 * chunk), 30, axis=1):
        inputs = {"input": np.ascontiguousarray(samples), "sr": np.array(rate)}
        expected = peer.run(inputs | {"state": state})
        ours = session.run({port.name: inputs[port.name] for port in session.model.inputs})
        np.testing.assert_allclose(
            np.asarray(ours["output"]), expected["output"], rtol=0, atol=1e-4, strict=True
        )
        state = expected["stateN"]
        chances.append(expected["output"])
    np.testing.assert_allclose(session.state()["state"], state, rtol=1e-4, atol=1e-4)
    assert np.ptp(chances) > 0.1
