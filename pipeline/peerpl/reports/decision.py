"""Whether to replace a baseline, in plain words."""

import numpy as np

from peerpl.demos.summary import DemosSummary
from peerpl.evaluation.scores import Against, Side
from peerpl.evaluation.statistics import FEWEST_PAIRS, Interval
from peerpl.reports.comparison import Demonstrated
from peerpl.reports.wording import number, opening


def how_sure(ends: Interval) -> str:
    low, high = (number(end, "+", max(map(abs, ends))) for end in ends)
    return f"With 95% confidence, the true gain is from {low} to {high}."


def origin(name: str, demos: DemosSummary | Demonstrated | None, file: str, env: str | None) -> str:
    """Which policy, and from which data."""
    task = f", for {env}" if env else ""
    if demos is None:
        return f"The policy is {name}{task}."
    data = f"{demos.episodes:,} episodes ({demos.steps:,} steps) in {file}"
    return f"The policy is {name}{task}. It comes from {data}."


def _scores(side: Side, size: float) -> str:
    return number(side.mean, "", size) + (f" with {side.mode} actions" if side.mode else "")


def decision(against: Against) -> list[str]:
    """What to do, how much better the policy is, and how sure that is."""
    ours, theirs, ends = against.policy, against.baseline, against.ci95
    gains, size = np.subtract(ours.returns, theirs.returns), max(map(abs, (against.gain, *(ends or ()))))
    gain = number(against.gain, "+", size)
    winner = "The new one" if ours.name == theirs.name else ours.name  # as each week's best.safetensors is
    advice = f"{winner} is the better policy." if against.reading == "gain" else "Keep the baseline."
    where = f"the same {len(gains):,} starts" if against.same_starts else f"{len(gains):,} episodes each"
    lines = [
        f"{opening(against.reading, 'the baseline')}, {theirs.name}: {gain} an episode. {advice}",
        f"On {where}, the policy scores {_scores(ours, size)}, and the baseline {_scores(theirs, size)}. "
        f"The policy does better in {(gains > 0).sum():,} of them, and worse in {(gains < 0).sum():,}.",
        how_sure(ends) if ends else f"Nothing can be clear with fewer than {FEWEST_PAIRS} distinct episodes.",
    ]
    if not against.same_starts:
        lines.append("The environment's reset ignores its seed, so the two met different starts.")
    return lines
