"""Training beside PyTorch, which has an environment of its own: see with_pytorch.py."""

import json
import os
import subprocess
from collections.abc import Iterator

from tests.benchmarks.timing import Row


def _rows(name: str) -> Iterator[Row]:
    command = [
        f"{os.environ['TENON_EXPORTER']}/bin/python",
        "-m",
        "tests.benchmarks.with_pytorch",
        name,
    ]
    environment = os.environ | {"PYTHONPATH": f"{os.environ['PYTHONPATH']}:examples/python"}
    for line in subprocess.check_output(command, env=environment).splitlines():
        yield Row(**json.loads(line))


def resnet_gradients() -> Iterator[Row]:
    return _rows("resnet")


def minilm_gradients() -> Iterator[Row]:
    return _rows("minilm")


def lora() -> Iterator[Row]:
    return _rows("lora")
