"""Where each part of a policy's observation is among LeRobot's tensors."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from peerpl_serve.cameras import Camera, is_image_sized
from peerpl_serve.errors import PeerPLError
from peerpl_serve.fields import TASK_KEY, Array
from peerpl_serve.spec import Part, Spec

# A policy that was imported with --env has its simulator's keys, and LeRobot calls those so.
_RENAMED = {"agent_pos": "observation.state", "pixels": "observation.image", TASK_KEY: TASK_KEY}


def _feature(key: str) -> str:
    if key.startswith("pixels/"):
        return f"observation.images.{key.removeprefix('pixels/')}"
    return _RENAMED.get(key, f"observation.{key.removeprefix('observation.')}")


def parts_of(spec: Spec) -> dict[str, Part]:
    """By LeRobot's names. An observation that is no dictionary is its state, or its one image."""
    if spec.layout:
        return {_feature(part.key): part for part in spec.layout.parts}
    name = "observation.image" if is_image_sized(spec.shape) else "observation.state"
    return {name: Part(name, spec.shape, spec.dtype, None)}


def _frames(images: Array, name: str, part: Part) -> Array:
    """From (batch, channels, height, width) fractions to the bytes that the camera gave."""
    if images.dtype.kind == "f":
        if not 0 <= images.min() <= images.max() <= 1:
            raise PeerPLError(f"'{name}' should hold fractions from 0 to 1, as LeRobot's images do")
        images = np.rint(images * 255).astype(np.uint8)
    if len(part.shape) == 2:
        return images.squeeze(-3)
    return images if Camera.of(name, part.shape, 0).channels_first else np.moveaxis(images, -3, -1)


def observation_of(batch: Mapping[str, Any], spec: Spec) -> Any:
    """What `predict` takes."""
    found = {}
    for name, part in parts_of(spec).items():
        if name not in batch:
            offered = ", ".join(key for key in batch if key.startswith("observation"))
            raise PeerPLError(
                f"the policy sees '{name}', and is given {offered}; a rename_map can match them"
            )
        value = batch[name].numpy(force=True) if hasattr(batch[name], "numpy") else batch[name]
        found[part.key] = _frames(value, name, part) if is_image_sized(part.shape) else value
    return found if spec.layout else found.popitem()[1]
