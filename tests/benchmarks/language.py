"""Language models beside a native llama.cpp, on the same GGUF files. Both round activations."""

import contextlib
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tenon
from tenon.text import LanguageModel

from tests.benchmarks.timing import Row
from tests.language.serving import Server, served

MODELS = Path(os.environ["TENON_MODELS"])
PROGRAMS = Path(os.environ["TENON_LLAMA_CPP"], "build/bin")
THREADS = str(len(os.sched_getaffinity(0)))
FOLDERS = {"SmolLM2": "smollm2-gguf", "1B": "seeded-1b-gguf"}
KINDS = ("Q4_0", "Q8_0", "Q4_K_M")
ROUNDS, REPEATS, STEPS = 3, 5, 4
TOKENS = np.random.default_rng(0).integers(100, 40_000, (1, 2048))


def _peer_seconds(path: Path, *flags: Any) -> list[float]:
    """For each of the tests that the flags ask for, its best repeat."""
    command = [
        f"{PROGRAMS}/llama-bench",
        "-m",
        str(path),
        "-t",
        THREADS,
        "-o",
        "json",
        *map(str, flags),
    ]
    tests = json.loads(subprocess.run(command, check=True, capture_output=True).stdout)
    return [min(test["samples_ns"]) / 1e9 for test in tests]


def _own_seconds(session: tenon.Session, pieces: list[Any], repeats: int) -> float:
    mark, times = session.checkpoint(), []
    for _ in range(repeats):
        start = time.perf_counter()
        for piece in pieces:
            session.run({"input_ids": piece})
        times.append(time.perf_counter() - start)
        session.rollback(mark)
    return min(times)


