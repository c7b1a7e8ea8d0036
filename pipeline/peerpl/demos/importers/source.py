"""What every format is read into: episodes as the file has them, and what the file says about itself."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from peerpl.config.importing import ImportConfig
from peerpl.demos.episode import Ending
from peerpl.envs.spaces import ActionSpace, Array, ObservationSpace
from peerpl.envs.spec import Wrapper
from peerpl.errors import PeerPLError

Observations = Array | dict[str, Array]

TABLE_SETTINGS = (
    "observations", "actions", "rewards", "next_observations", "terminated", "truncated", "done",
    "episode_start", "episode_id", "step", "episodes_by", "episode_length",
)  # fmt: skip
TEXT_SETTINGS = ("delimiter", "decimal", "encoding")


def flag(setting: str) -> str:
    return f"--{setting.replace('_', '-')}"


@dataclass(frozen=True, kw_only=True, eq=False)
class RawEpisode:
    """T actions and T or T + 1 observations, in whatever types and shapes they came. Nothing is checked.

    Attributes:
        place: names the row or step t in an error.
    """

    observations: Observations
    actions: Array
    rewards: Array | None = None
    ending: Ending | None = None
    name: str | None = None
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


@dataclass
class Context:
    """What a reader is given.

    Attributes:
        scratch: a folder for temporary files.
        resources: closed when the import ends.
        observation_size: the numbers in an observation, if the environment that the user named is known.
        env_fault: why it is not known.
    """

    config: ImportConfig
    scratch: Path
    resources: ExitStack
    observation_size: int | None = None
    env_fault: str | None = None
    decisions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    def decide(self, decision: str) -> None:
        if decision not in self.decisions:
            self.decisions.append(decision)

    def warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)

    def check_settings(self, source: Source) -> None:
        """A setting that the format has no use for is refused, not ignored."""
        for name in (*TABLE_SETTINGS, *TEXT_SETTINGS, "subset", "partial"):
            if name not in source.settings and getattr(self.config, name) not in (None, False, "auto"):
                raise PeerPLError(f"{flag(name)} does not apply to the format {source.format}")


def ending_of(terminated: object, truncated: object) -> Ending | None:
    return "terminated" if terminated else "truncated" if truncated else None
