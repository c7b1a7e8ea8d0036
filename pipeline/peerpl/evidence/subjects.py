"""A policy that a file is to judge: whether it fits the file, and which episodes it has not learnt from."""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from peerpl.demos.copies import copies_of
from peerpl.demos.fingerprints import fingerprints_for, is_coarser
from peerpl.demos.splits import SHORTEST_COPY
from peerpl.demos.store import Store
from peerpl.demos.summary import DemosSummary
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.players import Player, load_player
from peerpl.policies.actor import Actor
from peerpl.policies.files import read_header
from peerpl.policies.header import Header, unpacked_digests, unpacked_flags
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import is_sb3_model
from peerpl.runtime.settings import Runtime

_REMEDY = "give another file, or train with --validation above 0"
_UNTOLD = "The policy does not say which episodes it learnt from, so those may count."
_ALIKE = "Equal rows recur in this log, so any that the policy learnt from cannot be told, and may count."
_BEYOND_CHANCE = 2  # times the matches that chance would give


class Subject(NamedTuple):
    """`trained_on` counts the episodes that it learnt from, trimmed or not."""

    player: Player
    unseen: Array
    trained_on: int = 0
    notes: tuple[str, ...] = ()


def _fits(ours: EnvSpec, theirs: EnvSpec) -> bool:
    try:
        ours.check_fits(theirs, "")
    except PeerPLError:
        return False
    return True


def _check_fits(trained_for: EnvSpec, store: Store, policy: Path) -> None:
    """A file's inferred spaces may lack actions that the policy has, and its names may show another order."""
    path, env = store.reader.path, store.env
    trained_for.check_means_the_same(env, str(policy))
    trained_for.check_takes_gaps(env, str(policy))
    if not (_fits(trained_for, env) or (env.inferred and _fits(env, trained_for))):
        raise PeerPLError(
            f"{policy} sees {trained_for.observation_space} and acts in {trained_for.action_space}, but "
            f"{path} has {env.observation_space} and {env.action_space}"
        )
    for kind in ("observations", "actions", "choices"):
        for ours, theirs in zip(getattr(trained_for.names, kind), getattr(env.names, kind), strict=False):
            if ours != theirs:
                raise PeerPLError(
                    f"among its {kind}, {path} has '{theirs}' where {policy} has '{ours}'; import it with "
                    "the same names in the same order"
                )


def untrimmed_digests(provenance: dict[str, Any]) -> dict[int, int]:
    """For each episode that `curate` trimmed, the digest that it had before."""
    curation = provenance.get("curation")
    return {int(episode): digest for episode, digest in curation["untrimmed"].items()} if curation else {}


def dropped_digests(provenance: dict[str, Any]) -> list[int]:
    """Of the episodes that `curate` dropped on the way to a file."""
    return list(provenance.get("curation", {}).get("dropped", ()))


def _is_of_log(source: DemosSummary, store: Store) -> bool:
    log = store.reader.provenance.get("source_sha256")
    return source.sha256 == store.reader.sha256 or bool(log and log == source.provenance.get("source_sha256"))


def _where(provenance: dict[str, Any]) -> object:
    return provenance.get("config", {}).get("where", "none")


def _has_same_rows(source: DemosSummary, store: Store) -> bool:
    """Whether both were read from the same rows of one log, or one was curated from the other."""
    ours, theirs = source.provenance, store.reader.provenance
    if source.sha256 == theirs.get("source_sha256") or store.reader.sha256 == ours.get("source_sha256"):
        return True
    return _is_of_log(source, store) and _where(ours) == _where(theirs)


def _in_copies(header: Header, count: int, known_by: Array) -> tuple[Array, Array]:
    """Whether each episode is in a whole copy of the policy's file of `count`, and was learnt from there."""
    is_copied, is_seen = np.zeros((2, len(known_by)), bool)
    if header.learnt_order and header.learnt_at:
        for digests in known_by.T:
            for start in copies_of(header.learnt_order, count, digests):
                is_copied[start : start + count] = True
                is_seen[start : start + count] = unpacked_flags(header.learnt_at, count)
    return is_copied, is_seen


