"""Keeping a run's best checkpoint, and setting it against the policy that the run began with."""

import copy
from contextlib import closing
from statistics import fmean

import numpy as np

from peerpl.config.evaluate import EvaluateConfig
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scoring import returns_of
from peerpl.evaluation.statistics import gains_of, paired_interval
from peerpl.offline.snapshot import State
from peerpl.policies.actor import Actor
from peerpl.policies.header import Training
from peerpl.policies.networks import Network

_CHOOSING, _DECIDING, _REPORTED = 6, 20, 20  # episodes, each on starts of their own


def _greedy(network: Network) -> Actor:
    return Actor(network.env, network, network.head, Training(stage="train-rl", config={}, steps=0), "greedy")


class BestSoFar:
    """`network` has the weights of the best that it was offered."""

    def __init__(self, network: Network, env: EnvSpec, seed: int) -> None:
        self.network, self._env, self._seed = copy.deepcopy(network), env, seed
        self._score = np.full(1, -np.inf)

    def state(self) -> State:
        return {
            "best.score": self._score,
            **{f"best.{name}": one for name, one in self.network.named_parameters()},
        }

    def _returns(
        self, actor: Actor, episodes: int, number: int, *, for_selection: bool = True
    ) -> list[float]:
        config = EvaluateConfig(episodes=episodes, for_selection=for_selection).resolved(self._env)
        with closing(Simulators(self._env, 1, for_selection=for_selection)) as simulators:
            return returns_of(simulators, [actor], [(self._seed + number) % 2**32], config, actor.mode)[0]

    def offer(self, network: Network) -> None:
        if (score := fmean(self._returns(_greedy(network), _CHOOSING, 1))) >= self._score[0]:
            self._score[0] = score
            self.network.load_state_dict(network.state_dict())

    def against(self, start: Actor) -> tuple[bool, dict[str, float | None]]:
        """Whether the best does better than `start`, and the figures of whichever is handed over."""
        pair = _greedy(self.network), start
        is_better = sum(self._returns(pair[0], _DECIDING, 2)) > sum(self._returns(start, _DECIDING, 2))
        theirs = self._returns(start, _REPORTED, 0, for_selection=False)
        ours = self._returns(pair[0], _REPORTED, 0, for_selection=False) if is_better else theirs
        low, high = paired_interval(gains := gains_of(ours, theirs)) or (None, None)
        figures = {"start": fmean(theirs), "end": fmean(ours), "gain": fmean(gains)}
        return is_better, {**figures, "gain_low": low, "gain_high": high}
