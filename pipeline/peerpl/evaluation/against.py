"""Two policies on the same starts, where the luck of a start cancels out of their difference."""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from peerpl.envs.spaces import DictSpace
from peerpl.evaluation.differences import Differences, Trace, mix_of
from peerpl.evaluation.players import Player
from peerpl.evaluation.scores import Against, Side
from peerpl.evaluation.scoring import Played, scores_of
from peerpl.evaluation.shadowing import differences_at
from peerpl.evaluation.statistics import gains_of, paired_interval, reading_of
from peerpl.policies.actor import Actor
from peerpl.policies.header import Mode
from peerpl.runtime.settings import Runtime


class Entry(NamedTuple):
    player: Player
    mode: Mode
    played: Played

    def side(self) -> Side:
        scores = dict(scores_of(self.played))
        mode = self.mode if isinstance(self.player.actor, Actor) else None
        return Side(**scores, name=self.player.name, sha256=self.player.digests[0], mode=mode)

    def traces(self) -> list[Trace]:
        return [outcome.trace for outcome in self.played.outcomes if outcome.trace]


def _differences(policy: Entry, baseline: Entry, runtime: Runtime) -> Differences:
    """A controller is not asked at another's steps, as its state would follow actions that were not taken."""
    actor, env, theirs = policy.player.actor, policy.player.env, baseline.traces()
    ours, space = env.observation_space, baseline.player.env.observation_space
    found = Differences(
        mix=mix_of(env, *(np.concatenate([one.actions for one in own]) for own in (policy.traces(), theirs)))
    )
    theirs = [one for one in theirs if len(one.observations)]
    if isinstance(ours, DictSpace) and isinstance(space, DictSpace) and set(ours.parts) <= set(space.parts):
        theirs = [one._replace(observations=ours.join(space.split(one.observations))) for one in theirs]
    elif ours != space:
        return found
    if not isinstance(actor, Actor):
        return found
    return differences_at(actor, env, theirs, runtime).model_copy(update={"mix": found.mix})


def set_against(policy: Entry, baseline: Entry, runtime: Runtime) -> Against:
    pairs = list(zip(policy.played.outcomes, baseline.played.outcomes, strict=True))
    gains = gains_of([ours.total for ours, _ in pairs], [theirs.total for _, theirs in pairs])
    replays = []
    if policy.played.repeats and baseline.played.repeats:
        digests = [(ours.digest, theirs.digest) for ours, theirs in pairs]
        kept = set({one: number for number, one in enumerate(digests)}.values())
        replays = [number for number in range(len(pairs)) if number not in kept]
    ends = paired_interval(gains, replays)
    see_alike = policy.player.env.observation_space == baseline.player.env.observation_space
    return Against(
        gain=fmean(gains),
        ci95=ends,
        reading=reading_of(ends),
        same_starts=not see_alike or all(ours.start == theirs.start for ours, theirs in pairs),
        policy=policy.side(),
        baseline=baseline.side(),
        seeds=[ours.seed for ours, _ in pairs],
        replays=replays,
        differences=_differences(policy, baseline, runtime),
    )
