"""The check, at its defaults, catches each bug that can be planted in a backend that fuses."""

import re
import shlex
from pathlib import Path

import numpy as np
import onnx.numpy_helper
import onnx.parser
import pytest

from tests.cli.command import DIGITS, tenon

FUSING = Path("tests/plugins/libfusing.so").absolute()
FAULTS = sorted(
    set(re.findall(r'(?:fails|has_fault)\("(\w+)"', Path("tests/plugins/fusing.cc").read_text()))
)


def precision_of(fault):
    return next((name for name in ("int8", "bf16") if fault.startswith(name)), None)


def check(*flags, fault="", precision=None):
    settings = ["--backend-option", f"precision={precision}"] if precision else []
    arguments = ["plugins", "check", FUSING, *settings, *flags]
    return tenon(*arguments, env={"FAULT": fault}, status=int(bool(fault)))


def test_there_are_at_least_twenty_mutants():
    assert len(FAULTS) >= 20


@pytest.mark.parametrize("precision", ["f32", "bf16", "int8"])
def test_the_sound_backend_passes(precision):
    assert "grown_conv" in check(precision=precision)


@pytest.mark.parametrize("fault", FAULTS)
def test_the_default_check_catches_the_mutant_and_its_advice_repeats_that(fault):
    report = check(fault=fault, precision=precision_of(fault))
    failure = re.search(r"FAILED .*wrong", report)[0]
    repeat = shlex.split(report.partition("to repeat: tenon")[2].splitlines()[0])
    assert failure in tenon(*repeat, env={"FAULT": fault}, status=1)


@pytest.fixture(scope="module")
def network(tmp_path_factory):
    model = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 18]>
        g (float[n, 4, 8, 8] x) => (float[n, 10] y) {
          ["first"] a = Conv<pads=[1, 1, 1, 1]>(x, u)
          ["skip"] b = Add(a, x)
          c = Relu(b)
          ["shrink"] d = MaxPool<kernel_shape=[2, 2], strides=[2, 2]>(c)
          ["second"] e = Conv<pads=[1, 1, 1, 1]>(d, v)
          f = Flatten(e)
          ["head"] y = MatMul(f, w)
        }""")
    random = np.random.default_rng(0)
    for name, shape in {"u": (4, 4, 3, 3), "v": (6, 4, 3, 3), "w": (96, 10)}.items():
        weights = random.standard_normal(shape, "f") / 6
        model.graph.initializer.append(onnx.numpy_helper.from_array(weights, name))
    path = tmp_path_factory.mktemp("network") / "network.onnx"
    onnx.save(model, path)
    return path


@pytest.mark.parametrize(
    ("fault", "node"),
    [
        ("a_convolutions_residual_is_subtracted", 'add "skip", its node 2 of 5'),
        ("a_fused_max_pool_averages", 'pool "shrink"'),
        ("the_layout_between_convolutions_is_wrong", 'conv "second"'),
        ("int8_is_an_eighth_short", 'region 2 first differs at matmul "head"'),
    ],
)
def test_checking_a_model_names_the_first_node_that_differs(network, fault, node):
    flags = ["--model", network, "--dim", "n=2"]
    assert "passed: 2 regions" in check(*flags, precision=precision_of(fault))
    assert node in check(*flags, fault=fault, precision=precision_of(fault))


def test_cpu_passes_on_a_model_with_its_own_input():
    flags = ["--model", DIGITS / "digits.onnx", "-i", DIGITS / "seven.json"]
    assert "passed" in tenon("plugins", "check", "cpu", *flags)
