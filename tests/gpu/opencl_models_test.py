"""Whole models on the shared GPU kernels, through whatever OpenCL device there is."""

import os
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import onnx
import pytest
import tenon
from huggingface_hub import hf_hub_download
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from tenon import nn

from tests.language import tiny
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


def steps(session, inputs):
    rows = session.profile(inputs)
    assert {row.backend for row in rows} <= {"opencl", "host"}
    return {operation for row in rows if row.backend == "opencl" for operation in row.operations}


def test_float16_minilm_agrees_with_cpu(tmp_path):
    wide, path = (
        onnx.load(hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")),
        tmp_path / "model.onnx",
    )
    narrow = OnnxModel(convert_float_to_float16(wide, keep_io_types=True))
    narrow.topological_sort()
    onnx.save(narrow.model, path)
    inputs = sentences(2, 16, padded=True)
    ours, theirs = (
        tenon.load(path, backend=name).session().run(inputs)["last_hidden_state"]
        for name in ("opencl", "cpu")
    )
    assert np.linalg.norm(np.asarray(ours - theirs)) < 5e-3 * np.linalg.norm(theirs)
    assert placement(path, "--backend", "opencl") == ["opencl"]


def test_a_convolutional_network_agrees_with_cpu():
    first, second, x = (
        np.random.default_rng(0).normal(size=shape).astype("f4")
        for shape in [(8, 3, 3, 3), (6, 4, 3, 3), (2, 3, 12, 12)]
    )

    def network(x):
        x = nn.max_pool(nn.relu(nn.conv(x, first, padding=1)), 2)
        return nn.top_k(nn.conv(x, second, stride=2, groups=2).mean((2, 3)), 3)

    ours, theirs = (
        tenon.trace(network, {"x": "f32[n, 3, 12, 12]"}, backend=name).session()
        for name in ("opencl", "cpu")
    )
    for a, b in zip(ours.run({"x": x}).values(), theirs.run({"x": x}).values(), strict=True):
        np.testing.assert_allclose(a, b, rtol=1e-4)
    assert steps(ours, {"x": x}) >= {"conv", "pool", "top_k"}


def test_forks_of_a_four_bit_decoder_share_their_pages_and_run_in_one_batch(tmp_path):
    config, kind = tiny.CONFIGS["llama"] | {"num_hidden_layers": 2}, gguf.GGMLQuantizationType.Q4_0
    tensors = {
        name: (gguf.quants.quantize(x, kind), kind) if x.ndim == 2 else x
        for name, x in tiny.gguf_tensors(config).items()
    }
    path = tiny.write_gguf(tmp_path / "model.gguf", config, tensors)

    def story(backend):
        first = tenon.load(path, backend=backend).session()
        first.run({"input_ids": np.tile(tiny.TOKENS[:1], 6)})
        second = first.fork()
        second.truncate(70)
        outputs = [
            tenon.run_batch([first, second], [{"input_ids": [[i]]}, {"input_ids": [[i + 1]]}])
            for i in range(2)
        ]
        return first, [each["logits"] for pair in outputs for each in pair]

    (session, ours), (_, theirs) = story("opencl"), story("cpu")
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=2e-4)
    assert steps(session, {"input_ids": [[1]]}) >= {"gather_pages", "matmul_blocks", "rotary"}
    assert placement(path, "--backend", "opencl") == ["opencl"]


def test_outputs_stay_on_the_device_and_go_back_in_through_dlpack():
    source = "tenon 1\nfn main(x: f32[3]) { x + x }"
    session = tenon.load_from_memory(source, backend="opencl", outputs_on_device=True).session()
    (once,) = session.run({"x": [1, 2, 3]}).values()
    assert once.__dlpack_device__() == (4, 0)
    (twice,) = session.run({"x": tenon.from_dlpack(once)}).values()
    assert np.asarray(twice).tolist() == [4, 8, 12]
    with pytest.raises(ValueError, match="lies on OpenCL device 0, which this model does not use"):
        tenon.load_from_memory(source, backend="cpu").session().run({"x": once})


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
