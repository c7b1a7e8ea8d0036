"""Playing the episodes of an evaluation, and summing them up."""

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.tasks import by_task
from peerpl.envs.masks import stacked
from peerpl.errors import PeerPLError, did_you_mean
from peerpl.evaluation.controllers import Controller
from peerpl.evaluation.differences import Trace
from peerpl.evaluation.rollouts import Simulators, lanes_for
from peerpl.evaluation.running import Rollout, Rules
from peerpl.evaluation.scores import Measure, ModeScores, TaskScore
from peerpl.evaluation.statistics import interval
from peerpl.policies.actor import Actor
from peerpl.policies.header import Mode
from peerpl.runtime.seeds import Stream

_TRACED_VECTORS, _TRACED_IMAGES, _TRACED_STEPS, _TRACED_BYTES = 100, 8, 1000, 2**26


def rules_of(config: EvaluateConfig, mode: Mode, *, measure: bool = False) -> Rules:
    """`config` must be resolved."""
    return Rules(
        stream=Stream.SELECT if config.for_selection else Stream.EVALUATE,
        greedy=mode == "greedy",
        max_steps=config.max_steps,
        lanes=lanes_for(config.episodes, config.num_envs),
        measure=measure,
        info_keys=tuple(dict.fromkeys(config.measure)),
    )


def _scored(
    simulators: Simulators,
    actors: Sequence[Actor | Controller],
    seeds: Sequence[int],
    config: EvaluateConfig,
    rules: Rules,
) -> Iterator[tuple[Rollout, float]]:
    """An environment may say nothing of success until it happens, so only silence throughout is a fault."""
    is_reported = False
    for rollout in simulators.play(actors, seeds, range(config.episodes), rules):
        if config.score == "success":
            is_reported |= rollout.succeeded is not None
            yield rollout, float(bool(rollout.succeeded))
        else:
            yield rollout, max(rollout.rewards) if config.score == "max" else math.fsum(rollout.rewards)
    if config.score == "success" and not is_reported:
        raise PeerPLError(
            f"{simulators.env.name} never gave is_success or success in its info; try --score max"
        )


class Lengths(NamedTuple):
    """Of some episodes: the steps in the longest, and in the longest that was cut off, or 0 if none was."""

    longest: int = 0
    longest_cut: int = 0

    @classmethod
    def of(cls, outcomes: Sequence["Outcome"]) -> "Lengths":
        return cls(max(one.length for one in outcomes), max(one.length * one.capped for one in outcomes))


def outcomes_of(
    simulators: Simulators, actors: Sequence[Actor], seeds: Sequence[int], config: EvaluateConfig, mode: Mode
) -> list[list["Outcome"]]:
    """Each actor's, on the episodes of its own seed."""
    outcomes: list[list[Outcome]] = [[] for _ in actors]
    for rollout, score in _scored(simulators, actors, seeds, config, rules_of(config, mode)):
        outcomes[rollout.member].append(Outcome.of(rollout, score))
    return list(map(sorted, outcomes))


def returns_of(
    simulators: Simulators, actors: Sequence[Actor], seeds: Sequence[int], config: EvaluateConfig, mode: Mode
) -> list[list[float]]:
    return [[one.total for one in own] for own in outcomes_of(simulators, actors, seeds, config, mode)]


class Outcome(NamedTuple):
    """What is kept of an episode. The entropy and top probability are sums over its steps."""

    number: int
    total: float
    length: int
    capped: bool
    start: bytes
    digest: bytes
    entropy: float
    top_probability: float
    seed: int
    task: str | None
    figures: dict[str, tuple[float, float]]  # the sum and the last of each number from info
    trace: Trace | None

    @classmethod
    def of(cls, rollout: Rollout, score: float) -> "Outcome":
        return cls(
            rollout.index,
            score,
            len(rollout.rewards),
            rollout.ending == "truncated",
            rollout.start,
            rollout.digest.digest(),
            rollout.entropy,
            rollout.top_probability,
            rollout.seed,
            rollout.task,
            {key: (math.fsum(values), values[-1]) for key, values in rollout.figures.items()},
            Trace(
                np.array(rollout.seen[: len(rollout.actions)]),
                np.array([one for one, _ in rollout.actions]),
                stacked(rollout.masks[: len(rollout.seen)]),
            )
            if rollout.actions
            else None,
        )


