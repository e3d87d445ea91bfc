"""Under 4 GiB of address space and a few seconds, small models run and absurd ones are refused."""

import resource
import signal
import subprocess
import time

import numpy as np
import onnx
import onnx.parser
import pytest
from safetensors.numpy import load_file

from tests.cli.command import DIGITS, PREFIX, tenon
from tests.cli.scaling import costs, write_chain

HEADER = '<ir_version: 10, opset_import: ["": 21, "own": 1]>'


def capped(*arguments, **options):
    def cap():
        resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30))

    return tenon(*arguments, preexec_fn=cap, timeout=20, **options)


def test_an_ordinary_model_runs():
    assert "[7]" in capped("run", DIGITS / "digits.onnx", "-i", DIGITS / "seven.json")


def doubling_functions(count):
    header = '<domain: "own", opset_import: ["": 21, "own": 1]>'
    functions = [
        f"{header} f{i} (x) => (z) {{ y = own.f{i + 1}(x) z = own.f{i + 1}(y) }}"
        for i in range(count)
    ]
    return f"g (float x) => (float y) {{ y = own.f0(x) }} {' '.join(functions)} {header} f{count} (x) => (y) {{ y = Sin(x) }}"


def filled(*shape):
    return f"g () => (float[] y) <int64[{len(shape)}] s = {{{', '.join(map(str, shape))}}}> {{ y = ConstantOfShape(s) }}"


def nested_faulty_branches(depth):
    then = "Neg(x)"
    for i in range(depth):
        then = f"If(c) <then_branch = a () => (p{i}) {{ p{i} = {then} }}, else_branch = b () => (q{i}) {{ q{i} = Add(x, c) }}>"
    return f"g (float x, bool c) => (float y) {{ y = {then} }}"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (filled(*[1] * 33), "32"),
        (filled(1 << 20, 1 << 20), "allocate"),
        (filled(1 << 40, 1 << 40), "overflow"),
        (doubling_functions(40), "nodes"),
        (doubling_functions(60), "48"),
        (
            filled(1 << 31, 1 << 31).replace(
                "y = ConstantOfShape(s)", "x = ConstantOfShape(s) y = ReduceSum(x)"
            ),
            "overflow",
        ),
        (nested_faulty_branches(28), "built again"),
    ],
    ids=["rank", "bytes", "overflow", "nodes", "nesting", "temporary", "rebuilding"],
)
def test_an_absurd_model_is_refused(text, message, tmp_path):
    onnx.save(onnx.parser.parse_model(HEADER + text), tmp_path / "m.onnx")
    assert message in capped("run", tmp_path / "m.onnx", status=1)


@pytest.mark.parametrize(
    ("body", "flags", "message"),
    [
        ("if x > 0 { " * 70 + "x" + " } else { -x }" * 70, [], "64"),
        ("while x >= 0 { x = x * 1.5 }; x", ["--timeout", 0.1], "timeout"),
        ("x + zeros([1000, 1000])", ["--memory-budget", 100000], "budget"),
    ],
    ids=["nesting", "time", "memory"],
)
def test_a_program_past_a_limit_is_refused(body, flags, message, tmp_path):
    (tmp_path / "p.tn").write_text(f"tenon 1\nfn main(x: f32 = 1) {{ {body} }}")
    assert message in capped("run", tmp_path / "p.tn", *flags, status=1)


@pytest.fixture
def counting(tmp_path):
    (tmp_path / "p.tn").write_text("tenon 1\nfn main(all: ref<f32[8000000]>) { all[...] += 1 }")
    tenon("run", tmp_path / "p.tn", "--save-state", tmp_path / "state")
    return [
        "run",
        tmp_path / "p.tn",
        "--load-state",
        tmp_path / "state",
        "--save-state",
        tmp_path / "state",
    ]


def test_a_save_that_is_killed_leaves_the_old_state_or_the_new(counting):
    start = time.perf_counter()
    tenon(*counting)
    duration, count = time.perf_counter() - start, 2
    for share in np.linspace(0.3, 1.1, 12):
        with subprocess.Popen([PREFIX / "bin/tenon", *counting]) as process:
            time.sleep(share * duration)
            process.kill()
        values = load_file(counting[-1])["all"]
        assert values.min() == values.max() in (count, count + 1)
        count = values[0]


def test_a_save_that_fills_the_disk_leaves_the_old_state_and_nothing_else(counting, tmp_path):
    def fill():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))

    assert "state" in tenon(*counting, status=1, preexec_fn=fill)
    assert (load_file(counting[-1])["all"] == 1).all()
    assert sorted(each.name for each in tmp_path.iterdir()) == ["p.tn", "state"]


def test_ten_times_the_model_takes_at_most_ten_times_the_memory(tmp_path):
    small, large = (costs(write_chain(tmp_path / f"{n}.onnx", n))["peak_rss_mb"] for n in (20, 200))
    assert 200 < large < min(10 * small, 500)
