"""What the selected policy gains over the log, and over the policy in service."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.store import read_store
from peerpl.evaluation.against import Entry, set_against
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.evaluate import entry_of
from peerpl.evaluation.players import load_player
from peerpl.evaluation.scores import Against, Measure
from peerpl.evaluation.scoring import Lengths, never_seen
from peerpl.evidence.acting import chosen_at
from peerpl.evidence.estimate import Part, described, estimate, estimator_for, obstacle, own_range, with_range
from peerpl.evidence.measures import measures_of, with_measures
from peerpl.evidence.rollouts import PLAY_BOTH, gain_by_rollouts
from peerpl.evidence.subjects import Subject, load_subject
from peerpl.evidence.verdict import Estimate, unknown
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath
from peerpl.runtime.progress import warn
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import Entrant
from peerpl.selection.plan import Plan
from peerpl.selection.train import Trials
from peerpl.selection.workers.alone import folds_of
from peerpl.selection.workers.trial import EntrantRun

BEST = "best.safetensors"
_ENOUGH = 100  # episodes for a gain whose size is all that is left to learn
InService = Entry | Subject  # as it played, or as a log can judge it


class Gains(NamedTuple):
    against_log: Estimate
    against: Against | Estimate | None = None
    measures: dict[str, Measure] = {}


def _play_in_full(
    plan: Plan, policy: PolicySource, vecnormalize: StrPath | None, episodes: int, runtime: Runtime
) -> Entry:
    """Nothing is selected on these episodes' starts."""
    config = plan.config
    settings = EvaluateConfig(
        max_steps=config.max_steps,
        score=config.score,
        measure=config.measure,
        seed=config.seed,
        episodes=episodes,
    )
    return entry_of(load_player(policy, given(plan.env), vecnormalize, runtime), settings, runtime)


def load_in_service(
    plan: Plan, policy: PolicySource, vecnormalize: StrPath | None, runtime: Runtime
) -> InService:
    if plan.env:
        return _play_in_full(plan, policy, vecnormalize, plan.config.final_episodes, runtime)
    store = read_store(plan.reader, runtime, for_training=False)
    found = load_subject(policy, store, vecnormalize, runtime)
    chosen_at(found.player.actor, store, store.starts[:1], None)  # to see that it works
    return found


def _over_log(plan: Plan, returns: list[float], lengths: Lengths) -> Estimate:
    if plan.plays_as_logged:
        found = gain_by_rollouts(plan.reader, returns, lengths)
    else:
        detail = "The policy was played in another setting than the log's, or for another score."
        found = unknown("rollouts", "task", detail, PLAY_BOTH)
    return described(found, plan.reader)


def _is_beyond_doubt(found: Estimate) -> bool:
    """Whether an interval twice as wide would still show a gain."""
    return found.ci95 is not None and 2 * found.ci95[0] > given(found.gain) > 0


def played_gains(
    plan: Plan, policy: Path, run: EntrantRun, in_service: Entry | None, runtime: Runtime
) -> Gains:
    episodes = plan.config.final_episodes
    if not (in_service or plan.config.measure):
        so_far = _over_log(plan, run.returns, run.lengths)
        if not plan.plays_cheaply or plan.reader.returns() is None:
            return Gains(so_far)
        if _is_beyond_doubt(so_far) and not (plan.asked.final_episodes or plan.asked.episodes):
            episodes = min(episodes, _ENOUGH)
    entries = [_play_in_full(plan, policy, None, episodes, runtime), *filter(None, [in_service])]
    unseen = never_seen(*(one.played for one in entries))
    for message in unseen.values():  # an error would cost the policy
        warn(f"{message}. The report leaves it out.")
    keys = [key for key in plan.config.measure if key not in unseen]
    ours, *theirs = (one._replace(played=one.played._replace(info_keys=keys)) for one in entries)
    outcomes = ours.played.outcomes
    over_log = _over_log(plan, [one.total for one in outcomes], Lengths.of(outcomes))
    if not theirs:
        return Gains(over_log, None, ours.side().measures)
    against = set_against(ours, theirs[0], runtime)
    return Gains(
        over_log, against.model_copy(update={"policy": against.policy.model_copy(update={"name": BEST})})
    )


def estimated_gains(
    trials: Trials, selected: Entrant, run: EntrantRun, in_service: Subject | None, runtime: Runtime
) -> Gains:
    """The policy has learnt from most of the file, so its method is judged in its place."""
    plan, seed = trials.work.plan, trials.work.plan.config.seed
    store = read_store(plan.reader, runtime, for_training=not plan.reader.env.has_images)
    folds, measures = folds_of(store, seed), measures_of(store, plan.config.measure)
    blocked = obstacle(store, folds)
    paths = [] if blocked else trials.on_folds(selected, run, len(folds))
    clones = [Actor.of(load_checkpoint(one)) for one in paths]

    def gain_over(rival: Subject | None) -> Estimate:
        if not clones:
            detail = "The method failed on a part of the log; the same command tries again."
            return described(blocked or unknown(estimator_for(store), "folds", detail), store.reader)
        judges = [np.intersect1d(one, rival.unseen) if rival else one for one in folds]
        return estimate(
            store, list(map(Part, clones, judges)), seed, rival.player.actor if rival else None, measures
        )

    with computing(runtime.replace(device="cpu"), store.env):
        check = own_range(store, Actor.of(load_checkpoint(trials.policy_of(selected, run))), seed)
        over_log = with_range(gain_over(None), check)
        against = None
        if in_service:
            against = with_range(gain_over(in_service), check)
            against = against.model_copy(update={"baseline": in_service.player.name})
    return Gains(*with_measures(store, measures, over_log, against))
