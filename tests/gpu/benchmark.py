"""Writes model files from seeded weights, checks Tenon's outputs, and races it against PyTorch.

`--backend cpu --small` tries the script itself on a machine with no GPU.
"""

import argparse
import statistics
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import networks
import numpy as np
import tenon
import torch

USERS, STEPS = 32, 16
# How far outputs in bfloat16 may lie from those in float32, as a share of their norm.
TOLERANCE = 0.03


class Track:
    def __init__(self, arguments: argparse.Namespace, folder: Path) -> None:
        self.folder, self.rounds = folder, 1 if arguments.small else 9
        self.device = "cuda" if arguments.backend == "cuda" else "cpu"
        self.options: dict[str, Any] = {"backend": arguments.backend, "precision": "bf16"}
        if arguments.cudnn:
            self.options["backend_options"] = {"cudnn": "1"}

    def seconds(self, *contenders: Callable[[], Any]) -> list[float]:
        """The median time of each. They take turns, and each call is waited for."""

        def block(run: Callable[[], Any]) -> float:
            start = time.perf_counter()
            for _ in range(self.rounds):
                run()
                if self.device == "cuda":
                    torch.cuda.synchronize()
            return (time.perf_counter() - start) / self.rounds

        rounds = [[block(each) for each in contenders] for _ in range(1 + self.rounds)]
        return [statistics.median(side) for side in zip(*rounds[1:], strict=True)]


def row(*cells: str) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def milliseconds(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms"


def check(name: str, found: Any, expected: Any) -> None:
    error = np.linalg.norm(np.asarray(found) - np.asarray(expected)) / np.linalg.norm(expected)
    if not error < TOLERANCE:
        raise SystemExit(f"{name}: the outputs differ by {error:.1e} of their norm")


def race(track: Track, name: str, network: torch.nn.Module, x: torch.Tensor) -> None:
    """Inputs and outputs stay on the device."""
    path = networks.write_onnx(network.eval(), x, track.folder / "model.onnx")
    session = tenon.load(path, outputs_on_device=True, **track.options).session()
    network, x = network.to(track.device), x.to(track.device)
    check(name, session.run({"x": x})["y"], network(x).cpu())

    peer: Any = network.to(torch.bfloat16, memory_format=torch.channels_last)
    if track.device == "cuda":
        peer = torch.compile(peer, mode="reduce-overhead")
    narrow = x.to(torch.bfloat16, memory_format=torch.channels_last) if x.is_floating_point() else x
    ours, theirs = track.seconds(lambda: session.run({"x": x}), lambda: peer(narrow))
    row(name, milliseconds(ours), f"PyTorch {milliseconds(theirs)}", f"{theirs / ours:.2f}×")


def decode(track: Track, config: dict[str, Any]) -> None:
    folder = track.folder / "decoder"
    size = networks.write_decoder(config, folder)
    prompt, token = {"input_ids": np.arange(128)[None]}, {"input_ids": np.array([[7]])}
    first, oracle = (
        tenon.load(folder, **track.options).session(),
        tenon.load(folder, backend="cpu").session(),
    )
    for inputs in (prompt, token):
        check("the decoder", first.run(inputs)["logits"], oracle.run(inputs)["logits"])

    def steps_of(users: int) -> Callable[[], None]:
        sessions = [first.fork() for _ in range(users)]
        marks = [each.checkpoint() for each in sessions]

        def run() -> None:
            for _ in range(STEPS):
                tenon.run_batch(sessions, [token] * users)
            for session, mark in zip(sessions, marks, strict=True):
                session.rollback(mark)

        return run

    as_large = torch.ones(size // 4, device=track.device)
    alone, together, read = track.seconds(steps_of(1), steps_of(USERS), as_large.sum)
    alone, together = alone / STEPS, together / STEPS
    beside = f"Reading its weights {milliseconds(read)}"
    row("Decoder, a token", milliseconds(alone), beside, f"{read / alone:.0%}")
    rate, lone_rate = USERS / together, 1 / alone
    beside = f"One user {lone_rate:.0f} tokens/s"
    row(f"Decoder, {USERS} users", f"{rate:.0f} tokens/s", beside, f"{rate / lone_rate:.1f}×")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--backend", default="cuda")
    parser.add_argument("--cudnn", action="store_true", help="Let cuDNN take what it can")
    parser.add_argument("--small", action="store_true", help="Few layers and rounds")
    arguments = parser.parse_args()
    small = arguments.small
    torch.manual_seed(0)
    print(f"{arguments.backend}, PyTorch {torch.__version__}, bfloat16\n")
    print("| Work | Tenon | Beside | Ratio |\n|---|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder, torch.no_grad():
        track = Track(arguments, Path(folder))
        race(
            track,
            "Encoder, 8×128",
            networks.encoder(1 if small else 12),
            torch.randint(30522, (8, 128)),
        )
        images = torch.randn(1 if small else 32, 3, 224, 224)
        race(
            track,
            f"ResNet, batch {len(images)}",
            networks.resnet((1, 1) if small else (3, 4, 6, 3)),
            images,
        )
        cut = {"num_hidden_layers": 1, "vocab_size": 256, "intermediate_size": 256} if small else {}
        decode(track, networks.LLAMA_1B | cut)


if __name__ == "__main__":
    main()
