"""CartPole for tests of a cluster. Its node's home folder, which is the current one, says how it behaves."""

import os
import sys
import time
from contextlib import suppress
from pathlib import Path

import gymnasium
from gymnasium.envs.classic_control import CartPoleEnv


class Held(CartPoleEnv):
    """Takes the node's file `trap`, if there is one, and then names its process and waits."""

    def step(self, action):
        with suppress(FileNotFoundError):
            Path("trap").rename(f"caught-{os.getpid()}")
            time.sleep(600)
        return super().step(action)


def _keep_out(event, arguments):
    """As if the driver's folder were on another machine."""
    if event in ("open", "os.mkdir", "os.rename") and str(arguments[0]).startswith(_FORBIDDEN):
        raise RuntimeError(f"a worker reached for {arguments[0]}")


if Path("forbidden").exists():
    _FORBIDDEN = Path("forbidden").read_text()
    sys.addaudithook(_keep_out)

gymnasium.register("Held-v0", Held, max_episode_steps=30)
