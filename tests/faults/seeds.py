"""`seeds.py FOLDER` writes a folder of first inputs for each of the fuzzer's readers."""

import ast
import re
import shutil
import sys
from pathlib import Path

import gguf
import numpy as np
import onnx
import safetensors.numpy
from onnx.backend.test.case.node import collect_testcases

from tests.language import tiny

Q4_0 = gguf.GGMLQuantizationType.Q4_0

folders = {name: Path(sys.argv[1], name) for name in ("onnx", "text", "gguf", "tensors", "state")}
for folder in folders.values():
    folder.mkdir(parents=True, exist_ok=True)

for case in collect_testcases():
    # Axes, shapes and scales keep the case's values. The fuzzer makes up the other inputs.
    for port, value in zip(case.model.graph.input[1:], case.data_sets[0][0][1:], strict=False):
        if isinstance(value, np.ndarray | np.generic) and np.ndim(value) < 2:
            tensor = onnx.numpy_helper.from_array(np.asarray(value), port.name)
            case.model.graph.initializer.append(tensor)
    fixed = {tensor.name for tensor in case.model.graph.initializer}
    for port in [port for port in case.model.graph.input if port.name in fixed]:
        case.model.graph.input.remove(port)
    if case.model.ByteSize() < 3000:
        onnx.save(case.model, folders["onnx"] / case.name, format="protobuf")

for program in (*Path("tests/compat").glob("*.tn"), *Path("examples").glob("*.tn")):
    shutil.copy(program, folders["text"])
(folders["text"] / "manual").write_text(
    re.findall(r"```tn\n(.*?)```", Path("docs/language.md").read_text(), re.S)[0]
)

for test in Path("tests").glob("*/*_test.py"):
    for node in ast.walk(ast.parse(test.read_text())):
        if (
            isinstance(node, ast.Constant)
            and isinstance(text := node.value, str)
            and "fn main" in text
        ):
            whole = text if text.startswith("tenon") else f"tenon 1\n{text}"
            (folders["text"] / f"{test.stem}-{node.lineno}").write_bytes(
                whole.encode(errors="replace")
            )

# So small that a whole model fits in the fuzzer's longest input.
least = {"vocab_size": 2, "hidden_size": 4, "intermediate_size": 2, "num_hidden_layers": 1}
least |= {"num_attention_heads": 2, "num_key_value_heads": 1, "head_dim": 2}
least_gpt2 = {"vocab_size": 2, "n_embd": 2, "n_layer": 1, "n_head": 1, "n_positions": 2}
for name in tiny.GGUF_CONFIGS:
    config = tiny.CONFIGS[name] | (least_gpt2 if name == "gpt2" else least)
    tiny.write_gguf(folders["gguf"] / name, config)
config = tiny.CONFIGS["llama"] | least | {"hidden_size": 32}
tensors = {
    name: (gguf.quants.quantize(tensor, Q4_0), Q4_0) if tensor.shape[1:] == (32,) else tensor
    for name, tensor in tiny.gguf_tensors(config).items()
}
tiny.write_gguf(folders["gguf"] / "blocks", config, tensors)

values = np.arange(6, dtype=">f4").reshape(2, 3).T
np.save(folders["tensors"] / "a.npy", values)
np.savez(folders["tensors"] / "b.npz", values, b=values > 2)
np.savez_compressed(folders["tensors"] / "c.npz", a=values)
safetensors.numpy.save_file({"a": np.arange(4)}, folders["tensors"] / "d.safetensors", {"k": "v"})
onnx.save_tensor(onnx.numpy_helper.from_array(np.arange(4), "a"), folders["tensors"] / "e.pb")
(folders["tensors"] / "f.json").write_text('{"a": [[1, 2.5], [NaN, -Infinity]], "b": true}')

shutil.copy("tests/compat/state.safetensors", folders["state"])
