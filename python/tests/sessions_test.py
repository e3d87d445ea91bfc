"""Models, sessions and saved state."""

import os
import signal
import threading
import time

import numpy as np
import onnx.parser
import pytest
import safetensors.numpy
import tenon
import tenon.numpy as tnp

DECODER = onnx.parser.parse_model("""<ir_version: 10, opset_import: ["": 21]>
    decoder (float[batch, new] x, float[batch, past] past_kv) => (float[batch] total, float[batch, all] present_kv)
        <int64[1] axis = {1}> {
        present_kv = Concat <axis = 1> (past_kv, x)
        total = ReduceSum <keepdims = 0> (present_kv, axis) }""").SerializeToString()
SPIN = "tenon 1\nfn main(n: i64, count: ref<i64>) { i = 0; while i != n { i += 1; count[...] += 1 }; i }"


@pytest.fixture(scope="module")
def decoder():
    return tenon.load_from_memory(DECODER, state={"past_kv": "present_kv"})


def feed(session, *values):
    return session.run({"x": [values]})["total"].item()


def test_state_leaves_the_signature(decoder):
    ports = [
        [port.type for port in ports] for ports in (decoder.inputs, decoder.outputs, decoder.state)
    ]
    assert ports == [["f32[batch, new]"], ["f32[batch]"], ["f32[batch, ?]"]]


def test_checkpoints_nest_and_forks_go_their_own_way(decoder):
    session = decoder.session()
    feed(session, 1)
    outer = session.checkpoint()
    feed(session, 10, 20)
    inner, twin = session.checkpoint(), session.fork()
    for _ in range(2):
        session.rollback(outer)
        assert feed(session, 100) == 101
    assert feed(twin, 100) == 131
    for owner, mark in [(session, inner), (twin, outer)]:
        with pytest.raises(tenon.StateError):
            owner.rollback(mark)
    session.reset()
    assert feed(session, 5) == 5


def test_saved_state_resumes_and_is_refused_by_another_model(decoder, tmp_path):
    path, session = tmp_path / "état 1.safetensors", decoder.session()
    session.save(path)
    assert feed(decoder.session(path), 2) == 2
    feed(session, 1, 2)
    session.save(path)
    assert feed(decoder.session(path), 4) == 7
    assert safetensors.numpy.load_file(path)["past_kv"].tolist() == [[1, 2]]
    with pytest.raises(tenon.StateError, match='lacks the state "count"'):
        tenon.load_from_memory(SPIN).session(path)
    for metadata, message in [
        ({}, "no session saved"),
        ({"tenon.state": "2"}, "version 2"),
        ({"tenon.state": "1"}, "must be f32"),
    ]:
        safetensors.numpy.save_file({"past_kv": np.zeros(3)}, path, metadata)
        with pytest.raises(tenon.StateError, match=message):
            decoder.session(path)


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({}, 'input "x" is missing'),
        ({"y": [[1]]}, 'no input "y"; its inputs are "x"'),
        ({"x": [[1]], "past_kv": [[1]]}, "is state"),
        ({"x": np.ones((1, 1), np.int64)}, 'input "x" must be float32, but is int64'),
        ({"x": np.ones(3)}, r"must be f32\[batch, new\], not f32\[3\]"),
        ({"x": [[1], [2]]}, "reset the session"),
        ({"x": [[1], []]}, "not an array"),
        ({"x": np.array([["a"]])}, "not supported"),
    ],
)
def test_a_bad_input_names_the_cause_and_changes_nothing(decoder, inputs, message):
    session = decoder.session()
    feed(session, 1)
    with pytest.raises(tenon.Error, match=message):
        session.run(inputs)
    assert feed(session, 2) == 3


def test_a_bad_option_is_named():
    for options, message in [
        ({"thread": 2}, "thread: there is no such option"),
        ({"precision": "f8"}, "f8"),
        ({"backend": "tpu"}, "tpu"),
    ]:
        with pytest.raises(tenon.Error, match=message):
            tenon.load_from_memory(DECODER, **options)


