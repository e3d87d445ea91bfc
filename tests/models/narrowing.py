"""Makes narrow models from float32 ones, with the tools that their publishers use."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnxruntime import quantization
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.float16 import convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel
from optimum.onnxruntime import AutoQuantizationConfig, ORTQuantizer

# Reads one model's file and writes another's.
Change = Callable[[Path, Path], None]


def to_float16(source: Path, target: Path) -> None:
    model = OnnxModel(convert_float_to_float16(onnx.load(source), keep_io_types=True))
    model.topological_sort()
    onnx.save(model.model, target)


def to_int8(source: Path, target: Path) -> None:
    quantization.quantize_dynamic(source, target, weight_type=quantization.QuantType.QInt8)


def to_int8_for(instructions: str) -> Change:
    """As sentence-transformers does, with attention's products in integers too."""

    def change(source: Path, target: Path) -> None:
        settings = getattr(AutoQuantizationConfig, instructions)(is_static=False)
        quantiser = ORTQuantizer.from_pretrained(source.parent, file_name=source.name)
        quantiser.quantize(settings, target.parent, file_suffix="")

    return change


class _Noise(quantization.CalibrationDataReader):  # type: ignore[misc]
    def __init__(self) -> None:
        images = np.random.default_rng(0).normal(0, 0.3, (4, 1, 3, 224, 224))
        self._images = iter(images.astype(np.float32))

    def get_next(self) -> Any:
        image = next(self._images, None)
        return None if image is None else {"pixel_values": image}


def to_static_int8(source: Path, target: Path) -> None:
    """The QDQ form, with a scale for each channel, calibrated on noise."""
    quantization.quant_pre_process(source, target, skip_symbolic_shape=True)
    quantization.quantize_static(
        target, target, _Noise(), per_channel=True, activation_type=quantization.QuantType.QUInt8
    )


def to_four_bits(source: Path, target: Path) -> None:
    quantiser = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False)
    quantiser.process()
    onnx.save(quantiser.model.model, target)
