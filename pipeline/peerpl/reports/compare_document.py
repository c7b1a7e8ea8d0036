"""A comparison's metrics in words, tables and a plot."""

from typing import Any

from peerpl.reports.document import Document, Part
from peerpl.reports.figures import Plot, legend, panels, styled, svg

Metrics = dict[str, Any]

_READINGS = {"gain": "a clear gain", "loss": "a clear loss", "unclear": "no clear gain"}
_HEURISTIC = (
    "No episode was played. Scores are agreement with held-out actions minus chance agreement, a heuristic: "
    "it favours the most faithful clone, which need not be the best policy."
)
_FAR_BELOW = (
    "The policy scores far below its demonstrations. It may need more --steps or more data. If the file was "
    "imported, check that its observations and rewards have the environment's order and units, and import it "
    "with --shift if each row holds the observation after its action."
)


def _number(value: float | None, sign: str = "", largest: float = 0) -> str:
    """Agreements are small and returns are large, so the digits follow the size."""
    return "-" if value is None else f"{value:{sign}.{3 if 0 < max(abs(value), largest) < 1 else 1}f}"


def _with_interval(value: float, ends: list[float] | None, sign: str = "") -> str:
    numbers = [value, *(ends or ())]
    texts = [_number(number, sign, max(map(abs, numbers))) for number in numbers]
    return "{} ({} to {})".format(*texts) if ends else texts[0]


def _gain(contrast: Metrics) -> str:
    return _with_interval(contrast["gain"], contrast["ci95"], "+")


def verdicts(metrics: Metrics) -> list[str]:
    """First whether anything beat greedy BC, then how much of it the peer term earned."""
    selected, offline = metrics["selected"], metrics["selection"] == "offline"
    against, name = selected["against_greedy_bc"], f"{selected['name']} with {selected['mode']} actions"
    over = "over greedy BC" if against["reading"] != "loss" else "against greedy BC"
    opening = f"{_READINGS[against['reading']].capitalize()} {over}{' in held-out agreement' * offline}."
    scores = f"{_number(selected['mean'])} against {_number(metrics['greedy_bc']['mean'])}"
    over_seeds = f" on average over {seeds} seeds" if (seeds := metrics["config"]["seeds"]) > 1 else ""
    if (selected["family"], selected["mode"]) == ("bc", "greedy"):
        own = _number(selected["mean"])
        lines = [f"{opening} Greedy BC itself was selected, and scores {own}{over_seeds}."]
    else:
        lines = [f"{opening} The selected method, {name}, scores {scores}{over_seeds}: {_gain(against)}."]
    for family, contrast in metrics["peer_term"].items():
        if family == "peer" or selected["family"].startswith("top-"):
            where = "On the best episodes, the" if family != "peer" else "The"
            lines.append(
                f"{where} peer term earned {_gain(contrast)} against BC: {_READINGS[contrast['reading']]}."
            )
    if not offline and (demonstrated := metrics["demonstrations"]["mean_return"]) is not None:
        lines.append(f"The demonstrations average {_number(demonstrated)}.")
    return lines


@styled
def _plot(metrics: Metrics) -> list[Plot]:
    figure, (axes,) = panels(1)
    finalists, offline = list(metrics["finalists"].values()), metrics["selection"] == "offline"
    for offset, colour, mode in (
        [(0, "C0", None)] if offline else [(-0.15, "C0", "greedy"), (0.15, "C1", "sampled")]
    ):
        for row, finalist in enumerate(finalists):
            one = finalist[mode] if mode else finalist
            place, label = row + offset, f"{mode or 'greedy'} actions".capitalize()
            axes.plot(one["per_seed"], [place] * len(one["per_seed"]), "|", color=colour, alpha=0.6)
            axes.plot(one["iqm_ci95"] or [], [place] * len(one["iqm_ci95"] or []), color=colour)
            axes.plot(one["iqm"], place, "o", color=colour, label=label)
    if not offline and (demonstrated := metrics["demonstrations"]["mean_return"]) is not None:
        axes.axvline(demonstrated, color="0.4", linestyle=":", label="Demonstrations")
    axes.set_yticks(range(len(finalists)), [one["name"] for one in finalists])
    axes.set(xlabel="Agreement above chance" if offline else "Return", ylim=(len(finalists) - 0.5, -0.5))
    legend(figure)
    return [Plot("Interquartile means with bootstrap intervals. Each tick is a seed.", svg(figure))]


