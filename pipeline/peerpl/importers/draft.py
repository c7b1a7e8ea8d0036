"""The schema of one import while it is being settled, and the notes that the user will read."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, TypeVar

import gymnasium

from peerpl.config.importing import ImportConfig, Meaning
from peerpl.demos.schema import Schema
from peerpl.envs.masks import MASK_KEY
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.converter import FrameConverter
from peerpl.importers.columns.arrays import Spool
from peerpl.importers.columns.labels import Labels, folded
from peerpl.importers.infer.names import ROLES, Roles, flag, listing, unused

T = TypeVar("T")

TABLE_SETTINGS = (
    "observations", "actions", "rewards", "next_observations", "terminated", "truncated", "done", "not_done",
    "episode_start", "episode_id", "step", "env_index", "layout", "reverse", "episodes_by", "episode_length",
    "parallel_envs", "padding", "autoreset", "cameras", "demonstrator", "action_mask", "where", "time", "gap",
    "propensity", "intervention", "success", "task", "categories", "missing", "decimal", "keep_columns",
)  # fmt: skip
_OF_SOME_FORMATS = (*TABLE_SETTINGS, "delimiter", "encoding", "sheet", "subset", "partial", "fill_chunks")
_MOST_REPORTS = 8  # headers whose roles are printed
_LISTS = ("observations", "cameras", "actions")  # the roles that have an entry for each column


def numbers_in(env: EnvSpec) -> int:
    """Those of an observation, without any cameras. A plain image counts, as it is read like any array."""
    return env.state_size if env.cameras else math.prod(env.observation_space.shape)


def step_limit_of(env: EnvSpec) -> int | None:
    registered = None if env.atari else gymnasium.registry.get(env.name) or env.registration
    limit = env.kwargs.get("max_episode_steps") or (registered and registered.max_episode_steps)
    return limit if isinstance(limit, int) and limit > 0 else None


def _stated_in(settings: Meaning) -> dict[str, Any]:
    return {name: value for name, value in settings if value != type(settings).model_fields[name].default}


def _columns_in(schema: Schema) -> dict[str, str]:
    """The flags that would choose the schema's observations and actions."""
    flags = {}
    if (seen := schema.observations) is not None and all(one.name for one in seen):
        flags["observations"] = (
            ",".join(one.name for one in seen if one.type not in ("camera", "task")) or "none"
        )
        if all(one.type for one in seen):
            flags["cameras"] = ",".join(one.name for one in seen if one.type == "camera") or "none"
    if schema.actions and all(one.name for one in schema.actions):
        flags["actions"] = ",".join(dict.fromkeys(one.name for one in schema.actions))
    return flags


