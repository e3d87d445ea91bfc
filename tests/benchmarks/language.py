"""Language models beside a native llama.cpp, on the same GGUF files. Both round activations."""

import contextlib
import ctypes
import functools
import http.client
import json
import os
import re
import socket
import statistics
import subprocess
import tempfile
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import tenon
from tenon.text import LanguageModel

from tests.benchmarks.timing import PAUSE_SECONDS, Row
from tests.language.serving import Server, served

MODELS = Path(os.environ["TENON_MODELS"])
PROGRAMS = Path(os.environ["TENON_LLAMA_CPP"], "build/bin")
THREADS = str(len(os.sched_getaffinity(0)))
FOLDERS = {"SmolLM2": "smollm2-gguf", "1B": "seeded-1b-gguf"}
KINDS = ("Q4_0", "Q8_0", "Q4_K_M")
ROUNDS = 3
TOKENS = np.random.default_rng(0).integers(100, 40_000, 2049, np.int32)
# On one thread, this leaves out the time that other processes take.
CLOCK = time.process_time if THREADS == "1" else time.perf_counter


@functools.cache
def _peer_library() -> ctypes.CDLL:
    tree = PROGRAMS.parent.parent
    with tempfile.NamedTemporaryFile(suffix=".so") as built:
        command = ["g++", "-shared", "-fPIC", "-w", str(Path(__file__).with_name("llama_peer.cc"))]
        command += [f"-I{tree}/include", f"-I{tree}/ggml/include", f"-L{PROGRAMS}", "-lllama"]
        subprocess.run([*command, f"-Wl,-rpath,{PROGRAMS}", "-o", built.name], check=True)
        library = ctypes.CDLL(built.name)
    library.peer_open.restype = ctypes.c_void_p
    library.peer_run.restype = ctypes.POINTER(ctypes.c_float)
    return library


class _Contenders:
    """Each reads TOKENS[start:end] after the first `start`, and gives the last logits."""

    def __init__(self, path: Path) -> None:
        self.session = tenon.load(path, backend="cpu", precision="int8").session()
        self.peer = ctypes.c_void_p(_peer_library().peer_open(bytes(path), int(THREADS), 2304))

    def ours(self, start: int, end: int) -> Any:
        if start == 0:
            self.session.reset()
        else:
            self.session.truncate(start)
        return self.session.run({"input_ids": TOKENS[None, start:end].astype(np.int64)})["logits"]

    def theirs(self, start: int, end: int) -> Any:
        return _peer_library().peer_run(self.peer, start, TOKENS[start:].ctypes, end - start)

    def best_seconds(self, start: int, end: int, repeats: int) -> tuple[float, float]:
        """They take turns, a few repeats at a time."""
        times: tuple[list[float], list[float]] = [], []
        for _ in range(ROUNDS):
            for run, own in zip((self.ours, self.theirs), times, strict=True):
                time.sleep(PAUSE_SECONDS)
                for _ in range(repeats):
                    began = CLOCK()
                    run(start, end)
                    own.append(CLOCK() - began)
        return min(times[0]), min(times[1])

    def check(self, start: int, end: int) -> None:
        got = np.asarray(self.ours(start, end))[0]
        want = np.ctypeslib.as_array(self.theirs(start, end), got.shape)
        assert np.corrcoef(got, want)[0, 1] > 0.99


def _speeds(name: str, kind: str) -> Iterator[Row]:
    path = MODELS / FOLDERS[name] / f"{kind}.gguf"
    both = _Contenders(path)
    yield Row(f"{name} {kind}, a prompt of 512", *both.best_seconds(0, 512, 1), "llama.cpp")
    for start in range(512, 2048, 512):
        both.check(start, start + 512)
    for context in (2048, 16):
        ours, theirs = both.best_seconds(context, context + 1, 8)
        cache = sum(np.asarray(each).nbytes for each in both.session.state().values())
        work = f"{name} {kind}, a token at context {context}"
        yield Row(work, ours, theirs, "llama.cpp", bytes_read=path.stat().st_size + cache)
    _peer_library().peer_close(both.peer)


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
    system = f"{round} " + " ".join(Path("LICENSE").read_text().split()[:378])  # 500 tokens.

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
