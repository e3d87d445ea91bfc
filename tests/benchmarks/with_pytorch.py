"""Prints the rows of one piece of training.py as JSON. It runs in the exporter's environment."""

import dataclasses
import json
import multiprocessing
import os
import resource
import sys
import tempfile
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import lora as example
import numpy as np
import peft
import tenon
import torch
import transformers
from huggingface_hub import snapshot_download
from tenon import nn

from tests.benchmarks.timing import Row, interleaved
from tests.models.comparison import sentences

RANDOM = np.random.default_rng(0)
PRECISIONS = ["f32", "bf16"] if "avx512_bf16" in Path("/proc/cpuinfo").read_text() else ["f32"]


def _backward(peer: Any, loss: Callable[[], Any], precision: str) -> Any:
    peer.zero_grad()
    with torch.autocast("cpu", torch.bfloat16, enabled=precision == "bf16"):
        value = loss()
    value.backward()
    return value.item()


def _race(
    title: str, loss: Any, parameters: Any, peer: Any, peer_loss: Any, probe: tuple[str, Any]
) -> Iterator[Row]:
    """In bf16, one gradient must be about as near to that of float32 as PyTorch's own is."""
    name, weight = probe
    _backward(peer, peer_loss, "f32")
    exact = weight.grad.numpy().copy()
    for precision in PRECISIONS:
        ours = tenon.jit(tenon.grad(loss), backend="cpu", precision=precision)
        _backward(peer, peer_loss, precision)
        error, allowed = (
            np.linalg.norm(x - exact)
            for x in (np.asarray(ours(parameters)[name]), weight.grad.numpy())
        )
        assert error < max(2 * allowed, 2e-2 * np.linalg.norm(exact)), (error, allowed)
        times = interleaved(
            partial(ours, parameters), partial(_backward, peer, peer_loss, precision)
        )
        yield Row(f"Gradients of {title}, {precision}", times[0], times[1], "PyTorch")


