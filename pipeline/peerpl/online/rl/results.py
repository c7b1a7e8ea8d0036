"""What a PeerRL run reports: Table A2's two measures, and the curve of Figure A1."""

import bisect
from contextlib import closing
from statistics import fmean, pstdev
from typing import Any

import numpy as np

from peerpl.config.rl import ACTOR_CRITIC, RLConfig
from peerpl.envs.spaces import DiscreteSpace
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.running import Rules
from peerpl.offline.learners.actor_critic import GAMMA
from peerpl.online.rl.learner import Episodes
from peerpl.online.rl.problem import Problem
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.header import Curve
from peerpl.runtime.seeds import Stream

LAST_EPISODES = 5
_CURVE_POINTS = 50

Figures = dict[str, float | None]


def recent_return(episodes: Episodes, count: int | None = None) -> float | None:
    """The mean true return of the last five of the first `count` episodes."""
    count = len(episodes) if count is None else count
    return fmean(total for _, total in episodes[max(0, count - LAST_EPISODES) : count]) if count else None


def curve_of(episodes: Episodes, steps: int) -> Curve:
    ends = [step for step, _ in episodes]
    marks = sorted({-(-steps * point // _CURVE_POINTS) for point in range(1, _CURVE_POINTS + 1)})
    counts = [bisect.bisect_right(ends, mark) for mark in marks]
    return [
        {"step": mark, "return": recent_return(episodes, count), "episodes": count}
        for mark, count in zip(marks, counts, strict=True)
    ]


def figures_of(problem: Problem, config: RLConfig, episodes: Episodes, actor: Actor) -> Figures:
    """One seed's figures. With a transition table, `value_gap` is the most that its greedy policy loses."""
    figures: Figures = {"r_avg": recent_return(episodes), "n_epi": len(episodes)}
    env, gamma = problem.env, GAMMA if config.algo == ACTOR_CRITIC else config.gamma
    if config.algo == "phased-vi":  # which plays no episodes of its own
        rules = Rules(stream=Stream.ACTING, greedy=True, max_steps=None, lanes=LAST_EPISODES)
        with closing(Simulators(env, threads=1)) as simulators:
            figures["r_avg"] = fmean(
                sum(rollout.rewards)
                for rollout in simulators.play([actor], [config.seed], range(LAST_EPISODES), rules)
            )
    if problem.mdp and isinstance(states := env.observation_space, DiscreteSpace) and gamma < 1:
        seen = np.arange(states.n)[:, None].repeat(actor.history, axis=1) + states.start
        outputs = outputs_of(actor.network, seen, actor.network.device)[:, : actor.head.width]
        policy = actor.head.restricted(outputs, problem.mdp.masks).argmax(dim=1).cpu().numpy()
        figures["value_gap"] = round(
            float((problem.mdp.values(gamma) - problem.mdp.values(gamma, policy)).max()), 6
        )
    return figures


def summarise(per_seed: list[Figures]) -> dict[str, Any]:
    """Each figure's `per_seed` values, with the mean and standard deviation of those that exist."""
    summary = {}
    for name in per_seed[0]:
        values = [figures[name] for figures in per_seed]
        known = [value for value in values if value is not None]
        mean, spread = (fmean(known), pstdev(known)) if known else (None, None)
        summary[name] = {"mean": mean, "std": spread, "per_seed": values}
    return summary
