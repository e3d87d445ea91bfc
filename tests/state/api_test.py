"""Batches, edits, pickles and chosen outputs, as a user meets them."""

import copy
import os
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnx.parser
import pytest
import tenon

from tests.models.tiny_decoder import step, tiny_decoder


def load(text, **options):
    header = '<ir_version: 8, opset_import: ["": 17]>'
    contents = onnx.parser.parse_model(header + text).SerializeToString()
    return tenon.load_from_memory(contents, **options)


@pytest.fixture(scope="module")
def decoder():
    return tenon.load_from_memory(tiny_decoder(), state="auto")


def chat(model, tokens):
    session = model.session()
    session.run(step(tokens, 0))
    return session


def test_a_batch_mixes_prompts_and_tokens_and_each_session_keeps_its_checkpoints(decoder):
    sessions = [decoder.session(), chat(decoder, [1, 2, 3]), chat(decoder, [4] * 70)]
    feeds = [step([5, 6, 7, 8], 0), step([9], 3), step([1, 2], 70)]
    apart = [each.fork().run(feed) for each, feed in zip(sessions, feeds, strict=True)]
    mark = sessions[1].checkpoint()
    for ours, theirs in zip(tenon.run_batch(sessions, feeds), apart, strict=True):
        np.testing.assert_allclose(ours["logits"], theirs["logits"], atol=1e-5)
    sessions[1].rollback(mark)
    assert [each.state()["past_key_values.0.key"].shape[2] for each in sessions] == [4, 3, 72]


@pytest.mark.parametrize(
    ("bad", "error"),
    [
        ({"input_ids": [[999]]}, IndexError),
        ({"input_ids": [["a"]]}, TypeError),
        ({"input_ids": [1]}, tenon.ModelError),
        ({"typo": [[1]]}, KeyError),
    ],
)
def test_a_failed_batch_changes_nothing_and_names_the_session(decoder, bad, error):
    sessions = [chat(decoder, [1, 2]) for _ in range(3)]
    with pytest.raises(error, match="in session 2 of the batch"):
        tenon.run_batch(sessions, [step([3], 2), step([3], 2), step([3], 2) | bad])
    assert [each.state()["past_key_values.0.key"].shape[2] for each in sessions] == [2, 2, 2]


def test_a_batch_is_of_different_sessions_of_one_model(decoder):
    session, feeds = decoder.session(), [step([1], 0)] * 2
    other = tenon.load_from_memory(tiny_decoder(), state="auto").session()
    assert tenon.run_batch([], []) == []
    with pytest.raises(ValueError, match="twice"):
        tenon.run_batch([session, session], feeds)
    with pytest.raises(ValueError, match="another model"):
        tenon.run_batch([session, other], feeds)
    with pytest.raises(ValueError, match="1 sessions, and inputs for 2"):
        tenon.run_batch([session], feeds)
    with pytest.raises(TypeError, match="a list of sessions"):
        tenon.run_batch([decoder], feeds[:1])


def test_sessions_of_a_batch_may_take_different_branches_and_turns():
    model = load(
        """g (float[b,2] x, int64 turns, bool flips, float[b,2] h) => (float[b,2] y, float[b,2] hn)
        <float[2,2] w = {0.5, -1, 2, 0.25}, bool yes = {1}> {
          start = If(flips) <then_branch = a () => (float[b,2] s) { s = MatMul(x, w) },
                             else_branch = c () => (float[b,2] t) { t = Add(x, h) }>
          hn = Loop(turns, yes, start) <body = d (int64 i, bool go, float[b,2] v)
               => (bool on, float[b,2] u) { on = Identity(go)  m = MatMul(v, w)  u = Tanh(m) }>
          y = Neg(hn) }""",
        state={"h": "hn"},
    )
    together, apart = ([model.session() for _ in range(6)] for _ in range(2))
    for round in range(2):
        feeds = [{"x": [[i, round]], "turns": i % 4, "flips": i % 3 == 0} for i in range(6)]
        for ours, session, feed in zip(tenon.run_batch(together, feeds), apart, feeds, strict=True):
            np.testing.assert_allclose(ours["y"], session.run(feed)["y"], atol=1e-6)


