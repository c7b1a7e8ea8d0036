"""Settings of an import. All of them are needed only where the source does not say."""

import re
from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.records import Count, Settings, Weight
from peerpl_serve.cameras import SMALLEST_IMAGE


def _joined(value: object) -> object:
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value) if type(value) in (int, float) else value


def _size(value: object) -> str:
    text = "x".join(map(str, value)) if isinstance(value, list | tuple) else str(value).lower()
    is_size = re.fullmatch(r"\d{1,4}(x\d{1,4})?", text) and min(map(int, text.split("x"))) >= SMALLEST_IMAGE
    if text != "none" and not is_size:
        raise ValueError(f"should be a size such as 128 or 96x128, of at least {SMALLEST_IMAGE}, or none")
    return text


Names = Annotated[str, BeforeValidator(_joined), Field(min_length=1)]
Expression = Annotated[Names, Field(max_length=10_000)]


class Meaning(Settings):
    """The settings that are also entries of a schema, under the same names."""

    env: str | None = Field(
        None,
        max_length=200,
        description="The environment. By default the one that the source names, or none.",
    )
    env_kwargs: EnvKwargs = Field({}, description="Arguments for the environment, as YAML or JSON.")
    rewards: Expression | None = Field(
        None,
        description="A column, or an expression such as '-power * price'. Here and below, none ignores it.",
    )
    keep_columns: Names | None = Field(
        None, description="Columns to keep for --measure, besides those that --rewards reads; or none at all."
    )
    progress: bool | None = Field(
        None, description="Rewards pay for progress to a goal, so that to reach it sooner is better."
    )
    success: Expression | None = Field(None, description="Flags a step at which the task is done.")
    propensity: Names | None = Field(None, description="The chance that the logger gave to its action.")
    intervention: Expression | None = Field(None, description="Flags a step at which somebody took over.")
    task: Names | None = Field(None, description="Names each episode's task, which a policy then observes.")
    demonstrator: Names | None = Field(
        None,
        description="The column, key or robomimic masks that say who demonstrated; or source, if each source "
        "is one person's.",
    )
    where: Expression | None = Field(None, description="Keep only the rows for which this expression holds.")
    next_observations: Names | None = Field(None, description="The observations after each action.")
    action_mask: Names | None = Field(None, description="A flag for each action, set where it is legal.")
    mask_marks: Literal["auto", "legal", "illegal", "next", "ids"] = Field(
        "auto",
        description="Which actions a mask marks; next is those legal after the row's own, and ids is a list "
        "of the legal ones. auto takes them as legal, unless the actions show otherwise.",
    )
    episode_id: Names | None = Field(None, description="Numbers or names each row's episode.")
    step: Names | None = Field(None, description="Counts the steps within an episode.")
    time: Expression | None = Field(None, description="Orders the rows, and cuts a series at its gaps.")
    gap: Weight | None = Field(
        None, description="Cut where --time jumps by more: in seconds, or a number's own unit. 0 never cuts."
    )
    terminated: Names | None = Field(None, description="Flags a step that ends the task.")
    truncated: Names | None = Field(None, description="Flags a step at which the episode was cut off.")
    done: Names | None = Field(None, description="Flags an episode's last step, without saying why.")
    not_done: Names | None = Field(None, description="Flags every step but an episode's last.")
    episode_start: Names | None = Field(None, description="Flags an episode's first step.")
    env_index: Names | None = Field(None, description="Says which parallel environment each row is from.")
    parallel_envs: Count | None = Field(None, description="Instead, how many of them take turns row by row.")
    layout: Literal["auto", "steps", "episodes-steps", "steps-envs"] = Field(
        "auto", description="What the first axis of the arrays counts, or their first two."
    )
    reverse: bool = Field(False, description="The newest row comes first.")
    episodes_by: Literal["auto", "id", "id-runs", "starts", "step", "flags", "next-observation", "none"] = (
        Field(
            "auto",
            description="How a table is cut into episodes. id gathers the rows of each id, id-runs cuts "
            "wherever the id changes, and none makes one episode.",
        )
    )
    episode_length: Count | None = Field(
        None, description="Instead, cut a table after every this many rows. 1 is separate decisions."
    )
    shift: bool | None = Field(
        None, description="Each row holds the observation after its action. By default such a log is refused."
    )
    padding: bool | None = Field(
        None, description="Leave out the rows of zeros that end a table. By default only after an end flag."
    )
    autoreset: bool | None = Field(
        None, description="The row after each end flag is a reset, not a step. By default the data decides."
    )
    missing: Names | None = Field(
        None,
        description="What else than a blank marks a missing value, as in '?,-999'. Add none for no more.",
    )
    drop_missing: Literal["rows", "episodes"] | None = Field(
        None,
        description="Leave out what has a blank, NaN or infinite value. An episode is cut at such a row.",
    )
    keep_repeats: bool = Field(False, description="Keep the episodes that overlapping exports repeat.")
    keep_outside: bool = Field(False, description="Keep a column that is often outside its known bounds.")
    resize: Annotated[str, BeforeValidator(_size)] | None = Field(
        None,
        description="Shrink frames to this longer side (by default 256), or HEIGHTxWIDTH, or none.",
    )
    subset: str | None = Field(None, description="robomimic: only the demonstrations in this mask.")
    sheet: Names | None = Field(None, description="xlsx: the sheet, if several hold something.")
    delimiter: Annotated[str, Field(pattern=r'^([^"\r\n]|tab)$')] | None = Field(
        None, description="CSV: one character, or tab."
    )
    decimal: Literal[".", ","] | None = Field(None, description="CSV: the decimal mark.")
    encoding: str | None = Field(None, description="CSV and JSON: as Python names it, such as cp1250.")


class ImportConfig(Meaning):
    """Settings of `import_demos`."""

    observations: Names | None = Field(
        None, description="Their columns or keys, in order: x,y,z or 'joint_*' or first..last; or none."
    )
    actions: Names | None = Field(None, description="Their columns or key.")
    cameras: Names | None = Field(
        None, description="The images to read beside the observations: top,wrist or '*' or none."
    )
    categories: Names | None = Field(
        None, description="The columns whose values are codes, and not amounts. Words need not be listed."
    )
    action_names: Names | None = Field(
        None, description="The names of discrete actions, in the environment's order: noop,left,right."
    )
    action_type: Literal["auto", "discrete", "continuous"] = Field(
        "auto",
        description="Without an environment. auto takes a few levels as choices, and the rest as numbers.",
    )
    observation_type: Literal["auto", "discrete", "continuous"] = Field(
        "auto", description="Without an environment, whether a lone whole number names a state or measures."
    )
    partial: bool = Field(
        False, description="Minari, LeRobot and zarr: take the episodes that are whole, if some are not."
    )
    fill_chunks: bool = Field(
        False, description="zarr: chunks that are not there held only the fill value, which is usually 0."
    )
