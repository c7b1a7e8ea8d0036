"""Two policies on the same starts, where the luck of a start cancels out of their difference."""

from statistics import fmean
from typing import NamedTuple

from peerpl.evaluation.players import Player
from peerpl.evaluation.scores import Against, Side
from peerpl.evaluation.scoring import Played, scores_of
from peerpl.evaluation.statistics import paired_interval, reading_of
from peerpl.policies.header import Mode


class Entry(NamedTuple):
    player: Player
    mode: Mode
    played: Played

    def side(self) -> Side:
        scores = dict(scores_of(self.played))
        return Side(**scores, name=self.player.name, sha256=self.player.digests[0], mode=self.mode)


def set_against(policy: Entry, baseline: Entry) -> Against:
    pairs = list(zip(policy.played.outcomes, baseline.played.outcomes, strict=True))
    gains = [ours.total - theirs.total for ours, theirs in pairs]
    distinct = {(ours.digest, theirs.digest): gain for (ours, theirs), gain in zip(pairs, gains, strict=True)}
    repeats = policy.played.repeats and baseline.played.repeats
    ends = paired_interval(list(distinct.values()) if repeats else gains, fmean(gains))
    see_alike = policy.player.env.observation_space == baseline.player.env.observation_space
    return Against(
        gain=fmean(gains),
        ci95=ends,
        reading=reading_of(ends),
        same_starts=not see_alike or all(ours.start == theirs.start for ours, theirs in pairs),
        policy=policy.side(),
        baseline=baseline.side(),
    )
