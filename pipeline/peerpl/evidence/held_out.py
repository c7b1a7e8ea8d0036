"""`evaluate --demos`: what episodes that a policy has not learnt from say of its gain and its actions."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, Literal

import numpy as np

from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.sampler import window
from peerpl.demos.splits import SHORTEST_COPY
from peerpl.demos.store import Store, open_store
from peerpl.demos.tasks import by_task
from peerpl.envs.spaces import Array, BoxSpace, are_choices, is_mixed
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.scores import Advice
from peerpl.evaluation.shadowing import draws_for, shown_mode
from peerpl.evaluation.statistics import Interval, means_interval
from peerpl.evidence.acting import Policy, chosen_at
from peerpl.evidence.estimate import Part, estimate, own_range, with_range
from peerpl.evidence.measures import measures_of, with_measures
from peerpl.evidence.subjects import Subject, load_subject
from peerpl.evidence.verdict import RANGE, Estimate
from peerpl.offline.predicting import sample_of
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.outputs import claim
from peerpl.runtime.records import Record
from peerpl.runtime.settings import Runtime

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
    """A policy against episodes that it did not learn from.

    Attributes:
        policy, constant, repeat: the `measure` of the policy, of the best constant action, and of repeating
            the demonstrator's last action, as means over the steps and dimensions.
        against_log, against: the gain over whatever made the log, and over `--against`.
        measure: the mean absolute error in the actions' own units, or for choices the share that agree.
        episodes, steps: those that were used.
        trained_on: how many episodes were left out because the policy learnt from them.
        gain_ci95: of its lead on `constant` and on `repeat`, over episodes. Null with too little evidence.
    """

    kind: Literal["held-out scores"] = "held-out scores"
    advice: Advice
    against_log: Estimate
    against: Estimate | None = None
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
            "gain": (self.against or self.against_log).gain,
            "advice": self.advice,
        }

    def records(self) -> list[dict[str, float]]:
        scores = sorted((one.policy for one in self.by_episode), reverse=self.measure == "error")
        return [{"rank": rank, "score": score} for rank, score in enumerate(scores, 1)]


def _are_distinct(store: Store, episodes: Array) -> Array:
    """A copy of an episode is no new evidence. Short ones recur by chance, and are separate draws."""
    is_distinct: Array = store.lengths[episodes] < SHORTEST_COPY
    is_distinct[np.unique(store.digests[episodes], return_index=True)[1]] = True
    return is_distinct


def _commonest(labels: Array) -> Array:
    values, counts = np.unique(labels, return_counts=True)
    return np.asarray(values[counts.argmax()])


def _measured(policy: Policy, store: Store, steps: Array) -> Array:
    """(3, steps, dimensions), in the order of `Figures`. An episode's first step repeats the constant."""
    actions = store.actions.reshape(len(store.actions), -1)
    shown, earlier = actions[steps].astype(np.float64), window(store, steps, -1, 0)
    is_continuous = isinstance(store.env.action_space, BoxSpace)
    is_choice = are_choices(store.env.action_space)
    constant = np.array(
        [_commonest(own) if one else np.median(own) for own, one in zip(shown.T, is_choice, strict=True)]
    )
    chosen = np.broadcast_arrays(
        chosen_at(policy, store, steps, draws_for(shown_mode(policy))).reshape(shown.shape),
        constant,
        np.where(earlier == steps[:, None], constant, actions[earlier[:, 0]]),
    )
    if not is_continuous:
        return np.asarray(chosen == shown, np.float64)
    return np.where(is_choice, chosen != shown, np.abs(chosen - shown))


def _figures(means: Array) -> dict[str, Any]:
    return dict(zip(Figures.model_fields, means.tolist(), strict=True))


