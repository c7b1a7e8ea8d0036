"""How long `peerpl compare` takes with its defaults on 50,000 steps of a noisy hand-written controller."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import gymnasium
import numpy as np

import peerpl
from peerpl.compat import restore_numpy_float_alias

STEPS = 50_000
CONTROLLERS = {
    "CartPole-v1": (lambda seen: int(seen @ [0.1, 0.3, 3, 1] > 0), 0.55),
    "Acrobot-v1": (lambda seen: 2 * int(seen[5] > 0), 0.7),
}


def episodes(name: str) -> Iterator[dict]:
    (control, randomness), env, rng, steps = (
        CONTROLLERS[name],
        gymnasium.make(name),
        np.random.default_rng(0),
        0,
    )
    while steps < STEPS:
        seen, actions, rewards, ended = [env.reset(seed=steps)[0]], [], [], False
        while not ended:
            actions.append(
                rng.integers(env.action_space.n) if rng.random() < randomness else control(seen[-1])
            )
            observation, reward, terminated, truncated, _ = env.step(actions[-1])
            seen.append(observation)
            rewards.append(reward)
            steps, ended = steps + 1, terminated or truncated
        yield {"observations": seen, "actions": actions, "rewards": rewards}


restore_numpy_float_alias()
for name in CONTROLLERS:
    with tempfile.TemporaryDirectory() as folder:
        demos = Path(folder, "demos.h5")
        found = peerpl.import_demos(episodes(name), demos, peerpl.ImportConfig(env=name))
        start = time.perf_counter()
        command = [
            sys.executable,
            "-m",
            "peerpl_cli",
            "compare",
            demos,
            "--out",
            Path(folder, "out"),
            "--quiet",
        ]
        subprocess.run(command, check=True, stdout=sys.stderr)
        print(
            f"{name}, {found['episodes']} episodes, {found['steps']:,} steps: "
            f"{time.perf_counter() - start:.0f} s"
        )
