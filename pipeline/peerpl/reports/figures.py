"""What all plots share: their style, their panels and their SVG."""

import functools
import io
import warnings
from collections.abc import Callable
from typing import ParamSpec, TypeVar

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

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
_MOST_IN_LEGEND, _MOST_IN_A_ROW = 12, 4

P = ParamSpec("P")
T = TypeVar("T")


def styled(draw: Callable[P, T]) -> Callable[P, T]:
    @functools.wraps(draw)
    def in_style(*args: P.args, **kwargs: P.kwargs) -> T:
        with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
            return draw(*args, **kwargs)

    return in_style


def svg(figure: Figure) -> bytes:
    image = io.BytesIO()
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", message="Glyph")  # the browser draws the text, in its own fonts
        figure.savefig(image, format="svg", metadata=dict.fromkeys(("Creator", "Date", "Format", "Type")))
    return image.getvalue()


def panels(count: int, *, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    rows = -(-count // _MOST_IN_A_ROW)
    figure = Figure(figsize=(10, 0.8 + 2.6 * rows), layout="constrained")
    axes = list(figure.subplots(rows, -(-count // rows), sharey=sharey, squeeze=False).flat)
    for spare in axes[count:]:
        spare.remove()
    return figure, axes[:count]


def legend(figure: Figure) -> None:
    handles: dict[str, Artist] = {}
    for axes in figure.axes:
        found, labels = axes.get_legend_handles_labels()
        handles.update(zip(labels, found, strict=True))
    if 0 < len(handles) <= _MOST_IN_LEGEND:
        columns = max(1, min(5, 110 // max(map(len, handles))))
        figure.legend(list(handles.values()), list(handles), loc="outside lower center", ncols=columns)
