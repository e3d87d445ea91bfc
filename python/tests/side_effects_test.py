"""Changes to Python's own objects under jit."""

import collections
import contextlib
import copy
import dataclasses
import random
import sys
import types

import numpy as np
import pytest
import tenon

SCALE, CALLS = 2.0, 0
X = np.float32([1, 2])


def scaled(x):
    return x * SCALE


def test_globals_are_read_set_and_deleted_in_every_call(monkeypatch):
    @tenon.jit
    def step(x):
        global CALLS, SCRATCH
        CALLS += 1
        del SCRATCH
        return scaled(x)

    for scale in (2.0, 3.0, 4.0):
        monkeypatch.setattr(sys.modules[__name__], "SCALE", scale)
        globals()["SCRATCH"] = None
        assert step(X).tolist() == [scale, 2 * scale]
        assert "SCRATCH" not in globals()
    assert (CALLS, type(CALLS), step.trace_count) == (3, int, 1)
    with pytest.raises(NameError):
        step(X)
    assert CALLS == 3


def test_closures_are_followed():
    total = 0

    @tenon.jit
    def add(x):
        nonlocal total
        total = total + x.sum()

    for _ in range(3):
        add(X)
    assert total.item() == 9


def test_a_list_that_is_only_appended_to_needs_no_new_trace():
    step, log = tenon.jit(lambda log, x: log.append({"sum": x.sum()})), []
    for i in range(4):
        step(log, X * i)
    assert ([entry["sum"].item() for entry in log], step.trace_count) == ([0, 3, 6, 9], 1)


def test_one_entry_is_updated_and_another_is_read_where_it_lies():
    @tenon.jit
    def step(state):
        state["a"] = state["a"] + 1
        return state["b"] * 1

    state = {"a": tenon.Tensor(X), "b": X.copy()}
    untouched = state["b"]
    step(state)
    untouched[0] = 7
    assert (step(state).tolist(), state["a"].tolist(), state["b"] is untouched) == (
        [7, 2],
        [3, 4],
        True,
    )


def test_a_swap_keeps_identities():
    def swap(state):
        state["a"], state["b"] = state["b"], state["a"]

    first, second = [], X
    state = {"a": first, "b": second}
    tenon.jit(swap)(state)
    assert state["a"] is second and state["b"] is first


def test_methods_properties_slots_and_super_work():
    class Base:
        __slots__ = ("count",)

        def bump(self):
            self.count += 1

    class Counter(Base):
        step = 1

        @property
        def double(self):
            return 2 * self.count

        def __call__(self, x):
            super().bump()
            self.last = x * self.double * self.step
            return isinstance(self, Base)

    counter = Counter()
    counter.count, call = 0, tenon.jit(counter)
    assert call(X) and call(X)
    Counter.step = 10
    call(X)
    assert (counter.count, counter.last.tolist(), call.trace_count) == (3, [60, 120], 1)


def test_a_key_is_never_taken_as_source():
    key, state = "'] = 1; raise SystemExit #\n", {}
    tenon.jit(lambda state: state.update({key: key}))(state)
    assert state == {key: key}


def test_each_branch_starts_from_the_same_state_and_only_the_one_taken_counts():
    @tenon.jit
    def step(state, x):
        def up():
            state["n"] += 1
            state["log"].append(x)

        def down():
            state["n"] -= 10
            state["low"] = x.min()
            state["log"].append(-x)

        tenon.cond(x.sum() > 0, up, down)

    state = {"n": 0, "low": np.float32(0), "log": []}
    for x in (X, -X, X):
        step(state, x)
    assert (int(state["n"]), float(state["low"])) == (-8, -2)
    assert [each.tolist() for each in state["log"]] == [[1, 2]] * 3


def changes_a_local_in_a_branch(state, x):
    local = []
    tenon.cond(x[0] > 0, lambda: local.append(1), lambda: None)


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (
            lambda state, x: tenon.cond(x[0] > 0, lambda: state.update(new=x), lambda: None),
            "leave different things",
        ),
        (
            lambda state, x: tenon.scan(lambda c, y: (c, state["log"].append(y)), 0, x),
            "once for each turn",
        ),
        (lambda state, x: state["queue"].append(x), "UserList cannot be followed"),
        (lambda state, x: setattr(state["frozen"], "x", x), "frozen"),
        (lambda state, x: state.update(f=lambda: x), "would escape"),
        (changes_a_local_in_a_branch, "local variable or container"),
    ],
)
def test_what_cannot_be_replayed_is_refused(function, message):
    frozen = dataclasses.make_dataclass(
        "Frozen", ["x"], frozen=True, namespace={"__module__": __name__}
    )(0)
    frozen.__class__.__module__ = __name__
    state = {"log": [], "queue": collections.UserList(), "frozen": frozen}
    with pytest.raises(tenon.TraceError, match=message):
        tenon.jit(function)(state, X)
    assert (list(state), state["log"]) == (["log", "queue", "frozen"], [])


