"""Reading studies, and what the experiments' summaries have in common."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.stats import ttest_ind

from peerpl.evaluation.statistics import interval
from peerpl.policies.files import read_header
from peerpl.runtime.files import write_json


def estimate(per_seed: Any) -> dict[str, Any]:
    return {"mean": round(np.mean(per_seed), 3), "ci95": np.round(interval(per_seed), 3).tolist()}


def welch_interval(ours: Any, theirs: Any) -> list[float]:
    """The 95% interval of the difference between two independent samples' means."""
    return np.round(ttest_ind(ours, theirs, equal_var=False).confidence_interval(), 3).tolist()


@dataclass(frozen=True)
class Result:
    """One point of a grid, with all its seeds."""

    folder: Path
    values: dict[str, Any]

    @property
    def metrics(self) -> dict[str, Any]:
        return json.loads((self.folder / "metrics.json").read_text())

    def per_seed(self, figure: str) -> np.ndarray:
        return np.array(self.metrics[figure]["per_seed"])

    def summary(self, figure: str) -> dict[str, float]:
        values = self.per_seed(figure)
        return {"mean": round(values.mean(), 3), "std": round(values.std(), 3)}

    def minus(self, other: "Result", figure: str) -> dict[str, Any]:
        """The mean difference seed by seed, with its 95% interval."""
        return estimate(self.per_seed(figure) - other.per_seed(figure))

    def plot(self, axes: Axes, label: str, **style: Any) -> None:
        curves = [read_header(path).curve for path in self.folder.glob("seed-*.safetensors")]
        returns = np.array([[point["return"] for point in curve] for curve in curves], float)
        axes.plot([point["step"] for point in curves[0]], returns.mean(axis=0), label=label, **style)


def load(*studies: str) -> list[Result]:
    return [
        Result(Path(study, "runs", run["name"]), run["values"])
        for study in studies
        for run in json.loads(Path(study, "study.json").read_text())["runs"]
    ]


def pick(results: list[Result], **values: Any) -> Result:
    (found,) = [result for result in results if result.values.items() >= values.items()]
    return found


def panels(rows: int, columns: int, sharey: bool | str = True) -> tuple[Figure, np.ndarray]:
    figure = Figure(figsize=(2.8 * columns, 2.4 * rows + 0.7), layout="constrained")
    return figure, figure.subplots(rows, columns, sharex=True, sharey=sharey, squeeze=False)


def finish(metrics: dict[str, Any], figure: Figure | None = None, name: str | None = None) -> None:
    write_json(Path(f"{name or 'metrics'}.json"), metrics)
    if figure:
        handles = {}
        for axes in figure.axes:
            axes.grid(alpha=0.25)
            handles.update(zip(*reversed(axes.get_legend_handles_labels()), strict=True))
        figure.legend(handles.values(), handles, loc="outside upper center", ncols=7, frameon=False)
        figure.savefig(f"{name or 'figure'}.png", dpi=80, metadata={"Software": None})
