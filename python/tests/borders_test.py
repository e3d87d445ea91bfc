"""Where Tenon meets files, other libraries' arrays and the thread's stack."""

import ctypes
import shutil
import subprocess
import sys

import ml_dtypes
import numpy as np
import pytest
import safetensors.numpy
import tenon


def save_scaling(path, factor):
    weights = np.full(100, factor, "f")
    tenon.trace(lambda x: (x * weights).mean(), {"x": "f32"}).save(path)


def result_of(path):
    return tenon.load(path).session().run({"x": 1})["output"].item()


@pytest.fixture
def two_saves(tmp_path):
    for factor in (2, 3):
        (tmp_path / str(factor)).mkdir()
        save_scaling(tmp_path / str(factor) / "m.tn", factor)
    return tmp_path / "2/m.tn", tmp_path / "3/m.tn"


def test_text_refuses_the_weights_of_another_save(two_saves):
    first, second = two_saves
    assert (result_of(first), result_of(second)) == (2, 3)
    shutil.copy(f"{second}.safetensors", f"{first}.safetensors")
    with pytest.raises(tenon.ModelError, match="weights of another save"):
        tenon.load(first)


def test_text_refuses_weights_that_no_save_wrote(two_saves):
    weights = f"{two_saves[0]}.safetensors"
    safetensors.numpy.save_file({"constant": np.ones(100, "f")}, weights)
    with pytest.raises(tenon.ModelError, match="remove each digest"):
        tenon.load(two_saves[0])


def test_text_without_a_digest_refuses_only_a_save_that_was_meant_to_replace_it(two_saves):
    text = 'tenon 1\nfn main(x: f32) { mean(x * weight("m.tn.safetensors", "constant")) }'
    saved, by_hand = two_saves[0], two_saves[0].with_name("other.tn")
    for path in (saved, by_hand):
        path.write_text(text)
    assert result_of(by_hand) == 2
    with pytest.raises(tenon.ModelError, match="weights of another save"):
        tenon.load(saved)


def test_equal_saves_give_equal_text(two_saves):
    before = two_saves[0].read_text()
    tenon.load(two_saves[0]).save(two_saves[0])
    assert two_saves[0].read_text() == before


class OldProducer:
    """Gives bytes as float4_e2m1fn, in a capsule from before DLPack 1.0, as JAX does."""

    def __dlpack__(self):
        capsule = np.arange(4, dtype=np.uint8).__dlpack__()
        get_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)
        tensor = get_pointer(("PyCapsule_GetPointer", ctypes.pythonapi))(capsule, b"dltensor")
        dtype_offset, float4_code = 20, 17
        ctypes.memmove(tensor + dtype_offset, bytes([float4_code, 4]), 2)
        return capsule


def test_elements_narrower_than_a_byte_need_a_versioned_capsule():
    with pytest.raises(tenon.Error, match="float4_e2m1fn.*unversioned"):
        tenon.from_dlpack(OldProducer())
    tensor = tenon.Tensor(np.array([0.5, -6], ml_dtypes.float4_e2m1fn))
    with pytest.raises(BufferError, match="unversioned"):
        tensor.__dlpack__()
    assert tenon.from_dlpack(tensor).tolist() == [0.5, -6]


ON_A_SMALL_STACK = """
import sys, threading, tenon

def attempt():
    try:
        print(tenon.load_from_memory(sys.stdin.read()).session().run({"n": 1990})["output"].item())
    except tenon.Error as error:
        print(error)

threading.stack_size(int(sys.argv[1]) << 10)
threading.Thread(target=attempt).start()
"""
CALLS = "".join(f"fn f{i}(n) {{ f{i + 1}(n) }}\n" for i in range(300))
DEEP = {
    "recursion": "fn g(n) { if n <= 0 { 0 } else { 1 + g(n - 1) } }\nfn main(n: i64) { g(n) }",
    "calls": CALLS + "fn f300(n) { n }\nfn main(n: i64) { f0(n) }",
    "brackets": "fn main(n: i64) { " + "(0 + " * 120 + "n" + ")" * 120 + " }",
    "branches": "fn main(n: i64) { " + "if n > 0 { " * 60 + "n" + " } else { 0 }" * 60 + " }",
}


@pytest.mark.parametrize("program", DEEP.values(), ids=DEEP)
def test_deep_programs_run_on_a_large_stack_and_are_refused_on_a_small_one(program):
    def outcome(kibibytes):
        command = [sys.executable, "-c", ON_A_SMALL_STACK, str(kibibytes)]
        environment = {"PYTHONPATH": ":".join(sys.path)}
        return subprocess.check_output(
            command, input="tenon 1\n" + program, text=True, env=environment
        )

    assert outcome(8192) == "1990\n"
    assert "this thread's stack" in outcome(128)
