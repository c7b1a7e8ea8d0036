"""A report's plots, as SVG."""

from collections import defaultdict
from statistics import fmean

from matplotlib.figure import Figure

from peerpl.evaluation.scores import MODES
from peerpl.reports.document import Plot
from peerpl.reports.figures import legend, panels, styled, svg
from peerpl.reports.rows import Row, setting_text, varying_keys
from peerpl.reports.sections import Section

_CURVES = {
    "return": "Training return",
    "episodes": "Episodes used",
    "entropy": "Policy entropy (nats)",
    "loss": "Training loss",
    "val_loss": "Validation loss",
    "cross_entropy": "Cross-entropy",
    "peer": "Peer term",
    "val_cross_entropy": "Validation cross-entropy",
    "val_accuracy": "Validation accuracy",
}


@styled
def plots(section: Section) -> list[Plot]:
    drawn = {
        "Return against xi, with 95% intervals over training seeds": _against_xi(section),
        "Learning curves, averaged over training seeds": _curves(section.learners),
    }
    return [Plot(caption, svg(figure)) for caption, figure in drawn.items() if figure]


def _against_xi(section: Section) -> Figure | None:
    rows = [row for row in section.learners if row.xi is not None and any(map(row.estimate, MODES))]
    rows = [row for row in rows if not row.is_rival]
    is_bc = all(row.settings["stage"] == "train-bc" for row in rows)
    if not rows or (not is_bc and len({row.xi for row in rows}) < 2):
        return None
    others = [
        key
        for key in varying_keys([row.settings for row in rows])
        if key not in ("xi", "head", "loss", "bins")
    ]
    lines: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        name = " ".join(setting_text(key, row.settings.get(key)) for key in others)
        lines[name or ("PeerBC (xi = 0 is BC)" if is_bc else "Peer")].append(row)
    figure, row_of_axes = panels(len(MODES), sharey=True)
    for axes, mode in zip(row_of_axes, MODES, strict=True):
        for name, line in lines.items():
            points = [(row.xi or 0.0, estimate) for row in line if (estimate := row.estimate(mode))]
            errors = [(e.ci95[1] - e.ci95[0]) / 2 if e.ci95 else 0.0 for _, e in points]
            axes.errorbar(
                [xi for xi, _ in points],
                [e.mean for _, e in points],
                errors,
                marker="o",
                capsize=3,
                label=name,
            )
        for row in section.demonstrator[:1]:
            if estimate := row.estimate(mode):
                axes.axhline(estimate.mean, color="0.2", linestyle="--", label="Demonstrator")
        for estimate in section.recorded.values():
            axes.axhline(estimate.mean, color="0.5", linestyle=":", label="Recorded episodes")
        axes.set(title=f"{mode.capitalize()} actions", xlabel="xi")
    row_of_axes[0].set_ylabel("Return")
    legend(figure)
    return figure


def _mean_curve(row: Row, name: str) -> dict[float, float]:
    at_step: dict[float, list[float]] = defaultdict(list)
    for point in (point for curve in row.curves for point in curve):
        if (step := point.get("step")) is not None and (value := point.get(name)) is not None:
            at_step[step].append(value)
    return {step: fmean(values) for step, values in sorted(at_step.items())}


def _curves(rows: list[Row]) -> Figure | None:
    curves = {name: [_mean_curve(row, name) for row in rows] for name in _CURVES}
    curves = {name: by_row for name, by_row in curves.items() if any(by_row)}
    if not curves:
        return None
    figure, row_of_axes = panels(len(curves))
    for axes, (name, by_row) in zip(row_of_axes, curves.items(), strict=True):
        for row, curve in zip(rows, by_row, strict=True):
            axes.plot(
                list(curve), list(curve.values()), marker="." if len(curve) < 10 else "", label=row.label
            )
        axes.set(title=_CURVES[name], xlabel="Step")
        axes.locator_params(axis="x", nbins=4)
    legend(figure)
    return figure
