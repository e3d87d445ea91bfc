"""The tests that ship with the onnx package."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import tenon

from tests.onnx.cases import STANDARD, assert_similar, check, data_sets, known_failures, tolerances

SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
CASES = {
    f"{suite}/{case.name}": case
    for suite in SUITES
    for case in sorted((STANDARD / suite).iterdir())
}
KNOWN = known_failures()


def marked(name):
    """A known failure that passes fails, so the list cannot go stale."""
    marks = [pytest.mark.xfail(reason=KNOWN[name], strict=True)] if name in KNOWN else []
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", [marked(name) for name in CASES])
def test_case_gives_the_standards_outputs(name, backend):
    check(CASES[name], backend)


def test_every_known_failure_is_a_case():
    assert KNOWN.keys() <= CASES.keys()


def is_plain(folder):
    graph = onnx.load(folder / "model.onnx").graph
    kinds = (port.type.tensor_type.elem_type for port in (*graph.input, *graph.output))
    return all(1 <= kind <= 13 and kind != onnx.TensorProto.STRING for kind in kinds)


PASSING = [name for name in CASES if name not in KNOWN]


@pytest.mark.parametrize(
    "name", [x for x in PASSING if x.startswith("node/") and is_plain(CASES[x])]
)
def test_case_passes_through_the_command_line(name, tmp_path):
    folder, path = CASES[name], tmp_path / "out.npz"
    model = onnx.load(folder / "model.onnx")
    for data, _, expected in data_sets(folder, model):
        inputs = [f"-i{file}" for file in data.glob("input_*.pb")]
        command = [
            Path(tenon.__file__).parent / "bin/tenon",
            "run",
            folder / "model.onnx",
            *inputs,
            "-o",
            path,
        ]
        subprocess.run(command, check=True)
        with np.load(path) as written:
            assert_similar(
                [written[port.name] for port in model.graph.output], expected, **tolerances(folder)
            )


@pytest.mark.parametrize("name", PASSING)
def test_case_survives_being_saved_as_text(name, tmp_path):
    folder = CASES[name]
    model = tenon.load(folder / "model.onnx")
    if any(port.dtype is None for port in model.outputs):  # It is compiled at its first run.
        with pytest.raises(tenon.ModelError, match="can only be run"):
            model.save(tmp_path / "model.tn")
        return
    model.save(tmp_path / "model.tn")
    session = tenon.load(tmp_path / "model.tn").session()
    for _, inputs, expected in data_sets(folder, onnx.load(folder / "model.onnx")):
        results = session.run(dict(zip((port.name for port in model.inputs), inputs, strict=False)))
        assert_similar(list(results.values()), expected, **tolerances(folder))
