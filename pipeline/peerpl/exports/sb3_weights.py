"""A checkpoint's weights as stable-baselines3's policies take them.

Those have no place for a standardisation, a mask or a temperature, and they one-hot encode choices that we
take as numbers. All of that is linear, so it is folded into the first layer or the last.
"""

import math

import numpy as np
import torch
from torch import Tensor

from peerpl.envs.spaces import Array, DiscreteSpace, MultiDiscreteSpace, is_bytes
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import hidden_entries
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import Boltzmann
from peerpl.policies.header import Header
from peerpl.policies.networks import Network, new_network, weights_of
from peerpl.policies.sb3.inputs import Inputs
from peerpl.policies.sb3.network import ENDS
from peerpl.policies.upgrade import renamed, sb3_names
from peerpl.runtime.records import given

# A power of two rounds nothing, and this one turns a lead of 1e-10 into certainty.
_SHARPNESS = 2.0**40
# MaskablePPO gives an illegal action the logit -1e8, which no legal one may fall below. This leaves room.
_WIDEST_MASKED = 2.0**22
# Deviations between a column's mean and 0. At this many, float32 is off by a thousandth of a deviation.
_FARTHEST_MEAN = 2**14


def sb3_weights(network: Network) -> dict[str, Tensor]:
    """Under SB3's names. PPO needs a critic, so a network without one gets an untrained one."""
    architecture = network.architecture.model_copy(update={"critic": True})
    with torch.random.fork_rng(devices=[]):
        weights = weights_of(network if network.critic else new_network(network.env, architecture, seed=0))
    starts = {
        ours: theirs
        for theirs, ours in sorted(sb3_names(len(architecture.hidden)).items(), key=lambda p: -len(p[1]))
    }
    return {renamed(name, starts): weight for name, weight in {**weights, **weights_of(network)}.items()}


def has_bits(env: EnvSpec) -> bool:
    return isinstance(env.action_space, MultiDiscreteSpace) and env.action_space.binary


def _check_precision(header: Header, deviations: Array) -> None:
    if deviations.max() > _FARTHEST_MEAN:
        index, names = int(deviations.argmax()), header.env.names.observations
        column = f"column '{names[index]}'" if names else f"coordinate {index}"
        raise PeerPLError(
            f"the observation's {column} lies {deviations[index]:.2g} deviations from 0, which SB3's float32 "
            "cannot resolve; export this policy to ONNX, or count that column from 0 and train again"
        )


def fold_vectors(header: Header, weights: dict[str, Tensor], inputs: Inputs) -> None:
    env, architecture = header.env, header.architecture
    scale = np.full(architecture.flat_inputs(env), 1 / 255 if is_bytes(env.observation_space) else 1.0)
    mean, marks = np.zeros_like(scale), inputs.marks
    if scaling := architecture.standardisation:
        scale, mean = 1 / np.array(scaling.std), np.array(scaling.mean)
    if scaling and scaling.limits:
        ends = scaling.ends()[:, inputs.columns]
        marks, weights[ENDS] = marks.clip(*ends), torch.from_numpy(np.where(inputs.one_hot, [[0], [1]], ends))
    if header.view_mask is not None:
        scale[hidden_entries(header.view_mask, env).ravel()] = 0
    _check_precision(header, np.abs(mean * scale))
    first_layers = ("mlp_extractor.policy_net.0", "mlp_extractor.value_net.0")
    for layer in first_layers if architecture.hidden else ("action_net", "value_net"):
        weight = weights[f"{layer}.weight"].double() * torch.from_numpy(scale)
        weights[f"{layer}.bias"] = weights[f"{layer}.bias"] - weight @ torch.from_numpy(mean)
        if not isinstance(env.observation_space, DiscreteSpace):  # which we one-hot encode too
            # A number x is the sum of k * onehot_k.
            weight = weight[:, inputs.columns] * torch.from_numpy(np.where(inputs.one_hot, marks, 1))
        weights[f"{layer}.weight"] = weight


def fold_images(header: Header, weights: dict[str, Tensor]) -> None:
    """The first convolution's stride is even, so each column of its kernel meets pixels of one parity."""
    if isinstance(header.view_mask, str):
        weights["features_extractor.cnn.0.weight"][..., int(header.view_mask == "odd") :: 2] = 0
    elif header.view_mask:
        raise PeerPLError("an SB3 policy cannot hide single pixels; export this one to ONNX")


def fold_outputs(header: Header, weights: dict[str, Tensor], spread: float, *, greedy: bool) -> None:
    """With `greedy`, the logits are scaled until a sample from them is the best action.

    `spread` is how far apart they have been seen to lie.
    """
    env, architecture = header.env, header.architecture
    weight, bias = weights["action_net.weight"], weights["action_net.bias"]
    is_table = isinstance(env.observation_space, DiscreteSpace) and not architecture.hidden
    if greedy and is_table and isinstance(env.action_space, DiscreteSpace):
        # Tables have ties, which scaling would leave to chance. We take the first of the best.
        ranks = (weight + bias[:, None]).argsort(dim=0, descending=True, stable=True).argsort(dim=0)
        weight, bias, spread = -ranks, torch.zeros_like(bias), len(bias)
    if has_bits(env) and not env.masked:  # MaskablePPO has two logits for each bit, as we do
        weight, bias = weight[1::2] - weight[::2], bias[1::2] - bias[::2]  # the log-odds of a 1
    exploration = architecture.exploration
    temperature = exploration.temperature if isinstance(exploration, Boltzmann) else 1
    sharpness = _WIDEST_MASKED / 2 ** math.ceil(math.log2(max(spread, 1))) if env.masked else _SHARPNESS
    factor = sharpness if greedy else 1 / temperature
    weights.update({"action_net.weight": weight * factor, "action_net.bias": bias * factor})


def fold_point(header: Header, weights: dict[str, Tensor], *, greedy: bool) -> None:
    """The action becomes a Gaussian's mean. Its deviation is negligible, or else the demonstrations'."""
    scale = given(header.architecture.action_scale)
    mean, std = (torch.tensor(values, dtype=torch.float64) for values in (scale.mean, scale.std))
    weights["action_net.weight"] = weights["action_net.weight"] * std[:, None]
    weights["action_net.bias"] = weights["action_net.bias"] * std + mean
    weights["log_std"] = (std / _SHARPNESS if greedy else std).log()
