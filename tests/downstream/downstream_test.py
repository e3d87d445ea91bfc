"""Tenon as other projects take it: by Bazel, by CMake and by pip."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import onnxruntime
import pytest
from huggingface_hub import hf_hub_download

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = ["abstract", "effects", "ffi", "plugins"]
INPUTS = {
    "input_ids": [[101, 7592, 102]],
    "attention_mask": [[1, 1, 1]],
    "token_type_ids": [[0, 0, 0]],
}
FLAGS = "common --noenable_bzlmod\nbuild --cxxopt=-std=c++20\n"


def run(*command, status=0, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert result.returncode == status, result.stdout + result.stderr
    return result.stderr if status else result.stdout


def bazel(*arguments, cwd=ROOT, **options):
    return run(ROOT / "tools/bazel", *arguments, cwd=cwd, **options)


def cmake(source, build, prefix):
    run("cmake", "-S", source, "-B", build, f"-DCMAKE_PREFIX_PATH={prefix}")
    run("cmake", "--build", build, "-j2")


def example_of(library):
    """The first program in its README, and what that prints."""
    return re.search(
        r"```cpp\n(.*?)```\s*(?:.*?```text\n(.*?)```)",
        (ROOT / library / "README.md").read_text(),
        re.S,
    ).groups()


@pytest.fixture
def workspace(tmp_path):
    (tmp_path / ".bazelrc").write_text(FLAGS)
    (tmp_path / "WORKSPACE").touch()
    yield tmp_path
    bazel("clean", "--expunge", cwd=tmp_path)


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    folder = tmp_path_factory.mktemp("unpacked here")
    bazel("build", "//:archive")
    run("tar", "-xf", ROOT / "bazel-bin/tenon.tar.gz", "-C", folder)
    return folder / "tenon"


@pytest.fixture(scope="module")
def minilm():
    """Its path, and the first number of its output."""
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    return path, pytest.approx(
        onnxruntime.InferenceSession(path).run(None, INPUTS)[0].flat[0], abs=1e-4
    )


def write_consumers(folder, repository):
    (folder / "WORKSPACE").write_text(
        f'{repository}\nload("@tenon//tools/build:dependencies.bzl", "tenon_dependencies")\ntenon_dependencies()\n'
    )
    rules = (
        f'cc_binary(name = "{x}", srcs = ["{x}.cc"], deps = ["@tenon//{x}"])\n' for x in LIBRARIES
    )
    (folder / "BUILD").write_text("".join(rules))
    for library in LIBRARIES:
        (folder / f"{library}.cc").write_text(example_of(library)[0])


def test_bazel_takes_each_library_alone_by_git_url(workspace):
    commit = run("git", "rev-parse", "HEAD", cwd=ROOT).strip()
    write_consumers(
        workspace,
        'load("@bazel_tools//tools/build_defs/repo:git.bzl", "git_repository")\n'
        f'git_repository(name = "tenon", remote = "{ROOT.as_uri()}", commit = "{commit}")',
    )
    for library in LIBRARIES:
        assert bazel("run", f"//:{library}", cwd=workspace) == example_of(library)[1]
    fetched = {
        each.name
        for each in Path(bazel("info", "output_base", cwd=workspace).strip(), "external").iterdir()
    }
    assert "dlpack" in fetched and not fetched & {"eigen", "tbb", "cuda", "fmt"}


def test_a_source_archive_builds_and_a_sibling_out_of_range_is_named(workspace):
    bazel("build", "//effects:archive")
    (workspace / "vendor").mkdir()
    run(
        "tar",
        "-xf",
        ROOT / "bazel-bin/effects/tenon-effects.tar.gz",
        "-C",
        workspace / "vendor",
        "--strip-components=1",
    )
    write_consumers(workspace, 'local_repository(name = "tenon", path = "vendor")')
    assert bazel("run", "//:effects", cwd=workspace) == example_of("effects")[1]
    (workspace / "vendor/abstract/VERSION").write_text("7.0.0\n")
    message = bazel("build", "//:effects", cwd=workspace, status=1)
    assert "7.0.0" in message and (ROOT / "effects/VERSION").read_text().strip() in message


@pytest.mark.parametrize("library", ["effects", "plugins"])
def test_a_library_builds_beside_the_oldest_sibling_that_it_allows(library, workspace):
    sibling, oldest = re.search(
        r'needs = {"(\w+)": ">=(\S+) ', (ROOT / library / "BUILD").read_text()
    ).groups()
    commits = run("git", "log", "--format=%H", "--reverse", "--", f"{sibling}/VERSION", cwd=ROOT)
    commit = next(
        each
        for each in commits.split()
        if run("git", "show", f"{each}:{sibling}/VERSION", cwd=ROOT).strip() == oldest
    )
    run("git", "clone", "-q", ROOT, workspace / "vendor")
    run("git", "rm", "-rq", sibling, cwd=workspace / "vendor")
    run("git", "checkout", commit, "--", sibling, cwd=workspace / "vendor")
    write_consumers(workspace, 'local_repository(name = "tenon", path = "vendor")')
    assert bazel("run", f"//:{library}", cwd=workspace) == example_of(library)[1]


@pytest.mark.parametrize("library", LIBRARIES)
def test_cmake_finds_each_library_alone(library, prefix, tmp_path):
    source, expected = example_of(library)
    (tmp_path / "main.cc").write_text(source)
    (tmp_path / "CMakeLists.txt").write_text(
        f"cmake_minimum_required(VERSION 3.16)\nproject(user CXX)\nfind_package(tenon_{library} 1.0 REQUIRED)\n"
        f"add_executable(main main.cc)\ntarget_link_libraries(main PRIVATE tenon::{library})\n"
    )
    cmake(tmp_path, tmp_path / "build", prefix)
    assert run(tmp_path / "build/main") == expected


def test_cmake_runs_minilm_from_cxx_and_from_c(prefix, minilm, tmp_path):
    cmake(Path(__file__).with_name("minilm"), tmp_path, prefix)
    assert [float(run(tmp_path / name, minilm[0])) for name in ("from_cxx", "from_c")] == [
        minilm[1]
    ] * 2


def test_a_new_backend_builds_with_cmake_and_with_bazel(prefix, workspace):
    for name in ("WORKSPACE", ".bazelrc"):
        (workspace / name).unlink()
    run(prefix / "bin/tenon", "plugins", "new", workspace)
    cmake(workspace, workspace / "by_cmake", prefix)
    bazel("build", "//:all", cwd=workspace)
    for folder in ("by_cmake", "bazel-bin"):
        assert "passed" in run(
            prefix / "bin/tenon",
            "plugins",
            "check",
            next((workspace / folder).glob("*.so")),
            "--cases=2",
        )


def test_minilm_runs_on_the_blas_example_built_outside(prefix, minilm, tmp_path):
    source = ROOT / "examples/backends/blas.cc"
    assert len(source.read_text().splitlines()) <= 60
    run(
        "g++",
        "-std=c++20",
        "-shared",
        "-fPIC",
        "-I",
        prefix / "include",
        source,
        "-lopenblas",
        "-o",
        tmp_path / "blas.so",
    )
    (tmp_path / "inputs.json").write_text(json.dumps(INPUTS))
    flags = [minilm[0], "-i", "inputs.json", "--plugin-path", "blas.so", "--backend", "blas"]
    run(prefix / "bin/tenon", "run", *flags, "-o", "out.npz", cwd=tmp_path)
    assert np.load(tmp_path / "out.npz")["last_hidden_state"].flat[0] == minilm[1]
    assert re.search(
        r"blas: \d+ .*\ncpu: ",
        run(prefix / "bin/tenon", "explain", *flags, "--show=placement", cwd=tmp_path),
    )


def test_bazel_run_and_install_take_paths_from_the_callers_folder(tmp_path):
    folder = ROOT / "examples/digits"
    assert "[7]" in bazel(
        "run", "//:tenon", "--", "run", "digits.onnx", "-i", "seven.json", cwd=folder
    )
    bazel("run", "//:install", "--", os.path.relpath(tmp_path / "first", folder), cwd=folder)
    moved = (tmp_path / "first").rename(tmp_path / "second")
    assert "[7]" in run(
        moved / "bin/tenon", "run", "digits.onnx", "-i", "seven.json", "--backend=cpu", cwd=folder
    )


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    trap = folder / "apt-get"
    trap.write_text(f'#!/bin/sh\necho "$@" >>{folder}/asked\nexec /usr/bin/apt-get "$@"\n')
    trap.chmod(0o755)
    (folder / "asked").touch()
    environment = os.environ | {"PATH": f"{folder}:{os.environ['PATH']}"}
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", folder, ROOT, env=environment)
    assert "install" not in (folder / "asked").read_text().split()
    return next(folder.glob("tenon_runtime-*.whl"))


def test_the_wheel_can_be_published(wheel):
    assert "manylinux_2_28_x86_64" in wheel.name
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    assert int(re.search(r'platform tag: "manylinux_2_(\d+)_x86_64"', report)[1]) <= 28
    names = {Path(name).name for name in zipfile.ZipFile(wheel).namelist()}
    assert names >= {f"libtenon_{name}.so" for name in ("cpu", "cuda", "mpi", "opencl")}
    assert names >= {"py.typed", *os.listdir(ROOT / "tools/portable/licences")}


def first_number(path):
    return f"import tenon; print(tenon.load({path!r}).session().run({INPUTS})['last_hidden_state'][0, 0, 0].item())"


def test_the_wheel_runs_in_an_older_debian(wheel, minilm, tmp_path):
    root, site = tmp_path / "bullseye", tmp_path / "site"
    run("fakeroot", "/usr/sbin/debootstrap", "--foreign", "--variant=minbase", "bullseye", root)
    run("rm", "-rf", root / "proc")  # In a container it is a link to the real one.
    run(sys.executable, "-m", "pip", "install", "--no-compile", "--target", site, wheel)
    model = os.path.realpath(minilm[0])
    lent = [word for path in (sys.prefix, site, model) for word in ("--ro-bind", path, path)]
    inside = ["bwrap", "--bind", root, "/", "--dev", "/dev", "--ro-bind", "/proc", "/proc", *lent]
    assert "2.31" in run(*inside, "ldd", "--version")
    assert (
        float(run(*inside, "--chdir", site, sys.executable, "-c", first_number(model))) == minilm[1]
    )
    assert "cpu" in run(*inside, site / "tenon/bin/tenon", "explain", model, "--show=placement")


@pytest.mark.parametrize("way", ["wheel", "git"])
def test_pip_installs_the_package_and_the_command(way, wheel, minilm, tmp_path):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    programs = tmp_path / "venv/bin"
    run(
        programs / "pip",
        "install",
        "--no-compile",
        wheel if way == "wheel" else f"git+{ROOT.as_uri()}",
    )
    assert float(run(programs / "python", "-c", first_number(minilm[0]), cwd=tmp_path)) == minilm[1]
    assert "f32[batch_size, sequence_length, 384]" in run(programs / "tenon", "check", minilm[0])