def random_world(rng):
    """Containers that refer to each other, with aliases and cycles."""
    nodes = [rng.choice([dict, list, types.SimpleNamespace])() for _ in range(5)]
    for node in nodes:
        for key in "abc":
            value = rng.choice(
                [rng.choice(nodes), rng.randrange(9), np.float32([rng.random()]), "text", None]
            )
            node.append(value) if isinstance(node, list) else fields(node).update({key: value})
    return nodes


def fields(node):
    return node if isinstance(node, dict) else vars(node)


def is_node(value):
    return isinstance(value, dict | list | types.SimpleNamespace)


def mutate(seed, nodes, x):
    rng, held = random.Random(seed), x
    for _ in range(12):
        node, action = nodes[rng.randrange(len(nodes))], rng.randrange(9)
        store = node if isinstance(node, list) else fields(node)
        key = rng.randrange(-1, 2) if isinstance(node, list) else rng.choice("abcd")
        is_there = len(store) > 1 if isinstance(node, list) else key in store
        if action == 0 and is_there:
            held = store[key]
        elif action == 1 and is_there:
            held = store.pop(key)
        elif action == 2 and is_there and isinstance(store[key], int):
            store[key] += 1
        elif action == 3:
            held = rng.choice([[held], {"new": held}, x * 2, node, (held, 1)])
        elif action == 4 and is_node(held):
            nodes[rng.randrange(len(nodes))] = held
        elif action == 5 and isinstance(node, list):
            rng.choice([node.reverse, lambda: node.insert(1, x), lambda: node.extend(node[:1])])()  # noqa: B023
        elif action == 6 and x.shape[0] == 3 and rng.random() < 0.5:
            raise ArithmeticError
        elif isinstance(node, list):
            node.append(held)
        else:
            store[key] = held
    return held


def picture(value, seen):
    """Equal for two values with the same contents, order and aliases."""
    if isinstance(value, np.ndarray | tenon.Tensor):
        return np.asarray(value).tolist()
    if isinstance(value, tuple):
        return tuple(picture(each, seen) for each in value)
    if not is_node(value):
        return type(value), value
    if id(value) in seen:
        return "alias", seen[id(value)]
    seen[id(value)] = len(seen)
    items = enumerate(value) if isinstance(value, list) else fields(value).items()
    return type(value), [(key, picture(item, seen)) for key, item in items]


@pytest.mark.parametrize("seed", range(60))
def test_random_mutations_match_plain_python_and_a_failed_call_changes_nothing(seed):
    ours, theirs = (random_world(random.Random(seed)) for _ in range(2))
    compiled = tenon.jit(lambda nodes, x: mutate(seed, nodes, x) if len(x) else None)
    for size in (2, 2, 3, 2, 2):
        x, before = np.arange(size, dtype=np.float32), copy.deepcopy(theirs)
        try:
            expected = mutate(seed, theirs, x)
        except ArithmeticError:
            theirs, expected, result = before, None, None
            with pytest.raises(ArithmeticError):
                compiled(ours, x)
        else:
            result = compiled(ours, x)
        assert picture((ours, result), {}) == picture((theirs, expected), {})


class Scaler:
    def __call__(self, x):
        return x * SCALE


@contextlib.contextmanager
def counting():
    global CALLS
    CALLS += 1
    yield


def test_globals_of_functions_that_no_proxy_sees_are_never_stale(monkeypatch):
    function = tenon.jit(lambda x: Scaler()(x))
    assert function(X).tolist() == [2, 4]
    monkeypatch.setitem(globals(), "SCALE", 3.0)
    assert function(X).tolist() == [3, 6]

    monkeypatch.setitem(globals(), "CALLS", 0)
    with pytest.raises(tenon.TraceError, match="decorated helper"):
        tenon.jit(lambda x: counting()(scaled)(x))(X)


def test_an_iterator_is_refused():
    with pytest.raises(tenon.TraceError, match="iterator"):
        tenon.jit(lambda x, steps: x * next(steps))(X, iter([1, 2]))


def test_text_has_the_sizes_and_copies_work():
    log, settings = [], types.SimpleNamespace(k=7)

    @tenon.jit
    def step(x):
        log.append(f"{x.shape} {divmod(copy.copy(settings).k, x.shape[0])}")
        return copy.deepcopy({"x": x})

    assert step(X)["x"].tolist() == [1, 2]
    step(np.ones(3))
    assert log == ["(2,) (3, 1)", "(3,) (2, 1)"]


def test_a_refusal_in_a_loop_names_the_users_line():
    seen = []
    with pytest.raises(tenon.TraceError, match="side_effects_test"):
        tenon.scan(lambda total, x: (total, seen.append(x)), 0.0, X)


