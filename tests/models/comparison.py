"""Runs one file on Tenon and on ONNX Runtime."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tenon
from numpy.typing import NDArray

Arrays = Mapping[str, NDArray[Any]]


class Peer:
    """ONNX Runtime, with a session's interface. It is given only the inputs that it takes."""

    def __init__(self, path: str | Path) -> None:
        self._session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
        self.shapes = {port.name: port.shape for port in self._session.get_inputs()}

    def run(self, inputs: Arrays) -> Arrays:
        results = self._session.run(None, {name: inputs[name] for name in self.shapes})
        names = [port.name for port in self._session.get_outputs()]
        return dict(zip(names, results, strict=True))

    def empty_cache(self, batch: int) -> Arrays:
        return {
            name: np.zeros((batch, shape[1], 0, shape[3]), np.float32)
            for name, shape in self.shapes.items()
            if name.startswith("past_key_values.")
        }


class Pair:
    """One compilation by each of the two."""

    def __init__(self, path: str | Path) -> None:
        self.session = tenon.load(path).session()
        self.peer = Peer(path)

    def run(self, inputs: Arrays) -> tuple[Arrays, Arrays]:
        """Tenon's outputs, and then the peer's."""
        taken = {name: inputs[name] for name in self.peer.shapes}
        results = self.session.run(taken)
        return {name: np.asarray(results[name]) for name in results}, self.peer.run(taken)

    def check(self, inputs: Arrays, tolerance: float) -> Arrays:
        """Requires every output to be within `tolerance` of the peer's, and returns the peer's."""
        ours, theirs = self.run(inputs)
        assert list(ours) == list(theirs)
        for name, expected in theirs.items():
            np.testing.assert_allclose(
                ours[name], expected, rtol=0, atol=tolerance, err_msg=name, strict=True
            )
        return theirs


def sentences(batch: int, length: int, padded: bool = False) -> Arrays:
    """Random words for a text encoder. With padding, every row but the first ends early."""
    random = np.random.default_rng(batch * 1000 + length)
    lengths = random.integers(1, length + 1, (batch, 1)) if padded else np.full((batch, 1), length)
    lengths[0] = length
    mask = (np.arange(length) < lengths).astype(np.int64)
    return {
        "input_ids": random.integers(1000, 30000, (batch, length)) * mask,
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }


def next_cache(outputs: Arrays) -> Arrays:
    return {
        name.replace("present.", "past_key_values."): value
        for name, value in outputs.items()
        if name.startswith("present.")
    }
