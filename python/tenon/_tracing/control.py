"""Control flow that depends on tensors."""

import contextlib
from collections.abc import Callable
from typing import Any

from tenon import _indices
from tenon._arrays import Array, Ref
from tenon._context import context, operation, refusal
from tenon._native import private
from tenon._tracing.branches import BranchChanges, host_unchanged, locals_unchanged
from tenon._tracing.script import same
from tenon._tracing.tracer import current_tracer
from tenon._tracing.trees import Tree

Function = Callable[..., Any]


class _TraceAgain(BaseException):
    """A body has shown that the construct must return or carry something else."""


def cond(predicate: Any, then: Function, otherwise: Function, *operands: Any) -> Any:
    """`then(*operands) if predicate else otherwise(*operands)`, for a traced bool scalar.

    Both branches are traced from the same state. They must return, and leave in the caller's
    containers, values of the same form, dtypes and ranks.
    """
    if context.tracer is None or not isinstance(predicate, Array | Ref):
        return (then if predicate else otherwise)(*operands)
    return _traced_cond(predicate, then, otherwise, operands)


@operation
def _traced_cond(predicate: Any, then: Function, otherwise: Function, operands: Any) -> Any:
    tracer = current_tracer()
    changes = BranchChanges(tracer)
    forms: list[Tree] = []
    leaves: list[list[Any]] = []

    def run(branch: Function) -> tuple[Any, bool]:
        tracer.restore(changes.start)
        with locals_unchanged(tracer, "cond", branch, operands):
            result = branch(*operands)
        return result, changes.note()

    def first(_: Any) -> list[Any]:
        forms[:] = Tree(run(then)[0]), Tree(changes.contents(), has_proxies=False)
        leaves[:] = [forms[0].leaves + forms[1].leaves] * 2
        return leaves[0]

    def second(_: Any) -> list[Any]:
        result, has_more = run(otherwise)
        if has_more:
            raise _TraceAgain
        leaves[1] = forms[0].leaves_of(result, "the branches return different things")
        leaves[1] += forms[1].leaves_of(
            changes.contents(), "the branches leave different things behind"
        )
        return leaves[1]

    merged = _settled(lambda: private.cond(predicate, first, second))

    def is_shared(a: Any, b: Any) -> bool:
        """Then it keeps its Python type. An Array may belong to the only branch that was traced."""
        return same(a, b) and (type(a) is not Array or tracer.variable_of(a) is not None)

    count = len(forms[0].leaves)
    stored = zip(leaves[0][count:], leaves[1][count:], merged[count:], strict=True)
    changes.apply(forms[1].rebuild(a if is_shared(a, b) else both for a, b, both in stored))
    return forms[0].rebuild(merged)


def _pure(construct: str, function: Function, *arguments: Any) -> Any:
    with host_unchanged(current_tracer(), construct, function):
        return function(*arguments)


class _Carried(Tree):
    """A loop's value. A Python number in it takes the float dtype that the body gives it."""

    def __init__(self, initial: Any) -> None:
        super().__init__(initial)
        self._dtypes: dict[int, str] = {}

    def first_leaves(self) -> list[Any]:
        return [
            private.astype(leaf, self._dtypes[i]) if i in self._dtypes else leaf
            for i, leaf in enumerate(self.leaves)
        ]

    def next_leaves(self, before: list[Any], value: Any) -> list[Any]:
        after = self.leaves_of(value, "the body changes the carried value")
        for i, (start, old, new) in enumerate(zip(self.leaves, before, after, strict=False)):
            is_real = isinstance(new, Array) and "float" in new.dtype.name
            if (
                isinstance(start, int | float)
                and is_real
                and new.dtype != old.dtype
                and i not in self._dtypes
            ):
                self._dtypes[i] = new.dtype.name
                raise _TraceAgain
        return after


def _settled(record: Function) -> Any:
    while True:
        with contextlib.suppress(_TraceAgain):
            return record()


@operation
def while_loop(condition: Function, body: Function, initial: Any) -> Any:
    """`while condition(value): value = body(value)`, from `initial`. Returns the last value."""
    form = _Carried(initial)

    def test(leaves: list[Any]) -> list[Any]:
        return [_pure("while_loop", condition, form.rebuild(leaves))]

    def step(leaves: list[Any]) -> list[Any]:
        return form.next_leaves(leaves, _pure("while_loop", body, form.rebuild(leaves)))

    return form.rebuild(_settled(lambda: private.while_loop(test, step, form.first_leaves())))


@operation
def scan(
    body: Function, initial: Any, sequences: Any = None, length: Any = None, reverse: bool = False
) -> Any:
    """`carried, y = body(carried, x)` for each x along the first axis of `sequences`.

    `initial` is the first carried value. `length` is the number of turns, which is needed only
    without sequences, and `reverse` starts from their ends. Returns the last carried value and the
    stacked y's.
    """
    carried, over = _Carried(initial), Tree(sequences)
    count = len(carried.leaves)
    stacked: list[Tree] = []

    def step(leaves: list[Any]) -> list[Any]:
        result = _pure("scan", body, carried.rebuild(leaves), over.rebuild(leaves[count:]))
        if not isinstance(result, tuple) or len(result) != 2:
            raise refusal(
                "the body of scan must return a pair",
                "return the carried value, and a slice or None",
            )
        stacked[:] = [Tree(result[1])]
        return carried.next_leaves(leaves, result[0]) + stacked[0].leaves

    length = None if length is None else _indices.size(length)
    results = _settled(
        lambda: private.scan(step, carried.first_leaves(), over.leaves, length, reverse)
    )
    return carried.rebuild(results), stacked[0].rebuild(results[count:])
