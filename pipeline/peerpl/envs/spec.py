"""EnvSpec: all that is needed to build an environment again. Both kinds of file carry one."""

import math
from itertools import zip_longest
from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator

from peerpl.envs import field_types
from peerpl.envs.names import Names
from peerpl.envs.spaces import (
    ActionSpace,
    Array,
    BoxSpace,
    DictSpace,
    DiscreteSpace,
    ObservationSpace,
    choices_of,
    fault_in,
    is_bytes,
)
from peerpl.errors import PeerPLError
from peerpl.runtime.env_kwargs import Arguments
from peerpl.runtime.records import Count, Fraction, Positive, Record
from peerpl_serve.cameras import SMALLEST_IMAGE, Camera
from peerpl_serve.fields import fault_in_fields
from peerpl_serve.spec import Spec

MAX_ACTIONS = 4096
MAX_ACTION_DIMENSIONS = 256
ATARI_SCREEN = (210, 160, 3)


class AtariSettings(Record):
    """A game, and the preprocessing of Mnih et al. (2015) that the paper uses.

    With `raw`, an observation is the colour screen as it is, with no pooling, scaling or stacking.
    """

    game: str = Field(pattern=r"^[a-z0-9_]+$")
    frameskip: int = Field(4, ge=1, le=60)
    frame_stack: int = Field(4, ge=1, le=16)
    screen_size: int = Field(84, ge=SMALLEST_IMAGE, le=160)
    noop_max: int = Field(30, ge=0, le=1000)
    repeat_action_probability: Fraction = 0.0
    full_action_space: bool = False
    max_num_frames_per_episode: int = Field(108_000, ge=1, lt=2**31 - 1)
    raw: bool = False

    @property
    def shape(self) -> tuple[int, int, int]:
        return ATARI_SCREEN if self.raw else (self.frame_stack, self.screen_size, self.screen_size)


class Wrapper(Record):
    """A wrapper, by the name of its class. One that is not Gymnasium's has its module in front."""

    name: str = Field(max_length=200)
    kwargs: Arguments = {}


class Registration(Record):
    """Where a Minari dataset said that its environment comes from. It is passed on, and never imported."""

    entry_point: str = Field(pattern=r"^[\w.]+:\w+$", max_length=500)
    max_episode_steps: int | None = None
    requirements: tuple[str, ...] = Field((), max_length=100)


def _most_choices(space: ActionSpace) -> int:
    if isinstance(space, BoxSpace):
        return max(map(len, space.levels), default=0)
    return space.n if isinstance(space, DiscreteSpace) else max(space.nvec)


