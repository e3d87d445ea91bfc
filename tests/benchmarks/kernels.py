"""The narrow kernels at the models' shapes, beside oneDNN's, which OpenVINO runs.

Each model repeats a layer, or a pair of them, so that little but the kernel is timed.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.benchmarks.models import require_close
from tests.benchmarks.narrow import on_openvino, on_tenon
from tests.benchmarks.timing import Row, interleaved

LAYERS = 8
RANDOM = np.random.default_rng(0)


@dataclass
class Stack:
    """Layers from `narrow` to `wide` channels and back. Without a filter they are products."""

    positions: int  # The rows of a product, or the side of an image.
    narrow: int
    wide: int
    filter: int = 0

    @property
    def name(self) -> str:
        sides = f"{self.narrow} and {self.wide}" if self.wide != self.narrow else f"{self.wide}"
        if not self.filter:
            return f"Products of {self.positions} rows, {sides} wide"
        return f"{self.filter}×{self.filter} filters on {self.positions}² pixels, {sides} channels"

    def input(self) -> Any:
        image = (1, self.narrow, self.positions, self.positions)
        return RANDOM.random(image if self.filter else (self.positions, self.narrow), np.float32)

    def model(self, is_quantised: bool) -> Any:
        constants: dict[str, Any] = {"step": np.float32(1 / 32), "zero": np.uint8(0)}
        lines = ["v0 = Identity(x)"]
        for i in range(LAYERS):
            source, target = (self.wide, self.narrow) if i % 2 else (self.narrow, self.wide)
            shape = (target, source, self.filter, self.filter) if self.filter else (source, target)
            scale = np.float32((target / np.prod(shape)) ** 0.5 / 50)
            levels = RANDOM.integers(-127, 128, shape, np.int8)
            constants[f"b{i}"] = np.full(target, 0.125, np.float32)
            if is_quantised:
                constants |= {f"levels{i}": levels, f"scale{i}": scale}
                lines.append(f"w{i} = DequantizeLinear(levels{i}, scale{i})")
                lines.append(f"q{i} = QuantizeLinear(v{i}, step, zero)")
                lines.append(f"a{i} = DequantizeLinear(q{i}, step, zero)")
            else:
                constants[f"w{i}"] = levels * scale
                lines.append(f"a{i} = Identity(v{i})")
            layer = f"Conv <pads={[self.filter // 2] * 4}>" if self.filter else "Gemm"
            lines.append(f"s{i} = {layer} (a{i}, w{i}, b{i})  v{i + 1} = Relu(s{i})")
        port = f"float{list(self.input().shape)}"
        model = onnx.parser.parse_model(
            f'<ir_version: 10, opset_import: ["": 21]> g ({port} x) => ({port} v{LAYERS})'
            f" {{ {'  '.join(lines)} }}"
        )
        for name, value in constants.items():
            model.graph.initializer.append(onnx.numpy_helper.from_array(np.asarray(value), name))
        return model


STACKS = [
    Stack(128, 384, 1536),
    Stack(197, 768, 3072),
    Stack(56, 64, 256, filter=1),
    Stack(14, 256, 1024, filter=1),
    Stack(56, 64, 64, filter=3),
    Stack(7, 512, 512, filter=3),
]


def narrow_kernels() -> Iterator[Row]:
    with tempfile.TemporaryDirectory() as folder:
        for dtype, precision in [("bf16", "bf16"), ("int8", "f32")]:
            for i, stack in enumerate(STACKS):
                path, inputs = Path(folder) / f"{dtype}{i}.onnx", {"x": stack.input()}
                onnx.save(stack.model(is_quantised=dtype == "int8"), path)
                runs = on_tenon(path, inputs, precision), on_openvino(path, inputs, precision)
                require_close(runs[0](), runs[1](), 0.05)
                ours, theirs = interleaved(*runs)
                yield Row(f"{stack.name}, {dtype}", ours / LAYERS, theirs / LAYERS, "oneDNN")
