"""Packed functions as operations."""

import numpy as np
import pytest
import tenon
import tenon.numpy as tnp
from tenon import ArrayType, accumulates, call_packed, reads, result_like, writes

hypot = tenon.ffi.native_function("libm.so.6", "double hypot(double, double)")
memcpy = tenon.ffi.native_function("libc.so.6", "void memcpy(float*, const float*, size_t)")


def test_a_c_function_fills_a_result_at_every_size_after_one_trace():
    @tenon.jit
    def doubled_copy(x):
        return call_packed(memcpy, result_like(x), x.T * 2, 4 * x.size) + 1

    for size in (2, 5):
        x = np.arange(size * size, dtype="f").reshape(size, size)
        np.testing.assert_array_equal(doubled_copy(x), x.T * 2 + 1)
    assert doubled_copy.trace_count == 1


def test_numbers_pass_as_numbers_and_come_back_as_the_declared_dtype():
    length = tenon.jit(lambda a: call_packed(hypot, a, 4.0, returns=ArrayType("float64")))
    assert [length(3.0).item(), length(0.0).item()] == [5, 4]


def test_a_python_function_returns_several_results_and_tells_a_size():
    def distinct(x, mode):
        assert mode == "counts"
        return np.unique(x, return_counts=True)

    @tenon.jit
    def weighted(x):
        types = [ArrayType(x.dtype, [None]), ArrayType("int64", [None])]
        values, counts = call_packed(distinct, x, "counts", returns=types)
        return values * counts

    assert weighted(np.array([3, 1, 3, 3])).tolist() == [1, 9]
    assert weighted(np.array([2, 2, 2, 2])).tolist() == [8]


def test_writes_keep_their_order_among_those_of_the_program():
    total = tenon.Ref(np.zeros(2, "f"))

    @tenon.jit
    def step(x):
        before = total[...]
        total[0] = 5
        call_packed(lambda into, x: np.add(into, x, out=into), accumulates(total), x)
        seen = call_packed(memcpy, result_like(x), reads(total), 8)
        call_packed(memcpy, writes(total), x * 10, 8)
        total[1] += 1
        return before, seen

    x = np.array([1, 2], "f")
    assert [each.tolist() for each in step(x)] == [[0, 0], [6, 2]]
    assert [each.tolist() for each in step(x)] == [[10, 21], [6, 23]]


def test_a_failure_reaches_the_caller_as_it_was_and_undoes_the_writes():
    kept = tenon.Ref(np.ones(2, "f"))

    def refuse():
        raise KeyError("not today")

    @tenon.jit
    def step(x):
        call_packed(memcpy, writes(kept), x, 8)
        call_packed(refuse)

    with pytest.raises(KeyError, match="not today"):
        step(np.zeros(2, "f"))
    assert kept[...].tolist() == [1, 1]


def test_a_session_rolls_such_a_write_back_and_the_model_says_why_it_cannot_be_saved(tmp_path):
    last = tenon.Ref(np.zeros(2, "f"), name="last")

    def remember(x):
        old = last[...]
        call_packed(memcpy, writes(last), x, 8)
        return {"old": old}

    model = tenon.trace(remember, {"x": "f32[2]"})
    session = model.session()
    session.run({"x": [1, 2]})
    mark = session.checkpoint()
    session.run({"x": [3, 4]})
    session.rollback(mark)
    assert session.run({"x": [0, 0]})["old"].tolist() == [1, 2]
    with pytest.raises(tenon.Error, match="packed function memcpy"):
        model.save(tmp_path / "m.tn")


def test_it_runs_in_loops_and_under_vmap_and_takes_a_custom_derivative():
    def square(x):
        return call_packed(np.square, x, returns=result_like(x))

    x = np.arange(6, dtype="f").reshape(3, 2)
    np.testing.assert_array_equal(tenon.jit(tenon.vmap(square))(x), x**2)
    with pytest.raises(tenon.Error, match="has no derivative"):
        tenon.jit(tenon.grad(lambda x: tnp.sum(square(x))))(x)
    smooth = tenon.custom_jvp(square, lambda x, y, dx: 2 * x[0] * dx[0])
    np.testing.assert_array_equal(tenon.jit(tenon.grad(lambda x: tnp.sum(smooth(x))))(x), 2 * x)


@pytest.mark.parametrize(
    ("returned", "message"),
    [(np.zeros(3, "f"), r"f32\[3\] is not f32\[2\]"), (np.zeros(2), "f64"), (None, "nothing")],
)
def test_a_result_that_breaks_its_declaration_is_an_error(returned, message):
    wrong = tenon.jit(lambda x: call_packed(lambda: returned, returns=result_like(x)))
    with pytest.raises(tenon.Error, match=message):
        wrong(np.zeros(2, "f"))


def test_a_ref_needs_an_effect():
    with pytest.raises(tenon.TraceError, match="tenon.writes"):
        tenon.jit(lambda ref: call_packed(print, ref))(tenon.Ref(np.zeros(1)))