def _estimates(
    store: Store, ours: Subject, theirs: Subject | None, measures: Mapping[str, Array]
) -> tuple[Estimate, Estimate | None]:
    """Over the log, and over the baseline, on episodes that neither has learnt from."""
    policy, against = ours.player.actor, None
    found = estimate(store, [Part(policy, ours.unseen)], 0, None, measures)
    if theirs:
        part = Part(policy, np.intersect1d(ours.unseen, theirs.unseen))
        against = estimate(store, [part], 0, theirs.player.actor, measures)
        against = against.model_copy(update={"baseline": theirs.player.name})
    if ours.trained_on and not any(check.name == RANGE for check in found.failed):
        check = own_range(store, policy, 0)  # as the episodes that it has not learnt from may be few
        found, against = with_range(found, check), against and with_range(against, check)
    return with_measures(store, measures, found, against)


def held_out_scores(
    policy: PolicySource,
    demos: StrPath,
    out: StrPath | None,
    runtime: Runtime,
    against: PolicySource | None = None,
    vecnormalize: StrPath | None = None,
    against_vecnormalize: StrPath | None = None,
    measure: Sequence[str] = (),
) -> HeldOut:
    import_modules(runtime.modules())
    if against is None and against_vecnormalize is not None:
        raise PeerPLError("--against-vecnormalize needs --against")
    with ExitStack() as stack:
        store = stack.enter_context(open_store(demos, runtime))
        measures = measures_of(store, measure)
        ours = load_subject(policy, store, vecnormalize, runtime)
        theirs = None if against is None else load_subject(against, store, against_vecnormalize, runtime)
        players = [one.player for one in (ours, theirs) if one]
        inputs = [demos, *(file for player in players for file in player.files)]
        stack.enter_context(claim([(out, "held-out scores")], inputs, force=runtime.force))
        device = stack.enter_context(computing(runtime, store.env)).device
        steps = sample_of(store, store.steps_of(ours.unseen), store.actions[0].size)
        for player in players:
            player.on(device)
        measured = _measured(ours.player.actor, store, steps)
        against_log, over_baseline = _estimates(store, ours, theirs, measures)
        episodes, firsts, counts = np.unique(store.episodes_of(steps), return_index=True, return_counts=True)
        by_episode = np.add.reduceat(measured.mean(2), firsts, axis=1) / counts
        is_error, names = isinstance(store.env.action_space, BoxSpace), store.env.names.actions
        gains = (by_episode[1:] - by_episode[0]) * (1 if is_error else -1)
        gains = gains[:, _are_distinct(store, episodes)]
        scores = HeldOut(
            **_figures(measured.mean((1, 2))),
            advice=(over_baseline or against_log).advice,
            against_log=against_log,
            against=over_baseline,
            measure="error" if is_error else "agreement",
            episodes=len(episodes),
            steps=len(steps),
            trained_on=ours.trained_on,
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
                *ours.notes,
                *([store.blocks.note] if store.blocks else []),
                *[_MIXED] * is_mixed(store.env.action_space),
            ],
            policy_sha256=ours.player.digests[0],
            demos_sha256=store.reader.sha256,
        )
        if out is not None:
            write_json(Path(out), scores.model_dump(mode="json"))
    return scores


def evaluate_on_demos(
    policy: PolicySource,
    demos: StrPath,
    *,
    against: PolicySource | None = None,
    measure: str | Sequence[str] = (),
    out: StrPath | None = None,
    vecnormalize: StrPath | None = None,
    against_vecnormalize: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Judge a policy by a log, without a simulator. Returns JSON data, with the `advice`.

    Args:
        policy: a checkpoint, a stable-baselines3 zip or a controller, as for `evaluate`.
        demos: a demonstration file. Episodes that the policy learnt from are left out.
        against: the policy in service, if it is not the one that made the log.
        measure: columns of the log, or expressions over them, whose change is estimated too.
        out: where to write that data too.
        vecnormalize: for a zip, its VecNormalize file or "none". By default, the one beside it.
        against_vecnormalize: the same for `against`.
        runtime: how to run.
    """
    texts = EvaluateConfig.from_mapping({"measure": measure}).measure
    found = held_out_scores(
        policy, demos, out, runtime or Runtime(), against, vecnormalize, against_vecnormalize, texts
    )
    return found.model_dump(mode="json")
