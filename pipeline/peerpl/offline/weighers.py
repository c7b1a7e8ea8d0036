"""How often each step is drawn. Losses never see weights, so xi means the same under any of them.

A weigher is made once for a file's training steps, as weighted so far, and may take its time over that.
Then `weights` gives a cheap transform of what it found for each member.
"""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from peerpl.config.bc import BCConfig
from peerpl.config.methods import WEIGHERS, weighers_of
from peerpl.demos.sampler import Draws
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.offline.outcomes import ranking_returns
from peerpl.offline.pairs import TrainingData
from peerpl.runtime.calls import load
from peerpl.runtime.settings import Runtime


class Weigher(Protocol):
    def __init__(self, data: TrainingData) -> None: ...

    def weights(self, config: BCConfig) -> Array:
        """One for each of the steps, none below 0."""


class TopEpisodes:
    """The share `top` of the episodes with the highest returns, rounded up. Equals share the last places."""

    def __init__(self, data: TrainingData) -> None:
        store, steps = data.store, data.steps
        if store.returns is None:
            raise PeerPLError(
                f"top needs rewards to rank the episodes by, and {store.reader.path} lacks them"
            )
        episodes, places = np.unique(store.episodes_of(steps), return_inverse=True)
        returns = ranking_returns(store)[episodes]
        self._count, self._places = len(episodes), places
        _, levels, equal = np.unique(-returns, return_inverse=True, return_counts=True)
        self._better, self._equal = (np.cumsum(equal) - equal)[levels], equal[levels]

    def weights(self, config: BCConfig) -> Array:
        kept = max(1, math.ceil(round(config.top * self._count, 9)))
        return np.asarray(((kept - self._better) / self._equal).clip(0, 1)[self._places], np.float32)


def draws_for(
    store: Store, steps: Array, configs: Sequence[BCConfig], runtime: Runtime, folder: Path | None = None
) -> list[Draws]:
    """For members that learn from `steps`. Several weighers apply in order, and equal work is done once.

    Weighers that train resume from folders within `folder`.
    """
    fitted: dict[tuple[str, Draws], Weigher] = {}
    weighted: dict[tuple[Draws, bytes], Draws] = {}
    seeded: dict[tuple[Draws, int], Draws] = {}
    everything, result = Draws(steps, 0), []
    for config in configs:
        so_far = everything
        for name in weighers_of(dict(config)):
            if (name, so_far) not in fitted:
                own = folder and folder / f"weigher-{len(fitted)}"
                data = TrainingData.of(store, so_far.steps, config, runtime)
                fitted[name, so_far] = load(WEIGHERS[name].code)(
                    data._replace(weights=so_far.weights, folder=own)
                )
            weights = fitted[name, so_far].weights(config)
            if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.any()):
                raise PeerPLError(f"the weigher {name} leaves no step to learn from")
            weights = weights if so_far.weights is None else weights * so_far.weights
            so_far = weighted.setdefault((so_far, weights.tobytes()), Draws(so_far.steps, 0, weights))
        result.append(
            seeded.setdefault((so_far, config.seed), Draws(so_far.steps, config.seed, so_far.weights))
        )
    return result
