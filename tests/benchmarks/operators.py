"""The sweep: every case of operator_cases.py beside ONNX Runtime, with the worst first."""

import os
import re
from collections.abc import Iterator
from typing import Any

import numpy as np
import tenon

from tests.benchmarks.models import THREADS, peer_session
from tests.benchmarks.operator_cases import FAMILIES, Case
from tests.benchmarks.timing import Row, briefly_interleaved
from tests.onnx.nodes import one_node


def _agree(ours: Any, theirs: Any) -> bool:
    """Bytes may round the other way."""
    if ours.shape != theirs.shape or ours.dtype != theirs.dtype:
        return False
    gap = np.abs(ours.astype(float) - theirs)
    if ours.dtype.kind == "f":
        return bool(np.linalg.norm(gap) <= 1e-3 * np.linalg.norm(theirs.astype(float)))
    return bool(gap.max(initial=0) <= (ours.dtype in (np.uint8, np.int8)))


def measure(case: Case) -> Row:
    model, feed = one_node(case.op, case.inputs, **{"opset": 21} | case.options)
    contents = model.SerializeToString()
    ours, peer = tenon.load_from_memory(contents, backend="cpu"), peer_session(contents)
    session = ours.session()
    runs = lambda: session.run(feed), lambda: peer.run(None, feed)
    if not all(map(_agree, map(np.asarray, runs[0]().values()), runs[1]())):
        raise AssertionError(f"{case.name}: the outputs differ")
    time, peer_time = briefly_interleaved(*runs, threads=THREADS)
    slow = sorted({each.operation for each in ours.fallbacks})
    return Row(case.name, time, peer_time, note=f"on reference: {' '.join(slow)}" if slow else "")


def cases() -> Iterator[Case]:
    """Those whose names match $TENON_OPERATORS, a regular expression, if it is set."""
    wanted = re.compile(os.environ.get("TENON_OPERATORS", ""))
    return (case for family in FAMILIES for case in family() if wanted.search(case.name))


def operators() -> list[Row]:
    return sorted(map(measure, cases()), key=lambda row: row.theirs / row.ours)