def test_a_run_stops_at_its_timeout_or_when_cancelled_and_changes_nothing():
    session = tenon.load_from_memory(SPIN, timeout=0.05).session()
    with pytest.raises(TimeoutError):
        session.run({"n": -1})
    assert session.state()["count"].item() == 0

    session, failures = tenon.load_from_memory(SPIN).session(), []
    runner = threading.Thread(
        target=lambda: failures.append(pytest.raises(tenon.Error, session.run, {"n": -1}))
    )
    runner.start()
    while runner.is_alive():
        session.cancel()
        time.sleep(0.01)
    failures[0].match("cancelled")
    assert (session.run({"n": 2})["i"].item(), session.state()["count"].item()) == (2, 2)


# On `reference` its one product takes many minutes.
ONE_LONG_STEP = """tenon 1
fn main(x: f32, count: ref<i64>) {
  count[...] += 1
  sum(full([6000, 6000], x) @ full([6000, 6000], x))
}"""


def test_a_timeout_stops_a_kernel_that_asks():
    session = tenon.load_from_memory(ONE_LONG_STEP, backend="reference", timeout=1.5).session()
    with pytest.raises(TimeoutError, match="timeout of 1.5 s"):
        session.run({"x": 1})
    assert session.state()["count"].item() == 0


def test_ctrl_c_passes_through_a_backend_as_itself():
    session = tenon.load_from_memory(ONE_LONG_STEP, backend="reference").session()
    threading.Timer(1.5, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt):
        session.run({"x": 1})
    assert session.state()["count"].item() == 0


def test_ctrl_c_stops_a_compilation():
    source = "tenon 1\nfn main(x: f32[n]) {\n" + "x = sin(x) + x\n" * 100_000 + "x }"
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as caught:
        tenon.load_from_memory(source)
    assert "<lambda>" in [
        entry.name for entry in caught.traceback
    ]  # The compiler's call to Python.


def test_a_session_keeps_within_its_memory_budget():
    session = tenon.load_from_memory(
        DECODER, state={"past_kv": "present_kv"}, memory_budget=1 << 20
    ).session()
    with pytest.raises(tenon.Error, match="budget"):
        session.run({"x": np.ones((1, 1 << 20), np.float32)})
    assert feed(session, 1) == 1


def test_a_dropped_checkpoint_frees_its_log():
    text = "tenon 1\nfn main(x: f32, all: ref<f32[65536]>) { all[...] = all[...] + x }"
    session = tenon.load_from_memory(text, memory_budget=4 << 20).session()
    for _ in range(100):
        session.checkpoint()
        session.run({"x": 1})
    assert session.state()["all"][-1].item() == 100


def test_a_forked_child_runs_and_destroys_a_session_whose_threads_it_lacks():
    weights, x = np.eye(256, dtype=np.float32), np.ones((256, 256), np.float32)
    session = tenon.trace(
        lambda x: x @ weights, {"x": "f32[n, 256]"}, threads=2, backend="cpu"
    ).session()
    session.run({"x": x})
    if (child := os.fork()) == 0:
        is_right = np.array_equal(session.run({"x": x})["output"], x)
        del session
        os._exit(0 if is_right else 1)
    assert os.waitpid(child, 0)[1] == 0


def test_a_model_and_a_loop_round_it_compile_and_save_as_one_program(decoder, tmp_path):
    table, turns = np.arange(200, dtype=np.float32), tenon.Ref(np.int64(0), name="turns")

    def doubling(start, count):
        cache = decoder.initial_state()
        turns.add(count)
        last, _ = tenon.scan(
            lambda x, _: (decoder({"x": x[None]}, cache)["total"], None), start, length=count
        )
        return {"last": tnp.asarray(table)[last.astype("int64")]}

    tenon.trace(doubling, {"start": "f32[1]", "count": "i64"}).save(tmp_path / "doubling.tn")
    session = tenon.load(tmp_path / "doubling.tn").session()
    assert [session.run({"start": [3], "count": n})["last"].item() for n in (1, 5)] == [3, 48]
    assert session.state()["turns"].item() == 6


def test_a_model_whose_axes_are_an_input_is_compiled_for_each_case():
    text = '<ir_version: 10, opset_import: ["": 21]> g (float[2] x, int64[1] at) => (float[] y) { y = Unsqueeze(x, at) }'
    session = tenon.load_from_memory(onnx.parser.parse_model(text).SerializeToString()).session()
    assert [session.run({"x": [1, 2], "at": [at]})["y"].shape for at in (0, 1, 0)] == [
        (1, 2),
        (2, 1),
        (1, 2),
    ]


