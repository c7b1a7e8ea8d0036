"""A report's figures as a document, and as the data that DVC shows."""

import functools
from typing import Any

from peerpl.evaluation.scores import MODES
from peerpl.reports.document import Chapter, Document, Plot
from peerpl.reports.rows import Estimate, Row
from peerpl.reports.sections import Section
from peerpl.reports.wording import number

HEADINGS = ("Policy", "Seeds", "Sampled", "Greedy", "Entropy", "Top action", "Capped")
LEGEND = (
    "Returns are means over training seeds, +/- half the 95% interval. Entropy (nats) and the probability of "
    "the top action are means over the sampled episodes. Capped episodes were cut off by a step limit."
)


def _return_cell(estimate: Estimate | None) -> str:
    if estimate is None:
        return "-"
    mean, ends = estimate.mean, estimate.ci95
    return number(mean) + (f" +/- {number((ends[1] - ends[0]) / 2, largest=abs(mean))}" if ends else "")


def _cells(label: str, row: Row) -> list[str]:
    scores = [one for mode in MODES for one in row.scores(mode)]
    if not scores:
        return [label, str(len(row.reported)), "not evaluated", *["-"] * 4]
    return [
        label,
        str(len({seed for mode in MODES for seed in row.per_seed(mode)})),
        *(_return_cell(row.estimate(mode)) for mode in MODES),
        *("-" if x is None else f"{x:.3f}" for x in map(row.sampled_figure, ("entropy", "top_probability"))),
        f"{sum(one.capped for one in scores)}/{sum(len(one.returns) for one in scores)}",
    ]


def table(section: Section) -> list[list[str]]:
    lines = [_cells(f"Demonstrator ({row.label})", row) for row in section.demonstrator]
    if section.recorded:
        returns = [_return_cell(section.recorded.get(mode)) for mode in MODES]
        lines.append(["Recorded episodes", "-", *returns, *["-"] * 3])
    return lines + [_cells(row.label, row) for row in section.learners if row.reported]


def _plots(section: Section) -> list[Plot]:
    from peerpl.reports.plots import plots  # matplotlib takes a second to import, and text needs none

    return plots(section)


def report_document(sections: list[Section], notes: list[str]) -> Document:
    chapters = [
        Chapter(
            section.name,
            [section.description],
            [HEADINGS, *table(section)],
            functools.partial(_plots, section),
            [comparison.verdict for comparison in section.comparisons],
        )
        for section in sections
    ]
    return Document("PeerPL report", [], notes, chapters, LEGEND)


def as_metrics(sections: list[Section]) -> dict[str, Any]:
    """The headline figures of each section. Keys do not depend on xi, so `dvc metrics diff` lines up."""
    metrics: dict[str, Any] = {}
    for section in sections:
        figures: dict[str, Any] = {}
        for recorded in section.recorded.values():
            figures["recorded"] = recorded.mean
        metrics[section.name] = figures
        for comparison in section.comparisons:
            figures[comparison.mode] = {
                "bc": _mean(comparison.baseline, comparison.mode),
                "best": _mean(comparison.chosen, comparison.mode),
                "best_xi": comparison.chosen.xi,
            }
        if not section.comparisons:
            for row in section.learners:
                figures[row.label] = {mode: _mean(row, mode) for mode in MODES}
    return metrics


def _mean(row: Row, mode: str) -> float | None:
    estimate = row.estimate(mode)
    return estimate.mean if estimate else None


def as_records(sections: list[Section]) -> list[dict[str, Any]]:
    """One flat record for each row and action mode."""
    return [
        {
            "section": section.name,
            "policy": row.label,
            "mode": mode,
            "xi": row.xi,
            "return": estimate.mean,
            "ci95_low": estimate.ci95[0] if estimate.ci95 else None,
            "ci95_high": estimate.ci95[1] if estimate.ci95 else None,
            "seeds": len(row.per_seed(mode)),
        }
        for section in sections
        for row in section.learners
        for mode in MODES
        if (estimate := row.estimate(mode))
    ]
