"""Cases of ONNX's backend tests: those that the onnx package makes, and folders in their layout."""

import json
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tenon
from onnx import numpy_helper
from onnx.backend.test.case.node import collect_testcases

_READERS: dict[str, tuple[Any, Any]] = {
    "tensor_type": (onnx.TensorProto, numpy_helper.to_array),
    "sequence_type": (onnx.SequenceProto, numpy_helper.to_list),
    "optional_type": (onnx.OptionalProto, numpy_helper.to_optional),
}


def _read(folder: Path, stem: str, ports: Any) -> list[Any]:
    values = []
    for i in range(len(list(folder.glob(f"{stem}_*.pb")))):
        message, convert = _READERS[ports[i].type.WhichOneof("value")]
        values.append(convert(message.FromString((folder / f"{stem}_{i}.pb").read_bytes())))
    return values


@dataclass
class Case:
    model: onnx.ModelProto
    data_sets: list[tuple[list[Any], list[Any]]]  # Inputs, and the outputs that they should give.
    rtol: float = 1e-3
    atol: float = 1e-7

    def assert_gives(self, actual: Any, expected: list[Any]) -> None:
        assert_similar(list(actual), expected, self.rtol, self.atol)

    def check(self, backend: str) -> None:
        """Runs every set on one session."""
        model = tenon.load_from_memory(self.model.SerializeToString(), backend=backend, seed=0)
        session = model.session()
        for inputs, outputs in self.data_sets:
            self.assert_gives(run(session, inputs), outputs)


def run(session: tenon.Session, inputs: list[Any]) -> list[Any]:
    """By position, as ONNX's runner does."""
    ports = session.model.inputs
    names = [port.name for port in ports if len(inputs) == len(ports) or not port.has_default]
    outputs = session.run(dict(zip(names, inputs, strict=False)))
    return [outputs[port.name] for port in session.model.outputs]


def read_case(folder: Path, atol: float = 1e-7) -> Case:
    """model.onnx and test_data_set_N/*.pb, with other tolerances if there is a data.json."""
    model = onnx.load(folder / "model.onnx")
    data_sets = [
        (_read(each, "input", model.graph.input), _read(each, "output", model.graph.output))
        for each in sorted(folder.glob("test_data_set_*"))
    ]
    own = folder / "data.json"
    given = json.loads(own.read_text()) if own.exists() else {}
    return Case(model, data_sets, given.get("rtol", 1e-3), given.get("atol", atol))


def _plain(value: Any) -> Any:
    if isinstance(value, onnx.TensorProto):
        return numpy_helper.to_array(value)
    if isinstance(value, list | tuple):
        return [_plain(each) for each in value]
    return None if value is None else np.asarray(value)


def standard_cases() -> dict[str, Case]:
    with warnings.catch_warnings(action="ignore"):  # Some divide by zero on purpose.
        made = collect_testcases()
    cases = {
        f"node/{each.name}": Case(each.model, _plain(each.data_sets), each.rtol, each.atol)
        for each in made
    }
    for model in sorted(Path(onnx.__file__).parent.glob("backend/test/data/simple/*/model.onnx")):
        cases[f"simple/{model.parent.name}"] = read_case(model.parent)
    return cases


def assert_similar(actual: Any, expected: Any, rtol: float, atol: float) -> None:
    if expected is None or isinstance(expected, list):
        assert (actual is None) == (expected is None)
        for ours, theirs in zip(actual or [], expected or [], strict=True):
            assert_similar(ours, theirs, rtol, atol)
        return
    actual = np.asarray(actual)
    assert (actual.dtype, actual.shape) == (expected.dtype, expected.shape)
    if "float" not in expected.dtype.name:
        return np.testing.assert_array_equal(actual, expected)
    if expected.dtype.name == "bfloat16":
        rtol = max(rtol, 2**-6)  # As in ONNX's runner.
    np.testing.assert_allclose(actual.astype(np.float64), expected.astype(np.float64), rtol, atol)


def known_failures() -> dict[str, str]:
    """The reason for each. In the file, a comment gives that of the names below it."""
    reasons, reason = {}, ""
    for line in (Path(__file__).parent / "known_failures.txt").read_text().splitlines():
        if line.startswith("#"):
            reason = line.lstrip("# ")
        elif line:
            reasons[line] = reason
    return reasons
