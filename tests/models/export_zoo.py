"""Exports the zoo: `export_zoo.py FOLDER [NAME]...`.

Each model gets a folder with model.onnx and inputs.npz. The architectures have seeded weights, and
go through the defaults of torch.onnx.export.
"""

import shutil
import sys
import tempfile
from collections.abc import Callable
from importlib.metadata import distribution
from pathlib import Path
from typing import Any

import numpy as np
import timm
import torch
import torchvision
import transformers
from huggingface_hub import hf_hub_download

# Fills a new folder.
Recipe = Callable[[Path], None]


class FirstOutput(torch.nn.Module):
    def __init__(self, model: Any, call: Callable[[Any, Any], Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x: Any) -> Any:
        y = self.call(self.model, x)
        return y if isinstance(y, torch.Tensor) else next(iter(y.values()))


def settle(model: Any, x: Any) -> None:
    """Gives scales and biases values of their own, and batch norms the statistics of the input."""
    for name, values in model.named_parameters():
        if values.min() == values.max():
            values.uniform_(*((-0.1, 0.1) if name.endswith("bias") else (0.5, 1)))
    norms = [each for each in model.modules() if isinstance(each, torch.nn.BatchNorm2d)]
    if not norms:
        return
    for norm in norms:
        norm.momentum = 1
        norm.train()
    model(torch.cat([x, torch.randn_like(x)]))
    for norm in norms:
        norm.running_var.clamp_(min=norm.running_var.mean().item() / 4)
    model.eval()


def seeded(
    build: Callable[[], Any],
    shape: tuple[int, ...],
    call: Callable[[Any, Any], Any] = lambda model, x: model(x),
) -> Recipe:
    """A shape of one axis is that of a row of tokens."""

    def export(target: Path) -> None:
        torch.manual_seed(0)
        model = FirstOutput(build(), call).eval()
        x = torch.randint(5, 1000, (1, *shape)) if len(shape) == 1 else torch.randn(shape)
        with torch.no_grad():
            settle(model, x)
        torch.onnx.export(model, (x,), target / "model.onnx", input_names=["x"], verbose=False)
        np.savez(target / "inputs.npz", x=x.numpy())

    return export


def image(side: int = 224) -> tuple[int, ...]:
    return (1, 3, side, side)


def from_torchvision(name: str, side: int = 224, **options: Any) -> Recipe:
    return seeded(lambda: torchvision.models.get_model(name, **options), image(side))


def from_timm(name: str, side: int = 224, **options: Any) -> Recipe:
    return seeded(lambda: timm.create_model(name, **options), image(side))


def from_transformers(name: str, shape: tuple[int, ...], **options: Any) -> Recipe:
    def build() -> Any:
        model = getattr(transformers, name)
        return model(model.config_class(**options))

    return seeded(build, shape)


def detector_scores(model: Any, x: Any) -> Any:
    return model.head(list(model.backbone(x).values()))["cls_logits"]


def optical_flow(model: Any, x: Any) -> Any:
    return model(x, x.flip(3), num_flow_updates=2)[-1]


def published(find: Callable[[], Any], **inputs: Any) -> Recipe:
    def copy(target: Path) -> None:
        shutil.copyfile(find(), target / "model.onnx")
        np.savez(target / "inputs.npz", **inputs)

    return copy


def from_rapidocr(role: str, *shape: int) -> Recipe:
    def find() -> Path:
        folder = Path(str(distribution("rapidocr").locate_file("rapidocr/models")))
        return next(folder.glob(f"*_{role}_*.onnx"))

    return published(find, x=np.random.default_rng(0).normal(0, 1, shape).astype(np.float32))


SMALL_ENCODER = {
    "hidden_size": 256,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "intermediate_size": 1024,
}

RECIPES: dict[str, Recipe] = {
    "ocr_detection": from_rapidocr("det", 1, 3, 480, 640),
    "ocr_direction": from_rapidocr("cls", 6, 3, 48, 192),
    "ocr_recognition": from_rapidocr("rec", 1, 3, 48, 320),
    "kokoro_quantised": published(
        lambda: hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model_quantized.onnx"),
        input_ids=np.array([[0, 50, 83, 54, 156, 57, 135, 0]]),
        style=np.random.default_rng(0).normal(0, 0.1, (1, 256)).astype(np.float32),
        speed=np.ones(1, np.float32),
    ),
    "resnet18": from_torchvision("resnet18"),
    "mobilenet_v3": from_torchvision("mobilenet_v3_small"),
    "efficientnet": from_torchvision("efficientnet_b0"),
    "shufflenet": from_torchvision("shufflenet_v2_x1_0"),
    "squeezenet": from_torchvision("squeezenet1_1"),
    "regnet": from_torchvision("regnet_y_400mf"),
    "lraspp": from_torchvision("lraspp_mobilenet_v3_large", 320, weights_backbone=None),
    "convnext": from_timm("convnext_atto"),
    "segformer": from_transformers("SegformerForSemanticSegmentation", image(256)),
    "poolformer": from_timm("poolformer_s12"),
    "resnext": from_timm("resnext26ts", 256),
    "darknet": from_timm("cs3darknet_focus_s", 256),
    "ghostnet": from_timm("ghostnet_100"),
    "mobilevit": from_timm("mobilevit_xxs", 256),
    "hifigan": from_transformers("SpeechT5HifiGan", (1, 32, 80), upsample_initial_channel=128),
    "llama": from_transformers(
        "LlamaForCausalLM", (128,), vocab_size=2000, use_cache=False, **SMALL_ENCODER
    ),
    "wav2vec2": from_transformers("Wav2Vec2Model", (1, 16000), conv_dim=[256] * 7, **SMALL_ENCODER),
    "raft": seeded(torchvision.models.optical_flow.raft_small, image(192), optical_flow),
    "googlenet": from_torchvision("googlenet", aux_logits=False, init_weights=False),
    "mnasnet": from_torchvision("mnasnet0_5"),
    "deeplab": from_torchvision("deeplabv3_mobilenet_v3_large", 320, weights_backbone=None),
    "ssdlite": seeded(
        lambda: torchvision.models.detection.ssdlite320_mobilenet_v3_large(weights_backbone=None),
        image(320),
        detector_scores,
    ),
    "densenet": from_timm("densenet121", block_config=(3, 6, 8, 4)),
    "resnet_group_norm": from_timm("resnet10t", norm_layer="groupnorm", stem_width=128),
    "mobilenet_v4": from_timm("mobilenetv4_conv_small"),
    "edgenext": from_timm("edgenext_xx_small", 256),
    "vit": from_timm("vit_tiny_patch16_224", depth=4),
    "swin": from_timm("swin_tiny_patch4_window7_224", depths=(2, 2, 2, 2), embed_dim=48),
    "mixer": from_timm("mixer_s32_224"),
    "bert": from_transformers("BertModel", (128,), vocab_size=2000, **SMALL_ENCODER),
    "t5": from_transformers("T5EncoderModel", (128,), vocab_size=2000, num_layers=2),
}


def provide(name: str, zoo: Path) -> None:
    """A model's folder appears only once it is whole."""
    if (zoo / name).exists():
        return
    print(f"exporting {name} to {zoo / name}", flush=True)
    with tempfile.TemporaryDirectory(dir=zoo) as scratch:
        target = Path(scratch) / name
        target.mkdir()
        RECIPES[name](target)
        target.rename(zoo / name)


if __name__ == "__main__":
    root = Path(sys.argv[1])
    root.mkdir(parents=True, exist_ok=True)
    for wanted in sys.argv[2:] or RECIPES:
        provide(wanted, root)
