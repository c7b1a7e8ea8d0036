"""From an environment's name to its EnvSpec, and from an EnvSpec to a simulator."""

import re
from collections.abc import Mapping
from typing import Any

import gymnasium
from gymnasium.envs.registration import get_env_id

from peerpl.envs.atari import STICKY, AtariSimulator, atari_ids, atari_spec
from peerpl.envs.gym import GymSimulator, gym_spec
from peerpl.envs.simulator import Simulator
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, did_you_mean


def resolve(name: str, kwargs: Mapping[str, Any]) -> EnvSpec:
    """Describe the environment called `name`. Without a version, that is the latest."""
    if name in atari_ids():
        return atari_spec(name, kwargs)
    if (legacy := re.fullmatch(r"(\w+)-v[04]", name)) and legacy[1] in atari_ids():
        raise PeerPLError(
            f"{name} skips a random number of frames; use {legacy[1]} (the paper's) or ALE/{legacy[1]}-v5"
        )
    if name in gymnasium.registry:
        return gym_spec(name, kwargs)
    versions = [s for s in gymnasium.registry.values() if get_env_id(s.namespace, s.name, None) == name]
    if versions:
        return gym_spec(max(versions, key=lambda spec: spec.version or 0).id, kwargs)
    raise PeerPLError(
        f"unknown environment '{name}'{did_you_mean(name, [*gymnasium.registry, *atari_ids()])}. "
        "For your own, name the module that registers it with --import MODULE or PEERPL_IMPORT"
    )


def environment_for(
    trained_in: EnvSpec, name: str | None, kwargs: Mapping[str, Any], sticky: bool
) -> EnvSpec:
    """Where a policy will play: its own environment unless `name` is given, with `kwargs` changed."""
    kwargs = {**({} if name else trained_in.kwargs), **kwargs}
    name = name or trained_in.id
    if sticky:
        if name not in atari_ids():
            raise PeerPLError(f"sticky actions are an Atari setting, and {name} is not an Atari game")
        kwargs["repeat_action_probability"] = STICKY
    spec = resolve(name, kwargs)
    trained_in.check_fits(spec)
    return spec


def make_simulator(spec: EnvSpec, *, render: bool = False) -> Simulator:
    return AtariSimulator(spec.atari, render=render) if spec.atari else GymSimulator(spec, render=render)
