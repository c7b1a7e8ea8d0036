"""Choosing the estimator that suits a file, and the episodes that may judge a policy."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_limits

from peerpl.demos.reader import DemosReader
from peerpl.demos.series import Blocks
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.evidence.acting import Policy, chosen_at
from peerpl.evidence.decisions import LEAST_DECISIONS, MOST_DECISIONS, gain_on_decisions
from peerpl.evidence.episodes import gain_on_episodes, range_check
from peerpl.evidence.verdict import RANGE, Check, Estimate, Estimator, Measured, trial_for, unknown
from peerpl.models.tables import Encoding, actions_of, states_at
from peerpl.runtime.counts import counted
from peerpl.runtime.seeds import Stream, generator

# Models need episodes to learn from, and others to be checked on. With less than this, the gain is unknown.
_LEAST_EPISODES, _LEAST_STEPS = 8, 100
# These bound the models' time. More steps are sampled, and with longer or wider episodes the gain is unknown.
_MOST_STEPS, _LONGEST_EPISODE = 40_000, 2000
_MOST_INPUTS = {"doubly-robust": 1000, "model": 150}
_NO_FIGURE = {"gain": None, "ci95": None, "reading": "unknown", "trial": None}
_TRY = "Try the policy beside the one in service."


class Part(NamedTuple):
    """A policy, and the episodes that played no part in training it."""

    policy: Policy
    episodes: Array


def estimator_for(store: Store) -> Estimator:
    return "agreement" if store.returns is None else "doubly-robust" if store.are_decisions else "model"


def obstacle(store: Store, parts: Sequence[Array]) -> Estimate | None:
    """Why these parts of the file can show nothing, whatever the policy."""
    if (estimator := estimator_for(store)) == "agreement":
        detail = "The log lacks rewards, so it cannot show whether any policy is better."
        return unknown(estimator, "rewards", detail, "Log a reward or a success flag for every episode.")
    sample = spread(np.arange(len(store.rewards)), _MOST_STEPS)
    if store.env.has_images and (estimator == "model" or store.propensities is None):
        return unknown(estimator, "size", "The policy sees images, of which PeerPL learns no model.", _TRY)
    width = (
        Encoding(states_at(store, sample)).width + Encoding(actions_of(store, store.actions[sample])).width
    )
    if width > _MOST_INPUTS[estimator] or store.lengths.max() > _LONGEST_EPISODE:
        detail = (
            f"The log has {width:,} inputs, and episodes of up to {store.lengths.max():,} steps. A model is "
            f"learnt of at most {_MOST_INPUTS[estimator]:,} and {_LONGEST_EPISODE:,}."
        )
        return unknown(estimator, "size", detail, _TRY)
    if estimator == "model":
        is_enough = all(
            (store.lengths[own] > 1).sum() >= _LEAST_EPISODES and store.lengths[own].sum() >= _LEAST_STEPS
            for own in parts
        )
        needed = f"{_LEAST_EPISODES * len(parts)}, with {_LEAST_STEPS * len(parts)} steps in all"
    else:
        is_enough, needed = sum(map(len, parts)) >= LEAST_DECISIONS, str(LEAST_DECISIONS)
    if is_enough:
        return None
    detail = f"Only {counted(sum(map(len, parts)), 'episode')} can judge the policy, and that takes {needed}."
    return unknown(estimator, "sample", detail, "Log more episodes, which the policy has not learnt from.")


def _affordable(store: Store, episodes: Array, rng: np.random.Generator) -> Array:
    if store.are_decisions:
        return spread(episodes, MOST_DECISIONS)
    most = max(2 * _LEAST_EPISODES, int(_MOST_STEPS / store.lengths[episodes].mean()))
    return np.sort(rng.permutation(episodes)[:most])


def _on_decisions(
    store: Store,
    parts: Sequence[Part],
    baseline: Policy | None,
    rng: np.random.Generator,
    measures: Mapping[str, Array],
) -> Estimate:
    steps = [store.starts[part.episodes] for part in parts]
    order = np.argsort(every := np.concatenate(steps))
    ours = np.concatenate(
        [chosen_at(part.policy, store, own, rng) for part, own in zip(parts, steps, strict=True)]
    )
    theirs = [chosen_at(baseline, store, every[order], rng)] if baseline else []
    return gain_on_decisions(
        store, every[order], [ours[order], *theirs], rng, measures, is_cross_fitted=len(parts) > 1
    )


def _pooled(estimates: Sequence[Estimate | Measured]) -> tuple[list[Check], float, float]:
    """The mean of their intervals holds however their errors are related. Of each check, the worse."""
    ranked = sorted((check for one in estimates for check in one.checks), key=lambda check: -check.passed)
    checks = list({check.name: check for check in ranked}.values())
    low, high = np.mean([one.ci95 or (0, 0) for one in estimates], axis=0)
    return checks, (low + high) / 2, (high - low) / 2


def _averaged(estimates: Sequence[Estimate]) -> Estimate:
    if (found := Estimate.of("model", *_pooled(estimates))).failed:
        return found
    measures = {
        text: Measured.of(*_pooled([one.measures[text] for one in estimates]))
        for text in estimates[0].measures
    }
    return found.model_copy(update={"measures": measures})


def described(found: Estimate, log: DemosReader) -> Estimate:
    """With what its figures are of, and the trial that would settle them."""
    unit = "episode" if log.steps > len(log) else "decision"
    if isinstance(log, Blocks):
        unit = f"{log.size:,} steps"
    if (returns := log.returns()) is None:
        return found.model_copy(update={"unit": unit})
    trial = trial_for(found.gain, float(np.std(returns))) if found.advice == "trial" else None
    return found.model_copy(update={"unit": unit, "log_mean": float(np.mean(returns)), "trial": trial})


def own_range(store: Store, policy: Policy, seed: int) -> Check | None:
    """Whether the policy runs out of the log's range, by models of the whole file, if there can be any."""
    if estimator_for(store) != "model" or obstacle(store, [every := np.arange(len(store.lengths))]):
        return None
    with threadpool_limits(1):
        rng = generator(seed, Stream.EVIDENCE)
        return range_check(store, _affordable(store, every, rng), policy, rng)


