"""A policy as a stable-baselines3 PPO zip, made of SB3's own classes wherever they can hold it."""

import copy
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.policies import (
    ActorCriticCnnPolicy,
    ActorCriticPolicy,
    MultiInputActorCriticPolicy,
)
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from torch import nn

from peerpl.envs.gym_spaces import gym_space
from peerpl.envs.spaces import BoxSpace, is_bytes
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.exports.sb3_archive import archive_of, check_archive
from peerpl.exports.sb3_weights import (
    fold_images,
    fold_outputs,
    fold_point,
    fold_vectors,
    has_bits,
    sb3_weights,
)
from peerpl.exports.trial_run import TrialRun
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import MAX_PARAMETERS, Header
from peerpl.policies.heads import BinsHead, Head, PointHead
from peerpl.policies.networks import ACTIVATIONS
from peerpl.policies.sb3.archive import Exported
from peerpl.policies.sb3.inputs import as_declared, channels_first, inputs_for, parts_of
from peerpl.policies.sb3.network import ENDS
from peerpl.policies.sb3.saved_spaces import SavedPart
from peerpl.runtime.compute import OwnRandomness
from peerpl.runtime.files import write_bytes
from peerpl.runtime.progress import warn
from peerpl.sb3 import BinnedPolicy, EpsilonGreedyPolicy, FlatExtractor, PairedBitsPolicy

Saved = dict[str | None, SavedPart]
_POLICIES: dict[type[nn.Module], type[ActorCriticPolicy]] = {
    NatureCNN: ActorCriticCnnPolicy,
    CombinedExtractor: MultiInputActorCriticPolicy,
}
_LEARNING_RATE = 3e-4  # PPO's default
_TOLERANCE = 1e-2  # wider than ONNX's, as SB3 standardises in float32


def _as_taken(part: BoxSpace) -> tuple[SavedPart, spaces.Space[Any]]:
    """A part as SB3 gives it to a model, which is what `PPO.load` compares with an environment's."""
    saved = as_declared(part)
    if saved.is_image and min(part.shape) != part.shape[0]:
        shape = channels_first(part.shape)
        return saved._replace(shape=shape), spaces.Box(0, 255, shape, np.uint8)
    if saved.sizes and (part.low != 0 or len(part.shape) > 1):  # choices that SB3 cannot one-hot encode
        return SavedPart(part.shape), gym_space(part.model_copy(update={"declared": None}))
    return saved, gym_space(part)


def _observations(env: EnvSpec) -> tuple[Saved, spaces.Space[Any]]:
    taken = {key: _as_taken(part) for key, part in parts_of(env.observation_space).items()}
    saved = {key: part for key, (part, _) in taken.items()}
    if None in taken:
        return saved, taken[None][1]
    space = spaces.Dict()
    # Gymnasium 0.29 would make this an OrderedDict, which equals another only in the same order.
    space.spaces = {str(key): part for key, (_, part) in taken.items()}
    return saved, space


def _flat_extractor(saved: Saved) -> type[nn.Module]:
    """SB3 names a module after each key, and gives a CNN to any grid of bytes in a dictionary."""
    if any(not part.shape and not part.sizes for part in saved.values()):
        return FlatExtractor
    if None in saved:
        return FlattenExtractor
    names_fit = all(key and "." not in key and not hasattr(nn.ModuleDict(), key) for key in saved)
    return CombinedExtractor if names_fit and not any(p.is_image for p in saved.values()) else FlatExtractor


