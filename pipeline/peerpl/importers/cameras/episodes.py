"""Telling an episode's cameras from its vectors, whichever reader it came from."""

from dataclasses import replace
from functools import partial

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.batches import Batch
from peerpl.importers.cameras.frames import EpisodeFrames, episode_frames, rows_of
from peerpl.importers.draft import Draft
from peerpl_serve.cameras import is_image_sized

STATE = "state"  # the key of a vector that had none, once there are cameras beside it


def as_plain_image(batch: Batch) -> Batch:
    """With the frames of its only camera, in memory, as its observations."""
    (only,) = batch.cameras.values()
    return replace(batch, observations={"": np.array(list(only))}, cameras={})


def with_cameras(batch: Batch, draft: Draft) -> Batch:
    """With each image as `EpisodeFrames`, and at least an empty vector. A lone image may stay a plain one."""

    def frames_of(key: str, frames: Array) -> EpisodeFrames:
        where = f"the episode from {batch.locate(0, 0)}"
        return episode_frames(key, range(len(frames)), partial(rows_of, frames), where, draft)

    parts, env = batch.observations, draft.env
    images = {key: values for key, values in parts.items() if is_image_sized(values.shape[1:])}
    if not images and not batch.cameras:
        return batch
    if len(parts) == len(images) == 1 and not batch.cameras and not (env and env.cameras):
        (frames,) = images.values()
        frames = np.array(list(frames_of("observations", frames))) if draft.config.resize else frames
        return replace(batch, observations={"": frames})
    cameras = batch.cameras | {key: frames_of(key, frames) for key, frames in images.items()}
    keyed = draft.keyed_vectors
    state = keyed.parts[0].key if keyed and not keyed.parts[1:] else STATE
    vectors = {key or state: values for key, values in parts.items() if key not in images}
    if not vectors and len(cameras) == 1 and env and env.image_shape:
        return as_plain_image(replace(batch, cameras=cameras))
    nothing = {STATE: np.empty((batch.seen_edges[-1], 0), np.float32)}
    return replace(batch, observations=vectors or nothing, cameras=cameras)
