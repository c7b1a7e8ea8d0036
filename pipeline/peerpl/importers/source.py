"""What every format is read into: episodes as the file has them, and what the file says about itself."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peerpl.config.importing import ImportConfig
from peerpl.demos.episode import Ending
from peerpl.envs.masks import MASK_KEY
from peerpl.envs.names import Names
from peerpl.envs.spaces import ActionSpace, Array, DictSpace, ObservationSpace
from peerpl.envs.spec import EnvSpec, Registration, Wrapper
from peerpl.errors import PeerPLError
from peerpl.importers.frames import Film, Lens

Observations = Array | dict[str, Array]

TABLE_SETTINGS = (
    "observations", "actions", "rewards", "next_observations", "terminated", "truncated", "done", "not_done",
    "episode_start", "episode_id", "step", "env_index", "layout", "reverse", "episodes_by", "episode_length",
    "parallel_envs", "padding", "autoreset", "cameras", "demonstrator", "action_mask",
)  # fmt: skip
TEXT_SETTINGS = ("delimiter", "decimal", "encoding")
_FITTING_ANY = {"demonstrator": ("none", "source"), "cameras": ("none",), "action_mask": ("none",)}


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True, eq=False)
class RawEpisode:
    """T actions and T or T + 1 observations, in whatever types and shapes they came. Nothing is checked.

    Attributes:
        cameras: the frames that go with the observations, which are then only the vectors.
        action_masks: T or T + 1 rows of flags.
        label: what would mark it as the same episode in another export, such as its id.
        file, origin: the log and the export that it came with, where there are several.
        place: names the row or step t in an error.
    """

    observations: Observations
    actions: Array
    rewards: Array | None = None
    action_masks: Array | None = None
    ending: Ending | None = None
    cameras: dict[str, Film] = field(default_factory=dict)
    name: str | None = None
    demonstrator: str | None = None
    episode_index: int | None = None
    file: str = ""
    label: str = ""
    origin: str = ""
    place: Callable[[int], str]


def steps_of(episode: str) -> Callable[[int], str]:
    return lambda step: f"step {step} of {episode}"


@dataclass(kw_only=True)
class Source:
    """`episodes` can be called again, and reads one episode at a time.

    Attributes:
        settings: those of the settings that depend on the format which this one uses.
        continuous: whether actions are continuous, if the file says so without declaring their space.
        files: what is read besides the path that the user gave.
        names: of the columns and the actions, as far as the source has them.
        may_repeat: whether it could hold exports that overlap.
        inferred: whether its spaces are only what the data showed to an earlier import.
    """

    format: str
    episodes: Callable[[], Iterator[RawEpisode]]
    settings: tuple[str, ...] = ()
    env: str | None = None
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[Wrapper, ...] = ()
    unplayable: str | None = None
    observation_space: ObservationSpace | None = None
    action_space: ActionSpace | None = None
    continuous: bool | None = None
    files: list[Path] = field(default_factory=list)
    names: Names = field(default_factory=Names)
    may_repeat: bool = False
    registration: Registration | None = None
    inferred: bool = False
    teleoperated: bool = False
    fps: float | None = None


@dataclass
class Context:
    """What a reader is given.

    Attributes:
        scratch: a folder for temporary files.
        resources: closed when the import ends.
        env: the environment that the user named, if it is known.
        env_fault: why it is not known.
        step_limit: the most steps that an episode has in it.
        file: the one that is being read, if there are several.
        folder: the one that it lies in.
        lenses: for each camera.
        people: the first spelling of each demonstrator's name.
        left_out: how many rows or episodes of each kind are not imported.
    """

    config: ImportConfig
    scratch: Path
    resources: ExitStack
    env: EnvSpec | None = None
    env_fault: str | None = None
    step_limit: int | None = None
    file: str = ""
    folder: Path | None = None
    lenses: dict[str, Lens] = field(default_factory=dict)
    people: dict[str, str] = field(default_factory=dict)
    left_out: Counter[str] = field(default_factory=Counter)
    decisions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def observation_size(self) -> int | None:
        return numbers_in(self.env) if self.env else None

    @property
    def keyed_vectors(self) -> DictSpace | None:
        """The environment's dictionary, without any cameras."""
        space = self.env and self.env.observation_space
        return DictSpace(parts=space.vectors) if isinstance(space, DictSpace) and space.vectors else None

    @property
    def mask_key(self) -> str | None:
        """Under which an episode's infos may have its masks."""
        return None if self.config.action_mask == "none" else self.config.action_mask or MASK_KEY

    def decide(self, decision: str) -> None:
        if decision not in self.decisions:
            self.decisions.append(decision)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def warn_once(self, words: str, warning: str) -> None:
        """Name only the first of many cases, whose warnings all have these words."""
        if not any(words in earlier for earlier in self.warnings):
            self.warn(warning)

    def check_settings(self, source: Source) -> None:
        """A setting that the format has no use for is refused, not ignored."""
        for name in (*TABLE_SETTINGS, *TEXT_SETTINGS, "subset", "partial", "fill_chunks"):
            harmless = (None, False, "auto", *_FITTING_ANY.get(name, ()))
            if name not in source.settings and getattr(self.config, name) not in harmless:
                raise PeerPLError(f"{flag(name)} does not apply to the format {source.format}")


def numbers_in(env: EnvSpec) -> int:
    """Those of an observation, without any cameras. A plain image counts, as it is read like any array."""
    return env.state_size if env.cameras else math.prod(env.observation_space.shape)


def ending_of(terminated: object, truncated: object) -> Ending | None:
    return "terminated" if terminated else "truncated" if truncated else None


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