def test_python_callables_and_packed_functions_call_each_other():
    double = tenon.ffi.Function(lambda values, then: then([2 * each for each in values]))
    assert double([1, 2.5], lambda doubled: {"result": doubled}) == {"result": [2, 5.0]}


def program(text, **options):
    return tenon.load_from_memory("tenon 1\n" + text, **options).session()


@pytest.mark.parametrize("item", ["list", "optional"])
def test_the_items_of_an_input_must_have_the_sizes_that_it_declares(item):
    session = program(f"fn main(x: f32[n], ys: {item}<f32[n]>) -> (z: f32[n]) {{ x + ys[0] }}")

    def run(y):
        return session.run({"x": [1, 2], "ys": [y] if item == "list" else y})["z"].tolist()

    assert run([3, 4]) == [4, 6]
    with pytest.raises(tenon.ModelError, match="n is 2"):
        run([3])


def test_a_budget_that_holds_a_run_holds_it_after_a_smaller_one():
    session = program("fn main(x: f32[n]) -> (y: f32[n]) { x + 1 }", memory_budget=1_000_000)
    for count in (10, 240_000):
        assert session.run({"x": np.zeros(count, "f")})["y"].shape == (count,)


@pytest.mark.parametrize("positions", [[9], [0, 1, 9]])
def test_a_write_out_of_range_is_an_index_error_however_much_was_logged(positions):
    with pytest.raises(IndexError, match="9"):
        program("fn main(i: i64[n], r: ref<f32[4]>) { r[i] = 1 }").run({"i": positions})


def test_any_byte_but_zero_is_true():
    flags = np.uint8([2, 0, 255] * 20).view(bool)
    assert (
        program("fn main(b: bool[n]) -> (y: f32[n]) { f32(b) }").run({"b": flags})["y"].tolist()
        == [1, 0, 1] * 20
    )


def test_state_starts_at_the_size_of_an_input_that_one_branch_reads():
    text = """<ir_version: 8, opset_import: ["" : 18]>
    g (float[b, s] x, float[b, s] h, bool c) => (float[b, s] next, float[b, s] y) {
      next = Neg(h)
      y = If(c) <then_branch = t () => (float[b, s] u) { u = Neg(h) },
                 else_branch = e () => (float[b, s] v) { v = Add(x, h) }> }"""
    model = tenon.load_from_memory(
        onnx.parser.parse_model(text).SerializeToString(), state={"h": "next"}
    )
    assert model.session().run({"x": np.ones((2, 3), "f4"), "c": np.array(True)})["y"].shape == (
        2,
        3,
    )


def test_an_empty_stand_in_from_a_branch_keeps_the_state():
    text = """<ir_version: 8, opset_import: ["" : 18]>
    g (float[b, s] x, float[b, t] h, bool c) => (float[b, s] next, float[b, s] y) {
      next, y = If(c) <
        then_branch = t () => (float[0, 1] e, float[b, t] u) {
          e = Constant<value = float[0, 1] {}>() u = Identity(h) },
        else_branch = e () => (float[b, s] v, float[b, s] w) { v = Neg(x) w = Identity(x) }> }"""
    model = onnx.parser.parse_model(text).SerializeToString()
    session = tenon.load_from_memory(model, state={"h": "next"}).session()
    ys = [session.run({"x": [[1, 2]], "c": np.array(c)})["y"].tolist() for c in (False, True, True)]
    assert ys == [[[1, 2]], [[-1, -2]], [[-1, -2]]]


def test_state_that_fills_the_budget_can_be_saved(tmp_path):
    text = "tenon 1\nfn main(x: f32, q: ref<f32[100000]>) { q[0] += x; q[0] }"
    model = tenon.load_from_memory(text, memory_budget=600_000)
    session = model.session()
    session.run({"x": 2})
    session.save(tmp_path / "state")
    assert model.session(tmp_path / "state").run({"x": 1})["output"].item() == 3
    assert session.run({"x": 2})["output"].item() == 4


def test_keys_name_outputs_only_if_each_holds_one_array():
    model = tenon.trace(lambda x: {"pair": (x, -x), "nothing": None}, {"x": "f32"})
    assert [port.name for port in model.outputs] == ["output_0", "output_1"]
