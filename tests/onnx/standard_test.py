"""The tests that ship with the onnx package."""

import pytest

from tests.onnx.cases import STANDARD, check, known_failures

SUITES = ["node", "simple", "pytorch-converted", "pytorch-operator"]
CASES = {f"{suite}/{case.name}": case for suite in SUITES for case in sorted((STANDARD / suite).iterdir())}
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
