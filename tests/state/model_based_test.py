"""Seeded mixtures of all that sessions can do, beside plain arrays that are copied at each step.

The arrays go through the same file with no state paired, so through none of the code under test.
"""

from dataclasses import dataclass, field, replace

import numpy as np
import pytest
import tenon

from tests.state.spellings import SPELLINGS


@dataclass(frozen=True)
class Plain:
    arrays: dict
    batch: int
    past: int = 0


@dataclass
class Twin:
    session: tenon.Session
    plain: Plain
    marks: list = field(default_factory=list)


class World:
    def __init__(self, spelling, seed):
        self.spelling, self.random = spelling, np.random.default_rng(seed)
        self.model = spelling.load(threads=1)
        self.oracle = tenon.load_from_memory(spelling.contents(), threads=1).session()
        self.twins, self.every_session = [], []
        self.begin()

    def add(self, session, plain):
        if len(self.twins) == 5:
            self.twins.pop(self.random.integers(5)).session.reset()
        self.twins.append(Twin(session, plain))
        self.every_session.append(session)

    def some(self):
        return self.twins[self.random.integers(len(self.twins))]

    def feed(self, twin):
        new = self.random.choice([1, 1, 1, 2, 7, 33, 65])
        return self.spelling.step(self.random, twin.plain.batch, twin.plain.past, int(new))

    def expect(self, twin, feed, got):
        wanted = self.oracle.run(feed | twin.plain.arrays)
        np.testing.assert_allclose(got["y"], wanted["y"], atol=self.spelling.tolerance)
        arrays = {name: np.array(wanted[next]) for name, next in self.spelling.pairs.items()}
        twin.plain = replace(twin.plain, arrays=arrays, past=twin.plain.past + feed["x"].shape[1])

    def begin(self):
        batch = int(self.random.choice([1, 1, 2]))
        self.add(self.model.session(), Plain(self.spelling.first_state(batch), batch))
        self.run(self.twins[-1])

    def run(self, twin=None):
        twin = twin or self.some()
        feed = self.feed(twin)
        self.expect(twin, feed, twin.session.run(feed))

    def run_batch(self):
        twins = [self.twins[i] for i in self.random.permutation(len(self.twins))[:4]]
        feeds = [self.feed(each) for each in twins]
        results = tenon.run_batch([each.session for each in twins], feeds)
        for twin, feed, got in zip(twins, feeds, results, strict=True):
            self.expect(twin, feed, got)

    def fail(self):
        feeds = [self.feed(each) for each in self.twins]
        culprit = self.random.integers(len(feeds))
        feeds[culprit]["probe"] = np.array([99])
        with pytest.raises(IndexError, match=f"session {culprit} of the batch"):
            tenon.run_batch([each.session for each in self.twins], feeds)
        with pytest.raises(IndexError):
            self.twins[culprit].session.run(feeds[culprit])

    def fork(self):
        twin = self.some()
        self.add(twin.session.fork(), twin.plain)

    def checkpoint(self):
        twin = self.some()
        twin.marks.append((twin.session.checkpoint(), twin.plain))

    def rollback(self):
        twin = self.some()
        if twin.marks:
            del twin.marks[self.random.integers(len(twin.marks)) + 1 :]
            twin.session.rollback(twin.marks[-1][0])
            twin.plain = twin.marks[-1][1]

    def release(self):
        twin = self.some()
        if twin.marks:
            twin.session.release(twin.marks.pop(self.random.integers(len(twin.marks)))[0])

    def truncate(self):
        twin = self.some()
        if not self.spelling.can_truncate:
            with pytest.raises(tenon.StateError, match="no state that grows"):
                twin.session.truncate(0)
            return
        length = int(self.random.integers(twin.plain.arrays["pk"].shape[2] + 1))
        twin.session.truncate(length)
        arrays = {name: each[:, :, :length] for name, each in twin.plain.arrays.items()}
        twin.plain = replace(twin.plain, arrays=arrays, past=length)

    def select(self):
        twin = self.some()
        rows = self.random.integers(-twin.plain.batch, twin.plain.batch, self.random.integers(1, 5))
        if self.random.random() < 0.3:  # One row changes among many.
            rows = np.arange(twin.plain.batch)
            rows[0] = rows[-1]
        twin.session.select(rows)
        arrays = {name: each[rows] for name, each in twin.plain.arrays.items()}
        twin.plain = replace(twin.plain, arrays=arrays, batch=len(rows))

    def assign(self):
        twin, source = self.some(), self.some()
        twin.session.assign(source.plain.arrays)
        twin.plain = source.plain

    def trim(self):
        self.some().session.trim()

    def compare(self):
        for twin in self.twins:
            for name, held in twin.session.state().items():
                np.testing.assert_allclose(
                    held, twin.plain.arrays[name], atol=self.spelling.tolerance, strict=True
                )


ACTIONS = [
    "run",
    "run",
    "run",
    "run_batch",
    "run_batch",
    "fail",
    "fork",
    "fork",
    "checkpoint",
    "checkpoint",
    "rollback",
    "rollback",
    "release",
    "truncate",
    "select",
    "assign",
    "trim",
    "begin",
]


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("name", SPELLINGS)
def test_sessions_agree_with_plain_copies_and_end_holding_nothing(name, seed):
    world = World(SPELLINGS[name], seed)
    for action in world.random.choice(ACTIONS, 200):
        getattr(world, action)()
        world.compare()

    world.twins.clear()
    for session in world.every_session:
        session.reset()
        session.trim()
    assert [each.memory().total for each in world.every_session] == [0] * len(world.every_session)