@pytest.mark.parametrize(
    "mixing",
    [
        "z = Softmax <axis = 0> (m)",
        "z = CumSum(m, zero)",
        "t = ReduceMax <axes = [0]> (m)  z = Sub(m, t)",
        "s = Shape <end = 1> (m)  t = Cast <to = 1> (s)  z = Mul(m, t)",
        "t = Transpose(m)  s = Shape(m)  z = Reshape(t, s)",
        "z = Mul(m, scale)",
    ],
)
def test_nothing_passes_between_the_sessions_of_a_batch(mixing):
    model = load(
        f"""g (float[b,2] x, float scale) => (float[b,2] y)
        <float[2,2] w = {{0.5, -1, 2, 0.25}}, int64 zero = {{0}}>
        {{ m = MatMul(x, w)  {mixing}  y = MatMul(z, w) }}"""
    )
    random = np.random.default_rng(0)
    feeds = [{"x": random.normal(size=(n, 2)).astype("f"), "scale": float(n)} for n in (2, 2, 3)]
    results = tenon.run_batch([model.session() for _ in feeds], feeds)
    for ours, feed in zip(results, feeds, strict=True):
        np.testing.assert_allclose(ours["y"], model.session().run(feed)["y"], atol=1e-6)


def test_many_threads_fork_one_session_at_once(decoder):
    prefix = chat(decoder, list(range(40)) * 2)
    wanted = [prefix.fork().run(step([i], 80))["logits"] for i in range(4)]

    def continuations(token):
        return [prefix.fork().run(step([token], 80))["logits"] for _ in range(200)]

    with ThreadPoolExecutor(4) as pool:
        for logits, expected in zip(pool.map(continuations, range(4)), wanted, strict=True):
            np.testing.assert_array_equal(logits, [expected] * 200)


def test_bad_edits_are_refused_and_change_nothing(decoder):
    session = chat(decoder, [1, 2, 3])
    before = session.state()
    key = np.asarray(before["past_key_values.0.key"])
    for edit, error, message in [
        (lambda: session.truncate(4), tenon.StateError, "the state has 3"),
        (lambda: session.truncate(-1), tenon.StateError, "the state has 3"),
        (lambda: session.select([1]), IndexError, "row 1 is out of range"),
        (lambda: session.assign({"cache": key}), KeyError, 'no state "cache"'),
        (lambda: session.assign({"past_key_values.0.key": key[0]}), tenon.StateError, "must be"),
        (
            lambda: session.assign({"past_key_values.0.key": np.repeat(key, 2, 0)}),
            tenon.StateError,
            "b is 2",
        ),
    ]:
        with pytest.raises(error, match=message):
            edit()
    np.testing.assert_equal(
        *({k: np.array(v) for k, v in x.items()} for x in (before, session.state()))
    )


def test_state_that_sums_up_its_history_is_not_truncated():
    session = load(
        """g (float[b,n] x, float[b,p] seen, float[b,1] sum) => (float[b,1] y, float[b,t] s2, float[b,1] t2)
        <int64[1] time = {1}>
        { s2 = Concat <axis = 1> (seen, x)  y = ReduceSum(x, time)  t2 = Add(sum, y) }""",
        state={"seen": "s2", "sum": "t2"},
    ).session()
    session.run({"x": [[1, 2]]})
    with pytest.raises(tenon.StateError, match='changes the state "sum"'):
        session.truncate(1)


@pytest.mark.parametrize(
    "update",
    ["s2 = Concat <axis = 1> (x, seen)", "t = Add(seen, seen)  s2 = Concat <axis = 1> (t, x)"],
)
def test_state_whose_beginning_changes_is_not_truncated(update):
    text = "g (float[b,n] x, float[b,p] seen) => (float[b,n] y, float[b,t] s2)"
    session = load(f"{text} {{ {update}  y = Neg(x) }}", state={"seen": "s2"}).session()
    session.run({"x": [[1, 2]]})
    with pytest.raises(tenon.StateError, match="otherwise than by adding to its end"):
        session.truncate(1)


def test_select_takes_the_batch_though_the_model_gathers_along_time():
    session = load(
        """g (float[b,n] x, int64[k] kept, float[b,p] seen) => (float[b,n] y, float[b,t] s2)
        { all = Concat <axis = 1> (seen, x)  s2 = Gather <axis = 1> (all, kept)  y = Neg(x) }""",
        state={"seen": "s2"},
    ).session()
    session.run({"x": [[1, 2, 3], [4, 5, 6]], "kept": [0, 2]})
    session.select([1])
    np.testing.assert_array_equal(session.state()["seen"], [[4, 6]])
    with pytest.raises(TypeError, match="not a mask"):
        session.select([True])


