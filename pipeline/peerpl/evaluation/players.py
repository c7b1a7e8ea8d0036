"""From the policy file that a user names to an actor and the environment that it will play in."""

from pathlib import Path
from typing import NamedTuple

from peerpl.config.play import PlaySettings
from peerpl.config.runtime import Runtime
from peerpl.envs.registry import environment_for, resolve, with_sticky
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.actor import Actor
from peerpl.policies.sb3_zip import load_sb3
from peerpl.policies.vecnormalize import find_vecnormalize, read_vecnormalize
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import is_sb3_model
from peerpl.runtime.inputs import sha256, unchanged


class Player(NamedTuple):
    """`files` has the SHA-256 of all that was read: the policy, and then any normalisation."""

    actor: Actor
    env: EnvSpec
    files: dict[Path, str]


def load_player(policy: Path, config: PlaySettings, vecnormalize: StrPath | None, runtime: Runtime) -> Player:
    """The user's own environment modules must have been imported."""
    with unchanged([policy]):
        return _load(policy, config, vecnormalize, runtime)


def _load(policy: Path, config: PlaySettings, vecnormalize: StrPath | None, runtime: Runtime) -> Player:
    if not is_sb3_model(policy):
        actor = Actor.load(policy)
        if vecnormalize is not None:
            raise PeerPLError(f"--vecnormalize is for stable-baselines3 models, and {policy} is a checkpoint")
        return Player(
            actor,
            environment_for(actor.env, config.env, config.env_kwargs, config.sticky),
            {policy: sha256(policy)},
        )
    if config.env is None:
        raise PeerPLError(
            f"{policy} is a stable-baselines3 model, which does not name its environment; add --env"
        )
    env = resolve(config.env, with_sticky(config.env, config.env_kwargs, config.sticky))
    if (beside := find_vecnormalize(policy, vecnormalize)) is None:
        return Player(load_sb3(policy, env, None), env, {policy: sha256(policy)})
    with unchanged([beside]):
        normalisation = read_vecnormalize(beside, env.observation_space, trusted=runtime.trust_pickle)
        return Player(
            load_sb3(policy, env, normalisation), env, {file: sha256(file) for file in (policy, beside)}
        )
