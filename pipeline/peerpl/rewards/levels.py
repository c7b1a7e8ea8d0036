"""The levels that rewards are cut into before noise confuses them."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError


@dataclass(frozen=True, eq=False)
class Levels:
    """Ascending `values`. With `rounding`, any reward counts as the nearest; without, it must be one."""

    values: Array
    rounding: bool

    @classmethod
    def of(cls, values: Sequence[float], bins: int | None) -> "Levels":
        return cls(np.linspace(values[0], values[-1], bins) if bins else np.array(values, float), bool(bins))

    def __len__(self) -> int:
        return len(self.values)

    def indices(self, rewards: Array) -> Array:
        nearest = np.searchsorted((self.values[1:] + self.values[:-1]) / 2, rewards)
        # The tolerance is float32's, which PPO's rewards have been through.
        if (
            not self.rounding
            and (off := np.abs(self.values[nearest] - rewards) > 1e-6 * (1 + np.abs(rewards))).any()
        ):
            raise PeerPLError(
                f"the reward {rewards[off][0]:g} is not one of the levels {self.values.tolist()}; "
                "list them all in --levels, or round continuous rewards with --levels LOW,HIGH --bins N"
            )
        return nearest
