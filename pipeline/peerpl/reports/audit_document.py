"""An audit's findings in words, tables and plots."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from peerpl.errors import printable
from peerpl.reports.audit_findings import AuditFindings, Dimension, SuspectEpisode, SuspectStep
from peerpl.reports.audit_takeovers import takeover_chapters, takeover_verdicts
from peerpl.reports.document import Chapter, Document, Picture, Plot
from peerpl.reports.figures import panels, styled, svg
from peerpl.reports.ranking_chapters import episode_chapters, people_chapters, ranking_verdicts
from peerpl.reports.ranking_plots import side_by_side
from peerpl.reports.rankings import RankedEpisode
from peerpl.reports.wording import number
from peerpl.runtime.counts import counted
from peerpl.runtime.records import given

_MOST_DIMENSIONS_DRAWN = 6
_MOST_IN_A_TABLE, _MOST_BARS = 18, 64
_LONGEST_TICK = 12

_DOUBTS = {
    "chance": "the clones find too few actions that they predict better than chance",
    "memorised": "the clones have memorised their training steps, so they need more data",
    "unsettled": "the clones were still learning, so more --steps or more data may settle it",
    "pattern": "the clones' mistakes cluster, so they have missed a pattern; more --steps may find it",
}


def _number(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, list):
        return " ".join(map(_number, value[:4])) + (" ..." if len(value) > 4 else "")
    return "-" if value is None else f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _share(value: float | None) -> str:
    return "-" if value is None else f"{value:.1%}"


def _action_names(dimension: Dimension) -> list[str]:
    return dimension.action_names or [
        f"{value:.0f}" if abs(value) >= 1e4 else f"{value:.4g}" for value in dimension.actions
    ]


def _where(dimensions: list[Dimension], number: int) -> str:
    name = dimensions[number].name
    return "" if len(dimensions) == 1 else f" in '{name}'" if name else f" in dimension {number}"


def _verdict(found: AuditFindings) -> str:
    if (rate := found.noise_rate) is not None:
        return f"About {rate:.0%} of the labels differ from the action that the rest of the data suggests."
    dimensions = found.dimensions
    doubted = [number for number, one in enumerate(dimensions) if one.doubt]
    others = f" and {len(doubted) - 1} more" if len(doubted) > 1 else ""
    where, why = _where(dimensions, doubted[0]), _DOUBTS[given(dimensions[doubted[0]].doubt)]
    return f"Too little evidence to estimate the noise{where}{others}: {why}."


def _skews(dimensions: list[Dimension]) -> list[str]:
    """A sentence for each kind of dominant label, about the dimension where it is most frequent."""
    endings = {
        "biased noise": "The rest is biased noise, which the peer term corrects.",
        "real": "The skew is real, and no noise for the peer term to correct.",
    }
    sentences = []
    for kind, ending in endings.items():
        if tops := [(max(one.shares), n) for n, one in enumerate(dimensions) if one.skew == kind]:
            share, number = max(tops)
            one = dimensions[number]
            top = one.shares.index(share)
            sentences.append(
                f"The action '{_action_names(one)[top]}' makes up {share:.0%} of the labels"
                f"{_where(dimensions, number)}, and is intended at {given(one.intended_shares)[top]:.0%} of "
                f"the steps. {ending}"
            )
    return sentences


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
def _action_plots(dimensions: list[Dimension]) -> list[Plot]:
    plots = []
    for index, one in enumerate(dimensions[:_MOST_DIMENSIONS_DRAWN]):
        figure, axes = panels(2 if one.confusion else 1)
        names = [printable(name)[:_LONGEST_TICK] for name in _action_names(one)]
        places = np.arange(len(names))
        every = -(-len(places) // 12)
        if len(places) > _MOST_BARS:
            axes[0].stairs(one.shares, np.arange(len(places) + 1) - 0.5, fill=True)
        else:
            axes[0].bar(places, one.shares)
        axes[0].set(xlabel="Action", ylabel="Share of the labels")
        if one.confusion:
            matrix = [row or [np.nan] * len(places) for row in one.confusion]
            figure.colorbar(axes[1].imshow(matrix, vmin=0, vmax=1, cmap="Blues"))
            axes[1].set(xlabel="Label", ylabel="Intended action")
            axes[1].set_yticks(places[::every], names[::every])
            axes[1].grid(False)
        for panel in axes:
            panel.set_xticks(places[::every], names[::every])
        shown = "Action balance and estimated confusion" if one.confusion else "Action balance"
        plots.append(Plot(f"{shown}{_where(dimensions, index)}", svg(figure)))
    return plots


def _action_table(dimensions: list[Dimension]) -> list[list[str]]:
    first = dimensions[0]
    if len(dimensions) > 1 or len(first.actions) > _MOST_IN_A_TABLE:
        return [["Dimension", "Largest share", "Noise", "Overruled at xi = 1"]] + [
            [
                one.name or str(number),
                *map(_share, (max(one.shares), one.noise_rate, one.overruled_at_xi_1)),
            ]
            for number, one in enumerate(dimensions)
        ]
    names = _action_names(first)
    if first.confusion is None:
        return [
            ["Action", "Share of labels"],
            *map(list, zip(names, map(_share, first.shares), strict=True)),
        ]
    columns = zip(names, first.shares, first.anchors, first.confusion, strict=True)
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


def _episode_table(rows: list[SuspectEpisode]) -> list[list[str]]:
    cells = [[str(one.steps), _share(one.disagreement), number(one.total_reward)] for one in rows]
    return _by_episode(rows, ["Steps", "Disagreement", "Return"], cells)


def _step_table(rows: list[SuspectStep]) -> list[list[str]]:
    """Names from the user's log take the place of an action's number."""
    cells = [
        [
            str(one.step),
            _number(one.action_name or one.action),
            _number(one.likely_action_name or one.likely_action),
            f"{one.probability:.2g}",
        ]
        for one in rows
    ]
    return _by_episode(rows, ["Step", "Action", "Likely action", "Probability"], cells)


def _by_episode(
    rows: Sequence[SuspectEpisode | SuspectStep], headings: list[str], cells: list[list[str]]
) -> list[list[str]]:
    table = [["Episode", "Name", *headings]]
    table += [[str(one.episode), one.name or "-", *own] for one, own in zip(rows, cells, strict=True)]
    return [line if any(one.name for one in rows) else [line[0], *line[2:]] for line in table] if rows else []


def audit_document(
    found: AuditFindings, env: str, pictures: Callable[[Sequence[RankedEpisode]], list[Picture]]
) -> Document:
    """`pictures` gives the thumbnails of some episodes, if the file has images."""
    returns = [one.total_reward for one in found.episodes if one.total_reward is not None]
    lengths = [one.steps for one in found.episodes]
    spreads = [
        [name, *map(number if spread is found.returns else _number, dict(spread).values())]
        for name, spread in (("Returns", found.returns), ("Lengths", found.lengths))
        if spread
    ]
    size = f"{counted(len(lengths), 'episode')} and {sum(lengths):,} steps of {env}"
    whose = " The mistakes may be the clones' own." if found.noise_rate is None else ""
    chapters = [
        Chapter(
            "Episodes",
            [f"{size}{'' if found.returns else ', without rewards'}."],
            [["", "Mean", "S.d.", "Least", "25%", "Median", "75%", "Most"], *spreads],
            lambda: _histograms(returns, lengths),
        ),
        *takeover_chapters(found.takeovers),
        *people_chapters(found.demonstrators, lambda: side_by_side(found)),
        *episode_chapters(found, found.config.suspects, pictures),
        Chapter(
            "Actions and estimated noise",
            [
                f"Clones that had not seen them predict {found.accuracy:.1%} of {found.predicted_steps:,} "
                f"labels ({found.config.folds} folds). The noise is counted at the anchors, the steps at "
                "which one action stands out most."
            ],
            _action_table(found.dimensions),
            lambda: _action_plots(found.dimensions),
        ),
        Chapter(
            "Episodes with the most suspect labels",
            [
                f"Over the whole file, {found.disagreement:.1%} of the labels disagree with the likely "
                f"action.{whose}"
            ],
            _episode_table(found.suspect_episodes),
        ),
        Chapter(
            "Most suspect steps",
            ["Episodes and steps count from 0. The probability is the clone's, for the recorded action."],
            _step_table(found.suspect_steps),
        ),
        Chapter("Assumptions", found.assumptions),
    ]
    verdicts = [_verdict(found), *_skews(found.dimensions), *ranking_verdicts(found)]
    verdicts += takeover_verdicts(found.takeovers)
    return Document("PeerPL audit", verdicts, found.warnings, chapters)
