"""`seeds.py FOLDER` writes a folder of first inputs for each of the fuzzer's readers."""

import ast
import re
import shutil
import sys
from pathlib import Path

import numpy as np
import onnx
import safetensors.numpy
from onnx.backend.test.case.node import collect_testcases

folders = {name: Path(sys.argv[1], name) for name in ("onnx", "text", "tensors", "state")}
for folder in folders.values():
    folder.mkdir(parents=True, exist_ok=True)

for case in collect_testcases():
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

values = np.arange(6, dtype=">f4").reshape(2, 3).T
np.save(folders["tensors"] / "a.npy", values)
np.savez(folders["tensors"] / "b.npz", values, b=values > 2)
np.savez_compressed(folders["tensors"] / "c.npz", a=values)
safetensors.numpy.save_file({"a": np.arange(4)}, folders["tensors"] / "d.safetensors", {"k": "v"})
onnx.save_tensor(onnx.numpy_helper.from_array(np.arange(4), "a"), folders["tensors"] / "e.pb")
(folders["tensors"] / "f.json").write_text('{"a": [[1, 2.5], [NaN, -Infinity]], "b": true}')

shutil.copy("tests/compat/state.safetensors", folders["state"])
