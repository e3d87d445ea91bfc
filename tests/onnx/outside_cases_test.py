"""Samples of faults that other runtimes have had, from $TENON_SHARED/onnx-cases if it is there."""

import os
from pathlib import Path

import pytest
import tenon

from tests.onnx.cases import read_case

FOLDER = os.environ.get("TENON_SHARED")
CASES = sorted(Path(FOLDER).glob("onnx-cases/*/")) if FOLDER else []


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_case_gives_the_expected_outputs(case, backend):
    try:
        read_case(case, atol=1e-5).check(backend)
    except tenon.Error:
        if not case.name.startswith("lenient_"):  # Those may be refused, but never be wrong.
            raise
