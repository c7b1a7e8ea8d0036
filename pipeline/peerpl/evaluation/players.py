"""From the policy file that a user names to an actor and the environment that it will play in."""

from pathlib import Path
from typing import NamedTuple

from peerpl.config.play import PlaySettings
from peerpl.envs.registry import environment_for, resolve, with_sticky
from peerpl.envs.spaces import DictSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Mode
from peerpl.policies.sb3_zip import SB3Model
from peerpl.policies.vecnormalize import NONE, find_vecnormalize, read_vecnormalize
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import is_sb3_model
from peerpl.runtime.inputs import sha256, unchanged
from peerpl.runtime.settings import Runtime


class Player(NamedTuple):
    """`files` has the SHA-256 of all that was read: the policy, and then any normalisation."""

    actor: Actor
    env: EnvSpec
    files: dict[Path, str]

    @property
    def name(self) -> str:
        return next(iter(self.files)).name

    @property
    def sha256(self) -> str:
        return next(iter(self.files.values()))

    def mode(self, asked: str | None) -> Mode:
        return "greedy" if asked == "greedy" else "sampled" if asked == "sampled" else self.actor.mode


def load_player(policy: Path, config: PlaySettings, vecnormalize: StrPath | None, runtime: Runtime) -> Player:
    """The user's own environment modules must have been imported."""
    with unchanged([policy]):
        return _load(policy, config, vecnormalize, runtime)


def load_rival(policy: Path, env: EnvSpec, vecnormalize: StrPath | None, runtime: Runtime) -> Player:
    """A policy that is to play in `env`, whatever the environment and the arguments that it was made with."""
    with unchanged([policy]):
        return _load(policy, env, vecnormalize, runtime)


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
    policy: Path, where: PlaySettings | EnvSpec, vecnormalize: StrPath | None, runtime: Runtime
) -> Player:
    if not is_sb3_model(policy):
        actor = Actor.of(load_checkpoint(policy))
        if vecnormalize is not None:
            raise PeerPLError(f"--vecnormalize is for stable-baselines3 models, and {policy} is a checkpoint")
        return Player(actor, _placed(actor.env, where, policy), {policy: sha256(policy)})
    model = SB3Model.read(policy)
    if model.exported:
        trained_in = model.exported.env
        env = _placed(trained_in, where, policy)
    elif isinstance(where, EnvSpec):
        trained_in = env = resolve(where.name, where.kwargs, where.wrappers)
    elif where.env:
        trained_in = env = resolve(where.env, with_sticky(where.env, where.env_kwargs, where.sticky))
    else:
        raise PeerPLError(
            f"{policy} is a stable-baselines3 model, which does not name its environment; add --env"
        )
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
