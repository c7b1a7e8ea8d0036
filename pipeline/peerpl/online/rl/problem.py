"""What a PeerRL run starts from: its environment, reward levels, demonstrations and initial policy."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from peerpl.config.rl import RLConfig
from peerpl.demos.store import open_store
from peerpl.demos.summary import DemosSummary
from peerpl.demos.transitions import Transitions, sample_transitions
from peerpl.envs.finite import FiniteMDP, finite_mdp
from peerpl.envs.registry import common_environment
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.init import Init
from peerpl.rewards.channel import needs_levels
from peerpl.rewards.levels import Levels
from peerpl.rewards.peer_pool import CAPACITY
from peerpl.runtime.progress import warn
from peerpl.runtime.settings import Runtime

# CartPole only ever pays +1; the -1 is what the paper's noise turns it into.
_CLASSIC_LEVELS = {"CartPole": (-1, 1), "Acrobot": (-1, 0), "MountainCar": (-1, 0)}
_MOST_INFERRED_LEVELS = 16


@dataclass(frozen=True, eq=False)
class Problem:
    """All that the members of a population share. `levels` is None where no member needs them."""

    env: EnvSpec
    levels: Levels | None
    mdp: FiniteMDP | None
    demos: DemosSummary | None
    transitions: Transitions | None
    init: Init | None


def load_problem(
    configs: list[RLConfig], runtime: Runtime, demos: Path | None = None, init: Path | None = None
) -> tuple[Problem, list[RLConfig]]:
    """The problem, and the configs with their defaults. They must have the same `population`."""
    sources: list[EnvSpec] = []
    start = summary = transitions = None
    if init is not None:
        start = Init.load(init, configs[0].hidden)
        sources.append(start.env)
    if demos is not None:
        with open_store(demos, runtime) as store:
            summary = store.summary
            if summary.mean_return is None:
                raise PeerPLError(f"{demos} has no rewards, which train-rl needs")
            most = configs[0].buffer_size or CAPACITY
            transitions = sample_transitions(
                store, np.arange(summary.steps), most, observed=not store.env.has_images
            )
            sources.append(store.env)

    env = common_environment(configs[0].env, configs[0].env_kwargs, sources)
    env.require_discrete()
    if env.atari and transitions:
        transitions = transitions._replace(rewards=np.sign(transitions.rewards))
    configs = [config.replace(env=env.id, env_kwargs=env.kwargs) for config in configs]
    configs = [config.for_task(env, has_init=start is not None) for config in configs]
    mdp = finite_mdp(env)
    levels = _levels(configs[0], env, mdp, transitions) if any(map(needs_levels, configs)) else None
    problem = Problem(env, levels, mdp, summary, transitions, start)
    for config in configs:
        _check(config, problem)
    for doubt in dict.fromkeys(doubt for config in configs for doubt in _doubts(config, problem)):
        warn(doubt)
    return problem, configs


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
    if algo in ("q-learning", "phased-vi") and not isinstance(env.observation_space, DiscreteSpace):
        raise PeerPLError(f"{algo} needs Discrete observations, and {env.id} has {env.observation_space}")
    if env.has_images and algo != "ppo":
        raise PeerPLError(f"{algo} needs vector observations, and {env.id} has images; use --algo ppo")
    if problem.init and algo not in ("reinforce", "ppo"):
        raise PeerPLError(f"--init starts a policy learner, reinforce or ppo, and {algo} learns values")
    if config.learning_starts and config.learning_starts > config.steps:
        raise PeerPLError("learning_starts is past the last step, so nothing would be learnt; raise --steps")
    if config.reward == "surrogate" and config.estimate_noise and env.has_images:
        raise PeerPLError("estimate_noise needs states that recur, and images do not; give the noise")
    if config.reward == "surrogate" and not config.estimate_noise and not config.states_noise:
        raise PeerPLError("the surrogate reward needs the noise, as in --noise 0.2, or --estimate-noise")
    if problem.levels and config.reward != "true":
        config.confusion(len(problem.levels))


def _doubts(config: RLConfig, problem: Problem) -> Iterator[str]:
    """What is allowed, as a grid may need it, but may not be what the user meant."""
    has_pool = config.algo in ("q-learning", "ppo") and config.reward == "peer"
    if problem.demos and not has_pool and config.buffer_size is None:
        yield f"{config.algo} with the {config.reward} reward has no memory or peer pool for --demos to fill"
    if config.estimate_noise and config.reward != "surrogate":
        yield f"estimate_noise is for the surrogate reward, and does nothing for the {config.reward} one"
    if config.reward in ("noisy", "peer") and config.has_noise and problem.mdp and problem.mdp.terminal.any():
        yield (
            f"episodes of {problem.env.id} can end, so the {config.reward} reward changes what ending "
            "is worth, and may change the best policy; the surrogate reward does not"
        )
