"""What a PeerRL run starts from: its environment, reward levels, demonstrations and initial policy."""

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from peerpl.config.rl import ACTOR_CRITIC, RLConfig
from peerpl.demos.store import Store, open_store
from peerpl.demos.summary import DemosSummary
from peerpl.demos.transitions import Transitions, sample_transitions
from peerpl.envs.finite import FiniteMDP, finite_mdp
from peerpl.envs.registry import common_environment
from peerpl.envs.spaces import BoxSpace, DiscreteSpace, is_mixed
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.offline.predicting import actions_at
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import Standardisation
from peerpl.policies.init import Init
from peerpl.rewards.channel import needs_levels
from peerpl.rewards.levels import Levels
from peerpl.rewards.peer_pool import CAPACITY
from peerpl.runtime.progress import warn
from peerpl.runtime.settings import Runtime

# CartPole only ever pays +1; the -1 is what the paper's noise turns it into.
_CLASSIC_LEVELS = {"CartPole": (-1, 1), "Acrobot": (-1, 0), "MountainCar": (-1, 0)}
_MOST_INFERRED_LEVELS, _MOST_LOGGED = 16, 500_000


@dataclass(frozen=True, eq=False)
class Problem:
    """All that the members of a population share. `levels` is None where no member needs them."""

    env: EnvSpec
    levels: Levels | None
    mdp: FiniteMDP | None
    demos: DemosSummary | None
    transitions: Transitions | None
    init: Init | None
    standardisation: Standardisation | None


def load_problem(
    configs: list[RLConfig], runtime: Runtime, demos: Path | None = None, init: Path | None = None
) -> tuple[Problem, list[RLConfig]]:
    """The problem, and the configs with their defaults. They must have the same `population`."""
    sources: list[EnvSpec] = []
    start = summary = transitions = scaling = None
    if init is not None:
        start = Init.read(init)
        sources, scaling = [start.env], start.architecture.standardisation
    with nullcontext() if demos is None else open_store(demos, runtime) as store:
        is_paid = store is not None and store.summary.mean_return is not None
        if store and not is_paid:
            if start is None:
                raise PeerPLError(f"{demos} has no rewards, which train-rl needs")
            warn(f"{demos} has no rewards, so the run learns only from --init and its own play")
        env = common_environment(
            configs[0].env, configs[0].env_kwargs, sources + ([store.env] if store else [])
        )
        practises = configs[0].algo_for(env, has_init=start is not None) == ACTOR_CRITIC
        if not (practises and isinstance(env.action_space, BoxSpace) and not is_mixed(env.action_space)):
            env.require_discrete()
        if start and not practises:
            start.check_can_go_on(configs[0].hidden)
        if store and is_paid:
            summary, most = store.summary, _MOST_LOGGED if practises else configs[0].buffer_size or CAPACITY
            transitions = sample_transitions(
                store, np.arange(summary.steps), most, observed=not env.has_images
            )
            if practises and not env.has_images:
                transitions, scaling = _relabelled(transitions, store, start), scaling or _scaling_of(store)
    if env.atari and transitions:
        transitions = transitions._replace(rewards=np.sign(transitions.rewards))
    configs = [config.replace(env=env.id, env_kwargs=env.kwargs) for config in configs]
    configs = [config.for_task(env, has_init=start is not None) for config in configs]
    mdp = finite_mdp(env)
    levels = _levels(configs[0], env, mdp, transitions) if any(map(needs_levels, configs)) else None
    problem = Problem(env, levels, mdp, summary, transitions, start, scaling)
    for config in configs:
        _check(config, problem)
    for doubt in dict.fromkeys(doubt for config in configs for doubt in _doubts(config, problem)):
        warn(doubt)
    return problem, configs


