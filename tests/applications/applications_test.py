"""Each application gives the same on Tenon as on ONNX Runtime. run.sh runs this, and shows speeds."""

import json
import statistics
import subprocess
import sys
import time

import numpy as np
import pytest

from tests.applications.applications import APPLICATIONS


def start(*arguments):
    command = [sys.executable, "-m", "tests.applications.applications", *arguments]
    return subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1
    )


def seconds(process):
    time.sleep(0.1)  # For the other's threads to stop spinning.
    process.stdin.write("\n")
    return float(process.stdout.readline())


@pytest.mark.parametrize("name", APPLICATIONS)
def test_an_application_runs_without_onnx_runtime(name):
    with start(name, "--tenon", "--alone") as ours, start(name) as theirs:
        got, want = (json.loads(each.stdout.readline()) for each in (ours, theirs))
        assert want["has_real"] and not got["has_real"]
        assert np.size(want["result"]) > 20
        np.testing.assert_allclose(got["result"], want["result"], rtol=0, atol=2e-3)
        rounds = [(seconds(ours), seconds(theirs)) for _ in range(7)]
    a, b = (statistics.median(side) * 1000 for side in zip(*rounds, strict=True))
    print(f"\n| {name} | {a:.3g} ms | {b:.3g} ms | {b / a:.2f}× |")
