"""Where a run should stop. A policy's return can swing widely as it trains, while its loss falls steadily."""

from collections.abc import Sequence
from contextlib import closing

import numpy as np

from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.play import MAX_EPISODES
from peerpl.envs.registry import environment_for
from peerpl.evaluation.race import going_on
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scoring import returns_of
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import Mode

_SHARES = (0.2, 0.5, 1.5)  # of a run's selection episodes, that a checkpoint plays in each round


def cost_of_stopping(checkpoints: int) -> float:
    """The episodes that `best_checkpoint` plays, in those of one run."""
    cost = 0.0
    for share in _SHARES:
        cost, checkpoints = cost + share * checkpoints, going_on(checkpoints)
    return cost


def best_checkpoint(run: Sequence[Checkpoint], play: EvaluateConfig, mode: Mode, threads: int) -> Checkpoint:
    """All play a few episodes, and the best third go on to more. Of equals, the last wins."""
    env = environment_for(run[0].header.env, play.env, play.env_kwargs, play.sticky)
    running, totals = np.arange(len(run))[::-1], np.zeros(len(run))
    with closing(Simulators(env, threads, for_selection=True)) as simulators:
        for number, share in enumerate(_SHARES, 1):
            own = play.replace(episodes=min(max(1, round(share * play.episodes)), MAX_EPISODES))
            actors, seed = [Actor.of(run[one]) for one in running], (play.seed - number) % 2**32  # no trial's
            groups = [actors] if run[0].header.architecture.is_stackable else [[one] for one in actors]
            returns = [
                one
                for group in groups
                for one in returns_of(simulators, group, [seed] * len(group), own, mode)
            ]
            totals[running] += np.sum(returns, axis=1)
            running = running[np.argsort(-totals[running], kind="stable")[: going_on(len(running))]]
    return run[int(running[0])]
