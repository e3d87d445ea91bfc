"""Tenon compiles and runs tensor programs that have state.

    model = tenon.load("decoder.onnx", state="auto")
    session = model.session()
    logits = session.run({"input_ids": ids})["logits"]

`tenon.numpy`, `tenon.nn` and `tenon.random` have the functions for programs of your own: see `jit`.
"""

from tenon import _context, _native, ffi, nn, numpy, random
from tenon._arrays import Array, Ref, Tensor, from_dlpack
from tenon._errors import Error, ModelError, StateError, TraceError
from tenon._models import Checkpoint, Model, Port, Session, load, load_from_memory, run_batch
from tenon._reports import Fallback, MemoryUse, ProfileRow
from tenon._tracing import jit as _jit
from tenon._tracing.control import cond, scan, while_loop
from tenon._tracing.jit import jit
from tenon._tracing.models import trace
from tenon._tracing.optimisers import AdamW, Sgd
from tenon._tracing.packed_calls import (
    ArrayType,
    accumulates,
    call_packed,
    reads,
    result_like,
    writes,
)
from tenon._tracing.transforms import (
    axis_index,
    axis_size,
    axis_sum,
    custom_jvp,
    custom_vjp,
    grad,
    jvp,
    remat,
    stop_gradient,
    value_and_grad,
    vjp,
    vmap,
)

_context.services.numpy = numpy
_context.services.compile_eagerly = _jit.compile_eagerly

__version__: str = _native.public.version()
__all__ = [
    "AdamW",
    "Array",
    "Checkpoint",
    "Error",
    "Fallback",
    "MemoryUse",
    "Model",
    "ModelError",
    "Port",
    "ProfileRow",
    "Ref",
    "Session",
    "Sgd",
    "StateError",
    "Tensor",
    "TraceError",
    "ArrayType",
    "accumulates",
    "call_packed",
    "reads",
    "result_like",
    "writes",
    "axis_index",
    "axis_size",
    "axis_sum",
    "cond",
    "custom_jvp",
    "custom_vjp",
    "ffi",
    "from_dlpack",
    "grad",
    "jit",
    "jvp",
    "load",
    "load_from_memory",
    "nn",
    "numpy",
    "random",
    "remat",
    "run_batch",
    "scan",
    "stop_gradient",
    "trace",
    "value_and_grad",
    "vjp",
    "vmap",
    "while_loop",
]
