"""Memory stays flat over many runs and many shapes, comes back, and keeps to its budget."""

import mmap
from pathlib import Path

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp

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


def test_the_memory_of_one_large_input_comes_back_by_itself():
    session = tenon.trace(
        lambda x: tenon.nn.softmax(tenon.nn.softmax(x).T), {"x": "f32[n, 1000]"}
    ).session()
    before = resident_bytes()
    session.run({"x": np.ones((20_000, 1000), "f")})
    assert resident_bytes() - before > 80e6
    for _ in range(256):
        session.run({"x": np.ones((1, 1000), "f")})
    assert resident_bytes() - before < 10e6


def test_eager_calls_keep_no_large_buffer():
    x = np.ones((10_000, 1000), "f")
    before = resident_bytes()
    for function in (tnp.exp, tnp.sin, tnp.var) * 2:
        function(x)
    assert resident_bytes() - before < 20e6


def test_dropped_models_leave_their_threads_to_the_next():
    def cycle(count):
        for _ in range(count):
            tenon.load_from_memory(PROGRAM, threads=2).session().run({"x": np.ones((64, 256), "f")})
        return resident_bytes()

    before = cycle(50)
    assert cycle(500) - before < 2 << 20


@pytest.mark.parametrize(
    ("function", "dtype", "x"),
    [
        (tnp.sum, "f32", np.broadcast_to(np.float32(1), 10**6)),
        (tnp.sum, "f32", np.ones(10**6)),
        (tnp.argmax, "i8", np.ones(10**6, "b")),
        (lambda x: x @ x, "i8", np.ones(10**6, "b")),
        (tnp.argsort, "f32", np.ones(10**5, "f")),
    ],
    ids=["strided", "converted", "a line", "factors", "an order"],
)
def test_the_budget_counts_copies_of_inputs_and_scratch_memory(function, dtype, x):
    def run(budget):
        model = tenon.trace(
            function, {"x": f"{dtype}[n]"}, backend="reference", memory_budget=budget
        )
        model.session().run({"x": x})

    run(20 << 20)
    with pytest.raises(MemoryError, match="budget"):
        run(1 << 20)
