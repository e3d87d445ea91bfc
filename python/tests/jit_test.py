"""What jit compiles, when it compiles again, and what it refuses."""

import collections
import dataclasses
import signal
import threading

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp


def floats(*values):
    return np.array(values, np.float32)


def test_one_trace_serves_every_size_and_number():
    function = tenon.jit(
        lambda x, rate, row: (x.reshape(x.shape[0], -1) * rate).sum(0) / x.shape[0] + x[row]
    )
    for rows, rate in [(2, 0.5), (7, 3.0), (1, -1.0)]:
        x = np.arange(rows * 3.0).reshape(rows, 3)
        np.testing.assert_allclose(function(x, rate, rows - 1), x.mean(0) * rate + x[-1])
    assert function.trace_count == 1


def test_looking_at_a_size_or_a_number_guards_on_it():
    function = tenon.jit(lambda x, n: x * len(x) if n > 2 else -x)
    results = [
        function(np.ones(size), n)[0].item() for size, n in [(2, 3), (2, 4), (3, 4), (3, 0), (2, 5)]
    ]
    assert (results, function.trace_count) == ([2, 2, 3, -1, 2], 3)


def test_sizes_that_were_equal_by_chance_may_differ_later():
    outer = tenon.jit(lambda a, b: a[:, None] * b)
    assert [outer(np.ones(2), np.ones(n)).shape for n in (2, 3)] == [(2, 2), (2, 3)]


def test_results_keep_their_containers():
    Pair = collections.namedtuple("Pair", "first second")

    @dataclasses.dataclass
    class Box:
        item: object

    result = tenon.jit(lambda x: {"a": [Pair(x + 1, None)], "b": Box(x * 2), "c": "text"})(
        floats(1)
    )
    assert (result["a"][0].first.item(), result["a"][0].second) == (2, None)
    assert (type(result["b"]), result["b"].item.item(), result["c"]) == (Box, 2, "text")


def test_refs_are_written_in_place_in_program_order():
    cache = tenon.Ref(np.zeros((3, 2), np.float32))
    log = tenon.Ref(np.zeros((0, 2), np.float32), growing=[0])

    @tenon.jit
    def step(i, x):
        old = cache.swap(x, i)
        cache.add(1, np.array([0, 0]))
        log.append(old[None])
        return cache[...].sum()

    assert [step(i, floats(i, 1)).item() for i in (1, 2, 1)] == [6, 13, 17]
    assert (log[...].tolist(), step.trace_count) == ([[0, 0], [0, 0], [1, 1]], 1)


def test_a_failed_call_changes_neither_refs_nor_containers():
    ref, calls = tenon.Ref(floats(0, 0)), []

    @tenon.jit
    def step(i):
        calls.append(i)
        ref.add(1)
        ref[i] = 5

    step(0)
    with pytest.raises(tenon.Error, match="out of range"):
        step(9)
    assert (ref[...].tolist(), calls) == ([5, 1], [0])


def test_inputs_that_start_to_overlap_behave_as_in_plain_python():
    @tenon.jit
    def update_then_read(a, b):
        a += 1
        return b[...]

    a, b = tenon.Ref(floats(0)), tenon.Ref(floats(0))
    assert [update_then_read(*pair).item() for pair in [(a, b), (a, a), (a, b)]] == [0, 2, 0]


@pytest.mark.parametrize(
    "through", [lambda x: x, tnp.asarray, lambda x: x.reshape(-1), lambda x: x[0], tnp.diagonal]
)
def test_a_write_to_the_callers_array_or_a_view_of_it_is_refused(through):
    def function(x):
        view = through(x)
        view += 1

    with pytest.raises(tenon.TraceError, match="view \\+= 1"):
        tenon.jit(function)(np.zeros((2, 2)))
    with pytest.raises(TypeError, match="tenon.Ref"):
        tenon.jit(lambda x: through(x).__setitem__(0, 1))(np.zeros((2, 2)))


def test_state_that_is_rebound_between_calls_is_followed():
    class Layer:
        @tenon.jit
        def step(self, x):
            self.cache.add(x)

    layer, first, second = Layer(), tenon.Ref(floats(0)), tenon.Ref(floats(10))
    for layer.cache in (first, second):
        layer.step(floats(1))
    assert (first[0].item(), second[0].item(), Layer.step.trace_count) == (1, 11, 1)


def test_a_ref_cannot_escape_but_can_be_frozen():
    with pytest.raises(tenon.TraceError, match="escape"):
        tenon.jit(lambda x: tenon.Ref(x))(floats(1))
    assert tenon.jit(lambda x: tenon.Ref(x).freeze())(floats(1)).item() == 1


def test_a_traced_value_in_an_if_shows_the_line_and_the_way_out():
    def function(x):
        if x.sum() > 0:
            return x

    with pytest.raises(
        tenon.TraceError, match=r"(?s)jit_test.py:\d+.*if x.sum\(\) > 0:.*tenon.cond"
    ):
        tenon.jit(function)(floats(1))


def test_a_leaked_value_is_refused_wherever_it_is_used():
    leaks = threading.local()
    tenon.jit(lambda x: setattr(leaks, "value", x + 1))(floats(1))
    for use in (
        lambda: leaks.value + 1,
        lambda: float(leaks.value),
        tenon.jit(lambda: leaks.value * 2),
    ):
        with pytest.raises(tenon.TraceError, match="leaked"):
            use()


def test_a_shape_error_names_the_users_line():
    with pytest.raises(tenon.Error, match=r"matmul \"jit_test.py:\d+\""):
        tenon.jit(lambda a, b: a @ b)(np.ones((2, 3)), np.ones((4, 5)))


def test_the_users_own_exception_passes_through_nested_callbacks():
    error = LookupError("mine")

    def body(x):
        raise error

    with pytest.raises(LookupError) as caught:
        tenon.grad(lambda x: tenon.while_loop(lambda x: x > 0, body, x))(1.0)
    assert caught.value is error
    assert caught.traceback[-1].name == "body"


def test_control_flow_runs_on_values_and_refs():
    odd = tenon.Ref(np.int64(0))

    def collatz(carried):
        n, steps = carried
        return tenon.cond(n % 2 == 0, lambda: n // 2, lambda: (odd.add(1), 3 * n + 1)[1]), steps + 1

    assert tenon.while_loop(lambda carried: carried[0] != 1, collatz, (27, 0))[1].item() == 111
    assert int(odd) == 41
    total, sums = tenon.scan(
        lambda total, x: (total + x, total), 0.0, floats(1, 2, 3), reverse=True
    )
    assert (total.item(), sums.tolist()) == (6, [5, 3, 0])


def test_ctrl_c_stops_a_long_loop_and_rolls_the_state_back():
    count = tenon.Ref(np.int64(0))
    spin = tenon.jit(
        lambda n: tenon.while_loop(lambda i: i != n, lambda i: (count.add(1), i + 1)[1], 0)
    )
    spin(3)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.1, signal.raise_signal, [signal.SIGINT]).start()  # It needs the lock to run.
    with pytest.raises(KeyboardInterrupt):
        spin(-1)
    assert int(count) == 3


def test_threads_share_one_compiled_function():
    function, results = tenon.jit(lambda x: (x * x).sum()), {}

    def work(n):
        results[n] = {function(np.ones(n)).item() for _ in range(200)}

    threads = [threading.Thread(target=work, args=[n]) for n in range(2, 8)]
    for method in (threading.Thread.start, threading.Thread.join):
        list(map(method, threads))
    assert results == {n: {n} for n in range(2, 8)}