def _finalists(metrics: Metrics) -> list[list[str]]:
    def row(name: str, one: Metrics) -> list[str]:
        against = one.get("against_greedy_bc")
        return [
            name,
            _number(one["mean"]),
            _with_interval(one["iqm"], one["iqm_ci95"]),
            _gain(against) if against else "-",
            f"{against['probability_of_improvement']:.2f}" if against else "-",
        ]

    rivals = [
        one for one in metrics["finalists"].values() if (one["family"], one["mode"]) != ("bc", "greedy")
    ]
    return [
        ["Method, actions", "Mean", "Interquartile mean", "Gain over greedy BC", "P(better)"],
        row("BC, greedy", metrics["greedy_bc"]),
        *(row(f"{one['name']}, {one['mode']}", one) for one in rivals),
    ]


def _far_below(metrics: Metrics) -> bool:
    """By more than a quarter of the demonstrations' mean return."""
    demonstrated = metrics["demonstrations"]["mean_return"]
    return demonstrated is not None and metrics["selected"]["mean"] < demonstrated - abs(demonstrated) / 4


def _notes(metrics: Metrics) -> list[str]:
    notes = [_HEURISTIC] if metrics["selection"] == "offline" else []
    if metrics["selection"] == "rollouts" and _far_below(metrics):
        notes.append(_FAR_BELOW)
    if metrics["config"]["seeds"] == 1:
        notes.append("One seed gives no interval, so nothing can be clear.")
    if not metrics["ranked"] and metrics["config"]["top"] < 1:
        notes.append("No candidate uses only the best episodes, as returns are missing or all the same.")
    return notes + [
        f"Left out, as a trial failed: {name}: {error}" for name, error in metrics["failed"].items()
    ]


def compare_document(metrics: Metrics) -> Document:
    config, best, data = metrics["config"], metrics["best"], metrics["demonstrations"]
    criteria = [
        name
        for name in ("greedy", "sampled", "offline")
        if any(name in one for one in metrics["candidates"].values())
    ]
    played = f", each on its own {config['episodes']} episodes" if metrics["selection"] == "rollouts" else ""
    handed = [
        f"best.safetensors is {metrics['selected']['name']}, seed {best['seed']}, at step {best['step']:,}. "
        f"It plays {best['mode']} actions."
        + (
            f" It scores {_number(best['return'])} on the reported episodes."
            if best["return"] is not None
            else ""
        )
    ]
    if other := metrics["offline_choice"]:
        handed.append(
            f"Without rollouts, the offline heuristic would have chosen {other['name']}. At the checkpoints "
            f"that it picks, that scores {_number(other['mean'])}: a regret of "
            f"{_with_interval(other['regret'], other['regret_ci95'], '+')}."
        )
    parts = [
        Part(
            "The best setting of each method",
            [
                f"From {data['episodes']:,} episodes ({data['steps']:,} steps) of "
                f"{metrics['env'] or 'an unnamed environment'}. Figures are over {config['seeds']} training "
                f"seeds{played}. In parentheses are 95% intervals: a bootstrap's for the interquartile mean, "
                "and Student's for gains. P(better) is the chance that a run beats a run of greedy BC."
            ],
            _finalists(metrics),
            lambda: _plot(metrics),
        ),
        Part("The policy", handed),
        Part(
            "Selection",
            [
                f"Each candidate's best of {config['checkpoints']} checkpoints, averaged over "
                f"{config['selection_seeds']} other seeds. Being selected on, these figures flatter. Offline "
                "is the held-out agreement above chance."
            ],
            [
                ["Candidate", *map(str.capitalize, criteria)],
                *(
                    [name, *(_number(one.get(key)) for key in criteria)]
                    for name, one in metrics["candidates"].items()
                ),
            ],
            in_text=False,
        ),
    ]
    return Document("PeerPL comparison", verdicts(metrics), _notes(metrics), parts)
