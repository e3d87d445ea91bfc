"""A traced function as a model."""

import re
from collections.abc import Callable, Mapping
from typing import Any, Unpack

from tenon._errors import make_error
from tenon._models import Model, Options, _loaded
from tenon._native import private
from tenon._origins import Origin
from tenon._tracing.jit import pipeline_for
from tenon._tracing.tracer import Tracer
from tenon._tracing.trees import Tree


def _declare(name: str, text: str) -> Any:
    match = re.fullmatch(r"\s*(\w+)\s*(?:\[([\w\s,]*)\])?\s*", text)
    if not match:
        raise make_error(
            "ValueError", f'the type of "{name}" must read like "f32[batch, 4]", not "{text}"'
        )
    sizes = [int(each) if each.isdecimal() else each for each in re.findall(r"\w+", match[2] or "")]
    return private.add_input(name, match[1], sizes)


def trace(
    function: Callable[..., Any], inputs: Mapping[str, str], **options: Unpack[Options]
) -> Model:
    """A function as a model, for inputs such as {"x": "f32[batch, 4]"}, passed in that order.

    It runs once, as plain Python, so arrays that it reads become weights. Each Ref that it uses
    becomes state of the sessions. The keys of a dict that it returns name the outputs.
    """

    def record() -> Any:
        tracer = Tracer(follows_host=False)
        with tracer.active():
            result = function(*(_declare(name, text) for name, text in inputs.items()))
            leaves = Tree(result, has_refs=True).leaves
        vars(tracer).clear()  # Its parts refer to it, and may hold models that the function called.
        if isinstance(result, dict) and list(map(id, result.values())) == list(map(id, leaves)):
            return leaves, list(map(str, result))
        return leaves, ["output"] if len(leaves) == 1 else [
            f"output_{i}" for i in range(len(leaves))
        ]

    return _loaded(private.record_model(pipeline_for(dict(options)), record), Origin(options))
