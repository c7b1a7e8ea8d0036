"""A report's plots, as SVG."""

import io
import warnings
from collections import defaultdict
from statistics import fmean
from typing import NamedTuple

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from peerpl.evaluation.scores import MODES
from peerpl.reports.rows import Row, setting_text, varying_keys
from peerpl.reports.sections import Section

_STYLE = {
    "text.parse_math": False,  # labels hold users' text
    "svg.hashsalt": "peerpl",
    "svg.fonttype": "none",
    "font.size": 9,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
_CURVES = {
    "return": "Training return",
    "episodes": "Episodes used",
    "entropy": "Policy entropy (nats)",
    "cross_entropy": "Cross-entropy",
    "peer": "Peer term",
    "val_cross_entropy": "Validation cross-entropy",
    "val_accuracy": "Validation accuracy",
}
_MOST_IN_LEGEND = 12


class Plot(NamedTuple):
    caption: str
    svg: bytes


def plots(section: Section) -> list[Plot]:
    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        drawn = {
            "Return against xi, with 95% intervals over training seeds": _against_xi(section),
            "Learning curves, averaged over training seeds": _curves(section.learners),
        }
        return [Plot(caption, _svg(figure)) for caption, figure in drawn.items() if figure]


def _svg(figure: Figure) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph")  # the browser draws the text, in its own fonts
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return image.getvalue()


def _panels(count: int, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure(figsize=(10, 3.4), layout="constrained")
    return figure, list(figure.subplots(1, count, sharey=sharey, squeeze=False)[0])


def _legend(figure: Figure) -> None:
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        found, labels = axes.get_legend_handles_labels()
        handles.update(zip(labels, found, strict=True))
    if 0 < len(handles) <= _MOST_IN_LEGEND:
        columns = max(1, min(5, 110 // max(map(len, handles))))
        figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=columns)


def _against_xi(section: Section) -> Figure | None:
    rows = [row for row in section.learners if row.xi is not None and row.estimate("sampled")]
    is_bc = all(row.settings["stage"] == "train-bc" for row in rows)
    if not rows or (not is_bc and len({row.xi for row in rows}) < 2):
        return None
    others = [key for key in varying_keys([row.settings for row in rows]) if key != "xi"]
    lines: dict[str, list[Row]] = defaultdict(list)
    for row in rows:
        name = " ".join(setting_text(key, row.settings.get(key)) for key in others)
        lines[name or ("PeerBC (xi = 0 is BC)" if is_bc else "Peer")].append(row)
    figure, panels = _panels(len(MODES), sharey=True)
    for axes, mode in zip(panels, MODES, strict=True):
        for name, line in lines.items():
            points = [(row.xi or 0.0, estimate) for row in line if (estimate := row.estimate(mode))]
            errors = [e.ci95[1] - e.mean if e.ci95 else 0.0 for _, e in points]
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
    panels[0].set_ylabel("Return")
    _legend(figure)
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
    figure, panels = _panels(len(curves))
    for axes, (name, by_row) in zip(panels, curves.items(), strict=True):
        for row, curve in zip(rows, by_row, strict=True):
            axes.plot(
                list(curve), list(curve.values()), marker="." if len(curve) < 10 else "", label=row.label
            )
        axes.set(title=_CURVES[name], xlabel="Step")
        axes.locator_params(axis="x", nbins=4)
    _legend(figure)
    return figure