def _check_holds(header: Header, head: Head, saved: Saved, soft: bool) -> None:
    env, architecture = header.env, header.architecture
    if env.action_space.levels:
        fault = f"SB3 has no policy that chooses among levels, as in {env.action_space}"
    elif any(field.may_be_missing for field in env.fields):
        fault = "an SB3 policy takes no categories and no missing values"
    elif any(np.any(getattr(space, "start", 0)) for space in (env.observation_space, env.action_space)):
        fault = f"SB3 needs spaces that start at 0, unlike {env.name}'s"
    elif architecture.has_memory:
        fault = "an SB3 policy has no history and no chunks"
    elif not isinstance(head, BinsHead | PointHead):
        fault = f"SB3 has no policy with the head {architecture.head}"
    elif isinstance(head, PointHead) and not env.action_space.dtype.startswith("float"):
        fault = "SB3 cannot round continuous actions to whole numbers"
    elif isinstance(head, PointHead) and not np.isfinite(env.action_space.limits()).all():
        fault = "SB3 needs continuous actions to have bounds"
    elif architecture.encoder != "flat" and not _suits_cnn(env, saved[None]):
        fault = f"SB3's CNN cannot take observations of {env.observation_space}"
    elif (width := sum(sum(p.sizes) for p in saved.values())) * max(
        architecture.hidden, default=1
    ) > MAX_PARAMETERS:
        fault = f"SB3 would one-hot encode {env.name}'s observations as {width:,} inputs"
    elif soft and isinstance(architecture.exploration, EpsilonGreedy):
        raise PeerPLError(
            "an epsilon-greedy policy has no probabilities that PPO can train; leave out --soft"
        )
    else:
        return
    raise PeerPLError(f"{fault}; export this policy to ONNX")


def _suits_cnn(env: EnvSpec, image: SavedPart) -> bool:
    return image.shape == env.image_shape and (image.is_image or not is_bytes(env.observation_space))


def _policy_class(header: Header, extractor: type[nn.Module], greedy: bool) -> tuple[Any, dict[str, Any]]:
    """And its policy_kwargs."""
    architecture = header.architecture
    options: dict[str, Any] = {
        "net_arch": list(architecture.hidden),
        "activation_fn": ACTIVATIONS[architecture.activation],
        "features_extractor_class": extractor,
        "normalize_images": extractor is NatureCNN and is_bytes(header.env.observation_space),
    }
    if architecture.bins:
        return BinnedPolicy, {**options, "bins": architecture.bins.model_dump(mode="json")}
    if isinstance(architecture.exploration, EpsilonGreedy) and not greedy:
        return EpsilonGreedyPolicy, {**options, "epsilon": architecture.exploration.epsilon}
    if has_bits(header.env) and header.env.masked:
        return PairedBitsPolicy, options
    return _POLICIES.get(extractor, ActorCriticPolicy), options


def write_sb3(checkpoint: Path, out: Path, *, soft: bool) -> None:
    header, network = loaded = load_checkpoint(checkpoint)
    if header.architecture.has_cameras:
        raise PeerPLError("SB3 has no such encoder of cameras; export this policy to ONNX")
    saved, observations = _observations(header.env)
    _check_holds(header, network.head, saved, soft)
    trial = TrialRun(loaded, _TOLERANCE)  # now, as folding changes the network's own weights
    env, weights, greedy = header.env, sb3_weights(network), header.mode == "greedy" and not soft
    extractor: type[nn.Module] = NatureCNN
    if header.architecture.encoder == "flat":
        fold_vectors(header, weights, inputs_for(saved, env))
        extractor = FlatExtractor if ENDS in weights else _flat_extractor(saved)
    else:
        fold_images(header, weights)
    if network.head.coding:
        fold_outputs(header, weights, trial.spread, greedy=greedy)
    else:
        fold_point(header, weights, greedy=greedy)

    policy_class, options = _policy_class(header, extractor, greedy)
    if ENDS in weights:
        options["features_extractor_kwargs"] = {"clipped": True}
    own_spaces = {"observation_space": observations, "action_space": gym_space(env.action_space)}
    with OwnRandomness(torch.device("cpu")), torch.no_grad():
        # A copy, since SB3's CNN samples from its space, which then holds a random state.
        policy = policy_class(
            **copy.deepcopy(own_spaces), lr_schedule=lambda _: _LEARNING_RATE, ortho_init=False, **options
        )
        for name, parameter in (*policy.named_parameters(), *policy.named_buffers()):
            parameter.copy_(weights[name])
    if ours := [one.__name__ for one in (policy_class, extractor) if one.__module__ == "peerpl.sb3"]:
        warn(f"this zip uses peerpl.sb3.{ours[0]}, so PeerPL must be installed where it is loaded")
    if env.masked:
        warn("PPO takes no action masks; load this zip as a MaskablePPO, as docs/serving.md shows")
    exported = Exported(env=env, mode="greedy" if greedy else "sampled")
    archive = archive_of(policy, {**own_spaces, "policy_kwargs": options}, exported)
    check_archive(archive, trial, greedy=greedy)
    write_bytes(out, archive)
