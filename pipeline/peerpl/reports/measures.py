"""The user's own measures, as a log shows them."""

from peerpl.evidence.verdict import Estimate, Measured
from peerpl.reports.advice import per_unit
from peerpl.reports.document import Chapter
from peerpl.reports.wording import number, with_interval


def _cells(own: Measured, other: float | None, steps: float) -> list[str]:
    levels = ["unknown" if one is None else number(one / steps) for one in (other, own.policy)]
    if own.change is None or own.ci95 is None:
        return [*levels, "unknown"]
    return [*levels, with_interval(own.change / steps, (own.ci95[0] / steps, own.ci95[1] / steps), "+")]


def _causes(found: Estimate) -> list[str]:
    if found.gain is None:
        return [" ".join(["The changes are unknown, as the gain is.", *(one.detail for one in found.failed)])]
    return [
        f"The change in {text} is unknown. {check.detail}"
        for text, own in found.measures.items()
        for check in own.checks
        if not check.passed
    ]


def _chapter(found: Estimate) -> Chapter:
    rows, is_decision = [], found.unit == "decision"
    for text, own in found.measures.items():
        other = own.baseline if found.baseline else own.log
        rows.append([text if is_decision else f"{text}, sum", *_cells(own, other, 1)])
        if own.steps and not is_decision:
            rows.append([f"{text}, mean", *_cells(own, other, own.steps)])
    unit = f"{'Each figure' if is_decision else 'A sum'} is for {per_unit(found).removeprefix('for ')}"
    unit += ", and a mean for one step" * (len(rows) > len(found.measures))
    return Chapter(
        "Your measures" + " against the baseline" * bool(found.baseline),
        [f"{unit}. The changes are known in the same way as the gain.", *_causes(found)],
        [["Measure", "Baseline" if found.baseline else "Log", "Policy", "Change (95% interval)"], *rows],
    )


def estimated_measure_chapters(over_log: Estimate, against: Estimate | None) -> list[Chapter]:
    return [_chapter(found) for found in (over_log, against) if found and found.measures]
