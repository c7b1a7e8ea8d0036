"""From the policy that a user names to an actor and the environment that it will play in."""

from pathlib import Path
from typing import NamedTuple

import torch

from peerpl.config.play import PlaySettings
from peerpl.envs.actions import ActionCoding
from peerpl.envs.registry import environment_for, resolve, with_sticky
from peerpl.envs.spaces import DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import Controller, PolicySource, names_controller
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Mode
from peerpl.policies.sb3.archive import SB3Model
from peerpl.policies.sb3.vecnormalize import NONE, find_vecnormalize, read_vecnormalize
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import is_sb3_model
from peerpl.runtime.inputs import sha256, unchanged
from peerpl.runtime.settings import Runtime


class Player(NamedTuple):
    """`files` has the SHA-256 of all that was read: the policy, and then any normalisation."""

    actor: Actor | Controller
    env: EnvSpec
    files: dict[Path, str]

    @property
    def name(self) -> str:
        return self.actor.name if isinstance(self.actor, Controller) else next(iter(self.files)).name

    @property
    def digests(self) -> list[str]:
        return [self.actor.digest] if isinstance(self.actor, Controller) else list(self.files.values())

    @property
    def coding(self) -> ActionCoding | None:
        return self.actor.coding if isinstance(self.actor, Controller) else self.actor.head.coding

    @property
    def is_random(self) -> bool:
        """Whether its two modes differ."""
        return isinstance(self.actor, Actor) and self.actor.head.is_random

    def mode(self, asked: str | None) -> Mode:
        return "greedy" if asked == "greedy" else "sampled" if asked == "sampled" else self.actor.mode

    def on(self, device: torch.device) -> Actor | Controller:
        return self.actor if isinstance(self.actor, Controller) else self.actor.to(device)


def load_player(
    policy: PolicySource,
    where: PlaySettings | EnvSpec,
    vecnormalize: StrPath | None,
    runtime: Runtime,
    *,
    is_played: bool = True,
) -> Player:
    """The user's own environment modules must have been imported.

    Given an EnvSpec, it plays there, whatever the environment and the arguments that it was made with.
    Unless it `is_played`, that is a file's, and no environment is built.
    """
    if callable(policy) or names_controller(policy):
        if vecnormalize is not None:
            raise PeerPLError("--vecnormalize is for stable-baselines3 models, not for a controller")
        env = where if isinstance(where, EnvSpec) else _named(where, f"{policy} is a controller")
        return Player(Controller(policy, env), env, {})
    with unchanged([Path(policy)]):
        return _load(Path(policy), where, vecnormalize, runtime, is_played)


def _named(where: PlaySettings, what: str) -> EnvSpec:
    if not where.env:
        raise PeerPLError(f"{what}, which does not name its environment; add --env")
    return resolve(where.env, with_sticky(where.env, where.env_kwargs, where.sticky))


def _placed(trained_in: EnvSpec, where: PlaySettings | EnvSpec, policy: Path) -> EnvSpec:
    if isinstance(where, PlaySettings):
        return environment_for(trained_in, where.env, where.env_kwargs, where.sticky)
    if trained_in.wrappers != where.wrappers:
        raise PeerPLError(f"{policy} was made for other wrappers than those that {where.name} has here")
    is_keyed = isinstance(where.observation_space, DictSpace)  # and so matched by name
    for kind in ("actions", "choices", *([] if is_keyed else ["observations"])):
        ours, theirs = getattr(trained_in.names, kind), getattr(where.names, kind)
        if ours != theirs and sorted(ours) == sorted(theirs) and trained_in.names.ordered:
            raise PeerPLError(f"{policy} has the same {kind} as the other policy, but in another order")
    moved = trained_in.model_copy(update={"id": where.id, "kwargs": where.kwargs, "unplayable": None})
    return environment_for(moved, None, {}, False, str(policy))


def _load(
    policy: Path,
    where: PlaySettings | EnvSpec,
    vecnormalize: StrPath | None,
    runtime: Runtime,
    is_played: bool,
) -> Player:
    def placed(trained_in: EnvSpec) -> EnvSpec:
        return _placed(trained_in, where, policy) if is_played else trained_in

    if not is_sb3_model(policy):
        actor = Actor.of(load_checkpoint(policy))
        if vecnormalize is not None:
            raise PeerPLError(f"--vecnormalize is for stable-baselines3 models, and {policy} is a checkpoint")
        return Player(actor, placed(actor.env), {policy: sha256(policy)})
    model = SB3Model.read(policy)
    if model.exported:
        trained_in = model.exported.env
        env = placed(trained_in)
    elif isinstance(where, EnvSpec):
        trained_in = env = resolve(where.name, where.kwargs, where.wrappers) if is_played else where
    else:
        trained_in = env = _named(where, f"{policy} is a stable-baselines3 model")
    if (statistics := _statistics_of(model, vecnormalize)) is None:
        return Player(model.actor(trained_in, None), env, {policy: sha256(policy)})
    with unchanged([statistics]):
        normalisation = read_vecnormalize(statistics, env.observation_space, trusted=runtime.trust_pickle)
        files = {file: sha256(file) for file in (policy, statistics)}
        return Player(model.actor(trained_in, normalisation), env, files)


def _statistics_of(model: SB3Model, named: StrPath | None) -> Path | None:
    """Its VecNormalize file. One that lies beside our own export is another model's."""
    found = None if model.exported and named is None else find_vecnormalize(model.path, named)
    if found is None and named is None and model.may_be_normalised:
        doubt = "is a DQN model, which does not say whether it " if model.is_dqn else ""
        raise PeerPLError(
            f"{model.path} {doubt}was trained under VecNormalize; name the statistics with "
            f"--vecnormalize FILE, or give --vecnormalize {NONE} if its observations were not normalised"
        )
    return found
