"""Demonstration files among an import's sources. Their meaning is settled, so their episodes are copied."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple, TypeVar

import numpy as np

from peerpl.demos.episode import ACTIONS, Episode, Episodes
from peerpl.demos.reader import DemosReader
from peerpl.envs.field_types import Field
from peerpl.envs.names import MAX_NAME_LENGTH
from peerpl.envs.spaces import BoxSpace, bound_of
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError

_Played = TypeVar("_Played", bound=Episode | Episodes)


def _check_holds(whole: EnvSpec, part: EnvSpec, name: str) -> None:
    """Fail unless the rows of `part`, which is called `name`, mean the same in a file of `whole`."""
    if whole.id and part.id:
        for what in ("id", "kwargs", "wrappers", "atari", "whole_stacks"):
            if getattr(whole, what) != getattr(part, what):  # which may be secret
                raise PeerPLError(f"the environment of {name} differs from the other sources' in its {what}")
    for what in ("observations", "actions", "choices"):
        pairs = zip(getattr(part.names, what), getattr(whole.names, what), strict=False)
        if odd := next((pair for pair in pairs if pair[0] != pair[1]), None):
            raise PeerPLError(f"among its {what}, {name} has '{odd[0]}' where another source has '{odd[1]}'")
    if bool(part.names.choices) != bool(whole.names.choices) and not (
        part.names.ordered and whole.names.ordered
    ):
        raise PeerPLError(f"only some sources name their actions, so those of {name} cannot be matched")
    if part.stored_shape != whole.stored_shape:
        raise PeerPLError(f"{name} stores observations of {part.stored_shape}, not {whole.stored_shape}")
    part.check_fits(whole, name)
    whole.check_takes_gaps(part, f"what {name} is joined to")


def joined_env(parts: Mapping[str, EnvSpec]) -> EnvSpec:
    """One in which all the sources fit: a simulator's if there is one. Endings mean what the first says."""
    envs, faults = list(parts.values()), []
    for whole in sorted(envs, key=lambda env: (env.inferred, env.observation_space.dtype != "float64")):
        try:
            for name, part in parts.items():
                _check_holds(whole, part, name)
        except PeerPLError as fault:
            faults.append(fault)
            continue
        space = whole.action_space
        if whole.inferred and isinstance(space, BoxSpace) and not space.levels:
            ends = np.array([end.reshape(space.shape) for env in envs for end in env.action_space.limits()])
            space = space.model_copy(update={"low": bound_of(ends.min(0)), "high": bound_of(ends.max(0))})
        names = max((env.names for env in envs), key=lambda own: (len(own.choices), len(own.observations)))
        flags = {name: any(getattr(env, name) for env in envs) for name in ("masked", "teleoperated")}
        meaning = {name: getattr(envs[0], name) for name in ("step_limit", "unflagged", "progress")}
        return whole.model_copy(update={"action_space": space, "names": names, **flags, **meaning})
    raise faults[0]


def joined_kept(parts: Iterable[Sequence[Field]]) -> tuple[Field, ...]:
    """Every column that any source keeps for measures, with all the words that it has in them."""
    words: dict[str, dict[str, None]] = {}
    for field in (field for part in parts for field in part):
        words.setdefault(field.name, {}).update(dict.fromkeys(field.values))
    return tuple(
        Field(name=name, type="category" if own else "number", values=tuple(own))
        for name, own in words.items()
    )


def with_kept(played: _Played, own: Sequence[Field], whole: Sequence[Field]) -> _Played:
    """With its `own` kept columns in their places in the `whole` file's. The others are blank."""
    if own == whole or played.kept is None:
        return played
    kept, places = np.full((len(played.kept), len(whole)), np.nan), [field.name for field in whole]
    for field, values in zip(own, played.kept.T, strict=False):
        if not (words := whole[at := places.index(field.name)].values):
            kept[:, at] = values
        for position, word in enumerate(field.values):
            kept[values == position, at] = words.index(word)
    return replace(played, kept=kept)


class Joined(NamedTuple):
    """`name` goes before those of its episodes. With a `demonstrator`, all of them are that person's."""

    reader: DemosReader
    name: str
    demonstrator: str | None

    def episodes(self, env: EnvSpec, kept: Sequence[Field]) -> Iterator[Episode]:
        """As a file of `env` and `kept` holds them."""
        reader, space = self.reader, env.action_space
        ends_alike = (reader.env.step_limit, reader.env.unflagged) == (env.step_limit, env.unflagged)
        for index, (one, is_terminal) in enumerate(zip(reader, reader.is_terminal, strict=True)):
            actions = {name: getattr(one, name) for name in ACTIONS}
            if reader.executed == "clean_actions" and one.executed_actions is None:
                actions["executed_actions"] = one.clean_actions
            yield replace(
                with_kept(one, reader.kept, kept),
                **{name: own.reshape(-1, *space.shape) for name, own in actions.items() if own is not None},
                ending=one.ending if ends_alike else "terminated" if is_terminal else "truncated",
                name=f"{self.name}/{one.name or index}"[-MAX_NAME_LENGTH:] if self.name else one.name,
                source="/".join(filter(None, [self.name, one.source]))[-MAX_NAME_LENGTH:] or None,
                demonstrator=self.demonstrator or one.demonstrator,
            )
