"""Outside experts: stable-baselines3 PPO and A2C zips. Their pickled fields are never read."""

import io
import json
import math
import zipfile
from pathlib import Path
from typing import Any

import numpy as np
import torch

from peerpl.envs.actions import ActionCoding, Bins
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.header import Training
from peerpl.policies.heads import CategoricalHead, GaussianHead
from peerpl.policies.sb3_network import SB3Network
from peerpl.policies.vecnormalize import Normalisation

_MAX_MEMBER_BYTES = {"data": 64 * 2**20, "policy.pth": 2**30}


def _read(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    try:
        with zipfile.ZipFile(path) as archive:
            for name, limit in _MAX_MEMBER_BYTES.items():
                if archive.getinfo(name).file_size > limit:
                    raise PeerPLError(f"its {name} is past the limit of {limit // 2**20:,} MiB")
            data, saved = json.loads(archive.read("data")), io.BytesIO(archive.read("policy.pth"))
    except PeerPLError:
        raise
    except Exception as error:  # zipfile lets the errors of every decompressor through
        raise PeerPLError(f"it is damaged: {error}") from None
    try:
        weights = torch.load(saved, map_location="cpu", weights_only=True)
    except Exception:
        weights = None
    if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
        raise PeerPLError("its policy.pth is damaged, or holds something other than weights")
    return data, weights


def _head(
    env: EnvSpec, options: dict[str, Any], gaussian: bool
) -> tuple[CategoricalHead | GaussianHead, int]:
    """The head, and how many outputs it takes."""
    space = env.action_space
    bins = Bins.model_validate(options["bins"]) if "bins" in options else None  # written by our own export
    if (gaussian or bins is not None) != isinstance(space, BoxSpace):
        kind = "discrete" if isinstance(space, BoxSpace) else "continuous"
        raise PeerPLError(f"its actions are {kind}, and {env.name} has {space}")
    if gaussian and isinstance(space, BoxSpace):
        return GaussianHead(space), 2 * math.prod(space.shape)
    coding = ActionCoding(space, bins)
    return CategoricalHead(coding), sum(coding.sizes)


def _check_fit(network: SB3Network, data: dict[str, Any], env: EnvSpec, outputs: int) -> None:
    space = env.observation_space
    blank = np.full((1, *space.shape), getattr(space, "start", 0), space.dtype)
    try:
        found = outputs_of(network, blank).shape[1]
    except RuntimeError:
        saved = data.get("observation_space", {})
        shape = saved.get("_shape") or saved.get("shape") or "another shape"
        if "Discrete" in f"{saved.get(':type:')} {saved.get('spaces')}" and space.shape:
            raise PeerPLError(
                "SB3 one-hot encodes its MultiDiscrete or Discrete parts, which PeerPL does not"
            ) from None
        raise PeerPLError(f"it takes observations of {shape}, and {env.name} has {space}") from None
    if found != outputs:
        count = next(network.action_net.parameters()).shape[0]
        raise PeerPLError(f"it has {count} action outputs, and {env.name} has {env.action_space}")


def load_sb3(path: Path, env: EnvSpec, normalisation: Normalisation | None) -> Actor:
    """The model in `path`, to play in `env`."""
    try:
        data, weights = _read(path)
        options = data.get("policy_kwargs", {})
        network = SB3Network(weights, options, env.observation_space, normalisation).eval()
        network.binary = "MultiBinary" in str(data.get("action_space", {}).get(":type:"))
        head, outputs = _head(env, options, gaussian="log_std" in weights)
        _check_fit(network, data, env, outputs)
        config = {"normalised": normalisation is not None}
        training = Training(stage="stable-baselines3", config=config, steps=data.get("num_timesteps") or 0)
    except PeerPLError as error:
        raise PeerPLError(f"cannot use the model {path}: {error}") from None
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise PeerPLError(
            f"cannot use the model {path}: it is not laid out as SB3 saves one ({error})"
        ) from None
    return Actor(env, network, head, training)
