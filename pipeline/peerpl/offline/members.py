"""The members of a population: each one's settings, and the steps that it learns from."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from peerpl.config.bc import BCConfig
from peerpl.demos.sampler import Draws
from peerpl.demos.splits import Split, spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.offline.takeovers import takeover_weights, usual_use
from peerpl.offline.weighers import draws_for
from peerpl.runtime.settings import Runtime

_VALIDATION_STEPS, _VALIDATION_BYTES = 2048, 2**24


class Member(NamedTuple):
    """One clone's resolved settings, the steps that it draws, and those that it is validated on.

    `episodes` are all that it or its weighers learn from, by default those that it draws.
    """

    config: BCConfig
    draws: Draws
    validation_steps: Array
    episodes: Array | None = None

    def steps_in(self, store: Store) -> Array:
        """All the steps of its `episodes`, whatever their weights as labels."""
        return self.draws.steps if self.episodes is None else store.steps_of(self.episodes)


def members_for(
    store: Store, configs: Sequence[BCConfig], split: Split, runtime: Runtime, folder: Path | None = None
) -> list[Member]:
    most = min(_VALIDATION_STEPS, max(1, _VALIDATION_BYTES // store.env.observation_bytes))
    validation_steps = spread(store.steps_of(split.held_out), most)
    draws = draws_for(store, store.steps_of(split.train), configs, runtime, folder)
    return [
        Member(config, own, validation_steps, split.train) for config, own in zip(configs, draws, strict=True)
    ]


def with_takeovers(store: Store, member: Member, chunk: int = 1) -> Member:
    """With the file's takeovers weighed into its labels, and its settings saying how."""
    if store.interventions is None:
        return member
    config, draws, held_out, episodes = member
    use = config.takeovers or usual_use(store, member.steps_in(store))
    weights = takeover_weights(store, use, chunk)
    own = weights[draws.steps] * (1 if draws.weights is None else draws.weights)
    if not own.any():
        raise PeerPLError(f"with takeovers={use}, no step is left to learn from; give --takeovers ignore")
    draws = Draws(draws.steps, config.seed, own)
    return Member(config.replace(takeovers=use), draws, held_out[weights[held_out] > 0], episodes)
