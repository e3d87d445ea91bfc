"""Continues each line that you type. The line "undo" takes back the last one."""

import argparse
import sys
from pathlib import Path

import numpy as np
import tenon
from tokenizers import Tokenizer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument(
    "folder", type=Path, help="from `optimum-cli export onnx --model distilbert/distilgpt2 FOLDER`"
)
parser.add_argument("--tokens", type=int, default=20, help="how many to add after each line")
arguments = parser.parse_args()

tokenizer = Tokenizer.from_file(str(arguments.folder / "tokenizer.json")).compile()
session = tenon.load(arguments.folder / "model.onnx", state="auto").session()
text: list[int] = []
marks: list[tuple[tenon.Checkpoint, int]] = []


def read(tokens: list[int]) -> int:
    """Adds tokens to the text, and returns the likeliest next one."""
    positions = list(range(len(text), len(text) + len(tokens)))
    text.extend(tokens)
    outputs = session.run(
        {"input_ids": [tokens], "position_ids": [positions], "attention_mask": [[1] * len(text)]}
    )
    return int(np.asarray(outputs["logits"])[0, -1].argmax())


for line in filter(None, map(str.rstrip, sys.stdin)):
    if line != "undo":
        marks.append((session.checkpoint(), len(text)))
        token = read(list(tokenizer.encode(" " * bool(text) + line).ids))
        for _ in range(arguments.tokens):
            token = read([token])
    elif marks:
        mark, length = marks.pop()
        session.rollback(mark)
        del text[length:]
    print(repr(tokenizer.decode(text)), flush=True)
