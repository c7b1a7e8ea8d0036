"""Our network as a stable-baselines3 policy, which its PPO can train."""

from typing import Any

import torch
from gymnasium import spaces
from stable_baselines3.common.policies import ActorCriticPolicy
from stable_baselines3.common.type_aliases import Schedule
from torch import nn

from peerpl.envs.sb3_spaces import unpacked
from peerpl.envs.spec import EnvSpec
from peerpl.objectives.peer_loss import legal_logits
from peerpl.policies.encoders import encoder_for
from peerpl.policies.header import Architecture
from peerpl.policies.networks import ACTIVATIONS, Network


class SB3Policy(ActorCriticPolicy):
    """SB3 builds and initialises the layers, and its actions are the labels of the network's head."""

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
        self._env, self._architecture = env, architecture
        layers = {
            "net_arch": list(architecture.hidden),
            "activation_fn": ACTIVATIONS[architecture.activation],
        }
        super().__init__(observation_space, action_space, lr_schedule, **layers, **options)  # type: ignore[arg-type]
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def make_features_extractor(self) -> Any:
        return encoder_for(self._env, self._architecture)

    def as_network(self) -> Network:
        """It shares this policy's layers, so each follows changes to the other."""
        with torch.random.fork_rng(devices=[]):
            network = Network(self._env, self._architecture).to(self.device)
        network.encoder = self.features_extractor  # type: ignore[assignment]
        network.actor = nn.Sequential(*self.mlp_extractor.policy_net, self.action_net)
        network.critic = nn.Sequential(*self.mlp_extractor.value_net, self.value_net)
        return network

    # SB3's versions of these two know no masks, and first convert observations to float, in its own layout.
    def forward(self, obs: Any, deterministic: bool = False) -> Any:
        seen, masks = unpacked(obs, self._env)
        acting, valuing = self.mlp_extractor(self.features_extractor(seen))
        logits = legal_logits(self.action_net(acting), masks)
        distribution = self.action_dist.proba_distribution(action_logits=logits)
        actions = distribution.get_actions(deterministic)
        return actions, self.value_net(valuing), distribution.log_prob(actions)

    def predict_values(self, obs: Any) -> torch.Tensor:
        features = self.features_extractor(unpacked(obs, self._env)[0])
        values: torch.Tensor = self.value_net(self.mlp_extractor.forward_critic(features))
        return values
