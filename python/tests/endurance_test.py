"""Memory stays flat over many runs and many shapes."""

import mmap
from pathlib import Path

import numpy as np
import tenon

PROGRAM = """tenon 1
fn main(x: f32[n, m], total: ref<f32>) -> (y: f32[n, n]) {
  total[...] += sum(x)
  softmax(x @ transpose(x), axis=1)
}"""


def resident_bytes():
    return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE


def test_a_million_steps_take_no_more_memory_than_the_first_thousand():
    session, inputs = tenon.load_from_memory(PROGRAM).session(), {"x": np.ones((1, 2), "f")}

    def run(thousands):
        for _ in range(thousands):
            mark = session.checkpoint()
            for _ in range(1000):
                session.run(inputs)
            session.release(mark)
        return resident_bytes()

    before = run(1)
    assert run(999) - before < 1 << 20
    assert float(session.state()["total"]) == 2e6


def test_ten_thousand_shapes_take_no_more_memory_than_the_largest():
    session, x = tenon.load_from_memory(PROGRAM).session(), np.ones((100, 100), "f")
    session.run({"x": x})
    before = resident_bytes()
    for rows, columns in np.ndindex(x.shape):
        assert session.run({"x": x[rows:, columns:]})["y"].shape == (100 - rows, 100 - rows)
    assert resident_bytes() - before < 2 << 20
