"""The plugin `cuda` as it is shipped, on a stand-in for NVIDIA's libraries that runs on the host."""

import ctypes
import itertools
import multiprocessing
import os
import shutil
import subprocess
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp

from tests.language import tiny

STAND_IN = Path("tests/gpu/libstand_in.so").resolve()
NAMES = ["libcuda.so.1", "libnvrtc.so.13", "libcublasLt.so.13"]
WEIGHTS = np.random.default_rng(0).normal(size=(8, 8)).astype("f4")


@pytest.fixture(scope="module", autouse=True)
def _installed(tmp_path_factory):
    """For the processes that the tests start."""
    folder = tmp_path_factory.mktemp("stand_in")
    for name in NAMES:
        (folder / name).symlink_to(STAND_IN)
    os.environ.update(
        dict.fromkeys(["LD_LIBRARY_PATH", "STAND_IN_FOLDER", "TENON_CACHE"], str(folder))
    )


def in_a_new_process(function, *arguments):
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def control():
    library = ctypes.CDLL(str(STAND_IN))
    library.stand_in_failed.restype = ctypes.c_char_p
    return library


def counter(backend):
    """It overwrites part of one state, all of another, and appends to a third."""
    rows, total = tenon.Ref(np.ones((12, 8), "f4")), tenon.Ref(np.zeros(8, "f4"))
    history = tenon.Ref(np.zeros((0, 8), "f4"), growing=[0])

    def step(x):
        y = tnp.tanh(x @ WEIGHTS + WEIGHTS[0])
        rows[3:9] = rows[2:8] + y
        total.add(y[0])
        history.append(y[:2])
        return rows[...] * total[...] + history[-1]

    return tenon.trace(step, {"x": "f32[6, 8]"}, backend=backend)


def same_state(ours, theirs):
    for a, b in zip(ours.state().values(), theirs.state().values(), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4, atol=1e-5)


def fail_one_call(library, call, peer):
    """Every action is tried again after its failure, so the whole story must still come out."""

    def attempt(action, session=None, twin=None):
        try:
            return action()
        except tenon.Error as error:
            assert library.stand_in_failed().decode() + " failed: a planted fault" in str(error)
        if session:
            same_state(session, twin)
        return action()

    library.stand_in_fail_at(call)
    model = attempt(lambda: counter("cuda"))
    ours, theirs = attempt(model.session), peer.session()
    for turn in range(4):
        inputs = {"x": WEIGHTS[:6] * turn}
        if turn == 2:
            ours, theirs = attempt(ours.fork, ours, theirs), theirs.fork()
        got = attempt(lambda s=ours, x=inputs: s.run(x), ours, theirs)
        np.testing.assert_allclose(
            got["output"], theirs.run(inputs)["output"], rtol=1e-4, atol=1e-5
        )
    failed = library.stand_in_failed().decode()
    library.stand_in_fail_at(0)
    same_state(ours, theirs)
    return failed


def fail_each_call():
    library, peer = control(), counter("cpu")
    fail_one_call(library, 0, peer)
    return set(
        itertools.takewhile(bool, (fail_one_call(library, i, peer) for i in itertools.count(1)))
    )


def test_each_failed_call_gives_a_clear_error_and_leaves_the_state_whole():
    failed = in_a_new_process(fail_each_call)
    assert failed >= {
        "cuLaunchKernelEx",
        "cuGraphLaunch",
        "cublasLtMatmul",
        "cuStreamSynchronize",
        "cuMemAllocFromPoolAsync",
    }


def start_with_a_failure(call):
    library = control()
    library.stand_in_fail_at(call)
    warnings.simplefilter("ignore")
    model = tenon.load_from_memory("tenon 1\nfn main(x: f32[2]) { x + x }")
    failed = library.stand_in_failed().decode()
    library.stand_in_fail_at(0)
    assert np.asarray(next(iter(model.session().run({"x": [1, 2]}).values()))).tolist() == [2, 4]
    return failed


def fail_each_call_of_the_start():
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        tries = (pool.apply(start_with_a_failure, (i,)) for i in itertools.count(1))
        return set(itertools.takewhile(bool, tries))


def test_a_default_load_survives_each_failed_call_of_the_start():
    assert in_a_new_process(fail_each_call_of_the_start) >= {
        "cuInit",
        "cuDevicePrimaryCtxRetain",
        "cuModuleLoadData",
    }


def decode(folder):
    library = control()
    ours, theirs = (tenon.load(folder, backend=name).session() for name in ("cuda", "cpu"))
    for tokens in (tiny.TOKENS[:1, :9], *tiny.TOKENS[0, 5:, None, None]):
        library.stand_in_forget_counts()
        got, want = (each.run({"input_ids": tokens})["logits"] for each in (ours, theirs))
        np.testing.assert_allclose(got, want, rtol=0, atol=1e-4)
    names = [
        "cuGraphLaunch",
        "launches outside a graph",
        "bytes to the device",
        "bytes to the host",
        "events of the default stream",
    ]
    return [library.stand_in_count(name.encode()) for name in names]


def test_a_decoding_step_is_one_graph_and_only_ids_and_logits_cross(tmp_path):
    config = tiny.CONFIGS["llama"] | {"num_hidden_layers": 2}
    assert in_a_new_process(decode, tiny.write_folder(tmp_path, config)) == [
        1,
        0,
        8,
        4 * config["vocab_size"],
        1,
    ]


def output_of(program, **variables):
    command = [
        sys.executable,
        "-c",
        f"import tenon\nsource = 'tenon 1\\nfn main(x: f32[2]) {{ x + x }}'\n{program}",
    ]
    return subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        env=os.environ | variables,
    ).stdout


@pytest.mark.parametrize(("backend", "starts"), [("cpu", False), ("", True)])
def test_naming_another_backend_leaves_the_driver_alone(backend, starts):
    maps = output_of(
        f"tenon.load_from_memory(source, backend={backend!r})\nprint(open('/proc/self/maps').read())"
    )
    assert "libtenon_cpu" in maps and ("libstand_in" in maps) == starts


def test_an_old_driver_is_told_what_is_needed():
    text = output_of("tenon.load_from_memory(source, backend='cuda')", STAND_IN_VERSION="12040")
    assert "the NVIDIA driver is for CUDA 12.4, and it needs one for CUDA 13" in text


def test_the_libraries_are_found_where_pip_puts_them(tmp_path):
    shutil.copytree(Path(tenon.__file__).parent, tmp_path / "tenon")
    (tmp_path / "nvidia/cu13/lib").mkdir(parents=True)
    for name in NAMES:
        (tmp_path / "nvidia/cu13/lib" / name).symlink_to(STAND_IN)
    program = "print(*tenon.load_from_memory(source, backend='cuda').session().run({'x': [1, 2]}).values())"
    assert "[2., 4.]" in output_of(program, PYTHONPATH=str(tmp_path), LD_LIBRARY_PATH="")
