"""Options. One that could change a result is honoured or refused, and the others are only kept."""

import enum
from dataclasses import dataclass, field
from typing import Any

from tenon._models import Options, Session
from tenon.onnxruntime._failures import refusal

_EXTERNAL_FOLDER = "session.model_external_initializers_file_folder_path"
# They tune ONNX Runtime's threads, memory and optimiser, or only permit it to round.
_HARMLESS_ENTRIES = (
    "memory.", "mlas.", "optimization.", "session.disable_aot", "session.disable_double_qdq",
    "session.disable_prepacking", "session.disable_quant_qdq", "session.dynamic_block_base",
    "session.enable_quant_qdq_cleanup", "session.force_spinning_stop", "session.inter_op",
    "session.intra_op", "session.qdq", "session.use_device_allocator", "session.use_env_allocators",
    "session.use_ort_model_bytes", "session.x64quantprecision", "disable_synchronize_execution",
)  # fmt: skip

_seed: int | None = None


def set_seed(seed: int) -> None:
    """Seeds the random operators of the sessions that are made from now on."""
    global _seed
    _seed = seed


class GraphOptimizationLevel(enum.IntEnum):
    ORT_DISABLE_ALL = 0
    ORT_ENABLE_BASIC = 1
    ORT_ENABLE_EXTENDED = 2
    ORT_ENABLE_LAYOUT = 3
    ORT_ENABLE_ALL = 99


class ExecutionMode(enum.IntEnum):
    ORT_SEQUENTIAL = 0
    ORT_PARALLEL = 1


class ExecutionOrder(enum.IntEnum):
    DEFAULT = 0
    PRIORITY_BASED = 1
    MEMORY_EFFICIENT = 2


def _require_harmless(key: str, value: str) -> None:
    if not key.startswith(_HARMLESS_ENTRIES) and value not in ("0", "ONNX"):
        raise refusal(f'the setting "{key}", which could change a result', "leave it out")


@dataclass(slots=True, eq=False)
class SessionOptions:
    """Settings for a new session. `intra_op_num_threads` is its number of threads, or 0 for all."""

    intra_op_num_threads: int = 0
    inter_op_num_threads: int = 0
    graph_optimization_level: GraphOptimizationLevel = GraphOptimizationLevel.ORT_ENABLE_ALL
    execution_mode: ExecutionMode = ExecutionMode.ORT_SEQUENTIAL
    execution_order: ExecutionOrder = ExecutionOrder.DEFAULT
    enable_cpu_mem_arena: bool = True
    enable_mem_pattern: bool = True
    enable_mem_reuse: bool = True
    enable_profiling: bool = False
    profile_file_prefix: str = "onnxruntime_profile_"
    optimized_model_filepath: str = ""
    use_deterministic_compute: bool = False
    use_per_session_threads: bool = True
    log_severity_level: int = -1
    log_verbosity_level: int = 0
    logid: str = ""
    _entries: dict[str, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    _initializers: dict[str, Any] = field(default_factory=dict)

    def add_session_config_entry(self, key: str, value: str) -> None:
        if key != _EXTERNAL_FOLDER:
            _require_harmless(key, value)
        self._entries[key] = value

    def get_session_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_free_dimension_override_by_name(self, name: str, size: int) -> None:
        self._sizes[name] = size

    def add_initializer(self, name: str, value: Any) -> None:
        """Replaces the model's initializer of that name with an OrtValue."""
        self._initializers[name] = value.numpy()

    def add_external_initializers(self, names: list[str], values: list[Any]) -> None:
        for name, value in zip(names, values, strict=True):
            self.add_initializer(name, value)

    def add_free_dimension_override_by_denotation(self, denotation: str, size: int) -> None:
        raise refusal("sizes by their denotation", "use add_free_dimension_override_by_name")

    def register_custom_ops_library(self, path: str) -> None:
        raise refusal("ONNX Runtime's libraries of operators", "put a plugin on TENON_PLUGIN_PATH")

    def _for_load(self) -> tuple[Options, str | None]:
        """With the folder of the weights of a model that is given as bytes."""
        if self.optimized_model_filepath:
            raise refusal("writing an optimised model", "leave optimized_model_filepath empty")
        options = Options(
            threads=max(self.intra_op_num_threads, 0),
            seed=_seed,
            likely_sizes=self._sizes,
            trainable=list(self._initializers),
        )
        return options, self._entries.get(_EXTERNAL_FOLDER)


class RunOptions:
    """Settings for runs. Setting `terminate`, from any thread, stops those that use it."""

    def __init__(self) -> None:
        self.log_severity_level, self.log_verbosity_level, self.logid = -1, 0, ""
        self.only_execute_path_to_fetches = False
        self._entries: dict[str, str] = {}
        self._terminates = False
        self._running: set[Session] = set()

    @property
    def terminate(self) -> bool:
        return self._terminates

    @terminate.setter
    def terminate(self, value: bool) -> None:
        self._terminates = value
        for session in list(self._running) if value else []:
            session.cancel()

    def add_run_config_entry(self, key: str, value: str) -> None:
        _require_harmless(key, value)
        self._entries[key] = value

    def get_run_config_entry(self, key: str) -> str:
        return self._entries[key]

    def add_active_adapter(self, adapter: object) -> None:
        raise refusal("ONNX Runtime's adapters", "pass the adapter's weights as inputs")
