"""The least that an environment must offer to have episodes played in it."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Protocol

from peerpl.envs.spaces import Array

DEFAULT_STEP_CAP = 10_000  # for an environment with no limit of its own


class Transition(NamedTuple):
    observation: Array
    reward: float
    terminated: bool
    truncated: bool


class Simulator(Protocol):
    """One environment. A step is `send` and then `receive`, so that several can work at once."""

    @property
    def step_limit(self) -> int | None: ...

    @property
    def frames_per_second(self) -> float: ...

    @property
    def succeeded(self) -> bool | None:
        """Whether the latest step's info reports success. None if it says nothing of that."""

    @property
    def as_given(self) -> Any:
        """The latest observation, just as the environment gave it."""

    @property
    def info(self) -> Mapping[str, Any]:
        """The latest step's."""

    @property
    def mask(self) -> Array | None:
        """Which actions are legal now, if the environment says."""

    def reset(self, seed: int) -> Array: ...

    def send(self, action: Any) -> None:
        """Start a step. The action is a number or a list, in the environment's own terms."""

    def receive(self) -> Transition: ...

    def render(self) -> Array:
        """The screen, as (height, width, 3) uint8."""

    def close(self) -> None: ...
