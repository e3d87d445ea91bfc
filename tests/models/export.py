"""Exports the models that have no published ONNX file: `export.py FOLDER [NAME]...`.

It runs in the environment of exporter-packages.txt, and skips the models that are already there.
"""

import os
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

import torch
from huggingface_hub import snapshot_download
from onnxruntime.transformers.optimizer import optimize_model
from optimum.exporters.onnx import main_export, onnx_export_from_model
from transformers import MobileNetV2Config, MobileNetV2ForImageClassification

from tests.models import gguf_files, narrowing

# Fills a new folder, and is given the folder of all the models.
Recipe = Callable[[Path, Path], None]


def exported(repository: str, task: str) -> Recipe:
    return lambda target, _: main_export(repository, target, task=task, do_validation=False)


def derived(source: str, change: narrowing.Change) -> Recipe:
    return lambda target, models: change(
        provide(source, models) / "model.onnx", target / "model.onnx"
    )


def seeded_mobilenet(target: Path, _: Path) -> None:
    """MobileNetV2, with its batch norms settled on noise so that no layer's values vanish."""
    torch.manual_seed(0)
    model = MobileNetV2ForImageClassification(MobileNetV2Config(num_labels=1000, tf_padding=False))
    for layer in model.modules():
        if isinstance(layer, torch.nn.BatchNorm2d):
            layer.momentum = 1
    with torch.no_grad():
        model.train()(torch.randn(4, 3, 224, 224) * 0.3)
    onnx_export_from_model(model.eval(), target, task="image-classification", do_validation=False)


def built_by_genai(repository: str, precision: str) -> Recipe:
    def build(target: Path, _: Path) -> None:
        builder = [sys.executable, "-m", "onnxruntime_genai.models.builder", "-e", "cpu"]
        source = ["-i", snapshot_download(repository, allow_patterns=["*.json", "*.safetensors"])]
        places = ["-o", str(target), "-c", str(target.parent)]
        environment = os.environ | {"PYTHONPATH": os.environ["TENON_GENAI"]}
        subprocess.run([*builder, *source, *places, "-p", precision], check=True, env=environment)

    return build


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
    "minilm-int8": derived("minilm-export", narrowing.to_int8),
    "minilm-fused": derived("minilm-export", to_fused_operators),
    "smollm2-q4": derived("smollm2", narrowing.to_four_bits),
    "smollm2-q4f16": derived("smollm2-q4", narrowing.to_float16),
    "smollm2-genai": built_by_genai("HuggingFaceTB/SmolLM2-135M-Instruct", "int4"),
    "smollm2-gguf": lambda target, _: gguf_files.published(
        target, "HuggingFaceTB/SmolLM2-135M-Instruct"
    ),
    "seeded-1b-gguf": lambda target, models: gguf_files.seeded(
        target, provide("smollm2-gguf", models)
    ),
    "minilm-fp16": derived("minilm-export", narrowing.to_float16),
    "minilm-qint8": derived("minilm-export", narrowing.to_int8_for("avx512_vnni")),
    "minilm-quint8": derived("minilm-export", narrowing.to_int8_for("avx2")),
    "resnet50-fp16": derived("resnet50", narrowing.to_float16),
    "resnet50-qdq": derived("resnet50", narrowing.to_static_int8),
    "mobilenet": seeded_mobilenet,
    "mobilenet-qdq": derived("mobilenet", narrowing.to_static_int8),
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
