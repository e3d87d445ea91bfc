"""Whole models on the shared GPU kernels, through whatever OpenCL device there is."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tenon
from huggingface_hub import hf_hub_download

from tests.models.comparison import Peer, sentences
from tests.models.tiny_decoder import step, tiny_decoder


def placement(*arguments):
    command = [
        Path(tenon.__file__).parent / "bin/tenon",
        "explain",
        "--show",
        "placement",
        *arguments,
    ]
    lines = subprocess.run(command, check=True, capture_output=True, text=True).stdout.splitlines()
    return [line.partition(":")[0] for line in lines[1:] if line]


def test_minilm_matches_with_nothing_falling_back():
    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    session, peer = tenon.load(path, backend="opencl").session(), Peer(path)
    for inputs in (sentences(1, 16), sentences(3, 21, padded=True)):
        ours, theirs = (each.run(inputs)["last_hidden_state"] for each in (session, peer))
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)
    assert placement(path, "--backend", "opencl") == ["opencl"]


def test_a_decoder_rolls_back_on_the_device(tmp_path):
    path = tmp_path / "decoder.onnx"
    path.write_bytes(tiny_decoder())

    def logits(backend):
        session = tenon.load(path, state="auto", backend=backend).session()
        session.run(step([1, 2, 3], 0))
        mark = session.checkpoint()
        session.run(step([9, 9], 3))
        session.rollback(mark)
        return session.run(step([4], 3))["logits"]

    np.testing.assert_allclose(logits("opencl"), logits("reference"), rtol=0, atol=1e-4)
    assert placement(path, "--backend", "opencl", "--state", "auto") == ["opencl"]
    assert not {"opencl"} & set(placement(path))


@pytest.mark.skipif(
    any(map(os.path.exists, ["/dev/dri", "/dev/dxg", "/dev/kfd", "/dev/nvidiactl"])),
    reason="this machine may have a GPU",
)
@pytest.mark.parametrize(("backend", "starts"), [("", False), ("opencl", True)])
def test_a_driver_for_cpus_starts_only_when_a_backend_is_named(backend, starts):
    program = f"""import tenon
tenon.load_from_memory("tenon 1\\nfn main(x: f32[2]) {{ x + x }}", backend={backend!r})
print(open("/proc/self/maps").read())"""
    mapped = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True).stdout
    assert (b"libpocl" in mapped) == starts
