"""A small game on pixels, so that even an emulated bfloat16 can train a CNN in seconds."""

import gymnasium
import numpy as np

CELLS, PIXELS = 6, 6


class Catch(gymnasium.Env):
    """A ball falls down one column. Pays 1 if the paddle is under it when it lands."""

    observation_space = gymnasium.spaces.Box(0, 255, (1, CELLS * PIXELS, CELLS * PIXELS), np.uint8)
    action_space = gymnasium.spaces.Discrete(3)

    def reset(self, *, seed: int | None = None, options: dict | None = None) -> tuple:
        super().reset(seed=seed)
        self.row, (self.ball, self.paddle) = 0, self.np_random.integers(CELLS, size=2)
        return self._screen(), {}

    def _screen(self) -> np.ndarray:
        cells = np.zeros((1, CELLS, CELLS), np.uint8)
        cells[0, self.row, self.ball], cells[0, -1, self.paddle] = 255, 128
        return cells.repeat(PIXELS, axis=1).repeat(PIXELS, axis=2)

    def step(self, action: int) -> tuple:
        self.row, self.paddle = self.row + 1, np.clip(self.paddle + action - 1, 0, CELLS - 1)
        landed = self.row == CELLS - 1
        return self._screen(), float(landed and self.ball == self.paddle), landed, False, {}


gymnasium.register("Catch-v0", Catch, max_episode_steps=CELLS)
