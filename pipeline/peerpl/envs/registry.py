"""From an environment's name to its EnvSpec, and from an EnvSpec to a simulator."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
from gymnasium.envs.registration import get_env_id

from peerpl.envs.atari import STICKY, AtariSimulator, atari_ids, atari_spec
from peerpl.envs.gym import GymSimulator, gym_spec
from peerpl.envs.random_mdp import register
from peerpl.envs.simulator import Simulator
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError, did_you_mean
from peerpl.runtime.progress import warn


def _full_id(name: str) -> str:
    """The id that `name` stands for. Without a version, that is the latest."""
    register()
    if name in atari_ids():
        return atari_ids()[name].id
    if (legacy := re.fullmatch(r"(\w+)-v[04]", name)) and legacy[1] in atari_ids():
        raise PeerPLError(
            f"{name} skips a random number of frames; use {legacy[1]} (the paper's) or ALE/{legacy[1]}-v5"
        )
    if name in gymnasium.registry:
        return name
    versions = [s for s in gymnasium.registry.values() if get_env_id(s.namespace, s.name, None) == name]
    if versions:
        return max(versions, key=lambda spec: spec.version or 0).id
    raise PeerPLError(
        f"unknown environment '{name}'{did_you_mean(name, [*gymnasium.registry, *atari_ids()])}. "
        "For your own, name the module that registers it with --import MODULE or PEERPL_IMPORT"
    )


def resolve(name: str, kwargs: Mapping[str, Any]) -> EnvSpec:
    """Describe the environment called `name`."""
    env_id = _full_id(name)
    for key, value in kwargs.items():
        if isinstance(value, str) and value.lower() in ("no", "off"):
            warn(f"{key} is the text '{value}', which Python takes as true; write false if that is meant")
    return atari_spec(env_id, kwargs) if env_id in atari_ids() else gym_spec(env_id, kwargs)


def environment_for(
    trained_in: EnvSpec, name: str | None, kwargs: Mapping[str, Any], sticky: bool, what: str = "the policy"
) -> EnvSpec:
    """Where a policy will play: its own environment unless `name` is another, with `kwargs` changed."""
    name = name or trained_in.id
    if _full_id(name) == trained_in.id:
        kwargs = {**trained_in.kwargs, **kwargs}
    if sticky:
        if name not in atari_ids():
            raise PeerPLError(f"sticky actions are an Atari setting, and {name} is not an Atari game")
        kwargs = {**kwargs, "repeat_action_probability": STICKY}
    spec = resolve(name, kwargs)
    trained_in.check_fits(spec, what)
    return spec


def common_environment(name: str | None, kwargs: Mapping[str, Any], carried: Sequence[EnvSpec]) -> EnvSpec:
    """The environment called `name`, or else the first `carried` by --init and --demos. All must fit."""
    if not carried:
        if name is None:
            raise PeerPLError("give --env, or --demos or --init to take the environment from")
        return resolve(name, kwargs)
    env = environment_for(carried[0], name, kwargs, sticky=False, what="--init or --demos")
    for other in carried[1:]:
        other.check_fits(env, "--demos")
    return env


def make_simulator(spec: EnvSpec, *, render: bool = False) -> Simulator:
    return AtariSimulator(spec.atari, render=render) if spec.atari else GymSimulator(spec, render=render)
