"""A few frames of a few episodes, for the audit's page."""

from collections.abc import Sequence

import numpy as np
import torch

from peerpl.demos.store import Store
from peerpl.policies.cameras import frames_of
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
        seen = frames_of(store.env, torch.from_numpy(store.observations(steps)))
        for view, frames in zip(views, seen, strict=False):
            newest = frames[..., -1:] if store.env.frame_stack else frames
            pictures.append(Picture(f"{about}{view}", filmstrip(newest.numpy())))
    return pictures
