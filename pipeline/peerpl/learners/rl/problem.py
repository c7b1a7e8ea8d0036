"""What a PeerRL run starts from: its environment, reward levels, demonstrations and initial policy."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from peerpl.config.rl import RLConfig
from peerpl.demos.reader import DemosReader
from peerpl.demos.summary import DemosSummary
from peerpl.demos.transitions import Transitions, last_transitions
from peerpl.envs.finite import FiniteMDP, finite_mdp
from peerpl.envs.registry import environment_for, resolve
from peerpl.envs.spec import DiscreteSpace, EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Architecture
from peerpl.policies.networks import Network
from peerpl.rewards.channel import needs_levels
from peerpl.rewards.levels import Levels
from peerpl.rewards.peer_pool import CAPACITY
from peerpl.runtime.files import sha256
from peerpl.runtime.progress import warn

# CartPole only ever pays +1; the -1 is what the paper's noise turns it into.
_CLASSIC_LEVELS = {"CartPole": (-1, 1), "Acrobot": (-1, 0), "MountainCar": (-1, 0)}
_MOST_INFERRED_LEVELS = 16


@dataclass(frozen=True, eq=False)
class Init:
    architecture: Architecture
    network: Network
    sha256: str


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
    configs: list[RLConfig], demos: Path | None, init: Path | None
) -> tuple[Problem, list[RLConfig]]:
    """The problem, and the configs with their defaults. They must have the same `population`."""
    sources: list[EnvSpec] = []
    start = summary = transitions = None
    if init is not None:
        header, network = load_checkpoint(init)
        if header.architecture.exploration is not None:
            raise PeerPLError(f"{init} holds action values; --init takes an expert or a PeerBC policy")
        start = Init(header.architecture, network, sha256(init))
        sources.append(header.env)
    if demos is not None:
        with DemosReader(demos) as reader:
            summary = reader.summary()
            transitions = last_transitions(reader, most := configs[0].buffer_size or CAPACITY)
            sources.append(reader.env)
        if summary.steps > most:
            warn(f"only the last {most:,} of the {summary.steps:,} steps in {demos} are used")

    env = _environment(configs[0], sources)
    if env.atari and transitions:
        transitions = transitions._replace(rewards=np.sign(transitions.rewards))
    configs = [config.for_task(images=env.has_images, has_init=start is not None) for config in configs]
    mdp = finite_mdp(env)
    levels = _levels(configs[0], env, mdp, transitions) if any(map(needs_levels, configs)) else None
    problem = Problem(env, levels, mdp, summary, transitions, start)
    for config in configs:
        _check(config, problem)
    return problem, configs


def _environment(config: RLConfig, sources: list[EnvSpec]) -> EnvSpec:
    if not sources:
        if config.env is None:
            raise PeerPLError("give --env, or --demos or --init to take the environment from")
        return resolve(config.env, config.env_kwargs)
    env = environment_for(sources[0], config.env, config.env_kwargs, sticky=False, what="--init or --demos")
    for source in sources[1:]:
        source.check_fits(env, "--demos")
    return env


def _levels(config: RLConfig, env: EnvSpec, mdp: FiniteMDP | None, transitions: Transitions | None) -> Levels:
    known = config.levels or ((-1, 0, 1) if env.atari else _CLASSIC_LEVELS.get(env.id.rpartition("-")[0]))
    if known is None and mdp and len(mdp.possible_rewards) > 1:
        known = tuple(mdp.possible_rewards)
    if known is not None:
        return Levels.of(known, config.bins)
    if transitions is None:
        raise PeerPLError(
            f"the reward levels of {env.id} are not known: list them, as in --levels -1,1, "
            "or round continuous rewards with --levels LOW,HIGH --bins N"
        )
    seen = np.unique(transitions.rewards)
    if len(seen) == 1:  # as for CartPole, noise then flips the sign
        seen = np.array([-1, 1]) * (abs(seen[0]) or 1.0)
    bins = config.bins or (_MOST_INFERRED_LEVELS if len(seen) > _MOST_INFERRED_LEVELS else None)
    levels = Levels(Levels.of(seen.tolist(), bins).values, rounding=True)
    warn(f"rewards are rounded to the demonstrations' {len(levels)} levels, from {seen[0]:g} to {seen[-1]:g}")
    return levels


def _check(config: RLConfig, problem: Problem) -> None:
    algo, env = config.algo, problem.env
    if algo in ("q-learning", "phased-vi") and not isinstance(env.observation_space, DiscreteSpace):
        raise PeerPLError(f"{algo} needs Discrete observations, and {env.id} has {env.observation_space}")
    if env.has_images and algo != "ppo":
        raise PeerPLError(f"{algo} needs vector observations, and {env.id} has images; use --algo ppo")
    if problem.init and algo not in ("reinforce", "ppo"):
        raise PeerPLError(f"--init starts a policy learner, reinforce or ppo, and {algo} learns values")
    if problem.init and config.hidden not in (None, problem.init.architecture.hidden):
        raise PeerPLError(
            f"hidden cannot differ from that of --init, {list(problem.init.architecture.hidden)}"
        )
    if config.reward == "surrogate" and config.estimate_noise and env.has_images:
        raise PeerPLError("estimate_noise needs states that recur, and images do not; give the noise")
    if (
        config.reward == "surrogate"
        and not config.estimate_noise
        and not config.has_noise
        and config.noise is None
    ):
        raise PeerPLError("the surrogate reward needs the noise, as in --noise 0.2, or --estimate-noise")
    if problem.levels and needs_levels(config):
        config.confusion(len(problem.levels))
    if problem.demos and algo in ("phased-vi", "reinforce"):
        warn(f"{algo} has no replay memory or peer pool, so --demos gives it only the environment")
