"""What a policy does, field by field and as a few rules."""

from matplotlib.axes import Axes

from peerpl.evidence.conduct_records import Conduct, Curve
from peerpl.reports.document import Chapter, Plot
from peerpl.reports.figures import legend, panels, styled, svg

_CAPTION = (
    "The policy's action (solid) beside the log's (dashed), averaged over the log's steps, across the "
    "range that the log covers. Any band holds 90% of the log's actions."
)


def _draw(axes: Axes, curve: Curve, colours: dict[str, str]) -> None:
    is_worded = isinstance(curve.at[0], str)
    places = range(len(curve.at)) if is_worded else curve.at
    for line in curve.lines:
        colour = colours.setdefault(line.name, f"C{len(colours)}")
        axes.plot(places, line.policy, "o-", color=colour, markersize=3, label=f"{line.name:.30}: policy")
        axes.plot(places, line.log, "--", color=colour, alpha=0.7, label=f"{line.name:.30}: log")
        if line.log_range:
            low, high = zip(*line.log_range, strict=True)
            axes.fill_between(places, low, high, color=colour, alpha=0.12, linewidth=0)
    if is_worded:
        axes.set_xticks(range(len(curve.at)), [f"{word:.16}" for word in curve.at], rotation=45, ha="right")
    action = curve.action if curve.lines[0].log_range else f"Share of {curve.action}"
    axes.set(xlabel=f"{curve.field:.40}", ylabel=f"{action:.40}")


@styled
def _plots(curves: list[Curve]) -> list[Plot]:
    figure, own = panels(len(curves))
    colours: dict[str, str] = {}
    for axes, curve in zip(own, curves, strict=True):
        _draw(axes, curve, colours)
    legend(figure)
    return [Plot(_CAPTION, svg(figure))]


def conduct_chapters(found: Conduct | None) -> list[Chapter]:
    if found is None:
        return []
    rows = [[" and ".join(one.when) or "Always", one.action, f"{one.share:.0%}"] for one in found.rules]
    text = f"They agree with its {found.mode} actions on {found.agreement:.0%} of the log's steps."
    rules = Chapter("The policy as a few rules", [text], [["When", "It takes", "Steps"], *rows])
    if not found.curves:
        return [rules]
    return [
        Chapter("What it does as each field changes", plots=lambda: _plots(found.curves), in_text=False),
        rules,
    ]
