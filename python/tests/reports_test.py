"""Profiles, traces, fallbacks and memory."""

import itertools
import json
import warnings

import numpy as np
import pytest
import tenon

LAYERS = """tenon 1
fn main(x: f32[n, 64], history: ref<f32[?, 64]>) {
  wide = x @ full([64, 512], x[0, 0]) as "widen"
  append(history, x) as "remember"
  for row in x { wide = tanh(wide) as "squash" }
  nonzero(wide > 0) as "search"
}"""
X = {"x": np.ones((3, 64), "f")}


def row_named(rows, node, kind=None):
    (row,) = (each for each in rows if node in each.nodes and kind in (None, each.kind))
    return row


def test_a_profile_has_each_steps_names_shapes_backend_and_time():
    rows = tenon.load_from_memory(LAYERS, backend="reference").session().profile(X)
    product = row_named(rows, "widen", "matmul")
    assert (product.backend, product.operations, product.calls) == ("reference", ["matmul"], 1)
    assert (product.inputs, product.outputs) == (["f32[3, 64]", "f32[64, 512]"], ["f32[3, 512]"])
    assert row_named(rows, "squash").calls == 3
    assert row_named(rows, "remember").backend == "host"
    assert row_named(rows, "search", "nonzero").outputs == ["i64[1536]"]
    times = [row.seconds for row in rows]
    assert times == sorted(times, reverse=True) and times[-1] > 0


def test_a_profile_leaves_the_state_and_the_checkpoints_as_they_were():
    session = tenon.load_from_memory(LAYERS).session()
    empty = session.checkpoint()
    session.run(X)
    assert {"matmul", "tanh"} <= {name for row in session.profile(X) for name in row.operations}
    with pytest.raises(tenon.Error, match='input "x" must be'):
        session.profile({"x": np.ones(3, "f")})
    assert session.state()["history"].shape == (3, 64)
    session.rollback(empty)
    assert session.state()["history"].shape == (0, 64)


def test_a_profile_does_not_start_state_whose_sizes_the_first_run_decides():
    text = "tenon 1\nfn main(x: f32[n], total: ref<f32[n]>) { total[...] += x; total[...] }"
    session = tenon.load_from_memory(text).session()
    session.profile({"x": [1, 2]})
    assert session.run({"x": [1, 2, 3]})["output"].tolist() == [1, 2, 3]
    assert session.memory().log == 0


def test_a_trace_has_an_event_for_each_call_and_keeps_names_as_text(tmp_path):
    text = LAYERS.replace('"squash"', r'"a\"b\\c"')
    session = tenon.load_from_memory(text, backend="reference").session()
    rows = session.profile(X, trace=tmp_path / "trace.json")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert len(events) == sum(row.calls for row in rows)
    assert [event["name"] for event in events].count('tanh a"b\\c') == 3
    assert {event["ph"] for event in events} == {"X"}
    assert all(a["ts"] + a["dur"] <= b["ts"] + 1e-3 for a, b in itertools.pairwise(events))


def nine_axes(body):
    """`cpu` takes no more than eight."""
    return f'tenon 1\nfn main(x: f32[1, 1, 1, 1, 1, 1, 2, n, n]) {{ {body} as "head" }}'


def test_a_product_that_falls_back_is_listed_and_warned_of():
    with pytest.warns(UserWarning, match=r'(?s)matmul "head".*"reference".*cpu: .*8 axes'):
        model = tenon.load_from_memory(nine_axes("x @ x"), backend="cpu")
    (fallback,) = model.fallbacks
    assert (fallback.operation, fallback.node) == ("matmul", "head")
    assert fallback.type == "f32[1, 1, 1, 1, 1, 1, 2, n, n]" and "8 axes" in fallback.reason


def test_other_fallbacks_are_only_listed_and_what_was_asked_for_is_none():
    with warnings.catch_warnings(action="error"):
        assert [
            each.operation for each in tenon.load_from_memory(nine_axes("sin(x)")).fallbacks
        ] == ["sin"]
        assert tenon.load_from_memory(nine_axes("x @ x"), backend="reference").fallbacks == []
        assert tenon.load_from_memory("tenon 1\nfn main(x: f32[n, n]) { x @ x }").fallbacks == []


def test_memory_counts_the_state_and_what_a_checkpoint_holds():
    text = "tenon 1\nfn main(x: f32, all: ref<f32[1000]>) { all[...] = all[...] + x }"
    session = tenon.load_from_memory(text).session()
    session.run({"x": 1})
    assert (session.memory().state, session.memory().log) == (4000, 0)
    mark = session.checkpoint()
    session.run({"x": 1})
    assert 4000 <= session.memory().log < session.memory().total
    session.release(mark)