@pytest.mark.parametrize("change", [lambda seen: seen.add(2), lambda seen: seen.__ior__({2})])
def test_a_change_to_a_set_is_refused_with_the_users_line(change):
    with pytest.raises(tenon.TraceError, match=r"side_effects_test.*set"):
        tenon.jit(change)({1})


def test_a_numpy_integer_picks_from_a_list_in_each_call():
    pick = tenon.jit(lambda items, i: items[i] * 2)
    assert [pick([X, -X], i).tolist() for i in np.arange(2)] == [[2, 4], [-2, -4]]


@pytest.mark.parametrize("divide", [lambda n: 1 / n, lambda n: 1 // n + 0.5, lambda n: n**-1])
def test_an_exception_that_one_number_raised_is_not_kept_for_others(divide):
    @tenon.jit
    def function(x, n):
        try:
            return x * divide(n)
        except ZeroDivisionError:
            return x * 0

    assert [function(X, n).tolist() for n in (0, 2, 0)] == [[0, 0], [0.5, 1], [0, 0]]


class Counted:
    count = 0


@pytest.mark.parametrize(
    "owner",
    [lambda _: Counted, lambda _: scaled, type, lambda instance: instance.__class__],
)
def test_setting_an_attribute_of_a_class_or_a_function_is_refused(owner):
    with pytest.raises(tenon.TraceError, match=r"\.count is an attribute of a class or a function"):
        tenon.jit(lambda instance: setattr(owner(instance), "count", 1))(Counted())
    assert (Counted.count, vars(scaled)) == (0, {})
    assert tenon.jit(lambda instance: instance.count)(Counted()) == 0


def test_a_write_that_goes_round_the_proxy_is_refused():
    with pytest.raises(tenon.TraceError, match=r"Counted.count is set in a way"):
        tenon.jit(lambda instance: object.__setattr__(instance, "count", 1))(Counted())


@pytest.mark.parametrize(
    "make",
    [
        lambda n: collections.Counter({"a": n}),
        lambda n: collections.defaultdict(list, a=n),
        lambda n: {n},
        lambda n: [frozenset([n]), slice(n, 9)],
    ],
)
def test_each_call_makes_its_own_containers(make):
    function = tenon.jit(make)
    function(1).clear()
    assert [function(1), function(2)] == [make(1), make(2)]


@pytest.mark.parametrize("make", [lambda: iter([1]), lambda: {1: 2}.items()])
def test_what_cannot_be_made_again_is_not_returned(make):
    with pytest.raises(tenon.TraceError, match="made again"):
        tenon.jit(make)()


def test_a_method_that_is_replaced_or_an_attribute_that_is_added_is_seen(monkeypatch):
    function, scaler = tenon.jit(lambda f: f(X) * getattr(f, "sign", 1)), Scaler()
    assert function(scaler).tolist() == [2, 4]
    monkeypatch.setattr(Scaler, "__call__", lambda self, x: x + 1)
    assert function(scaler).tolist() == [2, 3]
    monkeypatch.setattr(Scaler, "sign", -1, raising=False)
    assert function(scaler).tolist() == [-2, -3]


@dataclasses.dataclass
class Rows:
    rows: list
    seen: set


def grows_a_derived_set(value):
    derived = alias = value.seen - {2}
    derived |= {9}
    return sorted(alias), isinstance(value.seen, set)


@pytest.mark.parametrize(
    "function",
    [
        copy.deepcopy,
        dataclasses.asdict,
        grows_a_derived_set,
        lambda value: type(value)([1], {3}),
        lambda value: (sorted(value.rows), value.rows >= [[2]]),
    ],
)
def test_ordinary_python_means_the_same_under_jit(function):
    value = Rows([[2], [1]], {1, 2})
    assert tenon.jit(function)(value) == function(value)


def sets_an_equal_key(a, b):
    a[True] = b[1.0] = 5
    return list(a), list(b)


def replaces_a_key(a, b):
    del a[1]
    a[True] = b.get(1)
    return list(a)


@pytest.mark.parametrize(
    "function",
    [
        sets_an_equal_key,
        replaces_a_key,
        lambda a, b: (a.get(True), list(a), list({**b})),
        lambda a, b: [list(reversed(view)) for view in (a.keys(), a.values(), a.items())],
        lambda a, b: a.fromkeys(b, 0),
        lambda a, b: pow(a[2], a[1], 7),
    ],
)
@pytest.mark.parametrize("other", [{}, {True: 0}])
def test_dicts_keep_their_own_keys_and_methods(function, other):
    plain, traced = ([{1: 3, 2: 4}, dict(other)] for _ in range(2))
    assert repr(tenon.jit(function)(*traced)) == repr(function(*plain))
    assert repr(traced) == repr(plain)
