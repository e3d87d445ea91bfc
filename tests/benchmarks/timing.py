"""Times contenders in turn, so that a drift of the machine reaches all alike."""

import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

ROUNDS = 7
BLOCK_SECONDS = 0.2
# Long enough for the last contender's threads to stop spinning.
PAUSE_SECONDS = 0.1

Run = Callable[[], Any]


@dataclass
class Row:
    """One comparison. Times are seconds, unless `unit` says otherwise."""

    name: str
    ours: float
    theirs: float
    peer: str = "ONNX Runtime"
    operations: float = 0  # Floating-point ones, if they bound the work.
    bytes_read: float = 0  # From memory, if they do.
    unit: str = "s"
    note: str = ""


def _times(run: Run, seconds: float, clock: Callable[[], float]) -> list[float]:
    run()
    times: list[float] = []
    end = time.perf_counter() + seconds
    while len(times) < 2 or time.perf_counter() < end:
        start = clock()
        run()
        times.append(clock() - start)
    return times


def _block(run: Run) -> float:
    time.sleep(PAUSE_SECONDS)
    return statistics.median(_times(run, BLOCK_SECONDS, time.perf_counter))


def interleaved(*runs: Run) -> list[float]:
    """For each, the median over rounds of its median in a block."""
    rounds = [[_block(run) for run in runs] for _ in range(ROUNDS)]
    return [statistics.median(times) for times in zip(*rounds, strict=True)]


def briefly_interleaved(*runs: Run, threads: int) -> list[float]:
    """For each, its least time in three short blocks, which suits hundreds of pieces of work.

    On one thread that is processor time, which other work on the machine disturbs less.
    """
    clock = time.process_time if threads == 1 else time.perf_counter

    def least(run: Run) -> float:
        if threads > 1:
            time.sleep(PAUSE_SECONDS)
        return min(_times(run, BLOCK_SECONDS / 25, clock))

    rounds = [[least(run) for run in runs] for _ in range(3)]
    return [min(times) for times in zip(*rounds, strict=True)]
