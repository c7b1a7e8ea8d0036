"""A few frames of a few episodes, for the audit's page."""

from collections.abc import Sequence

import numpy as np

from peerpl.demos.store import Store
from peerpl.offline.ranking.sketches import frames_of
from peerpl.reports.document import Picture
from peerpl.reports.ranking_plots import filmstrip
from peerpl.reports.rankings import RankedEpisode

_EPISODES, _CAMERAS, _FRAMES = 3, 2, 6


def thumbnails(store: Store, episodes: Sequence[RankedEpisode]) -> list[Picture]:
    """Of the first of these, from start to end. None unless the file has images."""
    pictures = []
    views = [f", {camera.key}" for camera in store.env.cameras[:_CAMERAS]] or [""]
    for one in episodes[:_EPISODES]:
        steps = store.starts[one.episode] + np.linspace(0, one.steps - 1, _FRAMES).round().astype(int)
        about = ", ".join(filter(None, [f"Episode {one.episode}", one.demonstrator, one.reason]))
        for view, frames in zip(views, frames_of(store.env, store.observations(steps)), strict=False):
            pictures.append(Picture(f"{about}{view}", filmstrip(frames)))
    return pictures