def _resnet(weights: Any, x: Any) -> Any:
    def layer(name: str, x: Any, stride: int = 1) -> Any:
        filters = weights[f"{name}.convolution.weight"]
        x = nn.conv(x, filters, stride=stride, padding=filters.shape[2] // 2)
        scale, bias = (
            weights[f"{name}.normalization.{each}"][:, None, None] for each in ("weight", "bias")
        )
        return (x - x.mean((0, 2, 3), keepdims=True)) * (
            scale / (x.var((0, 2, 3), keepdims=True) + 1e-5) ** 0.5
        ) + bias

    x = nn.max_pool(nn.relu(layer("resnet.embedder.embedder", x, 2)), 3, stride=2, padding=1)
    for stage, depth in enumerate([3, 4, 6, 3]):
        for block in range(depth):
            name, stride = (
                f"resnet.encoder.stages.{stage}.layers.{block}",
                1 + (stage > 0 and block == 0),
            )
            inner = layer(f"{name}.layer.1", nn.relu(layer(f"{name}.layer.0", x, stride)))
            x = nn.relu(inner + (x if stride == 1 else layer(f"{name}.shortcut", x, stride)))
    return x.mean((2, 3)) @ weights["classifier.1.weight"].T + weights["classifier.1.bias"]


def resnet() -> Iterator[Row]:
    """From seeded weights, with batch norm as in training."""
    torch.manual_seed(0)
    config = transformers.ResNetConfig(
        layer_type="basic", hidden_sizes=[64, 128, 256, 512], num_labels=1000
    )
    peer: Any = transformers.ResNetForImageClassification(config)
    theirs = dict(peer.train().named_parameters())
    x, labels = RANDOM.normal(size=(8, 3, 224, 224)).astype("f4"), RANDOM.integers(0, 1000, 8)
    images, first = tenon.Ref(x), "resnet.embedder.embedder.convolution.weight"
    return _race(
        "ResNet-34 at batch 8",
        lambda weights: nn.cross_entropy(_resnet(weights, images), labels).mean(),
        {name: tenon.Ref(each.detach().numpy()) for name, each in theirs.items()},
        peer,
        lambda: peer(torch.from_numpy(x), labels=torch.from_numpy(labels)).loss,
        (first, theirs[first]),
    )


def minilm() -> Iterator[Row]:
    model = tenon.load(
        Path(os.environ["TENON_MODELS"], "minilm-export/model.onnx"), trainable=["*"]
    )
    peer = transformers.AutoModel.from_pretrained(
        "sentence-transformers/all-MiniLM-L6-v2", add_pooling_layer=False
    )
    inputs, first = sentences(8, 64), "embeddings.position_embeddings.weight"
    direction = RANDOM.normal(size=(8, 64, 384)).astype("f4")
    ours = {name: tenon.Ref(each) for name, each in inputs.items()}
    theirs = {name: torch.from_numpy(each) for name, each in inputs.items()}
    return _race(
        "MiniLM at 8×64",
        lambda given: (model(ours | given)["last_hidden_state"] * direction).sum(),
        model.parameters(),
        peer,
        lambda: (peer(**theirs).last_hidden_state * torch.from_numpy(direction)).sum(),
        (first, peer.embeddings.position_embeddings.weight),
    )


def _lora_step(is_ours: bool, precision: str) -> Callable[[], float]:
    folder = Path(
        snapshot_download("HuggingFaceTB/SmolLM2-135M", allow_patterns=["*.json", "*.safetensors"])
    )
    adapter, tokens = (
        example.new_adapter(folder),
        np.random.default_rng(0).integers(0, 5000, (4, 65)),
    )
    if is_ours:
        trainer = example.make_trainer(folder, adapter, False, backend="cpu", precision=precision)
        return lambda: float(trainer.run({"tokens": tokens, "rate": 1e-3})["loss"])
    with tempfile.TemporaryDirectory() as start:
        example.save_adapter(adapter, Path(start))
        base = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        peer = peft.PeftModel.from_pretrained(base, start, is_trainable=True)
    optimiser = torch.optim.AdamW([each for each in peer.parameters() if each.requires_grad], 1e-3)
    ids = torch.from_numpy(tokens)

    def loss() -> Any:
        logits = peer(ids[:, :-1], use_cache=False).logits
        return torch.nn.functional.cross_entropy(logits.flatten(0, 1), ids[:, 1:].flatten())

    def step() -> float:
        value = float(_backward(peer, loss, precision))
        optimiser.step()
        return value

    return step


def _lora_megabytes(is_ours: bool) -> float:
    """The growth of the peak, since both sides have imported both libraries."""
    before = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    step = _lora_step(is_ours, "f32")
    step(), step()
    return (resource.getrusage(resource.RUSAGE_SELF).ru_maxrss - before) / 1024


def lora() -> Iterator[Row]:
    title, peer = "A LoRA step of SmolLM2-135M at 4×64", "PyTorch with PEFT"
    with ProcessPoolExecutor(
        1, multiprocessing.get_context("spawn"), max_tasks_per_child=1
    ) as pool:
        ours, theirs = pool.map(_lora_megabytes, [True, False])
    yield Row(f"{title}, peak memory", ours, theirs, peer, unit="MB")
    for precision in PRECISIONS:
        steps = _lora_step(True, precision), _lora_step(False, precision)
        for _ in range(4):
            np.testing.assert_allclose(
                steps[0](), steps[1](), rtol=1e-3 if precision == "f32" else 2e-2
            )
        ours, theirs = interleaved(*steps)
        yield Row(f"{title}, {precision}", ours, theirs, peer)


if __name__ == "__main__":
    torch.set_num_threads(len(os.sched_getaffinity(0)))
    for row in {"resnet": resnet, "minilm": minilm, "lora": lora}[sys.argv[1]]():
        print(json.dumps(dataclasses.asdict(row)), flush=True)