@dataclass(frozen=True, kw_only=True)
class Draft:
    """What every reader and every proposal is given.

    Attributes:
        given: the schema that the user gave, with their flags laid over it.
        config: the same, as flags.
        flags: the names of the flags that the user gave.
        scratch: a folder for temporary files.
        resources: closed when the import ends.
        env: the environment that the user named, if it is known. Otherwise `env_fault` says why not.
        step_limit: the most steps that an episode has in it.
        found: for each entry, what was proposed for it in each table.
        left_out: how many rows or episodes of each kind are not imported.
    """

    given: Schema
    config: ImportConfig
    flags: frozenset[str]
    scratch: Path
    resources: ExitStack
    env: EnvSpec | None = None
    env_fault: str | None = None
    step_limit: int | None = None
    found: dict[str, list[Any]] = field(default_factory=lambda: defaultdict(list))
    frame_converters: dict[str, FrameConverter] = field(default_factory=dict)
    people: Labels = field(default_factory=lambda: Labels(folded))
    left_out: Counter[str] = field(default_factory=Counter)
    decisions: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @classmethod
    def start(cls, config: ImportConfig, schema: Schema, scratch: Path, resources: ExitStack) -> "Draft":
        flags = _stated_in(config)
        shared = {name: value for name, value in flags.items() if name in Meaning.model_fields}
        if "episodes_by" in flags or "episode_length" in flags:  # each takes the place of the other
            shared = {"episodes_by": "auto", "episode_length": None, "cut_at_flags": None, **shared}
        proposed = [name for name in schema.proposed if name not in flags]
        given = schema.replace(**shared, proposed=proposed, questions=())
        stated = {name: value for name, value in given if name in Meaning.model_fields}
        config, known = ImportConfig(**{**stated, **_columns_in(given), **flags}), {}
        if config.env:
            try:
                env = resolve(config.env, config.env_kwargs)
            except PeerPLError as error:  # whether it stops the import depends on the data
                known = dict[str, Any](env_fault=str(error))
            else:
                known = {"env": env, "step_limit": step_limit_of(env)}
        return cls(
            given=given, config=config, flags=frozenset(flags), scratch=scratch, resources=resources, **known
        )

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

    def spool(self) -> Spool:
        return Spool(self.scratch, self.resources)

    def stated(self, entry: str) -> Any:
        """What a flag or the given schema says, or None if the entry is open."""
        return None if (value := getattr(self.given, entry)) == "auto" else value

    def without(self, role: str) -> "Draft":
        """For a source that lacks it. What is proposed and decided is still shared."""
        none = {role: "none"}
        return replace(self, given=self.given.replace(**none), config=self.config.replace(**none))

    def is_declared(self, entry: str) -> bool:
        """Whether a person stated it. The checks that only ask go on testing what was merely proposed."""
        return entry in self.flags or (self.stated(entry) is not None and entry not in self.given.proposed)

    def agree(self, holds: object, entry: str, setting: str) -> None:
        """A flag wins over the schema, but for the types of columns, on which the spaces rest."""
        if not holds:
            raise PeerPLError(f"{flag(setting)} disagrees with the schema's {entry}; edit those in its place")

    def propose(self, entry: str, value: T) -> T:
        if value not in self.found[entry][:100]:
            self.found[entry].append(value)
        return value

    def settle(self, entry: str, proposal: Callable[[], T]) -> T:
        """The stated value, or else the proposal."""
        stated: T | None = self.stated(entry)
        return self.propose(entry, proposal()) if stated is None else stated

    def settle_test(self, entry: str, test: Callable[[], T], sign: str) -> T:
        """For an entry that is off unless a log shows `sign`. An earlier log may just not have shown it."""
        value = self.settle(entry, test)
        if not value and self.stated(entry) is not None and not self.is_declared(entry) and test():
            raise PeerPLError(
                f"{sign}, unlike the log that the schema was proposed for. Change its entry {entry}, "
                "or take that out of its list 'proposed' if it is right"
            )
        return value

    def schema(self, **entries: Any) -> Schema:
        """With the proposals on which all tables agree. The others stay open, to be made for each."""
        agreed = {name: values[0] for name, values in self.found.items() if len(values) == 1}
        agreed.pop("intervention", None)  # it stays open, as only some rounds of one task have takeovers
        columns = [*agreed.pop("observations", ()), *agreed.pop("cameras", ())]
        agreed |= {"observations": columns} if columns else {}
        new = {
            name: value
            for name, value in (agreed | entries).items()
            if self.stated(name) is None and value not in (None, "auto")
        }
        if tables := self.found.get("unread"):  # it only informs, so it is of these logs, whatever was stated
            new["unread"] = list(dict.fromkeys(name for names in tables for name in names))
        proposed = {*self.given.proposed, *new} - {*self.flags, "unread", "questions"}
        return self.given.replace(**{**new, **entries, "proposed": sorted(proposed)})

    def assign(
        self, names: Sequence[str], roles: Roles, among: Iterable[str] = (), read: Roles | None = None
    ) -> None:
        """Propose and report the columns' roles. Those `among` may be none, and expressions `read` others."""
        for role in sorted({*roles, *among}, key=["observations", "cameras", *ROLES].index):
            columns = roles.get(role, [])
            self.propose(role, columns if role in _LISTS else ",".join(columns) or "none")
            if columns and len(self.found["unread"]) < _MOST_REPORTS:
                self.decide(f"{role.replace('_', ' ')}: {listing(columns)}")
        for role in read or ():
            self.decide(f"{role.replace('_', ' ')}: {self.stated(role)}")
        rest = self.propose("unread", unused(names, roles | {f"{k} ": v for k, v in (read or {}).items()}))
        if rest and len(self.found["unread"]) <= _MOST_REPORTS:
            self.decide(f"not read: {listing(rest)}")

    def withdraw(self, role: str, reason: str) -> None:
        """Take back the proposal for a column whose values belie its name."""
        self.found[role] = ["none"]
        self.decisions[:] = [one for one in self.decisions if not one.startswith(f"{role}: ")]
        self.decide(f"{role}: none, as the column of that name {reason}")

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

    def check_flags(self, name: str, used: tuple[str, ...]) -> None:
        """A flag that the format has no use for is refused, not ignored."""
        for setting in _OF_SOME_FORMATS:
            if setting in self.flags - set(used) and getattr(self.config, setting) not in ("none", "source"):
                raise PeerPLError(f"{flag(setting)} does not apply to the format {name}")
        if self.config.where not in (None, "none") and "where" not in used:
            raise PeerPLError(f"the schema's where does not apply to the format {name}")
