"""Outside experts: zips of SB3's PPO, MaskablePPO, A2C and DQN. Their pickled fields are never read."""

import io
import json
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch

from peerpl.envs.actions import Bins
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.policies.actor import Actor, outputs_of
from peerpl.policies.header import Architecture, Mode, Training
from peerpl.policies.heads import BinsHead, GaussianHead, Head
from peerpl.policies.sb3.inputs import inputs_for
from peerpl.policies.sb3.network import Q_LAYERS, SB3Network
from peerpl.policies.sb3.saved_spaces import check_actions, kind_of, observations_saved
from peerpl.policies.sb3.vecnormalize import Normalisation
from peerpl.runtime.records import Record, parse

EXPORTED = "peerpl.json"
_MAX_MEMBER_BYTES = {"data": 64 * 2**20, EXPORTED: 64 * 2**20, "policy.pth": 2**30}
_ACTING_METHODS = {
    "predict",
    "_predict",
    "get_distribution",
    "_get_action_dist_from_latent",
    "extract_features",
}


class Exported(Record):
    """What our own zips say about themselves. SB3 ignores it, and drops it when it saves the model again."""

    env: EnvSpec
    mode: Mode


@contextmanager
def _using(path: Path) -> Iterator[None]:
    try:
        yield
    except PeerPLError as error:
        raise PeerPLError(f"cannot use the model {path}: {error}") from None
    except (AttributeError, KeyError, IndexError, TypeError, ValueError, RuntimeError) as error:
        raise PeerPLError(
            f"cannot use the model {path}: it is not laid out as SB3 saves one ({error})"
        ) from None


def _members(path: Path) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(path) as archive:
            wanted = [member for member in archive.infolist() if member.filename in _MAX_MEMBER_BYTES]
            for member in wanted:
                if member.file_size > (limit := _MAX_MEMBER_BYTES[member.filename]):
                    raise PeerPLError(f"its {member.filename} is past the limit of {limit // 2**20:,} MiB")
            return {name: archive.read(name) for name in {member.filename for member in wanted}}
    except PeerPLError:
        raise
    except Exception as error:  # zipfile lets the errors of every decompressor through
        raise PeerPLError(f"it is damaged: {error}") from None


def _weights(saved: bytes) -> dict[str, torch.Tensor]:
    try:
        weights = torch.load(io.BytesIO(saved), map_location="cpu", weights_only=True)
    except Exception:
        weights = None
    if not isinstance(weights, dict) or not all(map(torch.is_tensor, weights.values())):
        raise PeerPLError("its policy.pth is damaged, or holds something other than weights")
    return weights


def _check_class(data: dict[str, Any]) -> None:
    """A policy can have PPO's weights and act otherwise. The zip lists what its class itself defines."""
    policy = data.get("policy_class") or {}
    module, replaced = policy.get("__module__", ""), sorted(_ACTING_METHODS & policy.keys())
    if replaced and not module.startswith(("stable_baselines3.", "sb3_contrib.common.maskable.")):
        raise PeerPLError(f"its policy class, from {module}, has a {replaced[0]} of its own")


@dataclass(frozen=True, eq=False)
class SB3Model:
    """`data` holds the model's attributes, with a readable copy of each that is pickled."""

    path: Path
    data: dict[str, Any]
    weights: dict[str, torch.Tensor]
    exported: Exported | None

    @classmethod
    def read(cls, path: Path) -> "SB3Model":
        with _using(path):
            members = _members(path)
            _check_class(data := json.loads(members["data"]))
            ours = parse(Exported, members[EXPORTED].decode(), EXPORTED) if EXPORTED in members else None
            return cls(path, data, _weights(members["policy.pth"]), ours)

    @property
    def is_dqn(self) -> bool:
        return f"{Q_LAYERS}.0.weight" in self.weights

    @property
    def may_be_normalised(self) -> bool:
        """PPO and A2C keep the last raw observation only under VecNormalize, and DQN always does.

        VecNormalize cannot take choices, and would have turned the space of an image into floats.
        """
        if self.data.get("_last_original_obs") is None:
            return False
        with _using(self.path):
            parts = observations_saved(self.data["observation_space"]).values()
            return not (self.is_dqn and all(part.sizes or part.is_image for part in parts))

    def _head(self, env: EnvSpec, options: dict[str, Any]) -> Head:
        """Only our own exports have `bins` or `epsilon`."""
        space = env.action_space
        bins = Bins.model_validate(options["bins"]) if "bins" in options else None
        if bins is None:
            check_actions(self.data["action_space"], env)
        elif not isinstance(space, BoxSpace):
            raise PeerPLError(f"its actions are continuous, and {env.name} has {space}")
        epsilon = self.data["exploration_rate"] if self.is_dqn else options.get("epsilon")
        exploration = None if epsilon is None else EpsilonGreedy(epsilon=epsilon)
        kind = GaussianHead if bins is None and isinstance(space, BoxSpace) else BinsHead
        return kind(space, Architecture(encoder="flat", hidden=(), bins=bins, exploration=exploration))

    def actor(self, env: EnvSpec, normalisation: Normalisation | None) -> Actor:
        """The model, for the spaces of `env`."""
        with _using(self.path):
            options, space = self.data.get("policy_kwargs", {}), env.observation_space
            head = self._head(env, options)
            saved = observations_saved(self.data["observation_space"])
            inputs = inputs_for(saved, env, normalised=normalisation is not None)
            binary = kind_of(self.data["action_space"]) == "MultiBinary"
            binary = (
                binary and len(self.weights["action_net.bias"]) != head.width
            )  # MaskablePPO has two a bit
            network = SB3Network(self.weights, options, inputs, normalisation, binary=binary).eval()
            if (
                outputs_of(network, np.zeros((1, *space.shape), space.dtype), network.device).shape[1]
                != head.width
            ):
                raise PeerPLError(f"its weights do not fit its actions, {env.action_space}")
            config, steps = {"normalised": normalisation is not None}, self.data.get("num_timesteps") or 0
            training = Training(stage="stable-baselines3", config=config, steps=steps)
        usual: Mode = "greedy" if self.is_dqn else "sampled"
        return Actor(env, network, head, training, self.exported.mode if self.exported else usual)
