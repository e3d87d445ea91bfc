"""Tunes MiniLM's last layer so that the two tab-separated texts of each line lie close."""

import argparse
from pathlib import Path
from typing import Any

import tenon
import tenon.numpy as tnp
from embedding import MODEL, embed, tokenise

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("pairs", type=Path)
parser.add_argument("output", help="the ONNX file to write")
parser.add_argument("--epochs", type=int, default=10)
arguments = parser.parse_args()
pairs = [
    line.split("\t") for line in arguments.pairs.read_text("utf-8-sig").splitlines() if line.strip()
]
if len(pairs) < 2 or any(len(pair) != 2 for pair in pairs):
    parser.error("there must be two lines or more, each with one tab")

# The exporter numbered the matrices, and these are the last layer's two largest.
model = tenon.load(MODEL, trainable=["encoder.layer.5.*", "onnx::MatMul_86[34]"])
parameters = model.parameters()
optimiser = tenon.AdamW(parameters)


def loss(parameters: Any, left: Any, right: Any) -> Any:
    """Each left text must pick its own right text out of the batch."""
    scores = 20 * embed(model, left | parameters) @ embed(model, right | parameters).T
    return -tenon.nn.log_softmax(scores).diagonal().mean()


@tenon.jit
def step(left: Any, right: Any) -> Any:
    value, gradients = tenon.value_and_grad(loss)(parameters, left, right)
    optimiser.step(gradients, 3e-4)
    return value


batches = [
    [tokenise(list(side)) for side in zip(*pairs[i : i + 16], strict=True)]
    for i in range(0, len(pairs), 16)
]
for epoch in range(arguments.epochs):
    print(f"epoch {epoch + 1}: loss {tnp.stack([step(*batch) for batch in batches]).mean():.4f}")
model.save_onnx(parameters, arguments.output)
