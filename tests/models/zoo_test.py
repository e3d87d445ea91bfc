"""The models of export_zoo.sh agree with ONNX Runtime, and leave nothing to `reference`."""

import os
from pathlib import Path

import numpy as np
import onnx
import pytest
import tenon

from tests.models.comparison import Peer

ZOO = Path(os.environ["TENON_MODELS"]) / "zoo"
KOKORO = ZOO / "kokoro_quantised"
FLOAT_MODELS = sorted({path.parent for path in ZOO.glob("*/model.onnx")} - {KOKORO})


def relative_error(result, expected):
    return np.linalg.norm(np.asarray(result) - expected) / np.linalg.norm(expected)


def test_the_zoo_has_been_exported():
    assert len(FLOAT_MODELS) >= 30


@pytest.mark.parametrize("folder", FLOAT_MODELS, ids=lambda folder: folder.name)
def test_matches_onnx_runtime(folder):
    model, inputs = tenon.load(folder / "model.onnx"), dict(np.load(folder / "inputs.npz"))
    assert not model.fallbacks
    results = model.session().run(inputs)
    for name, expected in Peer(folder / "model.onnx").run(inputs).items():
        assert results[name].shape == expected.shape
        assert relative_error(results[name], expected) < 1e-4


def test_quantised_kokoro_matches_from_each_quantisation_to_the_next(tmp_path):
    """One level that rounds the other way moves all that follows, even the durations. So each
    quantisation is given the peer's input to it."""
    source, inputs = onnx.load(KOKORO / "model.onnx"), dict(np.load(KOKORO / "inputs.npz"))
    graph, path = source.graph, tmp_path / "model.onnx"
    quantisers = [
        node
        for node in graph.node
        if node.op_type == "DynamicQuantizeLinear" and node.input[0] not in inputs
    ]
    cuts = sorted({node.input[0] for node in quantisers})
    graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, cuts))
    onnx.save(source, path)
    inputs["input_ids"] = np.array([[0, 50, 83, 0]])
    theirs = Peer(path).run(inputs)

    for name in cuts:
        inputs[f"given {name}"] = theirs[name]
        port = onnx.helper.make_tensor_value_info(f"given {name}", 1, theirs[name].shape)
        graph.input.append(port)
    for node in quantisers:
        node.input[0] = f"given {node.input[0]}"
    onnx.save(source, path)
    model = tenon.load(path)
    assert not model.fallbacks
    ours = model.session().run(inputs)
    differing = [name for name in theirs if not relative_error(ours[name], theirs[name]) < 1e-4]
    # This holds the phases of bins that have only rounding noise.
    assert differing == ["/decoder/decoder/generator/Concat_3_output_0"]
