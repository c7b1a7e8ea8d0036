"""`evaluate --demos`: how near a policy's actions come to demonstrations that it has not learnt from."""

from pathlib import Path
from typing import Any, Literal

import numpy as np

from peerpl.demos.fingerprints import fingerprints_for, is_coarser
from peerpl.demos.sampler import window
from peerpl.demos.splits import SHORTEST_COPY
from peerpl.demos.store import Store, open_store
from peerpl.demos.tasks import by_task
from peerpl.envs.spaces import Array, BoxSpace, are_choices, is_mixed
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.evaluation.statistics import Interval, means_interval
from peerpl.offline.predicting import actions_at, sample_of
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Header, unpacked_digests, unpacked_flags
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.inputs import sha256, unchanged
from peerpl.runtime.outputs import claim
from peerpl.runtime.records import Record
from peerpl.runtime.settings import Runtime

_REMEDY = "give another file, or train with --validation above 0"
_MIXED = "A choice has no units, so its error is 1 where it is another, and 0 where it is the same."


class Figures(Record):
    """Of the policy, of the best constant action, and of repeating the demonstrator's last action."""

    policy: float
    constant: float
    repeat: float


class EpisodeFigures(Figures):
    episode: int
    name: str | None
    demonstrator: str | None
    steps: int


class TaskFigures(Figures):
    episodes: int
    steps: int


class DimensionFigures(Figures):
    dimension: int
    name: str | None


class HeldOut(Figures):
    """docs/curating.md describes each key."""

    kind: Literal["held-out scores"] = "held-out scores"
    measure: Literal["error", "agreement"]
    episodes: int
    steps: int
    trained_on: int
    gain_ci95: dict[str, Interval | None]
    by_episode: list[EpisodeFigures]
    by_dimension: list[DimensionFigures]
    by_task: dict[str, TaskFigures]
    notes: list[str]
    policy_sha256: str
    demos_sha256: str

    def headline(self) -> dict[str, float | str | None]:
        """As `Scores.headline`."""
        return {
            "score": self.policy,
            "constant": self.constant,
            "repeat": self.repeat,
            "measure": self.measure,
        }

    def records(self) -> list[dict[str, float]]:
        scores = sorted((one.policy for one in self.by_episode), reverse=self.measure == "error")
        return [{"rank": rank, "score": score} for rank, score in enumerate(scores, 1)]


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
    log = store.reader.provenance.get("source_sha256")
    is_of_log = source.sha256 == store.reader.sha256 or (
        log and log == source.provenance.get("source_sha256")
    )
    unknown = f"{policy} learnt from the data in {store.reader.path}, and does not say from which episodes"
    if learnt is None:
        if is_of_log:
            raise PeerPLError(unknown)
        return every, 0, ["The policy does not say which episodes it learnt from, so those may count."]
    untrimmed = np.fromiter(untrimmed_digests(source.provenance).values(), learnt.dtype)
    learnt = np.concatenate([learnt, unpacked_digests(header.learnt_in_float32), untrimmed])
    known_by = fingerprints_for(store, header.env)
    is_seen = np.asarray(np.isin(known_by, learnt).any(axis=1))
    if not is_of_log:  # a short episode that recurs within this file recurs in others by chance too
        _, kinds, copies = np.unique(store.digests, return_inverse=True, return_counts=True)
        is_seen &= (store.lengths >= SHORTEST_COPY) | (copies[kinds] == 1)
    before = untrimmed_digests(store.reader.provenance)
    is_seen[list(before)] |= np.isin(list(before.values()), learnt)
    if is_of_log and store.blocks and not is_seen.any():  # it knew the series only as a whole
        raise PeerPLError(f"{unknown}; give another file, or train it again")
    if is_of_log and is_coarser(store, header.env) and not is_seen.any():
        raise PeerPLError(f"{unknown} in float32; give the file that it was trained on, or train it again")
    # Beside a few validation episodes, the rejected ones would give a better policy the worse figure.
    is_rejected = np.isin(known_by, dropped_digests(source.provenance)).any(axis=1) & ~is_seen
    if (is_seen | is_rejected).all():
        raise PeerPLError(
            f"{policy} learnt from every episode of {store.reader.path}"
            f"{' that curate kept' if is_rejected.any() else ''}; {_REMEDY}"
        )
    note = f"Episodes that curate dropped from the policy's data are left out too: {is_rejected.sum():,}."
    return every[~(is_seen | is_rejected)], int(is_seen.sum()), [note] if is_rejected.any() else []


