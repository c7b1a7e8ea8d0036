"""Demonstrators side by side, and thumbnails of episodes."""

import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from peerpl.envs.spaces import Array
from peerpl.errors import printable
from peerpl.reports.document import Plot
from peerpl.reports.figures import legend, panels, styled, svg
from peerpl.reports.rankings import RankedEpisode, Rankings

_MOST_PEOPLE, _MOST_DOTS, _LONGEST_NAME = 12, 150, 16
_THUMBNAIL = 160
_FIGURES = {"total_reward": "Return", "deviation": "Deviation of the actions", "steps": "Steps"}


def _dots(episodes: Sequence[RankedEpisode], figure: str) -> list[tuple[float, bool]]:
    shown = episodes[:: -(-len(episodes) // _MOST_DOTS)]
    return [(value, one.reason is not None) for one in shown if (value := getattr(one, figure)) is not None]


@styled
def side_by_side(found: Rankings) -> list[Plot]:
    names = [one.name for one in found.demonstrators[:_MOST_PEOPLE]]
    episodes = [[one for one in found.episodes if one.demonstrator == name] for name in names]
    plots, rng = [], np.random.default_rng(0)
    for key, label in _FIGURES.items():
        rows = [np.reshape(_dots(own, key), (-1, 2)) for own in episodes]
        if not any(map(len, rows)):
            continue
        figure, (axes,) = panels(1)
        figure.set_size_inches(6, 1.1 + 0.3 * len(names))
        places = np.concatenate([n + rng.uniform(-0.2, 0.2, len(row)) for n, row in enumerate(rows)])
        values, is_weak = np.concatenate(rows).T
        for weak, name, marker in ((0, "Sound episode", "o"), (1, "Weak episode", "X")):
            axes.plot(values[is_weak == weak], places[is_weak == weak], marker, ms=5, alpha=0.7, label=name)
        axes.set_yticks(range(len(names)), [printable(name)[:_LONGEST_NAME] for name in names])
        axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
        legend(figure)
        plots.append(Plot(f"{label}, for each demonstrator's episodes", svg(figure), is_small=True))
    return plots


def filmstrip(frames: Array) -> bytes:
    """A JPEG of (n, height, width, channels) frames in a row. Other values than bytes are stretched."""
    if frames.dtype != np.uint8:
        frames = ((frames - frames.min()) * (255 / (float(np.ptp(frames)) or 1))).astype(np.uint8)
    colour = frames[..., :3] if frames.shape[-1] >= 3 else frames[..., -1:].repeat(3, axis=-1)
    scale = _THUMBNAIL / max(frames.shape[1:3])
    size = max(1, round(frames.shape[2] * scale)), max(1, round(frames.shape[1] * scale))
    small = [np.asarray(Image.fromarray(frame).resize(size)) for frame in colour]
    apart = [np.pad(frame, ((0, 0), (0, 4), (0, 0)), constant_values=255) for frame in small]
    Image.fromarray(np.hstack(apart)).save(file := io.BytesIO(), "JPEG", quality=80)
    return file.getvalue()
