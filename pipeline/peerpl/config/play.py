"""Settings common to the stages that play episodes."""

from typing import Annotated

from pydantic import Field

from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.records import Count, Integer, Resolved, Seed, Settings, by_kind

MAX_EPISODES = 1_000_000
Episodes = Annotated[Integer, Field(ge=1, le=MAX_EPISODES)]


class PlaySettings(Settings):
    """Where episodes are played, and how they start and stop."""

    seed: Seed = Field(0, description="With an episode's number, fixes its start and its random actions.")
    max_steps: Count | None = Field(
        None,
        description="Cut episodes off here. By default the environment's own limit, or 10,000 without one.",
    )
    num_envs: Resolved[Annotated[Integer, Field(ge=1, le=1024)]] = by_kind(
        "Most episodes played at once.", vector=32, image=8
    )
    sticky: bool = Field(False, description="Atari: repeat the previous action on a quarter of the frames.")
    env: str | None = Field(None, description="Play in this environment instead of the checkpoint's own.")
    env_kwargs: EnvKwargs = Field({}, description="Environment arguments to change, as YAML or JSON.")
