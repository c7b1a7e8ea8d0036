"""An audit's findings in words, tables and plots."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from peerpl.reports.document import Document, Part
from peerpl.reports.figures import Plot, panels, styled, svg

_MOST_DIMENSIONS_DRAWN = 6
_MOST_IN_A_TABLE = 18

Facts = dict[str, Any]


def _number(value: Any) -> str:
    if isinstance(value, list):
        return " ".join(map(_number, value[:4])) + (" ..." if len(value) > 4 else "")
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


@styled
def _histograms(returns: Sequence[float] | None, lengths: Sequence[int]) -> list[Plot]:
    series = {name: values for name, values in (("Return", returns), ("Steps", lengths)) if values}
    figure, axes = panels(len(series))
    for one, (name, values) in zip(axes, series.items(), strict=True):
        low, high = min(values), max(values)
        margin = 0 if high - low > 1e-6 * max(1, abs(high)) else max(0.5, 0.01 * abs(high))
        one.hist(values, bins=30, range=(low - margin, high + margin))
        one.set(xlabel=name, ylabel="Episodes")
    return [Plot("The episodes", svg(figure))] if series else []


@styled
def _action_plots(dimensions: list[Facts]) -> list[Plot]:
    plots = []
    for number, one in enumerate(dimensions[:_MOST_DIMENSIONS_DRAWN]):
        figure, axes = panels(2 if one["confusion"] else 1)
        places, names = np.arange(len(one["actions"])), [f"{value:.3g}" for value in one["actions"]]
        every = -(-len(places) // 12)
        axes[0].bar(places, one["shares"])
        axes[0].set(xlabel="Action", ylabel="Share of the labels")
        if one["confusion"]:
            matrix = [row or [np.nan] * len(places) for row in one["confusion"]]
            figure.colorbar(axes[1].imshow(matrix, vmin=0, vmax=1, cmap="Blues"))
            axes[1].set(xlabel="Label", ylabel="Intended action")
            axes[1].set_yticks(places[::every], names[::every])
            axes[1].grid(False)
        for panel in axes:
            panel.set_xticks(places[::every], names[::every])
        of = f" in dimension {number}" if len(dimensions) > 1 else ""
        plots.append(Plot(f"Action balance and estimated confusion{of}", svg(figure)))
    return plots


def _action_table(dimensions: list[Facts]) -> list[list[str]]:
    first = dimensions[0]
    if len(dimensions) > 1 or len(first["actions"]) > _MOST_IN_A_TABLE:
        return [["Dimension", "Largest share", "Noise", "Overruled at xi = 1"]] + [
            [str(number), *map(_share, (max(one["shares"]), one["noise_rate"], one["overruled_at_xi_1"]))]
            for number, one in enumerate(dimensions)
        ]
    names = [f"{value:.3g}" for value in first["actions"]]
    columns = zip(names, first["shares"], first["anchors"], first["confusion"], strict=True)
    return [["Intended", "Share of labels", "Anchors", *(f"as {name}" for name in names)]] + [
        [
            name,
            _share(share),
            f"{anchors:,}",
            *(f"{p:.2f}" for p in row or ()),
            *["-"] * (0 if row else len(names)),
        ]
        for name, share, anchors, row in columns
    ]


def _listed(rows: list[Facts], columns: dict[str, Any]) -> list[list[str]]:
    headings = [name.replace("_", " ").capitalize() for name in columns]
    return [headings, *([show(row[name]) for name, show in columns.items()] for row in rows)] if rows else []


def audit_document(
    facts: Facts, returns: Sequence[float] | None = None, lengths: Sequence[int] = ()
) -> Document:
    """`returns` and `lengths` are those of each episode, for the plots."""
    found, rate = facts["audit"], facts["audit"]["noise_rate"]
    verdict = "There are too few clear steps to estimate the noise."
    if rate is not None:
        verdict = f"About {rate:.0%} of the labels differ from the action that the rest of the data suggests."
    spreads = [
        [name.capitalize(), *map(_number, found[name].values())]
        for name in ("returns", "lengths")
        if found[name]
    ]
    env = facts["env"] or "an unnamed environment"
    size = f"{facts['episodes']:,} episodes and {facts['steps']:,} steps of {env}"
    parts = [
        Part(
            "Episodes",
            [f"{size}{'' if found['returns'] else ', without rewards'}."],
            [["", "Mean", "S.d.", "Least", "25%", "Median", "75%", "Most"], *spreads],
            lambda: _histograms(returns, lengths),
        ),
        Part(
            "Actions and estimated noise",
            [
                f"Clones that had not seen them predict {found['accuracy']:.1%} of "
                f"{found['predicted_steps']:,} labels ({found['config']['folds']} folds). The noise is "
                "counted at the anchors, the steps at which one action stands out most."
            ],
            _action_table(found["dimensions"]),
            lambda: _action_plots(found["dimensions"]),
        ),
        Part(
            "Most suspect episodes",
            [
                f"Over the whole file, {found['disagreement']:.1%} of the labels disagree with the likely "
                "action."
            ],
            _listed(
                found["suspect_episodes"],
                {"episode": str, "steps": str, "disagreement": _share, "return": _number},
            ),
        ),
        Part(
            "Most suspect steps",
            ["Episodes and steps count from 0. The probability is the clone's, for the recorded action."],
            _listed(
                found["suspect_steps"],
                {
                    "episode": str,
                    "step": str,
                    "action": _number,
                    "likely_action": _number,
                    "probability": "{:.2g}".format,
                },
            ),
        ),
        Part("Assumptions", found["assumptions"]),
    ]
    return Document("PeerPL audit", [verdict], found["warnings"], parts)