class Played(NamedTuple):
    """One policy's episodes in one mode, in order. With `repeats`, starts are few, so some are replays.

    `unseen` has a message for each of `info_keys` that never turned up.
    """

    outcomes: list[Outcome]
    repeats: bool
    info_keys: Sequence[str]
    unseen: dict[str, str]


def never_seen(*plays: Played) -> dict[str, str]:
    """A key may turn up only at an event such as a crash, so one play that saw it vouches for it."""
    return {
        key: message for key, message in plays[0].unseen.items() if all(key in one.unseen for one in plays)
    }


def play(
    simulators: Simulators,
    actors: Sequence[Actor | Controller],
    config: EvaluateConfig,
    mode: Mode,
    on_episode: Callable[[], None],
    *,
    traced: bool = False,
) -> list[Played]:
    outcomes: list[list[Outcome]] = [[] for _ in actors]
    rules, seeds = rules_of(config, mode, measure=True), [config.seed] * len(actors)
    if traced:
        episodes = min(config.episodes, _TRACED_IMAGES if simulators.env.has_images else _TRACED_VECTORS)
        steps = min(_TRACED_STEPS, max(1, _TRACED_BYTES // (episodes * simulators.env.observation_bytes)))
        rules = replace(rules, traced=(episodes, steps))
    for rollout, score in _scored(simulators, actors, seeds, config, rules):
        outcomes[rollout.member].append(Outcome.of(rollout, score))
        on_episode()
    unseen = {
        key: f"{simulators.env.name} never gave '{key}' in its info"
        + did_you_mean(key, map(str, simulators[0].info))
        for key in config.measure
        if not any(key in one.figures for own in outcomes for one in own)
    }
    return [
        Played(sorted(own), mode == "greedy" and simulators.env.has_few_starts, config.measure, unseen)
        for own in outcomes
    ]


def _measure(outcomes: list[Outcome], key: str) -> Measure:
    sums, lasts = zip(*(outcome.figures.get(key, (0.0, 0.0)) for outcome in outcomes), strict=True)
    return Measure(sum=list(sums), last=list(lasts))


def _task_score(scores: list[float]) -> TaskScore:
    return TaskScore(episodes=len(scores), mean=float(np.mean(scores)), ci95=interval(scores))


def scores_of(played: Played) -> ModeScores:
    """A replay of one episode is no new evidence, and does not narrow the interval."""
    outcomes = played.outcomes
    returns = [outcome.total for outcome in outcomes]
    lengths = [outcome.length for outcome in outcomes]
    distinct = {outcome.digest: outcome.total for outcome in outcomes}
    mean = float(np.mean(returns))
    entropy = sum(outcome.entropy for outcome in outcomes) / sum(lengths)
    top_probability = sum(outcome.top_probability for outcome in outcomes) / sum(lengths)
    return ModeScores(
        mean=mean,
        ci95=interval(list(distinct.values()) if played.repeats else returns, centre=mean),
        returns=returns,
        lengths=lengths,
        capped=sum(outcome.capped for outcome in outcomes),
        distinct=len(distinct),
        entropy=None if math.isnan(entropy) else entropy,
        top_probability=None if math.isnan(top_probability) else top_probability,
        measures={key: _measure(outcomes, key) for key in played.info_keys},
        by_task={
            task: _task_score([returns[one] for one in own])
            for task, own in by_task(outcome.task for outcome in outcomes).items()
        },
    )
