"""Derivatives and batching. They take containers, nest in any order, and work outside `jit`."""

import functools
import types
from collections.abc import Callable, Sequence
from typing import Any

from tenon import _indices, numpy
from tenon._arrays import Ref
from tenon._context import context, operation, refusal
from tenon._native import private
from tenon._tracing.jit import Jit
from tenon._tracing.pullbacks import eager_vjp
from tenon._tracing.tracer import Tracer, Wrapper, current_tracer
from tenon._tracing.trees import Tree

Function = Callable[..., Any]


class _Transformed(Wrapper):
    """`apply(*functions, *args)`, which is compiled if nothing is being traced."""

    def __init__(self, apply: Function, *functions: Function) -> None:
        functools.update_wrapper(self, functions[0], updated=())
        self._apply, self._functions = apply, functions
        self._compiled: Jit | None = None

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if context.tracer is not None:
            functions = map(current_tracer().wrap_constant, self._functions)
            return self._apply(*functions, *args, **kwargs)
        self._compiled = self._compiled or Jit(self, {})
        return self._compiled(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _wrap_functions(self, tracer: Tracer, variable: str) -> Function:
        tracer.script.guard(f"{variable}._apply is {tracer.script.constant(self._apply)}")
        return functools.partial(
            self._apply, *tracer.wrap(self._functions, f"{variable}._functions")
        )


class _Flattened:
    """A function of trees as one of leaves. After a run, `result` is the form of what it gave."""

    def __init__(self, function: Function, arguments: Sequence[Any]) -> None:
        self._function = function
        self.arguments = Tree(tuple(arguments), has_refs=True)
        self.leaves = [
            private.ref_as_leaf(x) if isinstance(x, Ref) else x for x in self.arguments.leaves
        ]
        self.result = Tree(None)

    def __call__(self, leaves: list[Any]) -> list[Any]:
        pairs = zip(leaves, self.arguments.leaves, strict=True)
        given = (
            private.ref_from_leaf(x, like) if isinstance(like, Ref) else x for x, like in pairs
        )
        self.result = Tree(self._function(*self.arguments.rebuild(given)), has_refs=True)
        return self.result.leaves


@operation
def jvp(function: Function, primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
    """`function(*primals)`, and its derivative in the direction `tangents`."""
    flat = _Flattened(function, primals)
    directions = flat.arguments.leaves_of(tangents, "the tangents differ from the primals")
    results, derivatives = private.jvp(flat, flat.leaves, directions)
    return flat.result.rebuild(results), flat.result.rebuild(derivatives)


def vjp(function: Function, *primals: Any) -> tuple[Any, Function]:
    """`function(*primals)`, and a function from its cotangent to a tuple of the primals' ones."""
    if context.tracer is None:
        return eager_vjp(vjp, function, primals)
    flat = _Flattened(function, primals)
    results, pullback = private.vjp(flat, flat.leaves)

    def back(cotangent: Any) -> Any:
        return flat.arguments.rebuild(
            pullback(flat.result.leaves_of(cotangent, "the cotangent differs from the result"))
        )

    return flat.result.rebuild(results), back


def _differentiated(
    function: Function, argnums: int | Sequence[int], has_aux: bool, has_value: bool
) -> Function:
    positions = _indices.axes(argnums)

    def apply(function: Function, /, *args: Any, **kwargs: Any) -> Any:
        def of_chosen(*chosen: Any) -> Any:
            given = list(args)
            for position, value in zip(positions, chosen, strict=True):
                given[position] = value
            result = function(*given, **kwargs)
            if isinstance(result, tuple | list) != has_aux or isinstance(result, dict):
                raise refusal(
                    "grad needs a scalar, or with has_aux=True a pair of a scalar and more",
                    "return that",
                )
            return result

        flat = _Flattened(of_chosen, [args[position] for position in positions])
        results, gradients = private.value_and_grad(flat, flat.leaves)
        value, gradient = flat.result.rebuild(results), flat.arguments.rebuild(gradients)
        gradient = gradient[0] if isinstance(argnums, int) else gradient
        if has_value:
            return value, gradient
        return (gradient, value[1]) if has_aux else gradient

    return _Transformed(apply, function)


def value_and_grad(
    function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function:
    """As `grad`, but the new function returns the result of `function` and then the gradient.

    `argnums` chooses the arguments. With `has_aux`, the result is the whole pair.
    """
    return _differentiated(function, argnums, has_aux, True)


def grad(function: Function, argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function:
    """A function that returns the gradient of `function`, whose result is a scalar.

    `argnums` is the position of the argument to differentiate by, or several positions for a tuple
    of gradients. Each has the containers of its argument, and a Ref counts as it is on entry. With
    `has_aux`, `function` returns a scalar and anything else, which follows the gradient.
    """
    return _differentiated(function, argnums, has_aux, False)


def vmap(
    function: Function,
    in_axes: Any = 0,
    out_axes: Any = 0,
    axis_name: str = "",
    axis_size: Any = None,
) -> Function:
    """A function that maps `function` over an axis, in one batched computation.

    `in_axes` is that axis in every argument, or has the arguments' containers and an axis for each,
    where None marks what is not mapped. Arrays that are passed by keyword are mapped over their
    first axis. `out_axes` likewise places the axis in the results. `axis_name` names it for
    `axis_sum` and `axis_index`, and `axis_size` gives its length if no argument is mapped.
    """

    def apply(function: Function, /, *args: Any, **kwargs: Any) -> Any:
        flat = _Flattened(lambda args, kwargs: function(*args, **kwargs), (args, kwargs))
        spread = Tree(args, has_refs=True).spread(in_axes, "in_axes differs from the arguments")
        named = flat.arguments.leaves[len(spread) :]
        spread += [0 if getattr(leaf, "shape", ()) else None for leaf in named]
        axes = [None if axis is None else int(axis) for axis in spread]
        fixed = flat.arguments.leaves

        def mapped(leaves: list[Any]) -> list[Any]:
            # A number that is not mapped stays a Python number, so it can still be a size.
            pairs = zip(leaves, fixed, axes, strict=True)
            return flat(
                [
                    old if axis is None and isinstance(old, int | float) else new
                    for new, old, axis in pairs
                ]
            )

        size = None if axis_size is None else _indices.size(axis_size)
        results = private.vmap(mapped, flat.leaves, axes, axis_name, size)
        places = flat.result.spread(out_axes, "out_axes differs from the result")
        return flat.result.rebuild(
            numpy.moveaxis(x, 0, place) for x, place in zip(results, places, strict=True)
        )

    return _Transformed(apply, function)


def _rematerialised(function: Function, /, *args: Any, **kwargs: Any) -> Any:
    results = []
    private.remat(lambda: results.append(function(*args, **kwargs)))
    return results[0]


def remat(function: Function) -> Function:
    """`function`, whose inner values reverse mode computes again instead of keeping them."""
    return _Transformed(_rematerialised, function)


def _with_derivative(is_reverse: bool, function: Function, rule: Function, /, *args: Any) -> Any:
    flat = _Flattened(function, args)

    def flat_rule(arguments: list[Any], results: list[Any], given: list[Any]) -> list[Any]:
        source, target = (
            (flat.result, flat.arguments) if is_reverse else (flat.arguments, flat.result)
        )
        answer = rule(
            flat.arguments.rebuild(arguments), flat.result.rebuild(results), source.rebuild(given)
        )
        return target.leaves_of(answer, "the rule's answer has the wrong form")

    results = private.custom_derivative(flat, flat.leaves, is_reverse, flat_rule)
    return flat.result.rebuild(results)


def custom_jvp(function: Function, rule: Function) -> Function:
    """`function`, whose result has the tangent `rule(arguments, result, tangents)`.

    The rule must be linear in the tangents, and serves reverse mode too.
    """
    return _Transformed(functools.partial(_with_derivative, False), function, rule)


def custom_vjp(function: Function, rule: Function) -> Function:
    """`function`, whose arguments have the cotangents `rule(arguments, result, cotangent)`."""
    return _Transformed(functools.partial(_with_derivative, True), function, rule)


def _map(function: Function, tree: Any) -> Any:
    form = Tree(tree, has_refs=True)
    return form.rebuild(map(function, form.leaves))


@operation
def stop_gradient(tree: Any) -> Any:
    """The arrays in the containers `tree`, with a derivative of zero."""
    return _map(private.stop_gradient, tree)


@operation
def axis_sum(tree: Any, axis_name: str) -> Any:
    """Sums each array in the containers `tree` across the axis called `axis_name`.

    That is an enclosing vmap's axis, or a plugin's, such as "mpi".
    """
    return _map(lambda x: private.axis_sum(x, axis_name), tree)


@operation
def axis_index(axis_name: str) -> Any:
    """This instance's position along the axis called `axis_name`."""
    return private.axis_index(axis_name)


@operation
def axis_size(axis_name: str) -> Any:
    """The number of instances along the axis called `axis_name`."""
    return private.axis_size(axis_name)
