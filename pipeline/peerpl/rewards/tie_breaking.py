"""The `tie-breaking` stage (section B): which of two states pays more, judged from a few noisy rewards."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from numpy.random import Generator

from peerpl.config.tie_breaking import TieBreakingConfig
from peerpl.envs.spaces import Array
from peerpl.objectives.rewards import peer_reward
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.outputs import claim
from peerpl.runtime.seeds import Stream, generator

_TIE = 1e-9
_FLIP = 0.4
_VALUES_AT_ONCE = 2**20


def _discretised(rng: Generator, means: Array) -> Array:
    """Rounded down to hundredths. As in the paper's code, a reward below 0 wraps round to the top bin."""
    bins = np.linspace(0, 1, 101)
    return bins[np.digitize(rng.normal(means), bins) - 1]


def _flipped(rng: Generator, rewards: Array) -> Array:
    flipped: Array = (rewards ^ (rng.random(rewards.shape) < _FLIP)).astype(float)
    return flipped


# Table A1's rows. Each draws a reward for every entry of `means`: 0.6 in the better state, 0.4 in the other.
ROWS: dict[str, Callable[[Generator, Array], Array]] = {
    "Normal, clipped": lambda rng, means: rng.normal(means).clip(0, 1),
    "Laplace, clipped": lambda rng, means: rng.laplace(means).clip(0, 1),
    "Normal, discretised": _discretised,
    "Bernoulli, flipped": lambda rng, means: _flipped(rng, rng.random(means.shape) < means),
    "Poisson": lambda rng, means: rng.poisson(means).astype(float),
    "Deterministic, flipped": lambda rng, means: _flipped(rng, means > 0.5),
    "Normal": lambda rng, means: rng.normal(means),
    "Laplace": lambda rng, means: rng.laplace(means),
}
OUTCOMES = ("correct", "tie", "incorrect")


def _count_outcomes(rewards: Array) -> Array:
    """For (trials, 2, samples) rewards, how often the first state looks better, equal and worse."""
    lead = rewards[:, 0].mean(axis=1) - rewards[:, 1].mean(axis=1)
    return np.array([(lead > _TIE).sum(), (np.abs(lead) <= _TIE).sum(), (lead < -_TIE).sum()])


def tie_breaking(
    config: TieBreakingConfig | None = None, *, out: StrPath | None = None, force: bool = False
) -> list[dict[str, Any]]:
    """Table A1: for each noise model, the peer reward's outcomes minus the baseline's, in points.

    Args:
        config: the sample size, xi and the number of trials.
        out: where to write the rows as JSON.
        force: replace whatever file is there.
    """
    with claim([(out, "tie-breaking table")], force=force):
        table = _table(config or TieBreakingConfig())
        if out is not None:
            write_json(Path(out), table)
    return table


def _table(config: TieBreakingConfig) -> list[dict[str, Any]]:
    most = max(1, _VALUES_AT_ONCE // config.samples)
    table = []
    for index, (name, draw) in enumerate(ROWS.items()):
        rng = generator(config.seed, Stream.REWARDS, index)
        baseline, peer = np.zeros(3), np.zeros(3)
        for first in range(0, config.trials, most):
            shape = (min(most, config.trials - first), 2, config.samples)
            means = np.broadcast_to([[0.6], [0.4]], shape)
            rewards = draw(rng, means)
            peers = rng.permuted(draw(rng, means).reshape(len(means), -1), axis=1).reshape(shape)
            baseline += _count_outcomes(rewards)
            peer += _count_outcomes(peer_reward(rewards, peers, config.xi))

        def points(counts: Array) -> dict[str, float]:
            return dict(zip(OUTCOMES, (100 * counts / config.trials).tolist(), strict=True))

        table.append({"name": name, **points(peer - baseline), "baseline": points(baseline)})
    return table