def _relabelled(transitions: Transitions, store: Store, start: Init | None) -> Transitions:
    """With the actions of the policy that a run starts from as the labels."""
    if start is None:
        return transitions
    actions = actions_at(Actor.of(Checkpoint(start.header, start.network)), store, transitions.steps)
    return transitions._replace(labels=actions - getattr(store.env.action_space, "start", 0))


def _scaling_of(store: Store) -> Standardisation | None:
    scale, dtype = store.scale, store.env.observation_space.dtype
    return scale and Standardisation.of(scale.mean, scale.std, dtype, fences=scale.fences)


def _levels(config: RLConfig, env: EnvSpec, mdp: FiniteMDP | None, transitions: Transitions | None) -> Levels:
    known = config.levels or ((-1, 0, 1) if env.atari else _CLASSIC_LEVELS.get(env.name.rpartition("-")[0]))
    if known is None and mdp and len(mdp.possible_rewards) > 1:
        known = tuple(mdp.possible_rewards)
    if known is not None:
        return Levels.of(known, config.bins)
    seen = [] if transitions is None else np.unique(transitions.rewards).tolist()
    if not any(seen) or (len(seen) > _MOST_INFERRED_LEVELS and not config.bins):
        raise PeerPLError(
            f"the reward levels of {env.id} are not known: list them, as in --levels -1,1, "
            "or round continuous rewards with --levels LOW,HIGH --bins N"
        )
    if len(seen) == 1:  # as for CartPole, noise then flips the sign
        seen = [-abs(seen[0]), abs(seen[0])]
    levels = Levels.of(seen, config.bins)
    rounded = ", and other rewards are rounded to them" if levels.rounding else ""
    warn(
        f"going by --demos, there are {len(levels)} reward levels, from {seen[0]:g} to {seen[-1]:g}{rounded}"
    )
    return levels


def _check(config: RLConfig, problem: Problem) -> None:
    algo, env = config.algo, problem.env
    recurs = not env.has_images and isinstance(env.action_space, DiscreteSpace)
    if algo in ("q-learning", "phased-vi") and not isinstance(env.observation_space, DiscreteSpace):
        raise PeerPLError(f"{algo} needs Discrete observations, and {env.id} has {env.observation_space}")
    if env.has_images and algo != "ppo":
        raise PeerPLError(f"{algo} needs vector observations, and {env.id} has images; use --algo ppo")
    if problem.init and algo not in ("reinforce", "ppo", ACTOR_CRITIC):
        raise PeerPLError(f"--init starts a policy learner, such as {ACTOR_CRITIC}, and {algo} learns values")
    if config.learning_starts and config.learning_starts > config.steps:
        raise PeerPLError("learning_starts is past the last step, so nothing would be learnt; raise --steps")
    if config.reward == "surrogate" and config.estimate_noise and not recurs:
        raise PeerPLError("estimate_noise needs states that recur, and choices for actions; give the noise")
    if config.reward == "surrogate" and not config.estimate_noise and not config.states_noise:
        raise PeerPLError("the surrogate reward needs the noise, as in --noise 0.2, or --estimate-noise")
    if problem.levels and config.reward != "true":
        config.confusion(len(problem.levels))


def _doubts(config: RLConfig, problem: Problem) -> Iterator[str]:
    """What is allowed, as a grid may need it, but may not be what the user meant."""
    has_pool = config.algo in ("q-learning", "ppo") and config.reward == "peer"
    if problem.demos and not has_pool and config.buffer_size is None and config.algo != ACTOR_CRITIC:
        yield f"{config.algo} with the {config.reward} reward has no memory or peer pool for --demos to fill"
    if config.estimate_noise and config.reward != "surrogate":
        yield f"estimate_noise is for the surrogate reward, and does nothing for the {config.reward} one"
    if config.reward in ("noisy", "peer") and config.has_noise and problem.mdp and problem.mdp.terminal.any():
        yield (
            f"episodes of {problem.env.id} can end, so the {config.reward} reward changes what ending "
            "is worth, and may change the best policy; the surrogate reward does not"
        )
