"""What would change with a policy: its actions, its worst episodes, and the user's own measures."""

from statistics import fmean

import numpy as np

from peerpl.evaluation.differences import Band, Differences, Values
from peerpl.evaluation.scores import Against, Measure
from peerpl.evaluation.statistics import gains_of, paired_interval
from peerpl.reports.document import Chapter
from peerpl.reports.wording import number, with_interval
from peerpl.runtime.counts import counted

_WORST = 5


def _value(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.3g}"


def band_values(band: Values) -> str:
    ends = dict.fromkeys(end for end in (band.low, band.high) if end is not None)
    return band.value or " to ".join(map(_value, ends))


def _band(band: Band, other: str) -> str:
    return (
        f"Where {band.field} is {band_values(band)} ({band.share:.0%} of the steps), they differ "
        f"{band.disagreement:.0%} of the time, mostly with '{band.other}' from the {other} and "
        f"'{band.policy}' from the policy."
    )


def action_chapters(found: Differences, other: str) -> list[Chapter]:
    """`other` is baseline or log."""
    is_share = all(one.is_share for one in found.mix)
    shown = "Each action's share of the steps" if is_share else "The mean of each action"
    if not is_share and any(one.is_share for one in found.mix):
        shown = "Each choice's share of the steps, and the mean of each number"
    there = f"in the log, and if the policy took {found.mode or 'greedy'} actions there"
    where = "as each plays" if other == "baseline" else there
    rows = [
        [one.action, *(f"{x:.1%}" if one.is_share else _value(x) for x in (one.policy, one.other))]
        for one in found.mix
    ]
    chapters = [
        Chapter("What it does", [f"{shown}, {where}."], [["Action", "Policy", other.capitalize()], *rows])
    ]
    if found.disagreement is not None:
        text = (
            f"Asked at {found.steps:,} of the {other}'s steps, the policy's {found.asked_mode} action "
            f"differs at {found.disagreement:.0%} of them"
            f"{'' if is_share else ', by over half a standard deviation'}."
        )
        text += " No field stands out." if found.disagreement and not found.fields else ""
        bands = [_band(band, other) for band in found.fields]
        chapters.append(Chapter(f"Where it differs from the {other}", [text], verdicts=bands))
    return chapters


def worst_alone(returns: list[float]) -> list[Chapter]:
    worst = ", ".join(map(number, sorted(returns)[:_WORST]))
    text = f"Of its {counted(len(returns), 'reported episode')}, the worst score {worst}."
    return [Chapter("Its worst episodes", verdicts=[text])] if returns else []


def _worst(against: Against) -> Chapter:
    ours, theirs = against.policy.returns, against.baseline.returns
    losses, text = np.subtract(theirs, ours), "The environment's reset(seed=...) gives each start again."
    shown = np.argsort(ours, kind="stable")[:_WORST].tolist()
    if losses[largest := int(losses.argmax())] > 0:
        text += f" Its largest loss is {number(losses[largest])}, at seed {against.seeds[largest]}."
        shown = list(dict.fromkeys([*shown, largest]))
    rows = [[str(against.seeds[one]), number(ours[one]), number(theirs[one])] for one in shown]
    return Chapter("Its worst episodes", [text], [["Seed", "Policy", "Baseline"], *rows], in_text=False)


def measure_chapters(ours: dict[str, Measure], against: Against | None = None) -> list[Chapter]:
    rows = []
    for key, kind in ((key, kind) for key in ours for kind in ("sum", "last")):
        own = getattr(ours[key], kind)
        rows.append([f"{key}, {kind}", _value(fmean(own))])
        if against:
            changes = gains_of(own, other := getattr(against.baseline.measures[key], kind))
            ends = paired_interval(changes, against.replays)
            rows[-1] += [_value(fmean(other)), with_interval(fmean(changes), ends, "+")]
    text = "From the environment's info, for an average episode: the sum over its steps, and the last value."
    headings = ["Measure", "Policy", *(["Baseline", "Change (95% interval)"] if against else [])]
    return [Chapter("Your measures", [text], [headings, *rows])] if rows else []


def baseline_chapters(against: Against) -> list[Chapter]:
    return [
        *action_chapters(against.differences, "baseline"),
        _worst(against),
        *measure_chapters(against.policy.measures, against),
    ]
