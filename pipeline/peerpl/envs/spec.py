"""EnvSpec: all that is needed to build an environment again. Both kinds of file carry one."""

import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from numpy.typing import NDArray
from pydantic import Field, JsonValue, model_validator

from peerpl.config.base import Fraction, Record
from peerpl.errors import PeerPLError

MAX_OBSERVATION_VALUES = 2**22
MAX_ACTIONS = 4096
SMALLEST_IMAGE = 36  # the Nature CNN's convolutions leave nothing of a smaller one

Bound = float | tuple[float | None, ...] | None
DTypeName = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "float32", "float64",
]  # fmt: skip


class DiscreteSpace(Record):
    """The integers from `start` to `start + n - 1`."""

    type: Literal["discrete"] = "discrete"
    n: int = Field(ge=1, le=MAX_OBSERVATION_VALUES)
    start: int = Field(0, ge=-(2**31), lt=2**31)

    @property
    def shape(self) -> tuple[int, ...]:
        return ()

    @property
    def dtype(self) -> DTypeName:
        return "int64"

    def __str__(self) -> str:
        return f"Discrete({self.n}, start={self.start})" if self.start else f"Discrete({self.n})"


class BoxSpace(Record):
    """Arrays of one shape. A bound is one number for all entries or one for each; None is unbounded."""

    type: Literal["box"] = "box"
    shape: tuple[Annotated[int, Field(ge=1)], ...] = Field(max_length=8)
    dtype: DTypeName
    low: Bound = None
    high: Bound = None

    @model_validator(mode="after")
    def _sizes(self) -> Self:
        size = math.prod(self.shape)
        if size > MAX_OBSERVATION_VALUES:
            raise ValueError(
                f"an observation of {size:,} values is past the limit of {MAX_OBSERVATION_VALUES:,}"
            )
        if any(isinstance(bound, tuple) and len(bound) != size for bound in (self.low, self.high)):
            raise ValueError(f"the bounds do not fit the shape {self.shape}")
        return self

    def __str__(self) -> str:
        return f"Box({self.shape}, {self.dtype})"


class AtariSettings(Record):
    """A game, and the preprocessing of Mnih et al. (2015) that the paper uses."""

    game: str = Field(pattern=r"^[a-z0-9_]+$")
    frameskip: int = Field(4, ge=1, le=60)
    frame_stack: int = Field(4, ge=1, le=16)
    screen_size: int = Field(84, ge=SMALLEST_IMAGE, le=160)
    noop_max: int = Field(30, ge=0, le=1000)
    repeat_action_probability: Fraction = 0.0
    full_action_space: bool = False
    max_num_frames_per_episode: int = Field(108_000, ge=1, lt=2**31 - 1)

    @property
    def shape(self) -> tuple[int, int, int]:
        return (self.frame_stack, self.screen_size, self.screen_size)


class EnvSpec(Record):
    """An environment's id, arguments, preprocessing and spaces."""

    id: str = Field(max_length=200)
    kwargs: dict[str, JsonValue] = {}
    atari: AtariSettings | None = None
    observation_space: BoxSpace | DiscreteSpace = Field(discriminator="type")
    action_space: DiscreteSpace

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.action_space.n > MAX_ACTIONS:
            raise ValueError(f"{self.action_space.n:,} actions is past the limit of {MAX_ACTIONS:,}")
        space = self.observation_space
        if self.atari and (space.shape, space.dtype) != (self.atari.shape, "uint8"):
            raise ValueError(f"the Atari settings give observations of {self.atari.shape}, not {space}")
        return self

    @property
    def image_shape(self) -> tuple[int, int, int] | None:
        """(channels, height, width) if the observations are images, whichever way round they come."""
        shape = self.observation_space.shape
        if len(shape) == 2 and self.observation_space.dtype == "uint8":
            shape = (1, *shape)
        if len(shape) != 3:
            return None
        channels, height, width = (shape[2], shape[0], shape[1]) if self.channels_last else shape
        return (channels, height, width) if min(height, width) >= SMALLEST_IMAGE else None

    @property
    def channels_last(self) -> bool:
        shape = self.observation_space.shape
        return len(shape) == 3 and shape[2] < shape[0]

    @property
    def has_images(self) -> bool:
        return self.image_shape is not None

    @property
    def frame_stack(self) -> int | None:
        """How many stored frames make one observation, or None where observations are stored whole."""
        return self.atari.frame_stack if self.atari else None

    @property
    def stored_shape(self) -> tuple[int, ...]:
        """The shape of what a demonstration file stores for one step."""
        shape = self.observation_space.shape
        return shape[1:] if self.frame_stack else shape

    @property
    def stored_bytes(self) -> int:
        return math.prod(self.stored_shape) * np.dtype(self.observation_space.dtype).itemsize

    @property
    def observation_bytes(self) -> int:
        return self.stored_bytes * (self.frame_stack or 1)

    @property
    def pairs(self) -> int | None:
        """How many state-action pairs there are, if finitely many."""
        space = self.observation_space
        return space.n * self.action_space.n if isinstance(space, DiscreteSpace) else None

    def pair_numbers(self, observations: NDArray[Any], actions: NDArray[Any]) -> NDArray[Any] | None:
        """The number of each such pair. `actions` count from 0."""
        space = self.observation_space
        if not isinstance(space, DiscreteSpace):
            return None
        numbers: NDArray[Any] = (observations - space.start) * self.action_space.n + actions
        return numbers

    def check_fits(self, other: "EnvSpec", what: str) -> None:
        """Fail, naming the setting, unless `what`, made for this environment, can be used in `other`."""
        ours, theirs = self._interface(), other._interface()
        for name, value in ours.items():
            if value != theirs[name]:
                raise PeerPLError(
                    f"{what} does not fit {other.id}: "
                    f"its {name} is {value}, the environment's is {theirs[name]}"
                )

    def _interface(self) -> dict[str, Any]:
        return {
            "observation space": str(self.observation_space),
            "action space": str(self.action_space),
            "Atari game": self.atari and self.atari.game,
            "frameskip": self.atari and self.atari.frameskip,
        }
