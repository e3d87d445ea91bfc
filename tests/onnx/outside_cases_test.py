"""Samples of faults that other runtimes have had, from $TENON_SHARED/onnx-cases if it is there."""

import os
from pathlib import Path

import pytest
import tenon

from tests.onnx.cases import check

FOLDER = os.environ.get("TENON_SHARED")
CASES = sorted(Path(FOLDER).glob("onnx-cases/*/")) if FOLDER else []


@pytest.mark.parametrize("backend", ["reference", "cpu"])
@pytest.mark.parametrize("case", CASES, ids=[case.name for case in CASES])
def test_case_gives_the_expected_outputs(case, backend):
    try:
        check(case, backend, atol=1e-5)
    except tenon.Error:
        if not case.name.startswith("lenient_"):  # Those may be refused, but never be wrong.
            raise
