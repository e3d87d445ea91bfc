"""The models of tests/models/export_zoo.sh, beside ONNX Runtime and OpenVINO in float32."""

import statistics
from collections.abc import Iterator

import numpy as np

from tests.benchmarks.models import MODELS, THREADS, require_close
from tests.benchmarks.narrow import on_onnxruntime, on_openvino, on_tenon
from tests.benchmarks.timing import Row, briefly_interleaved


def zoo() -> Iterator[Row]:
    times = []
    for path in sorted(MODELS.glob("zoo/*/model.onnx")):
        name, inputs = path.parent.name, dict(np.load(path.with_name("inputs.npz")))
        runs = [on_tenon(path, inputs, "f32"), on_onnxruntime(path, inputs)]
        if name.endswith("_quantised"):  # It stays out of the means. The zoo's test checks it.
            ours, theirs = briefly_interleaved(*runs, threads=THREADS)
            yield Row(name, ours, theirs)
            continue
        runs.append(on_openvino(path, inputs, "f32"))
        require_close(runs[0](), runs[1](), 1e-4)
        ours, theirs, other = briefly_interleaved(*runs, threads=THREADS)
        times.append((ours, theirs, other))
        yield Row(name, ours, theirs, note=f"OpenVINO {other / ours:.2f}×")
    ours, theirs, other = map(statistics.geometric_mean, zip(*times, strict=True))
    yield Row("The zoo's geometric mean", ours, theirs, note=f"OpenVINO {other / ours:.2f}×")
