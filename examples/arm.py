"""An arm that must reach round a post. `python arm.py` writes arm_dataset/, in LeRobot's format 2.1."""

import json
from pathlib import Path

import numpy as np
import pyarrow
import pyarrow.parquet

GOAL, POST_RADIUS, FPS, STEPS = np.array([1.0, 0.0]), 0.2, 10, 60
SHAKES, EPISODES_EACH = {"steady": 0.004, "calm": 0.006, "shaky": 0.08}, 10  # of each scripted operator


class Arm:
    """Its hand starts left of the post, which is at the origin. An action says where the hand should go."""

    def __init__(self, seed=0):
        self.hand = np.array([-1.0, 0.0]) + np.random.default_rng(seed).uniform(-0.1, 0.1, 2)
        self.steps, self.hit_the_post = 0, False

    def observe(self):
        """None once the attempt is over."""
        return {"observation.state": self.hand.astype(np.float32)} if self.steps < STEPS else None

    def act(self, target):
        self.hand = self.hand + 0.7 * (target - self.hand)
        self.hit_the_post |= np.linalg.norm(self.hand) < POST_RADIUS
        self.steps += 1

    @property
    def has_succeeded(self):
        return bool(np.linalg.norm(self.hand - GOAL) < 0.15 and not self.hit_the_post)


def demonstration(index, shake):
    """The operator waits a while, and then goes round one side of the post or the other."""
    arm, rng = Arm(index), np.random.default_rng([index, 1])
    start, side, wait = arm.hand, rng.choice([-1, 1]), rng.integers(6, 12)
    for step, done in enumerate(np.r_[np.zeros(wait), np.linspace(0, 1, 36), np.ones(3)]):
        target = start + done * (GOAL - start) + [0, side * 0.5 * np.sin(np.pi * done)]
        target += rng.normal(0, shake, 2) * (done > 0)
        row = {"observation.state": arm.hand.tolist(), "action": target.tolist()}
        yield row | {"episode_index": index, "frame_index": step, "timestamp": step / FPS}
        arm.act(target)


def write_dataset(folder):
    for part in ("meta", "data/chunk-000"):
        (folder / part).mkdir(parents=True, exist_ok=True)
    episodes = []
    for index, operator in enumerate(list(SHAKES) * EPISODES_EACH):
        table = pyarrow.Table.from_pylist(list(demonstration(index, SHAKES[operator])))
        pyarrow.parquet.write_table(table, folder / f"data/chunk-000/episode_{index:06}.parquet")
        episodes.append({"episode_index": index, "length": len(table), "operator": operator})
    vector = {"dtype": "float32", "shape": [2], "names": ["x", "y"]}
    info = {
        "codebase_version": "v2.1",
        "fps": FPS,
        "features": {"observation.state": vector, "action": vector},
    }
    (folder / "meta/info.json").write_text(json.dumps(info))
    (folder / "meta/episodes.jsonl").write_text("\n".join(map(json.dumps, episodes)))


if __name__ == "__main__":
    write_dataset(Path("arm_dataset"))
