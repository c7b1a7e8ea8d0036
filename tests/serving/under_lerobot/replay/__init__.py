"""A robot and a simulator for LeRobot, which show the steps in seen.npz and note the actions in done.txt."""

from dataclasses import dataclass, field
from pathlib import Path

import gymnasium
import numpy as np
from lerobot.configs.types import FeatureType, PolicyFeature
from lerobot.envs.configs import EnvConfig
from lerobot.robots import Robot, RobotConfig

JOINTS = ["pan.pos", "lift.pos"]
STATES, FRAMES = (np.load("seen.npz")[key] for key in ("states", "frames"))


def note(action):
    with Path("done.txt").open("a") as file:
        print(*action, file=file)


@RobotConfig.register_subclass("replay")
@dataclass
class ReplayConfig(RobotConfig):
    pass


class Replay(Robot):
    config_class, name = ReplayConfig, "replay"
    action_features = dict.fromkeys(JOINTS, float)
    observation_features = {**action_features, "top": FRAMES.shape[1:]}
    cameras = {"top": None}
    is_connected, is_calibrated, step = False, True, 0

    def connect(self, calibrate=True):
        self.is_connected = True

    def disconnect(self):
        self.is_connected = False

    def calibrate(self):
        """It has no motors."""

    configure = calibrate

    def get_observation(self):
        at = self.step % len(STATES)
        return {**dict(zip(JOINTS, STATES[at].tolist(), strict=True)), "top": FRAMES[at].copy()}

    def send_action(self, action):
        note(action[joint] for joint in JOINTS)
        self.step += 1
        return action


class ReplayTask(gymnasium.Env):
    metadata, render_mode = {"render_modes": ["rgb_array"], "render_fps": 10}, "rgb_array"
    action_space = gymnasium.spaces.Box(-np.inf, np.inf, (2,))
    observation_space = gymnasium.spaces.Dict(
        agent_pos=gymnasium.spaces.Box(-np.inf, np.inf, (2,)),
        pixels=gymnasium.spaces.Dict(top=gymnasium.spaces.Box(0, 255, FRAMES.shape[1:], np.uint8)),
    )
    task = task_description = "replay"

    def _seen(self):
        return {"agent_pos": STATES[self.at], "pixels": {"top": self.render()}}

    def reset(self, *, seed=None, options=None):
        self.at = 0
        return self._seen(), {}

    def step(self, action):
        note(action)
        self.at = (self.at + 1) % len(STATES)
        return self._seen(), 0.0, False, False, {"is_success": False}

    def render(self):
        return FRAMES[self.at]


gymnasium.register("gym_replay/Replay-v0", ReplayTask, max_episode_steps=len(STATES))


@EnvConfig.register_subclass("replay")
@dataclass
class ReplayEnv(EnvConfig):
    task: str = "Replay-v0"
    features: dict[str, PolicyFeature] = field(
        default_factory=lambda: {
            "action": PolicyFeature(FeatureType.ACTION, (2,)),
            "top": PolicyFeature(FeatureType.VISUAL, FRAMES.shape[1:]),
        }
    )
    features_map: dict[str, str] = field(
        default_factory=lambda: {"action": "action", "top": "observation.images.top"}
    )
    gym_kwargs = {}