def test_select_moves_heads_that_are_folded_into_the_batch_together():
    session = load(
        """g (float[b,2] x, float[folded,p] seen) => (float[b,2] y, float[folded,t] s2)
        <int64[2] column = {-1, 1}>
        { heads = Reshape(x, column)  s2 = Concat <axis = 1> (seen, heads)  y = Neg(x) }""",
        state={"seen": "s2"},
    ).session()
    session.run({"x": [[1, 2], [3, 4]]})
    session.select([1, 1, 0])
    assert np.ravel(session.state()["seen"]).tolist() == [3, 4, 3, 4, 1, 2]


def test_select_finds_the_batch_where_it_is_not_the_first_axis():
    session = load(
        """g (float[b,1] x, float[2,b,1] h) => (float[b,1] y, float[2,b,1] hn)
        { hn = Add(h, x)  y = Identity(x) }""",
        state={"h": "hn"},
    ).session()
    session.run({"x": [[1], [2]]})
    session.select([1, 1, 0])
    session.run({"x": [[10], [20], [30]]})
    np.testing.assert_array_equal(session.state()["h"], [[[12], [22], [31]]] * 2)


def test_a_model_may_add_and_drop_beams_itself():
    session = load(
        """g (float[b,1] x, int64[b] beam, float[old,p] past) => (float[b,t] y, float[b,t] present)
        { chosen = Gather(past, beam)  present = Concat <axis = 1> (chosen, x)  y = Neg(present) }""",
        state={"past": "present"},
    ).session()
    session.run({"x": [[1], [2]], "beam": [0, 1]})
    session.run({"x": [[3], [4], [5]], "beam": [1, 1, 0]})
    np.testing.assert_array_equal(session.run({"x": [[6]], "beam": [2]})["y"], [[-1, -5, -6]])


@pytest.mark.parametrize("pairs", [None, {"r": "rn"}])
def test_state_may_start_as_one_zero_whatever_its_sizes_are_called(pairs):
    session = load(
        """g (float[b,h] x, float[b,h] r) => (float[b,h] y, float[b,h] rn)
        { shape = Shape(x)  old = Expand(r, shape)  rn = Add(x, old)  y = Neg(rn) }""",
        state=pairs,
    ).session()
    first = session.run({"x": [[1, 2, 3]]} | ({} if pairs else {"r": [[0]]}))
    second = session.run({"x": [[1, 1, 1]]} | ({} if pairs else {"r": first["rn"]}))
    np.testing.assert_array_equal(second["y"], [[-2, -3, -4]])


def test_state_passes_through_branches_whose_ranks_a_size_decides(tmp_path):
    model = load(
        """g (float[b,t] x, float[b] h) => (float[b] y, float[b] hn)
        <int64[1] one = {1}, int64[1] last = {-1}> {
          length = Shape <start = 1> (x)  single = Equal(length, one)
          frame = If(single) <then_branch = a () => (float[b] s) { s = Squeeze(x, last) },
                              else_branch = c () => (float[b,t] i) { i = Identity(x) }>
          hn = Add(frame, h)  y = Neg(hn) }""",
        state={"h": "hn"},
    )
    assert [
        [port.name for port in ports] for ports in (model.inputs, model.state, model.outputs)
    ] == [
        ["x"],
        ["h"],
        ["y"],
    ]
    session = model.session()
    start = session.checkpoint()
    session.run({"x": [[1], [2]]})
    session.select([1])  # The next run has another shape, and so another program.
    np.testing.assert_array_equal(session.run({"x": [[5]]})["y"], [-7])
    session.save(tmp_path / "state")
    np.testing.assert_array_equal(model.session(tmp_path / "state").run({"x": [[1]]})["y"], [-8])
    session.rollback(start)
    np.testing.assert_array_equal(session.run({"x": [[1], [1], [1]]})["y"], [-1, -1, -1])


