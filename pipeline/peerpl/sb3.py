"""The policy class of an exported stable-baselines3 zip with continuous actions.

Such zips name this module, so it and its class can never be moved or renamed.
"""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import MultiCategoricalDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule


class _BinnedDistribution(MultiCategoricalDistribution):
    """Chooses a bin for each dimension, and speaks in the bins' values."""

    def __init__(self, count: int, low: list[float], high: list[float]) -> None:
        super().__init__([count] * len(low))
        self._low = torch.tensor(low)
        self._spacing = (torch.tensor(high) - self._low) / (count - 1)

    def _values(self, labels: torch.Tensor) -> torch.Tensor:
        return self._low.to(labels.device) + labels * self._spacing.to(labels.device)

    def sample(self) -> torch.Tensor:
        return self._values(super().sample())

    def mode(self) -> torch.Tensor:
        return self._values(super().mode())

    def log_prob(self, actions: torch.Tensor) -> torch.Tensor:
        steps = (actions.flatten(1) - self._low.to(actions.device)) / self._spacing.to(actions.device)
        return super().log_prob(steps.nan_to_num().round().clamp(0, self.action_dims[0] - 1))


class BinnedPolicy(ActorCriticPolicy):
    """SB3's actor-critic over a Box of actions, with bins in place of the Gaussian."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        *,
        bins: dict[str, Any],
        **options: Any,
    ) -> None:
        self._bins = bins
        super().__init__(observation_space, action_space, lr_schedule, **options)

    def _build(self, lr_schedule: Schedule) -> None:
        self.action_dist = _BinnedDistribution(**self._bins)
        super()._build(lr_schedule)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "bins": self._bins}
