"""The classes of exported stable-baselines3 zips that SB3's own cannot hold.

Such zips name this module, so it and its classes can never be moved or renamed.
"""

from typing import Any, NoReturn, Self

import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import CategoricalDistribution, MultiCategoricalDistribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.preprocessing import get_flattened_obs_dim
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule

from peerpl.envs.actions import Bins


class FlatExtractor(BaseFeaturesExtractor):
    """Flattens and joins. SB3's own fail on a scalar, a small grid of bytes, and keys such as `arm.angle`.

    If it is `clipped`, its weights have the least and the greatest value of each feature.
    """

    ends: torch.Tensor | None

    def __init__(self, observation_space: spaces.Space[Any], clipped: bool = False) -> None:
        parts = observation_space if isinstance(observation_space, spaces.Dict) else {"": observation_space}
        super().__init__(observation_space, sum(map(get_flattened_obs_dim, parts.values())))
        self._keys = list(parts)
        self.register_buffer("ends", torch.zeros(2, self.features_dim) if clipped else None)

    def forward(self, observations: torch.Tensor | dict[str, torch.Tensor]) -> torch.Tensor:
        parts = observations if isinstance(observations, dict) else {"": observations}
        flat = torch.cat([parts[key].reshape(len(parts[key]), -1) for key in self._keys], dim=1)
        return flat if self.ends is None else flat.clamp(*self.ends)


class _BinnedDistribution(MultiCategoricalDistribution):
    """Chooses a bin for each dimension, and speaks in the bins' values."""

    def __init__(self, bins: Bins, whole: bool) -> None:
        values = [
            torch.tensor(row.round() if whole else row, dtype=torch.float32) for row in bins.by_dimension()
        ]
        super().__init__(list(map(len, values)))
        self._bins = values

    def _values(self, labels: torch.Tensor) -> torch.Tensor:
        return torch.stack(
            [row.to(own.device)[own] for row, own in zip(self._bins, labels.T, strict=True)], dim=1
        )

    def sample(self) -> torch.Tensor:
        return self._values(super().sample())

    def mode(self) -> torch.Tensor:
        return self._values(super().mode())

    def log_prob(self, actions: torch.Tensor) -> torch.Tensor:
        columns = zip(self._bins, actions.flatten(1).T, strict=True)
        nearest = [(own[:, None] - row.to(own.device)).abs().argmin(dim=1) for row, own in columns]
        return super().log_prob(torch.stack(nearest, dim=1))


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
        whole = not str(self.action_space.dtype).startswith("float")
        self.action_dist = _BinnedDistribution(Bins(**self._bins), whole)
        super()._build(lr_schedule)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "bins": self._bins}


class PairedBitsPolicy(ActorCriticPolicy):
    """Over a MultiBinary, with two logits for each bit as MaskablePPO has, so that both can load the zip."""

    def _build(self, lr_schedule: Schedule) -> None:
        self.action_dist = MultiCategoricalDistribution([2] * get_flattened_obs_dim(self.action_space))
        super()._build(lr_schedule)


class _EpsilonGreedyDistribution(CategoricalDistribution):
    def __init__(self, count: int, epsilon: float) -> None:
        super().__init__(count)
        self._epsilon = epsilon

    def proba_distribution(self, action_logits: torch.Tensor) -> Self:
        best = (action_logits == action_logits.amax(dim=1, keepdim=True)).float()
        greedy = best / best.sum(dim=1, keepdim=True)
        return super().proba_distribution(
            ((1 - self._epsilon) * greedy + self._epsilon / self.action_dim).log()
        )


class EpsilonGreedyPolicy(ActorCriticPolicy):
    """The actor gives action values. The action is uniform with probability epsilon, and else the best."""

    def __init__(self, *arguments: Any, epsilon: float, **options: Any) -> None:
        self._epsilon = epsilon
        super().__init__(*arguments, **options)

    def _build(self, lr_schedule: Schedule) -> None:
        self.action_dist = _EpsilonGreedyDistribution(get_flattened_obs_dim(self.action_space), self._epsilon)
        super()._build(lr_schedule)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return {**super()._get_constructor_parameters(), "epsilon": self._epsilon}

    def evaluate_actions(self, obs: Any, actions: torch.Tensor) -> NoReturn:
        """PPO's update calls this, and would silently leave the actor as it is."""
        raise TypeError("epsilon-greedy actions have no gradient, so PPO cannot train this policy")
