"""Finite MDPs whose transition table is known, and their exact solutions."""

from contextlib import closing
from dataclasses import dataclass

import numpy as np

from peerpl.envs.gym import GymSimulator
from peerpl.envs.masks import as_masks
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.objectives.legal import restricted

_TOLERANCE = 1e-10
_MOST_SWEEPS = 20_000


@dataclass(frozen=True, eq=False)
class FiniteMDP:
    """Each array is (states, actions, outcomes), but `masks` (states, actions). All are numbered from 0."""

    chances: Array
    next_states: Array
    rewards: Array
    terminal: Array
    masks: Array | None = None

    @property
    def possible_rewards(self) -> list[float]:
        return [float(reward) for reward in np.unique(self.rewards[self.chances > 0])]

    def action_values(self, values: Array, gamma: float) -> Array:
        """One Bellman backup of state values."""
        outcomes = self.rewards + gamma * values[self.next_states] * ~self.terminal
        return restricted((self.chances * outcomes).sum(axis=2), self.masks)

    def values(self, gamma: float, policy: Array | None = None) -> Array:
        """The state values of a policy, given as an action for each state, or else of the best one."""
        values = np.zeros(len(self.chances))
        for _ in range(_MOST_SWEEPS):
            q = self.action_values(values, gamma)
            before, values = values, q.max(axis=1) if policy is None else q[np.arange(len(q)), policy]
            if np.abs(values - before).max() < _TOLERANCE:
                break
        return values


def finite_mdp(env: EnvSpec) -> FiniteMDP | None:
    """The MDP of an environment that has a table `P[state][action]`, as Gymnasium's toy-text tasks do.

    One with masks must also tell those of any state, as Taxi's `action_mask(state)` does.
    """
    states, actions = env.observation_space, env.action_space
    if not (isinstance(states, DiscreteSpace) and isinstance(actions, DiscreteSpace)):
        return None
    with closing(GymSimulator(env)) as simulator:
        table, mask_of = simulator.unwrapped("P"), simulator.unwrapped("action_mask")
    if table is None or (env.masked and not callable(mask_of)):
        return None
    masks = None
    try:
        if env.masked:
            masks = as_masks([mask_of(states.start + s) for s in range(states.n)], actions, "action_mask")
            masks[~masks.any(axis=1)] = True  # where episodes end
        rows = [table[states.start + s][actions.start + a] for s in range(states.n) for a in range(actions.n)]
        width = max(map(len, rows))
        padded = [[*row, *[(0, states.start, 0, False)] * (width - len(row))] for row in rows]
        chances, following, rewards, terminal = (
            np.array(padded, float).reshape(states.n, actions.n, width, 4).transpose(3, 0, 1, 2)
        )
    except (LookupError, TypeError, ValueError) as error:
        raise PeerPLError(
            f"the table P of {env.id} is not in the form of Gymnasium's toy-text tasks"
        ) from error
    return FiniteMDP(
        chances, following.astype(np.int64) - states.start, rewards, terminal.astype(bool), masks
    )
