"""What a model and a session say of where their time and memory go."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Fallback:
    """An operation that runs in the plain loops of `reference`, since no other backend takes it."""

    operation: str
    node: str
    type: str
    reason: str


@dataclass(frozen=True)
class ProfileRow:
    """One step of a run, such as a product with its bias and activation.

    `nodes` are the model's own names for the `operations` that the step covers. `inputs` and
    `outputs` are the types in its first call, and `seconds` is the time of all of its calls.
    """

    kind: str
    backend: str
    operations: list[str]
    nodes: list[str]
    inputs: list[str]
    outputs: list[str]
    calls: int
    seconds: float


@dataclass(frozen=True)
class MemoryUse:
    """The bytes that a session holds, on the host and on devices together.

    `arena` holds the values between regions, which would take `unshared` if none reused another's
    place. `log` is what live checkpoints hold, and `total` what counts towards `memory_budget`.
    """

    arena: int
    unshared: int
    workspace: int
    state: int
    log: int
    total: int
