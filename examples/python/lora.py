"""Teaches a language model a text, through a LoRA adapter that `tenon.load` and PEFT can apply."""

import argparse
import json
import math
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import tenon
from huggingface_hub import snapshot_download
from safetensors import safe_open
from safetensors.numpy import save_file
from tenon import nn, random
from tokenizers import Tokenizer
from tqdm import tqdm

RANK, TARGETS = 8, ["q_proj", "v_proj"]
# A loss that is this many times the last one shows that the step between them did harm.
SPIKE = 1.5


def new_adapter(model: Path) -> dict[str, Any]:
    """Each target's weight gains B @ A. B starts as zeros, so the model starts as it was."""
    tensors = {}
    with safe_open(model / "model.safetensors", "numpy") as file:
        layers = [name.removesuffix(".weight") for name in sorted(file.keys())]
        for i, layer in enumerate(each for each in layers if each.endswith(tuple(TARGETS))):
            outputs, inputs = file.get_slice(f"{layer}.weight").get_shape()
            shares = random.uniform(random.key(i), (RANK, inputs), low=-1, high=1)
            tensors[f"base_model.model.{layer}.lora_A.weight"] = shares / math.sqrt(inputs)
            tensors[f"base_model.model.{layer}.lora_B.weight"] = np.zeros((outputs, RANK), "f4")
    return tensors


def save_adapter(tensors: dict[str, Any], folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    save_file(
        {name: np.asarray(x) for name, x in tensors.items()}, folder / "adapter_model.safetensors"
    )
    settings = {"peft_type": "LORA", "task_type": "CAUSAL_LM", "r": RANK, "lora_alpha": 2 * RANK}
    (folder / "adapter_config.json").write_text(json.dumps(settings | {"target_modules": TARGETS}))


def make_trainer(
    folder: Path, adapter: dict[str, Any], has_mpi: bool, **options: Any
) -> tenon.Session:
    """A session whose state is the adapter and the optimiser, and whose run is one step."""
    with tempfile.TemporaryDirectory() as start:
        save_adapter(adapter, Path(start))
        model = tenon.load(folder, adapter=start, trainable=["*.lora_*"], **options)
    parameters = model.parameters()
    optimiser = tenon.AdamW(parameters)

    def loss(parameters: Any, tokens: Any) -> Any:
        logits = model({"input_ids": tokens[:, :-1]} | parameters)["logits"]
        return nn.cross_entropy(logits, tokens[:, 1:]).mean()

    def step(tokens: Any, rate: Any) -> Any:
        value, gradients = tenon.value_and_grad(loss)(parameters, tokens)
        if has_mpi:
            ranks = tenon.axis_size("mpi")
            value, gradients = tenon.axis_sum((value, gradients), "mpi")
            value, gradients = value / ranks, {name: x / ranks for name, x in gradients.items()}
        optimiser.step(gradients, rate)
        return {"loss": value}

    return tenon.trace(step, {"tokens": "i64[batch, length]", "rate": "f32"}, **options).session()


def draw_batches(tokens: Any, steps: int, batch: int, length: int) -> Any:
    starts = np.asarray(random.randint(random.key(0), (steps, batch, 1), 0, len(tokens) - length))
    return np.asarray(tokens)[starts + np.arange(length + 1)]


def train(trainer: tenon.Session, batches: Any, rate: float, progress: tqdm) -> None:
    """A step shows its harm only in the next one's loss, so that goes back by two."""
    last: tuple[tenon.Checkpoint, float] | None = None
    for number, tokens in enumerate(batches, 1):
        mark = trainer.checkpoint()
        loss = float(trainer.run({"tokens": tokens, "rate": rate})["loss"])
        if last and not loss < SPIKE * last[1]:
            trainer.rollback(last[0])
            last, rate = None, rate / 4
            report = f"loss {loss:.4f}, so step {number - 1} is undone and the rate is {rate:g}"
        else:
            last, report = (mark, loss), f"loss {loss:.4f}"
        if not progress.disable:
            progress.write(f"step {number}: {report}")
        progress.update()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("output", type=Path, help="the adapter's folder")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M", help="a name or a folder")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch", type=int, default=4, help="over all the ranks")
    parser.add_argument("--length", type=int, default=64)
    parser.add_argument("--rate", type=float, default=1e-3)
    parser.add_argument("--precision", default="f32", help="f32 or bf16")
    parser.add_argument("--mpi", action="store_true", help="share each batch among mpirun's ranks")
    given = parser.parse_args()

    folder = Path(given.model)
    if not folder.is_dir():
        folder = Path(snapshot_download(given.model, allow_patterns=["*.json", "*.safetensors"]))
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json")).compile()
    tokens = list(tokenizer.encode(given.text.read_text("utf-8-sig")).ids)
    if len(tokens) <= given.length:
        parser.error(f"the text must have more than {given.length} tokens")
    rank, ranks = (
        (int(tenon.axis_index("mpi")), int(tenon.axis_size("mpi"))) if given.mpi else (0, 1)
    )
    if given.batch % ranks:
        parser.error(f"a batch must divide among the {ranks} ranks")

    adapter = new_adapter(folder)
    trainer = make_trainer(folder, adapter, given.mpi, precision=given.precision)
    batches = draw_batches(tokens, given.steps, given.batch, given.length)[:, rank::ranks]
    with tqdm(total=given.steps, unit="step", disable=rank > 0) as progress:
        train(trainer, batches, given.rate, progress)
    if rank == 0:
        state = trainer.state()
        save_adapter({name: state[name] for name in adapter}, given.output)


if __name__ == "__main__":
    main()
