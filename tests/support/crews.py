"""Files by demonstrators of unequal skill."""

import numpy as np

from peerpl.demos.episode import Episode
from peerpl.demos.writer import write_demos
from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace, Part
from peerpl.envs.spec import EnvSpec

PLANE = BoxSpace(shape=(2,), dtype="float32")


def crew(path, names, episodes=8, steps=30, reward=None):
    """The right action is the quadrant. A name's first word says how it errs."""
    rng, played = np.random.default_rng(0), []
    for name in names * episodes:
        seen = rng.uniform(-1, 1, (steps, 2)).astype(np.float32)
        actions = (seen > [0.6 if name == "wrong" else 0, 0]) @ [1, 2]
        slips = rng.random(steps) < {"noisy": 0.5, "shaky": 0.35}.get(name.split()[0], 0)
        actions = np.where(slips, rng.integers(4, size=steps), actions)
        rewards = reward and np.full(steps, float(reward(name)))
        played.append(Episode(stored=seen, actions=actions, rewards=rewards, demonstrator=name))
    write_demos(path, played, EnvSpec(id=None, observation_space=PLANE, action_space=DiscreteSpace(n=4)), {})
    return path


def homing(angle, steps=30):
    """Positions that close on the origin, and the actions that aim a little further on."""
    path = np.float32(np.linspace(1, 0, steps + 1)[:, None] * [np.cos(angle), np.sin(angle)])
    return path[:-1], path[1:]


def spoiled(path, idle=0, camera=False):
    """Of 18 teleoperated episodes, 3 jitters, 7 aims aside and 11 gives up. 5 idles at both ends."""
    rng, played = np.random.default_rng(0), []
    parts = Part(key="top", shape=(36, 36, 3), dtype="uint8", high=255), Part(key="at", **PLANE.model_dump())
    space = DictSpace(parts=parts) if camera else PLANE
    for number in range(18):
        seen, actions = homing(number / 12)
        if number == 3:
            actions = np.float32(actions + rng.normal(0, 0.1, actions.shape))
        if number == 7:
            actions = actions + np.float32([0.3, 0])
        if number in (5, 11):
            kept = np.arange(12) if number == 11 else np.pad(np.arange(30), idle, "edge")
            seen, actions = seen[kept], actions[kept]
        if camera:
            frames = np.full((len(seen), 36, 36, 3), 200 * seen[:, :1, None, None], np.uint8)
            seen = space.join({"top": frames, "at": seen})
        played.append(Episode(stored=seen, actions=actions, episode_index=100 + number, name=f"=<i>{number}"))
    write_demos(
        path, played, EnvSpec(id=None, observation_space=space, action_space=PLANE, teleoperated=True), {}
    )
    return path
