"""Runs Tenon beside its peers on the CPU, checks the outputs, and prints the ratios."""

import argparse
import json
import multiprocessing
import os
import subprocess
from concurrent.futures import ProcessPoolExecutor
from importlib import import_module
from pathlib import Path

from tests.benchmarks import report
from tests.benchmarks.timing import Row

WORK = {
    "models": "minilm new_shapes resnet vit whisper piper gpt2 first_token split_model",
    "narrow": "bfloat16 float16_files static_int8 dynamic_int8 four_bits float64_product "
    "embedding_cost",
    "state": "chat_batch silero_streams fork long_context beams",
    "language": "smollm2_gguf billion_gguf gguf_memory gguf_perplexity gguf_server",
    "kernels": "narrow_kernels",
    "programs": "elementwise loop one_add tiny_call first_call adam long_programs large_models",
    "training": "resnet_gradients minilm_gradients lora",
    "gradients": "gradients",
    "operators": "operators",
    "zoo": "zoo",
}
# These have hundreds of rows between them, so they run only when named.
LONG_WORK = {"gradients", "operators", "zoo"}
MODULES = {name: module for module, names in WORK.items() for name in names.split()}


def rows_of(name: str) -> list[Row]:
    return list(getattr(import_module(f"tests.benchmarks.{MODULES[name]}"), name)())


def measure(names: list[str], threads: int) -> tuple[dict[str, float], list[Row]]:
    """Each piece of work gets a new process, whose libraries all see only the allowed CPUs."""
    limits = json.loads(
        subprocess.run("tests/benchmarks/limits", check=True, stdout=subprocess.PIPE).stdout
    )
    print(report.heading(threads, limits))
    rows = []
    for name in names:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            for row in pool.submit(rows_of, name).result():
                rows.append(row)
                print(report.line(row, limits), flush=True)
    return limits, rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"some of: {' '.join(MODULES)}")
    parser.add_argument("--threads", type=int, action="append", help="by default, 1 and 2")
    parser.add_argument("--chart", type=Path, help="draw the ratios in this file")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - MODULES.keys():
        parser.error(f"there is no work named {', '.join(sorted(unknown))}")
    names = arguments.names or [name for name in MODULES if name not in LONG_WORK]
    cpus, results = sorted(os.sched_getaffinity(0)), {}
    for threads in arguments.threads or (1, 2):
        os.sched_setaffinity(0, cpus[:threads])
        results[threads] = measure(names, threads)
    if arguments.chart:
        report.draw(results, os.environ.get("BUILD_WORKING_DIRECTORY", ".") / arguments.chart)


if __name__ == "__main__":
    main()
