"""The actor-critic network. It is an SB3 policy, so SB3's PPO and imitation's BC both train it."""

from typing import Any, cast

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.distributions import Distribution
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from stable_baselines3.common.type_aliases import Schedule
from torch import nn
from torch.nn import functional

from peerpl.envs.sb3_spaces import sb3_labels, sb3_observations
from peerpl.envs.spaces import DiscreteSpace, is_bytes
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask, hidden_entries
from peerpl.policies.header import NATURE_CONVOLUTIONS, NATURE_FEATURES, Architecture
from peerpl.policies.heads import CategoricalHead


class Encoder(BaseFeaturesExtractor):
    """`hidden` marks the inputs that are set to zero, if any are."""

    hidden: torch.Tensor | None

    def __init__(self, space: spaces.Space[Any], features: int) -> None:
        super().__init__(space, features)
        self.register_buffer("hidden", None, persistent=False)


class FlatEncoder(Encoder):
    """A Box flattened, or a Discrete as a one-hot vector. It is standardised first, and then masked."""

    mean: torch.Tensor | None
    std: torch.Tensor | None

    def __init__(self, space: spaces.Space[Any], env: EnvSpec, architecture: Architecture) -> None:
        super().__init__(space, architecture.flat_inputs(env))
        self._space, self._is_bytes = env.observation_space, is_bytes(env.observation_space)
        scaling = architecture.standardisation
        # In float32, times near 1.7e9 are 128 seconds apart, so the mean comes off before that rounding.
        precision = torch.float32 if np.can_cast(self._space.dtype, "float32") else torch.float64
        mean = torch.tensor(scaling.mean, dtype=precision) if scaling else None
        self.register_buffer("mean", mean, persistent=False)
        self.register_buffer("std", torch.tensor(scaling.std) if scaling else None, persistent=False)

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        if isinstance(self._space, DiscreteSpace):
            flat = functional.one_hot(observations.long().flatten() - self._space.start, self._space.n)
        else:
            flat = observations.reshape(-1, self.features_dim)
        if self.mean is not None and self.std is not None:
            flat = (flat.to(self.mean.dtype) - self.mean).float() / self.std
        else:
            flat = flat.float() / 255 if self._is_bytes else flat.float()
        return flat if self.hidden is None else flat.masked_fill(self.hidden.flatten(), 0)


class NatureEncoder(Encoder):
    """SB3's NatureCNN, with its weights' names, in the channels-last layout that is fastest on a CPU."""

    def __init__(self, space: spaces.Space[Any], env: EnvSpec, architecture: Architecture) -> None:
        super().__init__(space, NATURE_FEATURES)
        inputs = architecture.flat_inputs(env)
        assert env.image_shape is not None
        self._shape, self._channels_last = env.image_shape, env.channels_last
        self._is_bytes = is_bytes(env.observation_space)
        layers: list[nn.Module] = []
        channels = self._shape[0]
        for filters, kernel, stride in NATURE_CONVOLUTIONS:
            layers += [nn.Conv2d(channels, filters, kernel, stride), nn.ReLU(inplace=True)]
            channels = filters
        # Flattening changes the layout, and a ReLU's backward pass is slow across two layouts.
        self.cnn = nn.Sequential(*layers[:-1], nn.Flatten(), nn.ReLU())
        self.linear = nn.Sequential(nn.Linear(inputs, NATURE_FEATURES), nn.ReLU(inplace=True))

    def forward(self, observations: torch.Tensor) -> torch.Tensor:
        if self.hidden is not None:
            observations = observations * ~self.hidden
        if not self._channels_last:
            # Stacking the planes takes half the time of torch's own change of layout.
            observations = torch.stack(observations.reshape(-1, *self._shape).unbind(1), dim=3)
        first, *rest = self.cnn.children()
        assert isinstance(first, nn.Conv2d)
        # Scaling the kernel is the same as scaling the pixels, and spares a pass over the batch.
        kernel = first.weight / 255 if self._is_bytes else first.weight
        images = functional.conv2d(observations.permute(0, 3, 1, 2).float(), kernel, first.bias, first.stride)
        for layer in rest:
            images = layer(images)
        features: torch.Tensor = self.linear(images)
        return features


def _no_optimizer(*_: object, **__: object) -> None:
    """Learners bring their own."""


class Network(ActorCriticPolicy):
    """Takes observations as the environment gives them. Its actions are the labels of `head.coding`."""

    def __init__(
        self,
        observation_space: spaces.Space[Any],
        action_space: spaces.Space[Any],
        lr_schedule: Schedule,
        *,
        env: EnvSpec,
        architecture: Architecture,
        **options: Any,
    ) -> None:
        super().__init__(
            observation_space,
            action_space,
            lr_schedule,
            net_arch=list(architecture.hidden),
            activation_fn=nn.Tanh if architecture.activation == "tanh" else nn.ReLU,
            features_extractor_class=FlatEncoder if architecture.encoder == "flat" else NatureEncoder,
            features_extractor_kwargs={"env": env, "architecture": architecture},
            **options,
        )
        self.env = env
        self.view_mask: ViewMask | None = None
        self.head = CategoricalHead(architecture.coding(env), architecture.exploration)
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    @property
    def device(self) -> torch.device:
        """As SB3's, without walking the modules: imitation asks twice in each step."""
        return self.value_net.weight.device if hasattr(self, "value_net") else super().device

    def set_view(self, mask: ViewMask | None) -> None:
        """From now on, neither the actor nor the critic sees what `mask` hides."""
        self.view_mask = mask
        hidden = None if mask is None else torch.from_numpy(hidden_entries(mask, self.env)).to(self.device)
        cast(Encoder, self.features_extractor).hidden = hidden

    def logits(self, observations: torch.Tensor) -> torch.Tensor:
        """The actor alone, without the cost of the critic or of a distribution object."""
        logits: torch.Tensor = self.action_net(
            self.mlp_extractor.policy_net(self.features_extractor(observations))
        )
        return logits

    # SB3's versions of these three first convert observations to float, in its own layout.

    def extract_features(self, obs: Any, features_extractor: Any = None) -> Any:
        return self.features_extractor(obs)

    def get_distribution(self, obs: Any) -> Distribution:
        return self._get_action_dist_from_latent(
            self.mlp_extractor.forward_actor(self.features_extractor(obs))
        )

    def predict_values(self, obs: Any) -> torch.Tensor:
        values: torch.Tensor = self.value_net(self.mlp_extractor.forward_critic(self.features_extractor(obs)))
        return values


def build_network(env: EnvSpec, architecture: Architecture, *, initialise: bool = True) -> Network:
    """A network with no optimiser. `initialise=False` saves time when its weights will be loaded."""
    return Network(
        sb3_observations(env),
        sb3_labels(architecture.coding(env)),
        lambda _: 0.0,
        env=env,
        architecture=architecture,
        optimizer_class=_no_optimizer,
        ortho_init=initialise,
    )


def weights_of(network: nn.Module) -> dict[str, torch.Tensor]:
    """Each parameter once, under its first name; SB3's `state_dict` lists a shared encoder three times."""
    return {name: weight.detach().cpu().contiguous() for name, weight in network.named_parameters()}


def set_weights(network: nn.Module, weights: dict[str, torch.Tensor]) -> None:
    with torch.no_grad():
        for name, parameter in network.named_parameters():
            parameter.copy_(weights[name])
