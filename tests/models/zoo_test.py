"""The models of export_zoo.sh agree with ONNX Runtime, and leave nothing to `reference`."""

import os
from pathlib import Path

import numpy as np
import pytest
import tenon

from tests.models.comparison import Peer

FOLDERS = sorted(path.parent for path in Path(os.environ["TENON_MODELS"]).glob("zoo/*/model.onnx"))


def test_the_zoo_has_been_exported():
    assert len(FOLDERS) >= 30


def loudness(waveform):
    return np.sqrt(np.mean(np.reshape(waveform, (-1, 600)) ** 2, axis=1))


@pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)
def test_matches_onnx_runtime(folder):
    model, inputs = tenon.load(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
    assert not model.fallbacks
    results = model.session().run(inputs)
    for name, expected in Peer(folder / "model.onnx").run(inputs).items():
        result, tolerance = np.asarray(results[name]), 1e-4
        assert result.shape == expected.shape
        # Kokoro takes the phases of rounding noise, so no two runtimes give the same samples.
        if name == "waveform":
            result, expected, tolerance = loudness(result), loudness(expected), 0.2
        assert np.linalg.norm(result - expected) < tolerance * np.linalg.norm(expected)
