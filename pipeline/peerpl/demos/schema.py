"""The schema: what a log means, written down once.

An entry that is None or `auto` is open. `import` proposes the open entries, converts by all, and stores them.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from peerpl.config.importing import Meaning
from peerpl.envs.field_types import MAX_CATEGORIES, Action
from peerpl.envs.fields import field_names
from peerpl.envs.names import Name
from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace, DTypeName, Size, Start, choices_of
from peerpl.envs.spec import MAX_ACTION_DIMENSIONS, EnvSpec
from peerpl.runtime.records import Count, Integer, Record, parse


def _as_entries(value: object) -> object:
    """A bare name is a column whose type is open, and the names may be listed as a flag lists them."""
    if isinstance(value, str):
        value = [] if value == "none" else [name.strip() for name in value.split(",")]
    return (
        [{"name": one} if isinstance(one, str) else one for one in value]
        if isinstance(value, list)
        else value
    )


class Observed(Record):
    """A column or a key of the observation. It has no name in a format that has only one.

    Attributes:
        type: a category is a word or a code. An array is a vector in one column, or a plain image, and a
            camera has frames beside other observations. A state is a lone whole number that names one of
            `count` states. The task is the category that the role of that name gives.
        missing: whether it may be blank.
        shape: of an array or a camera.
        values: of a category or the task.
    """

    name: str = ""
    type: Literal["number", "flag", "category", "state", "array", "camera", "task"] | None = None
    missing: bool = False
    shape: tuple[Size, ...] = ()
    dtype: DTypeName = "float64"
    count: Size | None = None
    values: tuple[Name, ...] = Field((), max_length=MAX_CATEGORIES)

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        for entry, owners in (
            ("values", ["category", "task"]),
            ("count", ["state"]),
            ("shape", ["array", "camera"]),
        ):
            if getattr(self, entry) and self.type not in owners:
                raise ValueError(f"'{self.name}' has {entry}, which needs the type {' or '.join(owners)}")
        if len(set(self.values)) < len(self.values):
            raise ValueError(f"'{self.name}' lists a value twice")
        return self


class Acted(Action):
    """One dimension of the action. A column of vectors has an entry for each.

    Attributes:
        choices: it is one of these words, and `predict` gives the word's position.
        levels: it is one of these numbers, in rising order, and `predict` gives the level itself.
        low, high: it is a number within these bounds.
        start: the number that the first of `choices` has in the log.
        ordered: false where `choices` were only sorted, so that their positions fit no environment.
    """

    name: str = ""
    choices: tuple[Name, ...] = ()
    start: Start = 0
    ordered: bool = True

    @property
    def values(self) -> tuple[float, ...]:
        return self.levels or tuple(range(self.start, self.start + len(self.choices)))

    @property
    def is_open(self) -> bool:
        return not self.values and self.low is None and self.high is None


class Schema(Meaning):
    """The flags of `import`, and what they leave to be said.

    Attributes:
        observations, actions: an entry for each column. A bare name leaves its type to be proposed.
        one_hot: whether the action is a flag for each of its choices.
        action_dtype: the type in which actions with numbers are stored.
        header_row: counting from 1. It is 0 in a text table without a header.
        cut_at_flags, cut_at_limit: whether end flags and the environment's limit cut, besides the rule.
        last_reward_only: whether rewards are blank but for each episode's last row.
        step_limit, unflagged: an episode without an end flag was cut off if it has that length, and otherwise
            ended as `unflagged` says.
        unread: the columns that have no role.
        proposed: the entries that PeerPL proposed. A flag, a format or a person declared the others.
        questions: what an import that was refused needs to know.
    """

    observations: Annotated[tuple[Observed, ...], BeforeValidator(_as_entries)] | None = None
    actions: Annotated[tuple[Acted, ...], BeforeValidator(_as_entries)] | None = Field(
        None, min_length=1, max_length=MAX_ACTION_DIMENSIONS**2
    )
    one_hot: bool | None = None
    action_dtype: DTypeName | None = None
    header_row: Annotated[Integer, Field(ge=0, le=100)] | None = None
    cut_at_flags: bool | None = None
    cut_at_limit: bool | None = None
    last_reward_only: bool | None = None
    step_limit: Count | Literal["none"] | None = None
    unflagged: Literal["terminated", "truncated"] | None = None
    unread: tuple[str, ...] = ()
    proposed: tuple[str, ...] = ()
    questions: tuple[str, ...] = ()

    @property
    def is_typed(self) -> bool:
        return not all(one.is_open for one in self.actions or ())

    def entries(self) -> dict[str, Any]:
        """Those that are not open, as plain data."""
        return self.model_dump(mode="json", exclude_defaults=True)

    def as_json(self) -> str:
        return self.model_dump_json(exclude_defaults=True)

    @classmethod
    def stored(cls, text: str | None, env: EnvSpec) -> "Schema":
        """A file that no import wrote, or that is older than schemas, has the one that its spaces imply."""
        if text:
            return parse(cls, text, "its schema")
        return cls(
            env=env.id,
            observations=_observed_in(env),
            actions=acted_in(env),
            step_limit=env.step_limit or "none",
            unflagged=env.unflagged,
            progress=env.progress,
        )


def _observed_in(env: EnvSpec) -> list[Observed]:
    space = env.observation_space
    if isinstance(space, DiscreteSpace):
        return [Observed(type="state", count=space.start + space.n)]
    if isinstance(space, DictSpace):
        cameras = {camera.key for camera in space.cameras}
        kinds: dict[str, Any] = {one.key: "camera" if one.key in cameras else "array" for one in space.parts}
        return [Observed(name=p.key, type=kinds[p.key], shape=p.shape, dtype=p.dtype) for p in space.parts]
    if env.names.observations:
        return [Observed(name=name, type="number", dtype=space.dtype) for name in field_names(env)]
    return [Observed(type="array", shape=space.shape, dtype=space.dtype)]


def acted_in(env: EnvSpec) -> list[Acted]:
    """An entry for each dimension of an environment's action."""
    space, entries = env.action_space, []
    limits = (end.ravel().tolist() for end in space.limits())
    for at, (levels, low, high) in enumerate(zip(choices_of(space), *limits, strict=True)):
        kind: dict[str, Any] = {"levels": levels.tolist()}
        if env.names.choices:
            kind = {"choices": env.names.choices, "start": low, "ordered": env.names.ordered}
        elif isinstance(space, BoxSpace) and not levels.size:
            kind = {end: value for end, value in (("low", low), ("high", high)) if abs(value) < float("inf")}
        entries.append(Acted(name=env.names.actions[at] if env.names.actions else "", **kind))
    return entries
