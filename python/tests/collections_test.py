"""The containers of `collections`, and objects of extension modules, under jit."""

import _random
import copy
import random
from collections import OrderedDict, defaultdict, deque

import numpy as np
import pytest
import tenon

KEYS = "abcd"
DICT_EDITS = [
    lambda c, key, x: c.__setitem__(key, x),
    lambda c, key, x: c[key],
    lambda c, key, x: c.__delitem__(key),
    lambda c, key, x: (key in c, c.get(key), c.pop(key, None), len(c)),
    lambda c, key, x: c.pop(key),
    lambda c, key, x: c.setdefault(key, x),
    lambda c, key, x: c.popitem(),
    lambda c, key, x: (list(c), c.copy(), copy.copy(c), isinstance(c, OrderedDict)),
]
ORDERED_EDITS = [
    lambda c, key, x: c.move_to_end(key),
    lambda c, key, x: c.move_to_end(key, last=False),
    lambda c, key, x: c.popitem(last=False),
]
DEQUE_EDITS = [
    lambda c, key, x: c.append(x),
    lambda c, key, x: c.appendleft(x),
    lambda c, key, x: c.extend([x, key]),
    lambda c, key, x: c.extendleft([x, key]),
    lambda c, key, x: c.insert(1, x),
    lambda c, key, x: c.pop(),
    lambda c, key, x: c.popleft(),
    lambda c, key, x: c.rotate(KEYS.index(key) - 2),
    lambda c, key, x: c.reverse(),
    lambda c, key, x: (c[-1], c.maxlen, c.copy(), c + deque([x])),
]
KINDS = {
    "OrderedDict": (lambda: OrderedDict(b="b", a="a"), DICT_EDITS + ORDERED_EDITS),
    "defaultdict": (lambda: defaultdict(list, b="b"), DICT_EDITS),
    "deque": (lambda: deque("ab"), DEQUE_EDITS),
    "bounded deque": (lambda: deque("ab", maxlen=3), DEQUE_EDITS),
}


def described(value):
    if isinstance(value, tenon.Tensor | np.ndarray):
        return np.asarray(value).tolist()
    if isinstance(value, dict):
        return type(value), [(key, described(each)) for key, each in value.items()]
    if isinstance(value, list | tuple | deque):
        return type(value), [described(each) for each in value]
    return value


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("kind", KINDS)
def test_edits_under_jit_are_those_of_plain_python(kind, seed):
    make, edits = KINDS[kind]
    rng = random.Random(seed)
    chosen = tuple((rng.choice(edits), rng.choice(KEYS)) for _ in range(6))

    def step(container, x):
        seen = []
        for edit, key in chosen:
            try:
                seen.append(edit(container, key, x + 1))
            except (KeyError, IndexError) as error:
                seen.append(type(error).__name__)
        return seen

    jitted, ours, theirs = tenon.jit(step), make(), make()
    for turn in range(4):
        x = np.float32([turn])
        assert described(jitted(ours, x)) == described(step(theirs, x))
        assert described(ours) == described(theirs)


def test_a_full_window_slides_with_no_new_trace():
    @tenon.jit
    def moving_sum(window, x):
        window.append(x * 1)
        return sum(window)

    window = deque([tenon.Tensor(np.float32(0))] * 3, maxlen=3)
    assert [moving_sum(window, np.float32(i)).item() for i in range(1, 6)] == [1, 3, 6, 9, 12]
    assert moving_sum.trace_count == 1


def test_an_object_of_the_users_own_extension_module_is_used_as_it_is(monkeypatch):
    monkeypatch.setattr(_random.Random, "__module__", "an_extension")
    wanted = _random.Random(1).random()
    scaled = tenon.jit(lambda source, x: x * source.random())
    assert scaled(_random.Random(1), np.float64(2)).item() == 2 * wanted