@pytest.mark.parametrize("source", ["memory", "file", "named file"])
def test_a_pickled_session_goes_on_from_where_it_was(source, tmp_path):
    path = tmp_path / ("decoder.onnx" if source == "file" else "decoder")
    path.write_bytes(tiny_decoder())
    if source == "memory":
        model = tenon.load_from_memory(tiny_decoder(), state="auto")
    else:
        model = tenon.load(path, state="auto")
    sessions = [chat(model, [1, 2, 3]), model.session()]
    stored = pickle.dumps(sessions)
    if source == "file":
        path.unlink()
    feeds = [step([4], 3), step([4], 0)]
    again = pickle.loads(pickle.dumps(pickle.loads(stored)))
    for ours, theirs in zip(*(tenon.run_batch(x, feeds) for x in (again, sessions)), strict=True):
        np.testing.assert_array_equal(ours["logits"], theirs["logits"])
    assert copy.deepcopy(model) is model


def test_a_pickle_that_names_a_file_notices_a_change(tmp_path):
    (tmp_path / "decoder").write_bytes(tiny_decoder())
    stored = pickle.dumps(tenon.load(tmp_path / "decoder"))
    (tmp_path / "other").write_bytes(tiny_decoder(0.1) + b"\x32\x00")
    (tmp_path / "other").replace(tmp_path / "decoder")
    with pytest.raises(tenon.ModelError, match="has changed"):
        pickle.loads(stored)


def test_a_pickle_keeps_its_options_and_notices_changed_weights(tmp_path):
    tenon.load_from_memory(tiny_decoder()).save(tmp_path / "a.tn")
    wanted = ["logits"]
    model = tenon.load(tmp_path / "a.tn", outputs=wanted)
    wanted.append("present.0.key")
    stored = pickle.dumps(model)
    assert len(pickle.loads(stored).outputs) == 1
    os.utime(tmp_path / "a.tn.safetensors", (0, 0))
    with pytest.raises(tenon.ModelError, match="safetensors has changed"):
        pickle.loads(stored)


def test_a_traced_model_is_pickled_with_its_weights_and_state():
    weights, total = np.arange(2000, dtype="f"), tenon.Ref(np.zeros(2000, "f"))

    def accumulate(x):
        total.add(x * weights)
        return total[...]

    session = tenon.trace(accumulate, {"x": "f32[2000]"}).session()
    session.run({"x": np.ones(2000, "f")})
    again = pickle.loads(pickle.dumps(session))
    np.testing.assert_array_equal(again.run({"x": np.ones(2000, "f")})["output"], 2 * weights)


TWO_HEADS = """g (float[n] x, float[n] extra) => (float[n] a, float[n] b, float[n] c)
    { a = Neg(x)  b = Exp(extra)  c = Abs(x) }"""


def test_only_the_chosen_outputs_are_computed_and_their_inputs_needed():
    model = load(TWO_HEADS, outputs=["c", "a"])
    for feed in ({"x": [-1]}, {"x": [-1], "extra": [2, 3]}):
        results = model.session().run(feed)
        assert [(name, float(each[0])) for name, each in results.items()] == [("c", 1), ("a", 1)]
    assert not any("exp" in row.operations for row in model.session().profile({"x": [1]}))
    with pytest.raises(tenon.ModelError, match=r'no output "d"\s+its outputs are "a", "b", "c"'):
        load(TWO_HEADS, outputs=["d"])


def test_chosen_outputs_leave_the_state_paired():
    model = tenon.load_from_memory(tiny_decoder(), state="auto", outputs=["logits"])
    assert chat(model, [1, 2]).state()["past_key_values.0.key"].shape[2] == 2


@pytest.mark.parametrize("last", [np.s_[:, -1], np.s_[:, -2:]])
def test_taking_the_last_position_skips_the_other_rows_of_the_output_layer(last):
    plain = tenon.load_from_memory(tiny_decoder(), state="auto")
    state = plain.initial_state()

    def next_logits(input_ids, position_ids, attention_mask):
        feed = {"input_ids": input_ids, "position_ids": position_ids}
        return plain(feed | {"attention_mask": attention_mask}, state)["logits"][last]

    types = {"input_ids": "i64[1, s]", "position_ids": "i64[1, s]", "attention_mask": "i64[1, t]"}
    session, feed = tenon.trace(next_logits, types).session(), step(list(range(9)), 0)
    made = [shape for row in session.profile(feed) for shape in row.outputs]
    assert "f32[1, 9, 50]" not in made
    wanted = np.asarray(plain.session().run(feed)["logits"])[last]
    np.testing.assert_allclose(session.run(feed)["output"], wanted, atol=1e-5)
