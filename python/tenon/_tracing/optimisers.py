"""Optimisers. They are the C++ ones, so their state is refs, which a traced model saves."""

from collections.abc import Callable
from typing import Any

from tenon._arrays import Ref
from tenon._context import operation
from tenon._errors import make_error
from tenon._native import private
from tenon._tracing.trees import Tree


class _Optimiser:
    def __init__(self, make: Callable[..., Any], parameters: Any, *settings: float) -> None:
        self._form = Tree(parameters, has_refs=True)
        refs = self._form.leaves
        if not refs or not all(isinstance(each, Ref) for each in refs):
            raise make_error("TypeError", "an optimiser's parameters must be tenon.Refs")
        self._names = [ref.name or f"parameter_{i}" for i, ref in enumerate(refs)]
        if len(set(self._names)) != len(refs):
            raise make_error("ValueError", "two parameters have one name")
        self._step = make(dict(zip(self._names, refs, strict=True)), *settings)

    @operation
    def step(self, gradients: Any, learning_rate: Any) -> None:
        """Updates the parameters in place, from `gradients` in the same containers.

        `learning_rate` is a number or a scalar array, so it may change without a new trace.
        """
        leaves = self._form.leaves_of(gradients, "the gradients differ from the parameters")
        self._step(dict(zip(self._names, leaves, strict=True)), learning_rate)


class Sgd(_Optimiser):
    """Stochastic gradient descent on `parameters`, which are nested containers of Refs.

    A step adds `weight_decay` times each parameter to its gradient, and then moves against a
    velocity: that sum, plus `momentum` times the last velocity.
    """

    def __init__(self, parameters: Any, *, momentum: float = 0, weight_decay: float = 0) -> None:
        super().__init__(private.sgd, parameters, momentum, weight_decay)


class AdamW(_Optimiser):
    """Adam with decoupled weight decay, on `parameters`, which are nested containers of Refs.

    `beta1` and `beta2` are the shares that a step keeps of the running means of the gradient and of
    its square. `epsilon` is added to the root of the second. A step also takes `weight_decay` times
    the learning rate of each parameter away.
    """

    def __init__(
        self,
        parameters: Any,
        *,
        beta1: float = 0.9,
        beta2: float = 0.999,
        epsilon: float = 1e-8,
        weight_decay: float = 0.01,
    ) -> None:
        super().__init__(private.adamw, parameters, beta1, beta2, epsilon, weight_decay)
