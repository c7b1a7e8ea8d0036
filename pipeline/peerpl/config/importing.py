"""Settings of an import. All of them are needed only where the source does not say."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.records import Count, Settings


def _joined(value: object) -> object:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value) if type(value) is int else value


Names = Annotated[str, BeforeValidator(_joined), Field(min_length=1)]


class ImportConfig(Settings):
    """Settings of `import_demos`."""

    env: str | None = Field(
        None,
        max_length=200,
        description="The environment. By default the one that the source names, or none.",
    )
    env_kwargs: EnvKwargs = Field({}, description="Arguments for the environment, as YAML or JSON.")
    observations: Names | None = Field(
        None, description="Their columns or keys, in order: x,y,z or 'joint_*' or first..last."
    )
    actions: Names | None = Field(None, description="Their columns or key.")
    rewards: Names | None = Field(None, description="Their column or key. Here and below, none ignores it.")
    next_observations: Names | None = Field(None, description="The observations after each action.")
    terminated: Names | None = Field(None, description="Flags a step that ends the task.")
    truncated: Names | None = Field(None, description="Flags a step at which the episode was cut off.")
    done: Names | None = Field(None, description="Flags an episode's last step, without saying why.")
    episode_start: Names | None = Field(None, description="Flags an episode's first step.")
    episode_id: Names | None = Field(None, description="Numbers or names each row's episode.")
    step: Names | None = Field(None, description="Counts the steps within an episode.")
    episodes_by: Literal["auto", "id", "id-runs", "starts", "step", "flags", "next-observation", "none"] = (
        Field(
            "auto",
            description="How a table is cut into episodes. id gathers the rows of each id, id-runs cuts "
            "wherever the id changes, and none makes one episode.",
        )
    )
    episode_length: Count | None = Field(None, description="Instead, cut a table after every this many rows.")
    shift: bool = Field(False, description="Each row holds the observation after its action, not before.")
    action_type: Literal["auto", "discrete", "continuous"] = Field(
        "auto", description="Without an environment. auto takes whole numbers as discrete."
    )
    subset: str | None = Field(None, description="robomimic: only the demonstrations in this mask.")
    partial: bool = Field(False, description="Minari: take the episodes that are there, if some are missing.")
    delimiter: Annotated[str, Field(pattern=r'^([^"\r\n]|tab)$')] | None = Field(
        None, description="CSV: one character, or tab."
    )
    decimal: Literal[".", ","] | None = Field(None, description="CSV: the decimal mark.")
    encoding: str | None = Field(None, description="CSV: UTF-8 by default, or UTF-16 with a byte-order mark.")
