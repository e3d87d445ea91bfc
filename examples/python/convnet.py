"""Trains a small convolutional network from nothing, on scikit-learn's handwritten digits."""

import argparse
import math
from typing import Any

import tenon
import tenon.numpy as tnp
from sklearn.datasets import load_digits
from tenon import nn, random

BATCH, HELD_OUT = 64, 297
SHAPES = {"first": (32, 1, 3, 3), "second": (64, 32, 3, 3), "last": (10, 64 * 4 * 4)}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--epochs", type=int, default=15)
parser.add_argument("--precision", default="f32", help="f32 or bf16")
arguments = parser.parse_args()

digits = load_digits()
images, labels = tnp.asarray(digits.images[:, None] / 16, "float32"), tnp.asarray(digits.target)
first_key, key = random.split(random.key(0))
weights = {
    name: tenon.Ref(random.normal(own, shape) * math.sqrt(2 / math.prod(shape[1:])))
    for (name, shape), own in zip(SHAPES.items(), random.split(first_key, 3), strict=True)
}
optimiser = tenon.AdamW(weights)


def features(weights: Any, x: Any) -> Any:
    x = nn.relu(nn.group_norm(nn.conv(x, weights["first"], padding="same"), groups=4))
    x = nn.max_pool(nn.relu(nn.conv(x, weights["second"], padding="same")), 2)
    return x.reshape(x.shape[0], -1)


def loss(weights: Any, key: Any, rows: Any) -> Any:
    hidden = nn.dropout(key, features(weights, images[rows]), 0.3)
    return nn.cross_entropy(hidden @ weights["last"].T, labels[rows]).mean()


@tenon.jit(precision=arguments.precision)
def train_for_an_epoch(key: Any) -> Any:
    def step(count: Any, rows: Any) -> Any:
        value, gradients = tenon.value_and_grad(loss)(weights, random.fold_in(key, count), rows)
        optimiser.step(gradients, 3e-3)
        return count + 1, value

    order = HELD_OUT + random.permutation(key, len(labels) - HELD_OUT)
    return tenon.scan(step, 0, order[: len(order) // BATCH * BATCH].reshape(-1, BATCH))[1].mean()


@tenon.jit
def accuracy() -> Any:
    scores = features(weights, images[:HELD_OUT]) @ weights["last"].T
    return (scores.argmax(1) == labels[:HELD_OUT]).mean()


for epoch, own in enumerate(random.split(key, arguments.epochs), 1):
    print(f"epoch {epoch}: loss {train_for_an_epoch(own):.4f}, accuracy {accuracy():.3f}")
