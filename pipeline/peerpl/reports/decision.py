"""Whether to replace a baseline, in plain words."""

import numpy as np

from peerpl.evaluation.scores import Against
from peerpl.evaluation.statistics import FEWEST_PAIRS
from peerpl.reports.wording import number, opening


def decision(against: Against) -> list[str]:
    """What to do, how much better the policy is, and how sure that is."""
    ours, theirs, ends = against.policy, against.baseline, against.ci95
    gains, size = np.subtract(ours.returns, theirs.returns), max(map(abs, (against.gain, *(ends or ()))))
    gain = number(against.gain, "+", size)
    advice = f"{ours.name} is the better policy." if against.reading == "gain" else "Keep the baseline."
    where = f"the same {len(gains):,} starts" if against.same_starts else f"{len(gains):,} episodes each"
    lines = [
        f"{opening(against.reading, 'the baseline')}, {theirs.name}: {gain} an episode. {advice}",
        f"On {where}, the policy scores {number(ours.mean, '', size)} with {ours.mode} actions, and the "
        f"baseline {number(theirs.mean, '', size)} with {theirs.mode} actions. The policy does better in "
        f"{(gains > 0).sum():,} of them, and worse in {(gains < 0).sum():,}.",
        f"With 95% confidence, the true gain is from {number(ends[0], '+', size)} to "
        f"{number(ends[1], '+', size)}."
        if ends
        else f"Nothing can be clear with fewer than {FEWEST_PAIRS} distinct episodes.",
    ]
    if not against.same_starts:
        lines.append("The environment's reset ignores its seed, so the two met different starts.")
    return lines