class EnvSpec(Record):
    """An environment's id, arguments, preprocessing and spaces.

    Attributes:
        id: None for imported data whose environment was not named.
        kwargs: its arguments, with `<not stored>` for any that may be a secret.
        wrappers: applied in order, innermost first.
        unplayable: why the environment that the data came from cannot be built again, if it cannot.
        registration: kept for an export, if the spaces are still those that the source declared.
        inferred: whether the spaces are only what the data showed, which may not be all that they hold.
        whole_stacks: whether a file stores each Atari stack, as they cannot be rebuilt from single frames.
        teleoperated: whether the data came in a format made for people steering robots, such as LeRobot's.
        fps: steps in a second, where the source says.
        masked: whether it is known to give masks of legal actions. Play keeps to any that turn up.
        fields: one for each number of the state, if any of them is a category or may be missing.
        action_fields: one for each dimension of the action, if its space was proposed from a log.
        task: the field that says which task an episode has.
        step_limit: the length at which episodes are cut off, if there is one.
        unflagged: how an episode ended if the log does not say, and it is not of that length.
        progress: whether rewards were declared to pay for progress to a goal, at which an episode ends.
    """

    id: str | None = Field(max_length=200)
    kwargs: Arguments = {}
    wrappers: tuple[Wrapper, ...] = Field((), max_length=50)
    unplayable: str | None = None
    registration: Registration | None = None
    atari: AtariSettings | None = None
    observation_space: ObservationSpace = Field(discriminator="type")
    action_space: ActionSpace = Field(discriminator="type")
    inferred: bool = False
    whole_stacks: bool = False
    names: Names = Names()
    teleoperated: bool = False
    fps: Positive | None = None
    masked: bool = False
    fields: tuple[field_types.Field, ...] = ()
    action_fields: tuple[field_types.Action, ...] = ()
    task: str | None = None
    step_limit: Count | None = None
    unflagged: Literal["terminated", "truncated"] = "terminated"
    progress: bool = False

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        actions = self.action_space
        if (size := math.prod(actions.shape)) > MAX_ACTION_DIMENSIONS:
            raise ValueError(f"actions of {size:,} dimensions are past the limit of {MAX_ACTION_DIMENSIONS}")
        if (most := _most_choices(actions)) > MAX_ACTIONS:
            raise ValueError(f"{most:,} actions is past the limit of {MAX_ACTIONS:,}")
        if self.masked and isinstance(actions, BoxSpace):
            raise ValueError("continuous actions have no masks")
        space = self.observation_space
        if self.atari and (space.shape, space.dtype) != (self.atari.shape, "uint8"):
            raise ValueError(f"the Atari settings give observations of {self.atari.shape}, not {space}")
        sizes = {
            "observations": self.state_size if self.cameras else math.prod(space.shape),
            "actions": math.prod(actions.shape),
            "choices": actions.n if isinstance(actions, DiscreteSpace) else 0,
        }
        for what, size in sizes.items():
            if (count := len(getattr(self.names, what))) not in (0, size):
                raise ValueError(f"there are {count:,} names for {size:,} {what}")
        if len(self.fields) not in (0, self.state_size) or len(self.action_fields) not in (
            0,
            sizes["actions"],
        ):
            raise ValueError("the fields are not as many as the numbers of the spaces")
        return self

    @property
    def name(self) -> str:
        return self.id or "an unnamed environment"

    def served(self) -> Spec:
        """As `peerpl_serve` reads it, which makes rows of raw records."""
        return Spec(self.model_dump())

    def require_discrete(self) -> DiscreteSpace:
        """The action space, for the learners that take no other kind."""
        if not isinstance(self.action_space, DiscreteSpace):
            raise PeerPLError(
                f"this stage needs Discrete actions, and {self.name} has {self.action_space}; "
                "train-expert, record, evaluate, offline cloning and --algo actor-critic take those"
            )
        if self.action_space.levels:
            raise PeerPLError(f"this stage needs an environment's own actions, not {self.action_space}")
        return self.action_space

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
    def cameras(self) -> tuple[Camera, ...]:
        """The images in a dictionary. An observation that is one plain image has an `image_shape` instead."""
        return self.observation_space.cameras if isinstance(self.observation_space, DictSpace) else ()

    @property
    def has_images(self) -> bool:
        return self.image_shape is not None or bool(self.cameras)

    @property
    def state_size(self) -> int:
        """How many measured numbers an observation has, outside its images."""
        space = self.observation_space
        if isinstance(space, DictSpace):
            return space.state_size
        return 0 if self.has_images or isinstance(space, DiscreteSpace) else math.prod(space.shape)

    def state(self, observations: Array) -> Array:
        """Those numbers of a batch, as (n, state_size)."""
        if isinstance(self.observation_space, DictSpace):
            return self.observation_space.state(observations)
        return observations.reshape(len(observations), -1)[:, : self.state_size]

    @property
    def sees_nothing(self) -> bool:
        """A log with no observation has one field, which has no name and is always 0."""
        return len(self.fields) == 1 and not self.fields[0].name

    @property
    def categories(self) -> list[int]:
        """The columns of the state that hold one."""
        return [column for column, field in enumerate(self.fields) if field.values]

    def fault_in(self, observations: Array) -> str | None:
        """What makes a batch of stored observations unusable, if anything. Some fields may hold NaN."""
        if not self.fields:
            return fault_in(observations, self.observation_space)
        return fault_in_fields(self.state(observations), self.fields)

    @property
    def has_few_starts(self) -> bool:
        """Without sticky actions, an Atari game differs only in the no-ops that it starts with."""
        return self.atari is not None and self.atari.repeat_action_probability == 0

    @property
    def frame_stack(self) -> int | None:
        """How many stored frames make one observation, or None where observations are stored whole."""
        return self.atari.frame_stack if self.atari and not (self.atari.raw or self.whole_stacks) else None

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
        return space.n * self.require_discrete().n if isinstance(space, DiscreteSpace) else None

    def pair_numbers(self, observations: Array, actions: Array) -> Array | None:
        """The number of each such pair. `actions` count from 0."""
        space = self.observation_space
        if not isinstance(space, DiscreteSpace):
            return None
        numbers: Array = (observations - space.start) * self.require_discrete().n + actions
        return numbers

    def check_fits(self, other: "EnvSpec", what: str) -> None:
        """Fail, naming the setting, unless `what`, made for this environment, can be used in `other`."""
        self.check_means_the_same(other, what)
        ours, theirs = self._interface(), other._interface()
        fitting = {"observation space": self._sees(other), "action space": self._can_act_in(other)}
        for name, value in ours.items():
            if not fitting.get(name, value == theirs.get(name)):
                hint = ". Its spaces were inferred from the data; import that again with --env"
                raise PeerPLError(
                    f"{what} does not fit {other.name}: its {name} is {value}, "
                    f"the environment's is {theirs.get(name)}{hint if self.inferred else ''}"
                )

    def check_means_the_same(self, other: "EnvSpec", what: str) -> None:
        """Files hold a category or a word as its position, so two that are used together must list alike."""
        blank = field_types.Field(name="")
        lists = [
            (ours.name or theirs.name, ours.values, theirs.values)
            for ours, theirs in zip_longest(self.fields, other.fields, fillvalue=blank)
        ]
        for one, another in zip(self.action_fields, other.action_fields, strict=False):
            both = min(len(one.choices), len(another.choices))  # a log may lack the last ones
            lists.append((one.name, one.choices[:both], another.choices[:both]))
        if name := next((repr(name) for name, ours, theirs in lists if ours != theirs), None):
            raise PeerPLError(
                f"{what} lists other values of {name} than what it is used with; import the log again with "
                "--schema and the policy or the earlier file"
            )

    def check_takes_gaps(self, data: "EnvSpec", what: str) -> None:
        """Fail if the data may lack a value for which `what`, made for this environment, has no input."""
        for ours, theirs in zip_longest(self.fields, data.fields):
            if theirs and theirs.may_be_missing and not (ours and ours.may_be_missing):
                raise PeerPLError(
                    f"'{theirs.name}' may be missing in the data, and {what} has no input for that"
                )

    def _sees(self, other: "EnvSpec") -> bool:
        """Networks compute in float32, so the type matters only where it decides the scale."""
        ours, theirs = self.observation_space, other.observation_space
        if isinstance(ours, DiscreteSpace) or isinstance(theirs, DiscreteSpace):
            return ours == theirs
        if isinstance(ours, DictSpace) and isinstance(theirs, DictSpace):
            return str(ours) == str(theirs)
        if self.cameras or other.cameras:
            return False
        return ours.shape == theirs.shape and is_bytes(ours) == is_bytes(theirs)

    def _can_act_in(self, other: "EnvSpec") -> bool:
        ours, theirs = self.action_space, other.action_space
        if ours.levels or theirs.levels:  # a simulator's space has none, but may hold all of ours
            if math.prod(ours.shape) != math.prod(theirs.shape):
                return False
            pairs = zip(choices_of(ours), choices_of(theirs), strict=True)
            return all(not known.size or (own.size and np.isin(own, known).all()) for own, known in pairs)
        if ours.type != theirs.type or ours.shape != theirs.shape:
            return False
        (first, last), (least, most) = ours.limits(), theirs.limits()
        if self.inferred:  # the data may never have used some actions
            return isinstance(ours, BoxSpace) or bool((least <= first).all() and (last <= most).all())
        return isinstance(ours, BoxSpace) or np.array_equal([first, last], [least, most])

    def _interface(self) -> dict[str, Any]:
        atari = {"Atari game": self.atari.game, "frameskip": self.atari.frameskip} if self.atari else {}
        return {
            "observation space": str(self.observation_space),
            "action space": str(self.action_space),
            **atari,
        }
