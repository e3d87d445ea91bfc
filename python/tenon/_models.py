"""Models and sessions."""

import operator
import os
import warnings
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain, repeat
from typing import Any, TypedDict, Unpack

import numpy as np

from tenon._arrays import Ref, Tensor
from tenon._context import operation
from tenon._errors import Error, make_error
from tenon._native import dtype_named, private, public
from tenon._operators import operand
from tenon._origins import Origin, Portable
from tenon._reports import Fallback, MemoryUse, ProfileRow

Path = str | os.PathLike[str]

_PLAIN_ARRAYS = frozenset((np.ndarray, Tensor))


class Options(TypedDict, total=False):
    backend: str | None
    threads: int | None
    precision: str
    state: str | Mapping[str, str] | None
    seed: int | None
    plugin_paths: Sequence[Path]
    backend_options: Mapping[str, str]
    trainable: Sequence[str]
    memory_budget: int | None
    timeout: float | None
    optimise: bool
    outputs_on_device: bool
    outputs: Sequence[str] | None
    likely_sizes: Mapping[str, int]
    adapter: Path | None
    cache: Path | None
    cache_limit: int | None


@dataclass(frozen=True)
class Port:
    """An input, an output or a piece of state.

    `type` is all of it as text, such as "f32[batch, 384]". In `shape` a symbolic size is a string,
    and `dtype` or `shape` is None if only a run will tell. `is_list` marks a sequence of such
    tensors, `is_optional` what may be None, and `has_default` an input that may be left out.
    """

    name: str
    type: str
    dtype: np.dtype[Any] | None
    shape: tuple[int | str, ...] | None
    is_list: bool
    is_optional: bool
    has_default: bool


def _port(dtype: str | None, shape: list[Any] | None, **rest: Any) -> Port:
    return Port(
        dtype=dtype_named(dtype) if dtype else None,
        shape=None if shape is None else tuple(shape),
        **rest,
    )


def _typed(port: Port, value: Any) -> Any:
    """Python's own lists and numbers take the port's dtype, if they fit it."""
    if not isinstance(value, list | tuple | int | float) or isinstance(value, np.generic):
        return value
    assert port.dtype is not None
    try:
        array = np.asarray(value)
    except ValueError as error:
        raise make_error("ValueError", f'input "{port.name}" is not an array: {error}') from None
    if array.dtype.kind in "OSU":
        raise make_error("TypeError", f'input "{port.name}" holds something that is not a number')
    is_real = "float" in port.dtype.name
    fits = array.size == 0 or (is_real and array.dtype.kind in "iuf")
    return array.astype(port.dtype) if fits else array


class Checkpoint:
    """A point to which a session's state can return. It is released when it is dropped."""

    def __init__(self, handle: Any) -> None:
        self._handle = handle

    def __tenon__(self) -> Any:
        return self._handle