def _speeds(name: str, kind: str) -> Iterator[Row]:
    path = MODELS / FOLDERS[name] / f"{kind}.gguf"
    model = tenon.load(path, backend="cpu", precision="int8")
    sessions = {context: model.session() for context in (16, 2048)}
    for context, session in sessions.items():
        for piece in np.split(TOKENS[:, :context], max(1, context // 512), axis=1):
            session.run({"input_ids": piece})
    steps = np.split(TOKENS[:, :STEPS], STEPS, axis=1)
    ours, theirs = [], []
    for _ in range(ROUNDS):
        prompt = _peer_seconds(path, "-p", 512, "-n", 0, "-r", 2, "--no-warmup")
        tokens = _peer_seconds(path, "-p", 0, "-n", STEPS, "-d", "16,2048", "-r", REPEATS)
        theirs.append(prompt + tokens)
        prompt = [_own_seconds(model.session(), [TOKENS[:, :512]], 2)]
        ours.append(prompt + [_own_seconds(each, steps, REPEATS) for each in sessions.values()])
    best, peer_best = np.min(ours, axis=0), np.min(theirs, axis=0)
    yield Row(f"{name} {kind}, a prompt of 512", best[0], peer_best[0], "llama.cpp")
    for i, (context, session) in enumerate(sessions.items(), 1):
        cache = sum(np.asarray(each).nbytes for each in session.state().values())
        work = f"{name} {kind}, a token at context {context}"
        read = path.stat().st_size + cache
        yield Row(work, best[i] / STEPS, peer_best[i] / STEPS, "llama.cpp", bytes_read=read)


def smollm2_gguf() -> Iterator[Row]:
    for kind in KINDS:
        yield from _speeds("SmolLM2", kind)


def billion_gguf() -> Iterator[Row]:
    for kind in KINDS:
        yield from _speeds("1B", kind)


def _peak_megabytes(*command: Any) -> float:
    quiet = subprocess.DEVNULL
    process = subprocess.Popen(list(map(str, command)), stdout=quiet, stderr=quiet)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0, command
    return usage.ru_maxrss / 1024


def gguf_memory() -> Iterator[Row]:
    """Of each one's benchmark program, as it loads the file and reads a prompt of 512."""
    own_program = Path(tenon.__file__).parent / "bin/tenon"
    for name, folder in FOLDERS.items():
        for kind in KINDS:
            path = MODELS / folder / f"{kind}.gguf"
            ours = _peak_megabytes(
                own_program,
                "bench",
                path,
                "--precision",
                "int8",
                "--dim",
                "sequence=512",
                "--seconds",
                0.01,
            )
            theirs = _peak_megabytes(
                PROGRAMS / "llama-bench",
                "-m",
                path,
                "-t",
                THREADS,
                "-p",
                512,
                "-n",
                0,
                "-r",
                1,
                "--no-warmup",
            )
            yield Row(f"{name} {kind}, peak memory", ours, theirs, "llama.cpp", unit="MB")


def _perplexity(path: Path, text: str) -> float:
    """As llama-perplexity defines it: over the second half of each whole run of 512 tokens."""
    model = LanguageModel(path, backend="cpu")
    tokens, losses = np.array([model.complete(text).prompt_tokens]), []
    for first in range(0, tokens.size - 511, 512):
        session = model.model.session()
        session.run({"input_ids": tokens[:, first : first + 256]})
        for at in range(first + 256, first + 511):
            logits = session.run({"input_ids": tokens[:, at : at + 1]})["logits"]
            losses.append(-np.asarray(tenon.nn.log_softmax(logits))[0, tokens[0, at + 1]])
    return float(np.exp(np.mean(losses)))


def gguf_perplexity() -> Iterator[Row]:
    text = " ".join(Path("LICENSE").read_text().split())
    for kind in KINDS:
        path = MODELS / FOLDERS["SmolLM2"] / f"{kind}.gguf"
        command = [
            f"{PROGRAMS}/llama-perplexity",
            "-m",
            str(path),
            "-t",
            THREADS,
            "-c",
            "512",
            "-p",
            text,
        ]
        printed = subprocess.run(command, check=True, capture_output=True, text=True)
        theirs = float(re.findall(r"PPL = ([\d.]+)", printed.stdout + printed.stderr)[0])
        yield Row(
            f"SmolLM2 {kind}, perplexity", _perplexity(path, text), theirs, "llama.cpp", unit=""
        )


@contextlib.contextmanager
def _llama_server(path: Path) -> Iterator[Server]:
    with socket.create_server(("127.0.0.1", 0)) as reserved:
        port = reserved.getsockname()[1]
    flags = f"--host 127.0.0.1 --port {port} -t {THREADS} -np 8 -c 8192".split()
    command = [str(PROGRAMS / "llama-server"), "-m", str(path), *flags]
    with subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL, text=True
    ) as process:
        try:
            while not _is_healthy(port):
                assert process.poll() is None, "llama-server has ended"
                time.sleep(0.2)
            yield Server(port, process)
        finally:
            process.terminate()


def _is_healthy(port: int) -> bool:
    with (
        contextlib.suppress(OSError),
        contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection,
    ):
        connection.request("GET", "/health")
        return connection.getresponse().status == 200
    return False


def _ask(server: Server, system: str, question: str) -> tuple[float, int]:
    """The seconds to the first text, and the tokens written."""
    body = {
        "messages": [{"role": "system", "content": system}, {"role": "user", "content": question}],
        "max_tokens": 64,
        "ignore_eos": True,
        "temperature": 0,
        "stream": True,
        "stream_options": {"include_usage": True},
    }
    start, first, written = time.perf_counter(), None, 0
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", server.port)) as connection:
        connection.request(
            "POST", "/v1/chat/completions", json.dumps(body), {"Content-Type": "application/json"}
        )
        for line in connection.getresponse():
            event = json.loads(line[6:]) if line.startswith(b"data: {") else {}
            if first is None and any(
                each["delta"].get("content") for each in event.get("choices", ())
            ):
                first = time.perf_counter() - start
            written = (event.get("usage") or {}).get("completion_tokens", written)
    assert first is not None and written == body["max_tokens"]
    return first, written


def _eight_clients(server: Server, round: int) -> tuple[float, float]:
    """The seconds for each token, and the median to a first one. Each client asks twice."""
    system = f"{round} " + " ".join(Path("LICENSE").read_text().split()[:398])  # 500 tokens.

    def client(number: int) -> list[tuple[float, int]]:
        return [_ask(server, system, f"{number}{turn}: what does it say?") for turn in range(2)]

    start = time.perf_counter()
    with ThreadPoolExecutor(8) as pool:
        firsts, counts = zip(*sum(pool.map(client, range(8)), []), strict=True)
    return (time.perf_counter() - start) / sum(counts), statistics.median(firsts)


def gguf_server() -> Iterator[Row]:
    path = MODELS / FOLDERS["SmolLM2"] / "Q4_0.gguf"
    with served(path, "--backend", "cpu") as ours, _llama_server(path) as theirs:
        rounds = [
            [_eight_clients(each, round) for each in (ours, theirs)] for round in range(ROUNDS)
        ]
        peaks = [each.megabytes("VmHWM") for each in (ours, theirs)]
    own, peer = np.median(rounds, axis=0)
    yield Row("SmolLM2 Q4_0, eight clients, a token", own[0], peer[0], "llama-server")
    yield Row("SmolLM2 Q4_0, eight clients, a first token", own[1], peer[1], "llama-server")
    yield Row(
        "SmolLM2 Q4_0, eight clients, peak memory", peaks[0], peaks[1], "llama-server", unit="MB"
    )
