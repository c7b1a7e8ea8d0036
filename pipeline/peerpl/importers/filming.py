"""Telling an episode's cameras from its vectors, whichever reader it came from."""

from dataclasses import replace
from functools import partial

import numpy as np

from peerpl.envs.cameras import is_image_sized
from peerpl.envs.spaces import Array
from peerpl.importers.frames import Film, film, rows_of
from peerpl.importers.source import Context, RawEpisode

STATE = "state"  # the key of a vector that had none, once there are cameras beside it


def _filmed(key: str, frames: Array, episode: RawEpisode, context: Context) -> Film:
    where = f"the episode from {episode.place(0)}"
    return film(key, range(len(frames)), partial(rows_of, frames), where, context)


def as_plain_image(episode: RawEpisode) -> RawEpisode:
    """With the frames of its only camera, in memory, as its observations."""
    (only,) = episode.cameras.values()
    return replace(episode, observations=np.array(list(only)), cameras={})


def with_films(episode: RawEpisode, context: Context) -> RawEpisode:
    """With each image as a film, and at least an empty vector. A lone image may stay a plain one."""
    seen, env, cameras = episode.observations, context.env, dict(episode.cameras)
    parts = seen if isinstance(seen, dict) else {"": seen}
    images = {key: values for key, values in parts.items() if is_image_sized(values.shape[1:])}
    if not images and not cameras:
        return episode
    if len(parts) == len(images) == 1 and not cameras and not (env and env.cameras):
        (frames,) = images.values()
        if context.config.resize:
            frames = np.array(list(_filmed("observations", frames, episode, context)))
        return replace(episode, observations=frames)
    cameras |= {key: _filmed(key, frames, episode, context) for key, frames in images.items()}
    keyed = context.keyed_vectors
    state = keyed.parts[0].key if keyed and not keyed.parts[1:] else STATE
    vectors = {key or state: values for key, values in parts.items() if key not in images}
    first = next(iter(cameras.values()))
    if not vectors and len(cameras) == 1 and env and env.image_shape:
        return as_plain_image(replace(episode, cameras=cameras))
    return replace(
        episode, observations=vectors or {STATE: np.empty((len(first), 0), np.float32)}, cameras=cameras
    )
