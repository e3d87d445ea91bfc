"""Finding, checking and using plugins from the command line."""

import json
import os
import shlex
import shutil
import subprocess
from pathlib import Path

import onnx.parser
import pytest

from tests.cli.command import DIGITS, PREFIX, tenon

BROKEN, BLAS, CUSTOM, NEGATE = (
    Path(path).absolute()
    for path in [
        "tests/plugins/libbroken.so",
        *(f"examples/backends/lib{x}.so" for x in ("blas", "custom", "negate")),
    ]
)
RUN = ["run", DIGITS / "digits.onnx", "-i", DIGITS / "seven.json"]


def listed(*arguments, **options):
    return json.loads(tenon("plugins", "list", "--json", *arguments, **options))["plugins"]


@pytest.mark.parametrize(
    ("fault", "reason"),
    [
        ("is_imprecise", "wrong"),
        ("ignores_broadcasts", "wrong"),
        ("drops_nan", "nan"),
        ("skips_the_tail", "unwritten"),
        ("overruns", "past the end"),
        ("underruns", "before the start"),
        ("writes_an_operand", "may only read"),
        ("refuses_empty", "no elements"),
        ("crashes", "crashes"),
        ("exits", "ends the process"),
        ("hangs", "hangs"),
    ],
)
def test_the_check_fails_a_broken_plugin_and_says_how_to_repeat_it(fault, reason):
    options = {"status": 1, "env": {"FAULT": fault}}
    report = tenon("plugins", "check", BROKEN, "--timeout", 2, "--only", "max", **options)
    assert reason in report
    repeat = shlex.split(report.partition("to repeat: tenon")[2].splitlines()[0])
    assert reason in tenon(*repeat, "--timeout", 2, **options)


def test_the_check_passes_the_same_plugin_without_a_fault_but_not_one_that_claims_nothing():
    assert "passed" in tenon("plugins", "check", BROKEN, "--cases", 8)
    assert "claims nothing" in tenon(
        "plugins", "check", BROKEN, "--cases", 1, status=1, env={"FAULT": "claims_nothing"}
    )


def test_a_new_backend_builds_passes_and_runs_as_its_own_advice_says(tmp_path):
    advice = tenon("plugins", "new", "my fast's", cwd=tmp_path).splitlines()
    subprocess.run(advice[1].replace("-O2", "-O0"), shell=True, check=True)
    assert "passed" in tenon(*shlex.split(advice[2])[1:], "--cases", 4)
    flags = shlex.split(advice[3])[3:]
    assert flags[-1] == "my_fast_s"
    assert "digit: i64[1] = [7]" in tenon(*RUN, *flags)
    assert "already there" in tenon("plugins", "new", "my fast's", cwd=tmp_path, status=1)


def test_explain_shows_what_fell_back_and_why():
    report = tenon(
        "explain", RUN[1], "--plugin-path", BLAS, "--backend", "blas", "--show", "placement"
    )
    assert "blas: 2 operations" in report
    assert "softmax fell back to cpu (blas: no kernel" in report


def test_custom_operations_serve_onnx_models_and_programs(tmp_path):
    text = """<ir_version: 10, opset_import: ["com.example": 1]>
        g (float[n] x) => (float[m] y) { y = com.example.Stutter(x) }"""
    onnx.save(onnx.parser.parse_model(text), tmp_path / "m.onnx")
    (tmp_path / "p.tn").write_text(
        "tenon 1\nfn main(x: f32[n], r: ref<f32[2]> = [4, 8]) { com.example.Halve(r); r[...] }"
    )
    (tmp_path / "x.json").write_text("[1, 2]")
    options = {"cwd": tmp_path, "env": {"TENON_PLUGIN_PATH": str(CUSTOM)}}
    assert "(f32[n]) -> f32[2*n]" in tenon("check", "m.onnx", **options)
    assert "[1, 1, 2, 2]" in tenon("run", "m.onnx", "-i", "x.json", **options)
    assert "Write<1>" in tenon("check", "p.tn", **options)
    assert "[2, 4]" in tenon("run", "p.tn", "-i", "x.json", **options)
    assert "com.example.Stutter" in tenon("check", "m.onnx", cwd=tmp_path, status=1)


def test_a_plugin_loads_once_under_any_name_and_never_from_the_working_directory(tmp_path):
    shutil.copy(NEGATE, tmp_path / "any.name")
    shutil.copy(NEGATE, tmp_path / "libhere.so")
    assert "negate" not in [
        each.get("name") for each in listed(cwd=tmp_path, env={"TENON_PLUGIN_PATH": ":"})
    ]
    found = listed(
        "--plugin-path",
        "any.name",
        "--plugin-path",
        "./any.name",
        "--plugin-path",
        ".",
        cwd=tmp_path,
    )
    assert (found[0]["name"], found[0]["abi"]) == ("negate", "1.1")
    assert "which came first" in found[1]["problem"]
    assert str(tmp_path) not in found[2]["path"]


def test_a_moved_install_runs_and_says_where_it_looked_for_what_it_lacks(tmp_path):
    prefix = shutil.copytree(PREFIX, tmp_path / "moved é")
    subprocess.run(["chmod", "-R", "u+w", prefix], check=True)
    assert "[7]" in tenon(*RUN, "--backend", "cpu", prefix=prefix)
    plugin = prefix / "lib/tenon/plugins/libtenon_cpu.so"
    plugin.write_bytes(b"not a library" * 10)
    assert f"passed over {plugin}: " in tenon(*RUN, "--backend", "cpu", prefix=prefix, status=1)
    plugin.unlink()
    message = tenon(*RUN, "--backend", "cpu", prefix=prefix, status=1)
    assert 'no backend named "cpu"' in message and f"looked in {plugin.parent}" in message
    assert "[7]" in tenon(*RUN, prefix=prefix)


# The second has AVX2 and FMA, but a system that does not save their registers.
@pytest.mark.parametrize("processor", ["Nehalem", "Haswell,-xsave"])
def test_an_old_processor_gets_the_baseline_kernels(processor):
    command = ["qemu-x86_64", "-cpu", processor, PREFIX / "bin/tenon"]
    options = {
        "env": os.environ | {"OCL_ICD_VENDORS": "none"},
        "check": True,
        "capture_output": True,
    }
    plugins = json.loads(subprocess.run([*command, "plugins", "list", "--json"], **options).stdout)[
        "plugins"
    ]
    assert [each["devices"] for each in plugins if each.get("name") == "cpu"] == [
        [{"name": "baseline", "score": 100}]
    ]
    assert b"[7]" in subprocess.run([*command, *RUN, "--backend", "cpu"], **options).stdout


def test_a_session_in_a_static_object_exits_cleanly():
    path = f"tests/backends/libopaque.so:{PREFIX}/lib/tenon/plugins/libtenon_reference.so"
    subprocess.run(
        "tests/plugins/exit_order",
        env=os.environ | {"TENON_PLUGIN_PATH": path},
        check=True,
        timeout=20,
    )
