"""The same demonstrations as a camera would have seen them: frames drawn from the file's states."""

from collections.abc import Iterator
from typing import Any

import gym_pusht  # noqa: F401 (registers the environment)
import gymnasium
import numpy as np

import peerpl

ENV, KWARGS = "gym_pusht/PushT-v0", {"obs_type": "pixels_agent_pos"}
scene = gymnasium.make(ENV, **KWARGS).unwrapped
scene.reset(seed=0)


def frame(state: np.ndarray) -> np.ndarray:
    # The angle goes first: the block turns about its centre of mass, which moves its position.
    scene.block.angle = state[4]
    scene.agent.position, scene.block.position = tuple(state[:2]), tuple(state[2:4])
    for body in (scene.agent, scene.block):
        scene.space.reindex_shapes_for_body(body)
    return scene.get_obs()["pixels"]


def filmed() -> Iterator[dict[str, Any]]:
    with peerpl.open_demos("out/state.h5") as demos:
        for episode in demos:
            states = episode.observations
            seen = {"agent_pos": states[:, :2], "pixels": np.stack([frame(state) for state in states])}
            yield {"observations": seen, "actions": episode.actions}


peerpl.import_demos(list(filmed()), "out/camera.h5", peerpl.ImportConfig(env=ENV, env_kwargs=KWARGS))
