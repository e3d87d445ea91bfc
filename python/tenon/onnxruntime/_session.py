"""InferenceSession."""

import os
import re
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from tenon._arrays import writable_view
from tenon._errors import Error
from tenon._models import Model, Port, Session, load, load_from_memory
from tenon._native import private
from tenon.onnxruntime import _providers
from tenon.onnxruntime._binding import IOBinding, OrtValue
from tenon.onnxruntime._failures import failure
from tenon.onnxruntime._options import RunOptions, SessionOptions
from tenon.onnxruntime._types import type_of

Names = Sequence[str] | None

# A size that the file does not name, or an expression in one.
_UNNAMED = re.compile(r"\?|\b_\d+\b")


@dataclass(frozen=True)
class NodeArg:
    """An input or an output. A size is a number, a name, or None where only a run can tell."""

    name: str
    type: str
    shape: list[int | str | None]


@dataclass(frozen=True)
class ModelMetadata:
    """What the model's file says of itself."""

    producer_name: str
    domain: str
    description: str
    graph_name: str
    graph_description: str
    version: int
    custom_metadata_map: dict[str, str]


def _result(output: Any) -> Any:
    if isinstance(output, list | tuple):
        return [_result(each) for each in output]
    return None if output is None else writable_view(output)


class InferenceSession:
    """A model that many threads may run at once.

    Args:
      path_or_bytes: An ONNX file, or its contents.
      providers: Names, or pairs of a name and its options, in the order of preference.
      provider_options: The options of each, if the providers are only names.
    """

    def __init__(
        self,
        path_or_bytes: str | os.PathLike[str] | bytes,
        sess_options: SessionOptions | None = None,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
        **tuning: Any,
    ) -> None:
        # Libraries read these two.
        self._model_bytes = path_or_bytes if isinstance(path_or_bytes, bytes) else None
        self._model_path = None if isinstance(path_or_bytes, bytes) else os.fspath(path_or_bytes)
        self._options = sess_options or SessionOptions()
        self._initializers = dict(self._options._initializers)
        self._profiled: Mapping[str, Any] | None = None
        self._providers: _providers.Providers = {}
        self.set_providers(providers, provider_options)

    def set_providers(
        self,
        providers: Sequence[Any] | None = None,
        provider_options: Sequence[Mapping[str, Any]] | None = None,
    ) -> None:
        """Compiles the model again, if these differ from those that it has."""
        chosen = _providers.choose(providers, provider_options)
        if chosen != self._providers:
            self._model, self._providers = self._load(chosen), chosen
            self._names = [port.name for port in self._model.outputs]
            self._idle: list[Session] = []

    def _load(self, providers: _providers.Providers) -> Model:
        options, folder = self._options._for_load()
        options.update(_providers.load_options(providers))
        try:
            if self._model_path is None:
                return load_from_memory(self._model_bytes or b"", folder, **options)
            return load(self._model_path, **options)
        except Error as error:
            raise failure("NoSuchFile" if isinstance(error, OSError) else "Fail", error) from None

    def run(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        run_options: RunOptions | None = None,
    ) -> list[Any]:
        """The outputs of these names, or else all, as new arrays that the caller may write to."""
        inputs = self._initializers | {
            name: x.numpy() if type(x) is OrtValue else x for name, x in input_feed.items()
        }
        idle = self._idle
        try:
            session = idle.pop()
        except IndexError:
            session = self._model.session()
        try:
            outputs = (
                session.run(inputs)
                if run_options is None
                else _stoppable_run(session, inputs, run_options)
            )
        except Error as error:
            raise failure(
                "InvalidArgument" if not _is_stopped(run_options) else "Fail", error
            ) from None
        finally:
            idle.append(session)
        if self._options.enable_profiling:
            self._profiled = inputs
        try:
            return [_result(outputs[name]) for name in output_names or self._names]
        except KeyError as error:
            raise failure(
                "InvalidArgument", f"there is no output {error}; there are {self._names}"
            ) from None

    def run_with_ort_values(
        self,
        output_names: Names,
        input_dict_ort_values: Mapping[str, OrtValue],
        run_options: RunOptions | None = None,
    ) -> list[OrtValue]:
        """As `run`, with OrtValues for results."""
        return list(map(OrtValue, self.run(output_names, input_dict_ort_values, run_options)))

    def run_async(
        self,
        output_names: Names,
        input_feed: Mapping[str, Any],
        callback: Callable[[list[Any], Any, str], None],
        user_data: Any,
        run_options: RunOptions | None = None,
    ) -> None:
        """Runs on a new thread, which then calls `callback(outputs, user_data, error or "")`."""

        def work() -> None:
            try:
                outputs, problem = self.run(output_names, input_feed, run_options), ""
            except Error as error:
                outputs, problem = [], str(error)
            callback(outputs, user_data, problem)

        threading.Thread(target=work).start()

    def io_binding(self) -> IOBinding:
        return IOBinding(self)

    def run_with_iobinding(
        self, iobinding: IOBinding, run_options: RunOptions | None = None
    ) -> None:
        if not iobinding._places:
            raise failure("InvalidArgument", "no output is bound")
        iobinding._deliver(self.run(list(iobinding._places), iobinding._inputs, run_options))

    def _described(self, port: Port) -> NodeArg:
        sizes = (self._options._sizes.get(str(size), size) for size in port.shape or ())
        return NodeArg(
            port.name, type_of(port), [None if _UNNAMED.search(str(x)) else x for x in sizes]
        )

    def get_inputs(self) -> list[NodeArg]:
        return [self._described(port) for port in self._model.inputs if not port.has_default]

    def get_outputs(self) -> list[NodeArg]:
        return list(map(self._described, self._model.outputs))

    def get_overridable_initializers(self) -> list[NodeArg]:
        return [self._described(port) for port in self._model.inputs if port.has_default]

    def get_modelmeta(self) -> ModelMetadata:
        header = private.onnx_header(self._model._handle)
        return ModelMetadata(**header, custom_metadata_map=dict(self._model.metadata))

    def get_providers(self) -> list[str]:
        return list(self._providers)

    def get_provider_options(self) -> dict[str, dict[str, str]]:
        return {name: dict(options) for name, options in self._providers.items()}

    def get_session_options(self) -> SessionOptions:
        return self._options

    def disable_fallback(self) -> None:
        """Does nothing: a run that fails is never tried again on another provider."""

    enable_fallback = disable_fallback

    def end_profiling(self) -> str:
        """With `enable_profiling`, profiles the latest run's inputs, and gives the trace's path."""
        if self._profiled is None:
            return ""
        path = f"{self._options.profile_file_prefix}_{time.strftime('%Y-%m-%d_%H-%M-%S')}.json"
        self._model.session().profile(self._profiled, path)
        return path


def _is_stopped(options: RunOptions | None) -> bool:
    return options is not None and options.terminate


def _stoppable_run(
    session: Session, inputs: Mapping[str, Any], options: RunOptions
) -> dict[str, Any]:
    options._running.add(session)
    try:
        if options.terminate:
            raise Error("the run was stopped, since `terminate` is set")
        return session.run(inputs)
    finally:
        options._running.discard(session)
