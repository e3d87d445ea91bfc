"""The tests that ship with the onnx package."""

import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
import tenon
import tenon.onnx_backend

from tests.onnx.cases import known_failures, run, standard_cases

pytestmark = pytest.mark.filterwarnings("error::UserWarning")

CASES = standard_cases()
KNOWN = known_failures()
PASSING = [name for name in CASES if name not in KNOWN]


def marked(name):
    """A known failure that passes fails, so the list cannot go stale."""
    marks = [pytest.mark.xfail(reason=KNOWN[name], strict=True)] if name in KNOWN else []
    return pytest.param(name, marks=marks)


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("name", [marked(name) for name in CASES])
def test_case_gives_the_standards_outputs(name, backend):
    case = CASES[name]
    prepared = tenon.onnx_backend.prepare(case.model, backend=backend, seed=0)
    for inputs, outputs in case.data_sets:
        case.assert_gives(prepared.run(inputs), outputs)


def test_every_known_failure_is_a_case():
    assert KNOWN.keys() <= CASES.keys()


def is_plain(case):
    graph = case.model.graph
    kinds = (port.type.tensor_type.elem_type for port in (*graph.input, *graph.output))
    return all(1 <= kind <= 13 and kind != onnx.TensorProto.STRING for kind in kinds)


@pytest.mark.parametrize(
    "name", [x for x in PASSING if x.startswith("node/") and is_plain(CASES[x])]
)
def test_case_passes_through_the_command_line(name, tmp_path):
    case = CASES[name]
    onnx.save(case.model, tmp_path / "model.onnx")
    for inputs, expected in case.data_sets:
        command = [Path(tenon.__file__).parent / "bin/tenon", "run", tmp_path / "model.onnx"]
        for i, (port, value) in enumerate(zip(case.model.graph.input, inputs, strict=False)):
            onnx.save_tensor(onnx.numpy_helper.from_array(value, port.name), tmp_path / f"{i}.pb")
            command.append(f"-i{tmp_path}/{i}.pb")
        subprocess.run([*command, "-o", tmp_path / "out.npz"], check=True)
        with np.load(tmp_path / "out.npz") as written:
            case.assert_gives([written[port.name] for port in case.model.graph.output], expected)


@pytest.mark.parametrize("name", PASSING)
def test_case_survives_being_saved_as_text(name, tmp_path):
    case = CASES[name]
    model = tenon.load_from_memory(case.model.SerializeToString())
    if any(port.dtype is None for port in model.outputs):  # It is compiled at its first run.
        with pytest.raises(tenon.ModelError, match="can only be run"):
            model.save(tmp_path / "model.tn")
        return
    model.save(tmp_path / "model.tn")
    session = tenon.load(tmp_path / "model.tn").session()
    for inputs, expected in case.data_sets:
        case.assert_gives(run(session, inputs), expected)
