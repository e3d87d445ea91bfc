"""Folders in the layout of ONNX's backend tests: model.onnx, and test_data_set_N/*.pb."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tenon.onnx_backend
from onnx import numpy_helper

STANDARD = Path(onnx.__file__).parent / "backend/test/data"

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


def data_sets(folder: Path, model: onnx.ModelProto) -> Iterator[tuple[Path, list[Any], list[Any]]]:
    """Each set's folder, inputs and expected outputs."""
    for each in sorted(folder.glob("test_data_set_*")):
        yield (
            each,
            _read(each, "input", model.graph.input),
            _read(each, "output", model.graph.output),
        )


def tolerances(folder: Path, atol: float = 1e-7) -> dict[str, float]:
    """Those of ONNX's own runner, unless the case gives others."""
    own = folder / "data.json"
    given = json.loads(own.read_text()) if own.exists() else {}
    return {"rtol": given.get("rtol", 1e-3), "atol": given.get("atol", atol)}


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


def check(folder: Path, backend: str, atol: float = 1e-7) -> None:
    """Runs every set of a case on one session."""
    model = onnx.load(folder / "model.onnx")
    prepared = tenon.onnx_backend.prepare(model, backend=backend, seed=0)
    for _, inputs, outputs in data_sets(folder, model):
        assert_similar(list(prepared.run(inputs)), outputs, **tolerances(folder, atol))


def known_failures() -> dict[str, str]:
    """The reason for each. In the file, a comment gives that of the names below it."""
    reasons, reason = {}, ""
    for line in (Path(__file__).parent / "known_failures.txt").read_text().splitlines():
        if line.startswith("#"):
            reason = line.lstrip("# ")
        elif line:
            reasons[line] = reason
    return reasons