def _by_chance(header: Header, count: int, digests: Array, matches: Array) -> Array:
    """Which of these short episodes' matches say nothing. To leave those out would select by the action.

    One with a twin in its own file is of a kind that recurs. The others recur about as often as the kinds
    that are seen twice outnumber those seen once (Good, 1953), so more matches than that are a real overlap.
    """
    _, kinds, copies = np.unique(digests, return_inverse=True, return_counts=True)
    has_twin, distinct = copies[kinds] > 1, len(unpacked_digests(header.learnt_from))
    learnt = unpacked_flags(header.learnt_at, count).sum() if header.learnt_at else distinct
    expected = 2 * (copies == 2).sum() * learnt / len(digests)
    return np.asarray(matches & (has_twin | (matches[~has_twin].sum() <= _BEYOND_CHANCE * expected)))


def _unseen(header: Header, store: Store, policy: Path) -> tuple[Array, int, list[str]]:
    """The held-out episodes, how many are training episodes or trimmed forms of them, and any notes."""
    every, learnt, source = np.arange(len(store.lengths)), header.learnt_digests(), header.training.demos
    if source is None:
        return every, 0, []
    if header.learnt_at and source.sha256 == store.reader.sha256:
        is_seen = unpacked_flags(header.learnt_at, len(every))
        if is_seen.all():
            raise PeerPLError(f"{policy} learnt from every episode of {store.reader.path}; {_REMEDY}")
        return every[~is_seen], int(is_seen.sum()), []
    is_of_log, known_by, notes = _is_of_log(source, store), fingerprints_for(store, header.env), []
    is_copied, is_seen_in_copy = _in_copies(header, source.episodes, known_by)
    unknown = f"{policy} learnt from the data in {store.reader.path}, and does not say from which episodes"
    if learnt is None and not is_copied.any():
        if is_of_log:
            raise PeerPLError(unknown)
        return every, 0, [_UNTOLD]
    untrimmed = np.fromiter(untrimmed_digests(source.provenance).values(), np.uint32)
    learnt = np.concatenate([unpacked_digests(header.learnt_from, header.learnt_in_float32), untrimmed])
    is_seen = np.asarray(np.isin(known_by, learnt).any(axis=1))
    # Beside a few validation episodes, the rejected ones would give a better policy the worse figure.
    is_rejected = np.isin(known_by, dropped_digests(source.provenance)).any(axis=1) & ~is_copied
    is_short = store.lengths < SHORTEST_COPY
    is_seen = is_seen_in_copy | (is_seen & ~(is_copied & is_short))
    if (rest := every[is_short & ~is_copied]).size and not _has_same_rows(source, store):
        alike = rest[_by_chance(header, source.episodes, store.digests[rest], (is_seen | is_rejected)[rest])]
        is_seen[alike] = is_rejected[alike] = False
        if alike.size and not is_copied.any():
            notes.append(_ALIKE)
    before = untrimmed_digests(store.reader.provenance)
    is_seen[list(before)] |= np.isin(list(before.values()), learnt)
    if is_of_log and store.blocks and not is_seen.any():  # it knew the series only as a whole
        raise PeerPLError(f"{unknown}; give another file, or train it again")
    if is_of_log and is_coarser(store, header.env) and not is_seen.any():
        raise PeerPLError(f"{unknown} in float32; give the file that it was trained on, or train it again")
    is_rejected &= ~is_seen
    if (is_seen | is_rejected).all():
        raise PeerPLError(
            f"{policy} learnt from every episode of {store.reader.path}"
            f"{' that curate kept' if is_rejected.any() else ''}; {_REMEDY}"
        )
    if dropped := is_rejected.sum():
        notes.append(f"Episodes that curate dropped from the policy's data are left out too: {dropped:,}.")
    return every[~(is_seen | is_rejected)], int(is_seen.sum()), notes


def load_subject(
    policy: PolicySource, store: Store, vecnormalize: StrPath | None, runtime: Runtime
) -> Subject:
    player = load_player(policy, store.env, vecnormalize, runtime, is_played=False)
    every = np.arange(len(store.lengths))
    if not isinstance(actor := player.actor, Actor):
        return Subject(player, every)
    _check_fits(actor.env, store, path := next(iter(player.files)))
    if is_sb3_model(path):
        return Subject(player, every, notes=(_UNTOLD,))
    unseen, trained_on, notes = _unseen(read_header(path), store, path)
    return Subject(player, unseen, trained_on, tuple(notes))
