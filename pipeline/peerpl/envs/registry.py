"""From an environment's name to its EnvSpec, and from an EnvSpec to a simulator."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import gymnasium
import numpy as np
from gymnasium.envs.registration import get_env_id

from peerpl.envs.atari import STICKY, AtariSimulator, atari_ids, atari_spec
from peerpl.envs.gym import GymSimulator, gym_spec, register_extra, with_masks_known
from peerpl.envs.random_mdp import register
from peerpl.envs.seeing import FieldReader, seen_as
from peerpl.envs.simulator import Simulator
from peerpl.envs.spaces import DictSpace, same_choices
from peerpl.envs.spec import EnvSpec, Wrapper
from peerpl.errors import NotInstalledError, PeerPLError, UnplayableError, did_you_mean


def full_id(name: str) -> str:
    """The id that `name` stands for. Without a version, that is the latest."""
    register()
    register_extra(name)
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
    raise NotInstalledError(
        f"unknown environment '{name}'{did_you_mean(name, [*gymnasium.registry, *atari_ids()])}. "
        "For your own, name the module that registers it with --import MODULE or PEERPL_IMPORT"
    )


def _full_id_if_known(name: str) -> str:
    try:
        return full_id(name)
    except PeerPLError:
        return name


def resolve(name: str, kwargs: Mapping[str, Any], wrappers: Sequence[Wrapper] = ()) -> EnvSpec:
    """Describe the environment called `name`."""
    env_id = full_id(name)
    return atari_spec(env_id, kwargs) if env_id in atari_ids() else gym_spec(env_id, kwargs, wrappers)


def with_sticky(name: str, kwargs: Mapping[str, Any], sticky: bool) -> Mapping[str, Any]:
    if sticky and name not in atari_ids():
        raise PeerPLError(f"sticky actions are an Atari setting, and {name} is not an Atari game")
    return {**kwargs, "repeat_action_probability": STICKY} if sticky else kwargs


def environment_for(
    trained_in: EnvSpec, name: str | None, kwargs: Mapping[str, Any], sticky: bool, what: str = "the policy"
) -> EnvSpec:
    """Where a policy will play: its own environment unless `name` is another, with `kwargs` changed."""
    name = name or trained_in.id
    if name is None:
        raise UnplayableError(f"{what} comes from data with no environment; name one with --env")
    if not trained_in.names.ordered:
        raise UnplayableError(
            f"the actions of {what} are words, and their numbers in {name} are not known; "
            "import the data again with --action-names, in the environment's order"
        )
    wrappers: Sequence[Wrapper] = ()
    if trained_in.id and full_id(name) == _full_id_if_known(trained_in.id):
        if trained_in.unplayable:
            raise UnplayableError(
                f"{what} cannot be played in {name}: {trained_in.unplayable}. "
                "Register the task as it was under an id of its own, and name that with --env"
            )
        kwargs, wrappers = {**trained_in.kwargs, **kwargs}, trained_in.wrappers
    spec = resolve(name, with_sticky(name, kwargs, sticky), wrappers)
    try:
        if trained_in.fields:
            FieldReader(trained_in, spec.observation_space)
            seen = {name: getattr(trained_in, name) for name in ("observation_space", "fields", "task")}
            spec = spec.model_copy(update=seen)
        elif isinstance(spec.observation_space, DictSpace):
            spec = spec.model_copy(update={"observation_space": seen_as(trained_in, spec.observation_space)})
    except PeerPLError as error:
        raise PeerPLError(f"{what} does not fit {spec.name}: {error}") from None
    trained_in.check_fits(spec, what)
    names = trained_in.names
    if names.choices and trained_in.action_space != spec.action_space:  # the data showed only some
        names = names.model_copy(update={"choices": ()})
    is_same = same_choices(trained_in.action_space, spec.action_space)
    return spec.model_copy(
        update={"names": names, "action_fields": trained_in.action_fields if is_same else ()}
    )


def common_environment(
    name: str | None, kwargs: Mapping[str, Any], carried: Sequence[EnvSpec], what: str = "--init or --demos"
) -> EnvSpec:
    """To learn in: the environment called `name`, or else the first `carried` by the files. All must fit."""
    if not carried:
        if name is None:
            raise PeerPLError("give --env, or --demos or --init to take the environment from")
        return with_masks_known(resolve(name, kwargs))
    env = environment_for(carried[0], name, kwargs, sticky=False, what=what)
    for other in carried[1:]:
        other.check_fits(env, "--demos")
    for one in carried:
        ours, theirs = one.action_space, env.action_space
        if one.inferred and not (
            same_choices(ours, theirs) and np.array_equal(ours.limits(), theirs.limits())
        ):
            raise PeerPLError(
                f"the data showed only the actions {one.action_space}, and {env.name} has "
                f"{env.action_space}; import it again with --env"
            )
    return with_masks_known(env)


def make_simulator(spec: EnvSpec, *, render: bool = False, for_selection: bool = False) -> Simulator:
    """Other seeds are not enough to keep selection apart in a game with few starts, so it gets its own."""
    if spec.atari is None:
        return GymSimulator(spec, render=render)
    return AtariSimulator(spec.atari, render=render, late_starts=for_selection and spec.has_few_starts)