class Session:
    """A model's state, for one thread at a time. Many threads may fork an idle one."""

    model: "Model"

    def __init__(self, model: "Model", handle: Any) -> None:
        self.model, self._handle = model, handle

    def _given(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        if type(inputs) is dict and _PLAIN_ARRAYS.issuperset(map(type, inputs.values())):
            return inputs
        if not isinstance(inputs, Mapping):
            raise make_error("TypeError", "run takes a dict from the inputs' names to arrays")
        return {
            name: value if type(value) in _PLAIN_ARRAYS else self.model._prepared(name, value)
            for name, value in inputs.items()
        }

    def run(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Gives a Tensor for each output, by name. A run that fails or is stopped changes nothing.

        `inputs` maps each input's name to any library's array, or to numbers or nested lists of
        them.
        """
        outputs: dict[str, Any] = public.run(self._handle, self._given(inputs))
        return outputs

    def profile(self, inputs: Mapping[str, Any], trace: Path | None = None) -> list[ProfileRow]:
        """Runs once to warm up and once to time each step, and leaves the state as it was.

        The slowest step comes first. `trace` is a JSON file to write, which Perfetto opens.
        """
        rows = public.profile(self._handle, self._given(inputs), trace)
        return [ProfileRow(**row) for row in rows]

    def memory(self) -> MemoryUse:
        """The bytes that the session holds now, and the working memory of the latest run."""
        return MemoryUse(**public.memory(self._handle))

    def cancel(self) -> None:
        """From another thread, stops the run in progress at its next step."""
        public.cancel(self._handle)

    def checkpoint(self) -> Checkpoint:
        """Names the present state. It copies nothing."""
        return Checkpoint(public.checkpoint(self._handle))

    def rollback(self, mark: Checkpoint) -> None:
        """Returns to the checkpoint `mark`, which can be used again. Later ones become stale."""
        public.rollback(self._handle, mark)

    def release(self, mark: Checkpoint) -> None:
        """Frees the log that only the checkpoint `mark` needs."""
        public.release(self._handle, mark)

    def fork(self) -> "Session":
        """A session with the same state, and no checkpoints. They share it until one writes."""
        return Session(self.model, public.fork(self._handle))

    def __deepcopy__(self, memo: Any = None) -> "Session":
        return self.fork()

    __copy__ = __deepcopy__

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored_session, (self.model, self.state())

    def truncate(self, length: int) -> None:
        """Cuts the state that grows, such as a decoder's cache, to its first `length` positions."""
        public.truncate(self._handle, operator.index(length))

    def select(self, rows: Iterable[int]) -> None:
        """Makes item i of the batch what item `rows[i]` was. Rows may repeat or be left out."""
        listed = np.asarray(rows).tolist() if isinstance(rows, Tensor) else list(rows)
        if any(isinstance(row, bool | np.bool_) for row in listed):
            raise make_error("TypeError", "select takes the positions of rows, and not a mask")
        public.select(self._handle, [operator.index(row) for row in listed])

    def assign(self, state: Mapping[str, Any]) -> None:
        """Replaces the named state with copies of these arrays, and leaves the rest."""
        ports = {port.name: port for port in self.model.state}
        arrays = {
            name: _typed(ports[name], value[...] if isinstance(value, Ref) else value)
            if name in ports
            else np.zeros(())
            for name, value in state.items()
        }
        public.assign(self._handle, arrays)

    def trim(self) -> None:
        """Frees the memory that this session and its model keep only to make later runs faster."""
        public.trim(self._handle)

    def reset(self) -> None:
        """Goes back to the state of a new session."""
        public.reset(self._handle)

    def state(self) -> dict[str, Tensor]:
        """A copy. State whose sizes the first run decides is absent until then."""
        state: dict[str, Tensor] = public.state(self._handle)
        return state

    def save(self, path: Path) -> None:
        """Writes the state to `path`, whole or not at all, for `Model.session` to read."""
        public.save(self._handle, path)


def _restored_session(model: "Model", state: Mapping[str, Tensor]) -> Session:
    session = model.session()
    session.assign(state)
    return session


def run_batch(
    sessions: Sequence[Session], inputs: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    """Runs each session on its own inputs, as separate runs would, but reads each weight once.

    The sessions are of one model, and may differ in their histories and in their numbers of new
    tokens. If it fails, none has changed, and the error names the position of the one at fault.
    """
    if isinstance(inputs, Mapping) or not all(map(isinstance, sessions, repeat(Session))):
        raise make_error("TypeError", "run_batch takes a list of sessions and a list of dicts")
    if len(sessions) != len(inputs):
        message = f"run_batch was given {len(sessions)} sessions, and inputs for {len(inputs)}"
        raise make_error("ValueError", message)
    given = list(inputs) if _are_plain(inputs) else _prepared_batch(sessions, inputs)
    outputs: list[dict[str, Any]] = public.run_batch([each._handle for each in sessions], given)
    return outputs


def _are_plain(inputs: Sequence[Any]) -> bool:
    """Whether they can cross as they are. It loops in C, since a batch may have many streams."""
    values = chain.from_iterable(map(dict.values, inputs))
    return set(map(type, inputs)) <= {dict} and _PLAIN_ARRAYS.issuperset(map(type, values))


def _prepared_batch(
    sessions: Sequence[Session], inputs: Sequence[Mapping[str, Any]]
) -> list[dict[str, Any]]:
    given: list[dict[str, Any]] = []
    try:
        for session, own in zip(sessions, inputs, strict=True):
            given.append(session._given(own))
    except Error as error:
        error.args = (f"{error}\n  in session {len(given)} of the batch",)
        raise
    return given


class Model:
    """A compiled program and its weights. It is immutable, so threads may share it."""

    inputs: tuple[Port, ...]
    outputs: tuple[Port, ...]
    state: tuple[Port, ...]

    def __init__(self, handle: Any) -> None:
        self._handle, self._origin = handle, Origin(options={})
        ports = {
            role: tuple(_port(**each) for each in ports)
            for role, ports in public.signature(handle).items()
        }
        self.inputs, self.outputs, self.state = ports["inputs"], ports["outputs"], ports["state"]
        self._inputs = {port.name: port for port in self.inputs}

    @property
    def metadata(self) -> dict[str, str]:
        """The file's own keys: an ONNX model's `metadata_props`, or a checkpoint's settings."""
        keys: dict[str, str] = public.metadata(self._handle)
        return keys

    @property
    def fallbacks(self) -> list[Fallback]:
        """What runs on the slow `reference` backend though that was not asked for, and why."""
        return [Fallback(**each) for each in public.fallbacks(self._handle)]

    def _prepared(self, name: str, value: Any) -> Any:
        port = self._inputs.get(name)
        if port is None:
            return value
        if port.is_list and isinstance(value, list | tuple):
            return [_typed(port, each) for each in value]
        return value[...] if isinstance(value, Ref) else _typed(port, value)

    def session(self, saved_state: Path | None = None) -> Session:
        """A session with fresh state, or with what `Session.save` wrote to `saved_state`."""
        return Session(self, public.session(self._handle, saved_state))

    @operation
    def __call__(
        self, inputs: Mapping[str, Any], state: Mapping[str, Ref] | None = None
    ) -> dict[str, Any]:
        """Runs as a part of a traced function, on the refs of `initial_state` if it has state."""
        given = {name: operand(value) for name, value in inputs.items() if value is not None}
        outputs = private.call(self._handle, given, dict(state or {}))
        return {port.name: outputs[port.name] for port in self.outputs}

    def initial_state(self, sizes: Mapping[str, int] | None = None) -> dict[str, Ref]:
        """Refs with the state of a new session. `sizes` gives symbolic sizes, which are else 1."""
        known = {name: int(size) for name, size in (sizes or {}).items()}
        refs: dict[str, Ref] = private.initial_state(self._handle, known)
        return refs

    def parameters(self) -> dict[str, Ref]:
        """A new Ref for each weight that was loaded as `trainable`. Pass them among the inputs."""
        refs: dict[str, Ref] = private.parameters(self._handle)
        return refs

    def save(self, path: Path) -> None:
        """Writes the program as `.tn` text, and its weights to `path + ".safetensors"`."""
        public.save_model(self._handle, path)

    def save_onnx(self, parameters: Mapping[str, Ref], path: Path) -> None:
        """Writes the model's ONNX file to `path`, with the refs `parameters` as its weights."""
        for name, ref in parameters.items():
            if not isinstance(ref, Ref):
                raise make_error(
                    "TypeError", f'parameter "{name}" must be a Ref: tenon.Ref(x) makes one'
                )
        private.save_onnx(self._handle, dict(parameters), path)

    def __reduce__(self) -> tuple[Any, ...]:
        return _restored_model, (self._origin.portable(self._handle), self._origin)

    def __deepcopy__(self, memo: Any = None) -> "Model":
        return self

    __copy__ = __deepcopy__

    def __repr__(self) -> str:
        inputs, outputs = (
            ", ".join(f"{x.name}: {x.type}" for x in ports) for ports in (self.inputs, self.outputs)
        )
        return f"<Model ({inputs}) -> ({outputs})>"


def _restored_model(source: Portable, origin: Origin) -> Model:
    model = Model(source.load(origin.options))
    model._origin = origin
    return model


def _loaded(handle: Any, origin: Origin) -> Model:
    for message in public.warnings(handle):
        warnings.warn(message, stacklevel=3)
    model = Model(handle)
    model._origin = origin
    return model


def load(path: Path, **options: Unpack[Options]) -> Model:
    """Reads and compiles an ONNX model, a `.tn` program, a GGUF file or a Hugging Face folder.

    Options:
      state: "auto" keeps a decoder's cache in the session; {input: output} names other pairs.
        The shape at which the state starts may follow the output, as in "next[batch, 16]".
      outputs: Only these are computed. An ONNX input that they do not need may be left out.
      backend: "name" or "name:device". It is asked first, and must be there.
      threads: The default is one for each core that the process may use.
      adapter: For a language model, the folder of a LoRA adapter in PEFT's format.
      cache: A folder in which backends keep packed weights and compiled kernels for later loads.
      cache_limit: The bytes that the cache may hold. The default is 16 GiB.
      likely_sizes: The values that named sizes will mostly have, as a hint to backends.
      outputs_on_device: A GPU keeps the outputs, for DLPack or another run to take from there.
      precision: "f32", "bf16" or "int8": how far products may round their operands.
      seed: For random operators that have none of their own.
      trainable: Names or patterns of the initializers that `Model.parameters` gives.
      memory_budget, timeout: The bytes that a session, and the seconds that a run, may take.
      plugin_paths, backend_options: More places to find backends, and settings for them.
      optimise: False runs the program as it was written.
    """
    return _loaded(public.load(path, options), Origin.of_file(path, options))


def load_from_memory(
    contents: bytes | str, folder: Path | None = None, **options: Unpack[Options]
) -> Model:
    """As `load`, from a file's contents. Weights in other files are looked for under `folder`."""
    encoded = contents.encode() if isinstance(contents, str) else bytes(contents)
    handle = public.load_from_memory(encoded, options, folder)
    place = None if folder is None else os.path.abspath(folder)
    return _loaded(handle, Origin(options, has_contents=True, folder=place))
