"""The gain of episodes that were played in a simulator, over those of the log."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np
from scipy.special import stdtrit

from peerpl.demos.reader import DemosReader
from peerpl.demos.series import in_blocks
from peerpl.evaluation.scoring import Lengths
from peerpl.evaluation.statistics import FEWEST_ALIKE, FEWEST_PAIRS
from peerpl.evidence.verdict import Check, Estimate, unknown
from peerpl.runtime.counts import counted

PLAY_BOTH = "Give what made the log as --baseline, to play both."
# Of the log's episodes, which are then left out. With more, the rest are no fair sample.
_MOST_CUT_SHORT = 0.2


def _welch(ours: Sequence[float], theirs: Sequence[float]) -> float:
    """Half the 95% interval of the difference between two independent samples' means."""
    counts = np.array([len(ours), len(theirs)])
    parts = np.array([np.var(one, ddof=1) for one in (ours, theirs)]) / counts
    if not parts.any():
        return 0.0
    return float(stdtrit(parts.sum() ** 2 / (parts**2 / (counts - 1)).sum(), 0.975)) * math.sqrt(parts.sum())


def _has_other_limit(log: DemosReader, played: Lengths) -> bool:
    """Whether one side has episodes that are longer than those at which the other was cut off."""
    longest = log.lengths.max()
    is_longer = not log.is_terminal.all() and played.longest > longest + 1
    return bool(is_longer or 0 < played.longest_cut < longest - 1)


def comparable_returns(log: DemosReader, played: Lengths) -> list[float] | None:
    """Those of its whole episodes, or None if it has none that were cut off as the played ones were."""
    is_whole = log.is_terminal | (log.lengths == log.lengths.max())
    is_uneven = (~is_whole).sum() > _MOST_CUT_SHORT * len(log)
    if is_uneven or in_blocks(log) is not log or _has_other_limit(log, played):
        return None
    return None if (returns := log.returns()) is None else list(compress(returns, is_whole))


def gain_by_rollouts(log: DemosReader, played: Sequence[float], lengths: Lengths) -> Estimate:
    """`played` are the policy's returns in the log's own task, and `lengths` are of those episodes."""
    if (theirs := comparable_returns(log, lengths)) is None:
        if log.returns() is None:
            detail = "The log lacks rewards to set the policy's against."
            return unknown("rollouts", "rewards", detail, PLAY_BOTH)
        detail = "The log's episodes were cut off at other lengths than those that were played."
        return unknown("rollouts", "episodes", detail, PLAY_BOTH)
    fewest, rounding = min(len(played), len(theirs)), 1e-5 * max(map(abs, theirs))
    half = _welch(played, theirs) if fewest >= FEWEST_PAIRS else math.inf
    gain = float(np.mean(played) - np.mean(theirs))
    # Episodes that all agree show no spread, which takes many of them to believe.
    passed = half < math.inf and (half > rounding or abs(gain) <= rounding or len(played) >= FEWEST_ALIKE)
    detail = (
        f"The policy played {counted(len(played), 'episode')}, "
        f"and the log has {counted(len(theirs), 'whole one')}."
    )
    remedy = None if passed else "That is too little evidence: play or log more episodes."
    check = Check(name="sample", passed=passed, detail=detail, remedy=remedy)
    found = Estimate.of("rollouts", [check], gain * (abs(gain) > rounding), half)
    return found.model_copy(update={"is_measured": True, "episodes": len(theirs)})
