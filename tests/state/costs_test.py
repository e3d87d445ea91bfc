"""What a step, a fork and an idle session cost in bytes."""

import numpy as np
import pytest
import tenon

from tests.cli.command import tenon as command
from tests.state.spellings import DEPTH, HEADS, SPELLINGS

TOKEN_BYTES = 2 * HEADS * DEPTH * 4  # Of keys and values.
PAGES_BYTES = 64 * TOKEN_BYTES
IN_PLACE = [name for name, spelling in SPELLINGS.items() if spelling.in_place]
PAGED = [name for name, spelling in SPELLINGS.items() if spelling.paged]


def after_prompt(spelling, length, **options):
    session = spelling.load(**options).session()
    session.run(spelling.step(np.random.default_rng(0), 1, 0, length))
    return session


@pytest.mark.parametrize("name", IN_PLACE)
def test_the_log_holds_about_the_bytes_that_changed(name):
    spelling, random = SPELLINGS[name], np.random.default_rng(1)
    session = after_prompt(spelling, 200)
    mark = session.checkpoint()
    for past in range(200, 700):
        session.run(spelling.step(random, 1, past, 1))
    assert session.memory().log <= 3 * 500 * TOKEN_BYTES
    session.release(mark)
    assert session.memory().log == 0


@pytest.mark.parametrize("name", PAGED)
def test_a_fork_owns_nothing_and_then_one_page_of_each_cache(name):
    spelling = SPELLINGS[name]
    session = after_prompt(spelling, 200)
    twin = session.fork()
    assert twin.memory().total == 0
    twin.run(spelling.step(np.random.default_rng(1), 1, 200, 1))
    twin.trim()
    assert twin.memory().total == PAGES_BYTES


@pytest.mark.parametrize("name", PAGED)
def test_attention_reads_pages_where_they_lie(name):
    spelling = SPELLINGS[name]
    rows = after_prompt(spelling, 200).profile(spelling.step(np.random.default_rng(1), 1, 200, 1))
    kinds = [row.kind for row in rows]
    assert "ref_pages" in kinds
    assert "attention f32" in kinds
    assert "gather pages" not in kinds


def test_idle_sessions_hold_only_their_state():
    spelling = SPELLINGS["concatenation"]
    model, feed = spelling.load(), spelling.step(np.random.default_rng(0), 1, 0, 128)
    first, *others = (model.session() for _ in range(4))
    first.run(feed)
    for session in others:
        session.run(feed)
        assert session.memory().total == session.memory().state == 2 * PAGES_BYTES


def test_a_budget_is_not_spent_by_other_sessions():
    spelling, random = SPELLINGS["concatenation"], np.random.default_rng(0)
    model = spelling.load(memory_budget=1 << 20, threads=1)
    sessions = [model.session() for _ in range(40)]
    for session in sessions:
        session.run(spelling.step(random, 1, 0, 256))
    with pytest.raises(MemoryError, match="session 1 of the batch"):
        feeds = [spelling.step(random, 1, 256, new) for new in (1, 5000)]
        tenon.run_batch(sessions[:2], feeds)
    assert [each.state()["pk"].shape[2] for each in sessions[:2]] == [256, 256]


def test_beams_share_the_pages_of_their_common_past():
    spelling = SPELLINGS["concatenation"]
    session = after_prompt(spelling, 650)
    session.select([0] * 8)
    session.run(spelling.step(np.random.default_rng(1), 8, 650, 1))
    session.trim()
    assert session.memory().total == (10 + 8) * PAGES_BYTES


@pytest.mark.parametrize("new", [1, 30])
def test_what_a_mask_hides_in_the_pages_has_no_effect(new):
    spelling, random = SPELLINGS["TensorScatter"], np.random.default_rng(0)
    clean = after_prompt(spelling, 100)
    spoilt, state = clean.fork(), {k: np.array(v) for k, v in clean.state().items()}
    state["pk"][:, :, 150:], state["pv"][:, :, 150:] = np.inf, np.nan
    spoilt.assign(state)
    feed = spelling.step(random, 1, 100, new)
    np.testing.assert_allclose(spoilt.run(feed)["y"], clean.run(feed)["y"], atol=1e-6)


@pytest.mark.parametrize("name", SPELLINGS)
def test_a_backend_that_knows_no_pages_gives_the_same(name):
    spelling = SPELLINGS[name]
    ours, theirs = after_prompt(spelling, 80), after_prompt(spelling, 80, backend="reference")
    feed = spelling.step(np.random.default_rng(1), 1, 80, 3)
    np.testing.assert_allclose(
        theirs.fork().run(feed)["y"], ours.run(feed)["y"], atol=spelling.tolerance
    )


@pytest.mark.parametrize(
    ("name", "said"),
    [
        ("concatenation", "pk and the next 1: appended to in place; in pages"),
        ("TensorScatter", "partly overwritten in place; in pages"),
        ("a gather by beam", "reordered and appended to in place; in pages"),
        ("a sum that is replaced", "copied whole, since it is replaced by the result of tanh"),
    ],
)
def test_check_says_what_is_copied_whole(name, said, tmp_path):
    (tmp_path / "model.onnx").write_bytes(SPELLINGS[name].contents())
    printed = command("check", tmp_path / "model.onnx", "--state", "pk=k2", "--state", "pv=v2")
    assert said in printed
