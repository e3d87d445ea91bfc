"""Exports the models that have no published ONNX file: `export.py FOLDER [NAME]...`.

It runs in the environment of exporter-packages.txt, and skips the models that are already there.
"""

import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import onnx
from onnxruntime.quantization import QuantType, quantize_dynamic
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from onnxruntime.transformers.optimizer import optimize_model
from optimum.exporters.onnx import main_export

# Fills a new folder, and is given the folder of all the models.
Recipe = Callable[[Path, Path], None]


def exported(repository: str, task: str) -> Recipe:
    return lambda target, _: main_export(repository, target, task=task, do_validation=False)


def derived(source: str, change: Callable[[Path, Path], None]) -> Recipe:
    return lambda target, models: change(
        provide(source, models) / "model.onnx", target / "model.onnx"
    )


def to_int8(source: Path, target: Path) -> None:
    quantize_dynamic(source, target, weight_type=QuantType.QInt8)


def to_four_bits(source: Path, target: Path) -> None:
    quantizer = MatMulNBitsQuantizer(onnx.load(source), block_size=32, is_symmetric=False)
    quantizer.process()
    onnx.save(quantizer.model.model, target)


def to_fused_operators(source: Path, target: Path) -> None:
    optimize_model(str(source), model_type="bert", opt_level=0).save_model_to_file(str(target))


RECIPES: dict[str, Recipe] = {
    "gpt2": exported("openai-community/gpt2", "text-generation-with-past"),
    "distilgpt2": exported("distilbert/distilgpt2", "text-generation-with-past"),
    "smollm2": exported("HuggingFaceTB/SmolLM2-135M-Instruct", "text-generation-with-past"),
    "resnet50": exported("microsoft/resnet-50", "image-classification"),
    "vit": exported("google/vit-base-patch16-224", "image-classification"),
    "whisper-tiny": exported("openai/whisper-tiny", "automatic-speech-recognition-with-past"),
    "bert": exported("google-bert/bert-base-uncased", "feature-extraction"),
    "t5-small": exported("google-t5/t5-small", "text2text-generation-with-past"),
    "minilm-export": exported("sentence-transformers/all-MiniLM-L6-v2", "feature-extraction"),
    "minilm-int8": derived("minilm-export", to_int8),
    "minilm-fused": derived("minilm-export", to_fused_operators),
    "smollm2-q4": derived("smollm2", to_four_bits),
}


def provide(name: str, models: Path) -> Path:
    """The folder of one model, which appears only once it is whole."""
    folder = models / name
    if not folder.exists():
        print(f"exporting {name} to {folder}", flush=True)
        with tempfile.TemporaryDirectory(dir=models) as scratch:
            target = Path(scratch) / name
            target.mkdir()
            RECIPES[name](target, models)
            target.rename(folder)
    return folder


if __name__ == "__main__":
    root = Path(sys.argv[1])
    root.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:] or RECIPES:
        provide(wanted, root)
