"""What it costs to load and run a chain of layers, in a process of its own."""

import json
from pathlib import Path

import numpy as np
import onnx
from onnx.helper import make_graph, make_model, make_node, make_opsetid, make_tensor_value_info

from tests.cli.command import tenon

WIDTH = 512  # So each layer has a mebibyte of weights.


def write_chain(path: Path, layers: int) -> Path:
    nodes, weights = [], []
    for i in range(layers):
        nodes += [
            make_node("MatMul", [f"x{i}", f"w{i}"], [f"y{i}"]),
            make_node("Tanh", [f"y{i}"], [f"x{i + 1}"]),
        ]
        weights.append(
            onnx.numpy_helper.from_array(np.full((WIDTH, WIDTH), 1 / (WIDTH + i), "f"), f"w{i}")
        )
    first, last = (
        make_tensor_value_info(f"x{i}", onnx.TensorProto.FLOAT, ["n", WIDTH]) for i in (0, layers)
    )
    model = make_model(
        make_graph(nodes, "chain", [first], [last], weights), opset_imports=[make_opsetid("", 21)]
    )
    onnx.save(model, path, save_as_external_data=True, location=f"{path.name}.data")
    return path


def costs(path: Path) -> dict[str, float]:
    figures: dict[str, float] = json.loads(tenon("bench", path, "--json", "--seconds", 0.01))
    return figures