def with_range(found: Estimate, check: Check | None) -> Estimate:
    """An estimate that was of other policies, or of none, with the range of the one that is to be used.

    Where only those others strayed, there is no figure, and no evidence against this one either.
    """
    strayed = [one for one in found.failed if one.name == RANGE]
    if check and not check.passed:
        first = [check]
    elif strayed:
        first = [one.of("half", "a clone of half the log") for one in strayed]
    else:
        return found
    checks = [*first, *(one for one in found.checks if one.name != RANGE)]
    return found.model_copy(update={"checks": checks, **_NO_FIGURE})


def estimate(
    store: Store,
    parts: Sequence[Part],
    seed: int,
    baseline: Policy | None = None,
    measures: Mapping[str, Array] = {},
) -> Estimate:
    """The gain over the log, or over `baseline`. With several parts, it is that of their common method.

    `measures` have a value for each step. `with_measures` completes what is found of them.
    """
    rng = generator(seed, Stream.EVIDENCE)
    if not (found := obstacle(store, [part.episodes for part in parts])):
        parts = [Part(policy, _affordable(store, episodes, rng)) for policy, episodes in parts]
        with threadpool_limits(1):  # so that no figure depends on the number of cores
            if store.are_decisions:
                found = _on_decisions(store, parts, baseline, rng, measures)
            else:
                rivals = [baseline] if baseline else []
                found = _averaged(
                    [
                        gain_on_episodes(store, episodes, [policy, *rivals], rng, measures)
                        for policy, episodes in parts
                    ]
                )
    facts = {"episodes": sum(len(part.episodes) for part in parts), "is_of_method": len(parts) > 1}
    return described(found.model_copy(update=facts), store.reader)
