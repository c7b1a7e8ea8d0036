"""RandomMDP-v0: a seeded finite MDP that never terminates, where the peer reward's guarantees hold."""

from typing import Any

import gymnasium
import numpy as np

from peerpl.objectives.sampling import sample

ID = "RandomMDP-v0"
MAX_PAIRS = 100_000


class RandomMDP(gymnasium.Env[int, int]):
    """Each state-action pair pays 0 or 1, and leads to one of `branching` states.

    The first action always can lead to the next state in a ring, so every state can be reached.
    """

    def __init__(self, states: int = 10, actions: int = 3, branching: int = 3, seed: int = 0) -> None:
        if not (states >= 1 and 1 <= states * actions <= MAX_PAIRS and 1 <= branching <= 32):
            raise ValueError(f"it needs 1 to {MAX_PAIRS:,} state-action pairs, and a branching of 1 to 32")
        rng = np.random.default_rng(seed)
        self.observation_space = gymnasium.spaces.Discrete(states)  # type: ignore[assignment]
        self.action_space = gymnasium.spaces.Discrete(actions)  # type: ignore[assignment]
        self._next = rng.integers(states, size=(states, actions, branching))
        self._next[:, 0, 0] = np.roll(np.arange(states), -1)
        self._chances = rng.dirichlet(np.ones(branching), size=(states, actions))
        self._rewards = rng.integers(2, size=(states, actions)).astype(float)
        self._state = 0

    @property
    def P(self) -> list[list[list[tuple[float, int, float, bool]]]]:
        """The transition table, in the form of Gymnasium's toy-text tasks."""
        return [
            [
                [(p, s, reward, False) for p, s in zip(ps, ss, strict=True)]
                for ps, ss, reward in zip(*row, strict=True)
            ]
            for row in zip(self._chances.tolist(), self._next.tolist(), self._rewards.tolist(), strict=True)
        ]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self._state = int(self.np_random.integers(len(self._next)))
        return self._state, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        pair = self._state, action
        self._state = int(self._next[pair][sample(self._chances[pair], self.np_random.random(()))])
        return self._state, float(self._rewards[pair]), False, False, {}


def register() -> None:
    if ID not in gymnasium.registry:
        gymnasium.register(ID, f"{__name__}:RandomMDP", max_episode_steps=100)
