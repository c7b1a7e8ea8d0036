"""A policy as a stable-baselines3 PPO zip.

SB3's policies have no place for a standardisation or a mask. Both are linear, so they are folded into the
first layer, and the zip is one of SB3's own policies.
"""

import io
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from torch import Tensor, nn

from peerpl.envs.gym_spaces import gym_space
from peerpl.envs.spaces import DictSpace, is_bytes
from peerpl.envs.views import hidden_entries
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import Boltzmann
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Header
from peerpl.policies.networks import set_weights, weights_of
from peerpl.policies.sb3_network import is_transposed
from peerpl.runtime.compute import OwnRandomness
from peerpl.runtime.files import write_bytes
from peerpl.runtime.own_files import MARK
from peerpl.runtime.progress import warn
from peerpl.sb3 import BinnedPolicy

_POLICIES = {
    FlattenExtractor: ActorCriticPolicy,
    NatureCNN: ActorCriticCnnPolicy,
    CombinedExtractor: MultiInputActorCriticPolicy,
}


def _fold_vectors(header: Header, weights: dict[str, Tensor]) -> None:
    env, architecture = header.env, header.architecture
    scale = np.full(architecture.flat_inputs(env), 1 / 255 if is_bytes(env.observation_space) else 1.0)
    mean = np.zeros_like(scale)
    if scaling := architecture.standardisation:
        scale, mean = 1 / np.array(scaling.std), np.array(scaling.mean)
    if header.view_mask is not None:
        scale[hidden_entries(header.view_mask, env).ravel()] = 0
    first_layers = ("mlp_extractor.policy_net.0", "mlp_extractor.value_net.0")
    for layer in first_layers if architecture.hidden else ("action_net", "value_net"):
        weight = weights[f"{layer}.weight"].double() * torch.from_numpy(scale)
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] - weight @ torch.from_numpy(mean)
        if is_transposed(env.observation_space):
            weight = weight.reshape(-1, *env.observation_space.shape).permute(0, 3, 1, 2).flatten(1)
        weights[f"{layer}.weight"] = weight


def _fold_images(header: Header, weights: dict[str, Tensor]) -> None:
    """The first convolution's stride is even, so each column of its kernel meets pixels of one parity."""
    if isinstance(header.view_mask, str):
        weights["features_extractor.cnn.0.weight"][..., int(header.view_mask == "odd") :: 2] = 0
    elif header.view_mask:
        raise PeerPLError("an SB3 policy cannot hide single pixels; export this one to ONNX")


def _observations(header: Header) -> tuple[spaces.Space[Any], type[nn.Module]]:
    """The space that SB3 would train in, and its features extractor."""
    env, space = header.env, header.env.observation_space
    if env.image_shape is None or header.architecture.encoder == "flat":
        if is_transposed(space):
            return spaces.Box(0, 255, (space.shape[2], *space.shape[:2]), np.uint8), FlattenExtractor
        return gym_space(space), CombinedExtractor if isinstance(space, DictSpace) else FlattenExtractor
    if is_bytes(space) and len(space.shape) == 3:
        return spaces.Box(0, 255, env.image_shape, np.uint8), NatureCNN  # SB3 moves the channels itself
    if space.shape != env.image_shape:
        raise PeerPLError(f"SB3's CNN cannot take observations of {space}; export this policy to ONNX")
    return gym_space(space), NatureCNN


def write_sb3(checkpoint: Path, out: Path) -> None:
    header, network = load_checkpoint(checkpoint)
    env, architecture, weights = header.env, header.architecture, weights_of(network)
    if any(np.any(getattr(space, "start", 0)) for space in (env.observation_space, env.action_space)):
        raise PeerPLError(
            f"SB3 needs spaces that start at 0, unlike {env.name}'s; export this policy to ONNX"
        )
    observation_space, extractor = _observations(header)
    (_fold_images if extractor is NatureCNN else _fold_vectors)(header, weights)
    if isinstance(architecture.exploration, Boltzmann):
        for name in ("action_net.weight", "action_net.bias"):
            weights[name] = weights[name] / architecture.exploration.temperature
    elif architecture.exploration:
        warn(
            "SB3 will sample from the softmax of the action values; only its greedy actions are this policy's"
        )

    options: dict[str, Any] = {
        "net_arch": list(architecture.hidden),
        "activation_fn": nn.Tanh if architecture.activation == "tanh" else nn.ReLU,
        "normalize_images": extractor is NatureCNN and is_bytes(env.observation_space),
    }
    policy: Any = _POLICIES[extractor]
    if architecture.bins:
        warn("SB3 has no binned actions of its own, so PeerPL must be installed where this zip is loaded")
        policy = BinnedPolicy
        options.update(bins=architecture.bins.model_dump(mode="json"), features_extractor_class=extractor)
    with OwnRandomness(torch.device("cpu")):
        model = PPO(policy, None, policy_kwargs=options, device="cpu", _init_setup_model=False)  # type: ignore[arg-type]
        model.observation_space, model.action_space = observation_space, gym_space(env.action_space)
        model.n_envs = 1
        model._setup_model()
    set_weights(model.policy, weights)
    archive = io.BytesIO()
    model.save(archive)
    with zipfile.ZipFile(archive, "a") as marked:
        marked.comment = MARK.encode()
    write_bytes(out, archive.getvalue())
