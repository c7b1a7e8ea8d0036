"""The `evaluate` stage."""

import math
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import numpy as np

from peerpl.config.evaluate import EvaluateConfig
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.evaluation.players import load_player
from peerpl.evaluation.rollouts import Arena, Rollout, Rules, lanes_for
from peerpl.evaluation.scores import MODES, ModeScores, Scores
from peerpl.evaluation.statistics import interval
from peerpl.evaluation.video import check_video, write_video
from peerpl.policies.actor import Actor
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.outputs import claim
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream
from peerpl.runtime.settings import Runtime


def evaluate(
    policy: StrPath,
    config: EvaluateConfig | None = None,
    *,
    out: StrPath | None = None,
    video: StrPath | None = None,
    vecnormalize: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Scores:
    """Score a policy with sampled and with greedy actions.

    Args:
        policy: a checkpoint, or a stable-baselines3 PPO or A2C zip.
        config: how many episodes to play, and where.
        out: where to write the scores as JSON.
        video: a .gif or .mp4 to film the first greedy episode to.
        vecnormalize: for a zip, its VecNormalize file or "none". By default, the one beside it.
        runtime: how to run.
    """
    runtime, config = runtime or Runtime(), config or EvaluateConfig()
    import_modules(runtime.modules())
    actor, env, inputs = load_player(Path(policy), config, vecnormalize, runtime)
    config = config.resolved(images=env.has_images)
    if video is not None:
        check_video(Path(video))

    modes: dict[str, ModeScores] = {}
    with (
        claim([(out, "scores"), (video, "video")], inputs, force=runtime.force),
        computing(runtime, images=env.has_images) as (device, threads),
    ):
        actor.network.to(device)
        if video is not None:
            with closing(
                Arena(actor, env, lanes=1, threads=threads, render=True, for_selection=config.for_selection)
            ) as studio:
                write_video(Path(video), studio.film(_rules(config, "greedy")), studio.frames_per_second)
        with (
            arena_for(actor, env, config, threads) as arena,
            Progress("evaluate", len(MODES) * config.episodes, "episodes", quiet=runtime.quiet) as progress,
        ):
            for mode in MODES:
                modes[mode] = score(
                    arena, config, mode, lambda n: progress.update(len(modes) * config.episodes + n)
                )

        scores = Scores(
            env=env.name,
            env_kwargs=env.kwargs,
            mode=actor.mode,
            sampled=modes["sampled"],
            greedy=modes["greedy"],
            config=config.model_dump(mode="json"),
            policy_sha256=inputs[Path(policy)],
            training=given(actor.training),
        )
        if out is not None:
            write_json(Path(out), scores.model_dump(mode="json"))
    return scores


def arena_for(actor: Actor, env: EnvSpec, config: EvaluateConfig, threads: int) -> closing[Arena]:
    lanes = lanes_for(config.episodes, config.value("num_envs", images=env.has_images))
    return closing(Arena(actor, env, lanes=lanes, threads=threads, for_selection=config.for_selection))


def _rules(config: EvaluateConfig, mode: str) -> Rules:
    stream = Stream.SELECT if config.for_selection else Stream.EVALUATE
    return Rules(seed=config.seed, stream=stream, greedy=mode == "greedy", max_steps=config.max_steps)


def score(
    arena: Arena,
    config: EvaluateConfig,
    mode: str,
    on_episode: Callable[[int], None] = lambda _: None,
) -> ModeScores:
    """Play the episodes of one action mode."""
    outcomes = []
    for rollout in arena.play(range(config.episodes), _rules(config, mode)):
        outcomes.append(Outcome.of(rollout))
        on_episode(len(outcomes))
    return _summarise(sorted(outcomes), repeats=mode == "greedy" and arena.env.has_few_starts)


class Outcome(NamedTuple):
    """What is kept of an episode. The entropy and top probability are sums over its steps."""

    number: int
    total: float
    length: int
    capped: bool
    digest: bytes
    entropy: float
    top_probability: float

    @classmethod
    def of(cls, rollout: Rollout) -> "Outcome":
        return cls(
            rollout.index,
            math.fsum(rollout.rewards),
            len(rollout.rewards),
            rollout.ending == "truncated",
            rollout.digest.digest(),
            rollout.entropy,
            rollout.top_probability,
        )


def _summarise(outcomes: list[Outcome], *, repeats: bool) -> ModeScores:
    """With `repeats`, a replay of one episode is no new evidence, and does not narrow the interval."""
    returns = [outcome.total for outcome in outcomes]
    lengths = [outcome.length for outcome in outcomes]
    distinct = {outcome.digest: outcome.total for outcome in outcomes}
    mean = float(np.mean(returns))
    top_probability = sum(outcome.top_probability for outcome in outcomes) / sum(lengths)
    return ModeScores(
        mean=mean,
        ci95=interval(list(distinct.values()) if repeats else returns, centre=mean),
        returns=returns,
        lengths=lengths,
        capped=sum(outcome.capped for outcome in outcomes),
        distinct=len(distinct),
        entropy=sum(outcome.entropy for outcome in outcomes) / sum(lengths),
        top_probability=None if math.isnan(top_probability) else top_probability,
    )
