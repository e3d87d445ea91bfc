"""Which of the standard's cases leave operations to `reference` when `cpu` is asked for."""

from pathlib import Path

import pytest
import tenon

from tests.onnx.cases import known_failures, standard_cases

CASES = standard_cases()
KNOWN = known_failures()


def fallbacks_of(case):
    model = tenon.load_from_memory(case.model.SerializeToString(), backend="cpu")
    return {each.operation for each in model.fallbacks}


def listed():
    lines = (Path(__file__).parent / "fallbacks.txt").read_text().splitlines()
    rows = [line.split() for line in lines if not line.startswith("#")]
    return {(name, operation) for name, *operations in rows for operation in operations}


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_only_what_is_listed_falls_back():
    found = {
        (name, operation)
        for name, case in CASES.items()
        if name not in KNOWN
        for operation in fallbacks_of(case)
    }
    assert not found - listed(), "these are new, and the list may only shrink"
    assert not listed() - found, "these no longer fall back, so take them off the list"
