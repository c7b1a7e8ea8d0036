"""The actor-critic's replay memory: a log's steps, and after them those that it has played."""

from typing import NamedTuple

import numpy as np

from peerpl.config.methods import USUAL_ACTOR_CRITIC
from peerpl.envs.spaces import Array
from peerpl.objectives.rewards import peer_reward
from peerpl.offline.learners.actor_critic import GAMMA

_STEPS_AHEAD = int(USUAL_ACTOR_CRITIC["lookahead"])


class Rows(NamedTuple):
    """Steps, under the names of the actor-critic's batches. The `targets` pull on the actor by `weights`.

    A step is `is_last` unless the next row is what followed it.
    """

    observations: Array
    after: Array
    taken: Array
    targets: Array
    weights: Array
    masks: Array
    next_masks: Array
    rewards: Array
    terminal: Array
    is_last: Array


class Memory:
    """The first `logged` of its `rows` are the log's."""

    def __init__(self, log: Rows, room: int) -> None:
        self.logged = len(log.rewards)
        self.rows = Rows(*(np.concatenate([one, np.zeros((room, *one.shape[1:]), one.dtype)]) for one in log))

    def played(self) -> dict[str, Array]:
        return {f"played.{name}": one[self.logged :] for name, one in self.rows._asdict().items()}

    def put(self, number: int, step: Rows) -> None:
        for column, value in zip(self.rows, step, strict=True):
            column[self.logged + number] = value

    def batch(self, size: int, played: int, xi: float, rng: np.random.Generator) -> dict[str, Array]:
        """Half from the log and half from the steps `played`, where there are both."""
        rows, end = self.rows, self.logged + played
        of_log = size // 2 if played and self.logged else size * bool(self.logged)
        firsts = np.r_[
            rng.integers(max(1, self.logged), size=of_log),
            self.logged + rng.integers(max(1, played), size=size - of_log),
        ]
        steps = np.minimum(firsts[:, None] + np.arange(_STEPS_AHEAD), end - 1)
        stops = rows.is_last[steps] | (steps == end - 1)
        counts = np.cumsum(stops, axis=1) == stops  # up to the first stop
        paid = peer_reward(rows.rewards[steps], rows.rewards[rng.integers(end, size=steps.shape)], xi)
        last = firsts + (length := counts.sum(axis=1)) - 1
        return {
            **{
                name: getattr(rows, name)[firsts]
                for name in ("observations", "taken", "targets", "weights", "masks")
            },
            "after": rows.after[last],
            "next_masks": rows.next_masks[last],
            "returns": ((paid * counts) @ GAMMA ** np.arange(_STEPS_AHEAD)).astype(np.float32),
            "discounts": (GAMMA**length * ~rows.terminal[last]).astype(np.float32),
        }
