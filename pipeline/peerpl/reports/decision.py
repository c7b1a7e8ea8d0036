"""Whether to replace a baseline, in plain words."""

import math

from peerpl.demos.summary import DemosSummary
from peerpl.evaluation.scores import Against, Side
from peerpl.evaluation.statistics import FEWEST_ALIKE, FEWEST_PAIRS, Interval, are_alike, gains_of
from peerpl.reports.comparison import Demonstrated
from peerpl.reports.wording import number, opening, span
from peerpl.runtime.counts import counted


def how_sure(ends: Interval) -> str:
    if math.isclose(*ends, rel_tol=1e-5):
        return "Every seed gave the same gain."
    return f"With 95% confidence, the true gain is from {span(ends, '+')}."


def _evidence(against: Against, gains: list[float]) -> str:
    if len(gains) - len(against.replays) < FEWEST_PAIRS:
        return f"That is too little evidence: there are fewer than {FEWEST_PAIRS} distinct episodes."
    if against.ci95 is None:
        return (
            f"That is too little evidence: episodes that all give the same gain must number {FEWEST_ALIKE}."
        )
    if are_alike(gains) or not any(gains):
        rarity = max(1, len(gains) // 3)  # the rule of three
        return (
            f"Every episode gave the same gain. With 95% confidence, any other is rarer than 1 in {rarity:,}."
        )
    return how_sure(against.ci95)


def origin(name: str, demos: DemosSummary | Demonstrated | None, file: str, env: str | None) -> str:
    """Which policy, and from which data."""
    task = f", for {env}" if env else ""
    if demos is None:
        return f"The policy is {name}{task}."
    data = f"{counted(demos.episodes, 'episode')} ({demos.steps:,} steps) in {file}"
    return f"The policy is {name}{task}. It comes from {data}."


def _scores(side: Side, size: float) -> str:
    return number(side.mean, "", size) + (f" with {side.mode} actions" if side.mode else "")


def decision(against: Against) -> list[str]:
    """What to do, how much better the policy is, and how sure that is."""
    ours, theirs, ends = against.policy, against.baseline, against.ci95
    gains, size = gains_of(ours.returns, theirs.returns), max(map(abs, (against.gain, *(ends or ()))))
    gain = number(against.gain, "+", size)
    winner = "The new one" if ours.name == theirs.name else ours.name  # as each week's best.safetensors is
    advice = f"{winner} is the better policy." if against.reading == "gain" else "Keep the baseline."
    where = (
        f"the same {counted(len(gains), 'start')}"
        if against.same_starts
        else f"{counted(len(gains), 'episode')} each"
    )
    better, worse = sum(one > 0 for one in gains), sum(one < 0 for one in gains)
    lines = [
        f"{opening(against.reading, 'the baseline')}, {theirs.name}: {gain} an episode. {advice}",
        f"On {where}, the policy scores {_scores(ours, size)}, and the baseline {_scores(theirs, size)}. "
        f"The policy does better in {better:,} of them, and worse in {worse:,}.",
        _evidence(against, gains),
    ]
    if not against.same_starts:
        lines.append("The environment's reset ignores its seed, so the two met different starts.")
    return lines