def _are_distinct(store: Store, episodes: Array) -> Array:
    """A copy of an episode is no new evidence. Short ones recur by chance, and are separate draws."""
    is_distinct: Array = store.lengths[episodes] < SHORTEST_COPY
    is_distinct[np.unique(store.digests[episodes], return_index=True)[1]] = True
    return is_distinct


def _commonest(labels: Array) -> Array:
    values, counts = np.unique(labels, return_counts=True)
    return np.asarray(values[counts.argmax()])


def _measured(actor: Actor, store: Store, steps: Array) -> Array:
    """(3, steps, dimensions), in the order of `Figures`. An episode's first step repeats the constant."""
    actions = store.actions.reshape(len(store.actions), -1)
    shown, earlier = actions[steps].astype(np.float64), window(store, steps, -1, 0)
    is_continuous = isinstance(store.env.action_space, BoxSpace)
    is_choice = are_choices(store.env.action_space)
    constant = np.array(
        [_commonest(own) if one else np.median(own) for own, one in zip(shown.T, is_choice, strict=True)]
    )
    chosen = np.broadcast_arrays(
        actions_at(actor, store, steps).reshape(shown.shape),
        constant,
        np.where(earlier == steps[:, None], constant, actions[earlier[:, 0]]),
    )
    if not is_continuous:
        return np.asarray(chosen == shown, np.float64)
    return np.where(is_choice, chosen != shown, np.abs(chosen - shown))


def _figures(means: Array) -> dict[str, Any]:
    return dict(zip(Figures.model_fields, means.tolist(), strict=True))


def held_out_scores(policy: StrPath, demos: StrPath, out: StrPath | None, runtime: Runtime) -> HeldOut:
    with unchanged([policy := Path(policy)]):
        checkpoint, digest = load_checkpoint(policy), sha256(policy)
    with (
        claim([(out, "held-out scores")], [policy, demos], force=runtime.force),
        open_store(demos, runtime) as store,
    ):
        _check_fits(checkpoint.header.env, store, policy)
        unseen, trained_on, notes = _unseen(checkpoint.header, store, policy)
        steps = sample_of(store, store.steps_of(unseen), store.actions[0].size)
        with computing(runtime, store.env) as compute:
            measured = _measured(Actor.of(checkpoint).to(compute.device), store, steps)
        episodes, firsts, counts = np.unique(store.episodes_of(steps), return_index=True, return_counts=True)
        by_episode = np.add.reduceat(measured.mean(2), firsts, axis=1) / counts
        is_error, names = isinstance(store.env.action_space, BoxSpace), store.env.names.actions
        gains = (by_episode[1:] - by_episode[0]) * (1 if is_error else -1)
        gains = gains[:, _are_distinct(store, episodes)]
        scores = HeldOut(
            **_figures(measured.mean((1, 2))),
            measure="error" if is_error else "agreement",
            episodes=len(episodes),
            steps=len(steps),
            trained_on=trained_on,
            gain_ci95={
                "constant": means_interval(gains[0]),
                "repeat": means_interval(gains[1]),
            },
            by_episode=[
                EpisodeFigures(
                    **_figures(own),
                    episode=episode,
                    name=store.reader.name_of(episode),
                    demonstrator=store.demonstrators[episode],
                    steps=count,
                )
                for episode, count, own in zip(episodes.tolist(), counts.tolist(), by_episode.T, strict=True)
            ],
            by_dimension=[
                DimensionFigures(**_figures(own), dimension=number, name=names[number] if names else None)
                for number, own in enumerate(measured.mean(1).T)
            ],
            by_task={
                task: TaskFigures(
                    **_figures(np.average(by_episode[:, own], 1, counts[own])),
                    episodes=len(own),
                    steps=int(counts[own].sum()),
                )
                for task, own in by_task(store.tasks[episode] for episode in episodes).items()
            },
            notes=[
                *notes,
                *([store.blocks.note] if store.blocks else []),
                *[_MIXED] * is_mixed(store.env.action_space),
            ],
            policy_sha256=digest,
            demos_sha256=store.reader.sha256,
        )
        if out is not None:
            write_json(Path(out), scores.model_dump(mode="json"))
    return scores


def evaluate_on_demos(
    policy: StrPath, demos: StrPath, *, out: StrPath | None = None, runtime: Runtime | None = None
) -> dict[str, Any]:
    """Compare a checkpoint's greedy actions with a file's, without a simulator. Returns JSON data.

    Args:
        policy: the checkpoint.
        demos: a demonstration file. Episodes that the policy learnt from are left out.
        out: where to write that data too.
        runtime: how to run.
    """
    return held_out_scores(policy, demos, out, runtime or Runtime()).model_dump(mode="json")
