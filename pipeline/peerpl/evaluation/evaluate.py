"""The `evaluate` stage."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from peerpl.config.evaluate import EvaluateConfig
from peerpl.envs.user_modules import import_modules
from peerpl.evaluation.players import Player, load_player
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scores import Scores
from peerpl.evaluation.scoring import rules_of, scores_of
from peerpl.evaluation.video import check_video, write_video
from peerpl.policies.networks import Network
from peerpl.runtime.calls import Call
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.outputs import claim
from peerpl.runtime.progress import Progress
from peerpl.runtime.settings import Runtime


def _play(players: Sequence[Player], config: EvaluateConfig, runtime: Runtime) -> list[Scores]:
    """Several must be able to play in lock step."""
    env, actors, done = players[0].env, [player.actor for player in players], itertools.count(1)
    config, is_random = config.resolved(env), actors[0].head.is_random
    total = (2 if is_random else 1) * len(actors) * config.episodes
    with (
        computing(runtime, env) as (device, threads),
        closing(Simulators(env, threads, for_selection=config.for_selection)) as simulators,
        Progress("evaluate", total, "episodes", quiet=runtime.quiet) as progress,
    ):
        for actor in actors:
            actor.to(device)
        greedy = sampled = scores_of(
            simulators, actors, config, "greedy", lambda: progress.update(next(done))
        )
        if is_random:
            sampled = scores_of(simulators, actors, config, "sampled", lambda: progress.update(next(done)))
    return [
        Scores(
            env=env.name,
            env_kwargs=env.kwargs,
            mode=player.actor.mode,
            sampled=own_sampled,
            greedy=own_greedy,
            config=config.model_dump(mode="json"),
            policy_sha256=next(iter(player.files.values())),
            training=player.actor.training,
        )
        for player, own_sampled, own_greedy in zip(players, sampled, greedy, strict=True)
    ]


def _film(player: Player, config: EvaluateConfig, video: Path, runtime: Runtime) -> None:
    rules = replace(rules_of(config.resolved(player.env), "greedy"), lanes=1)
    with (
        computing(runtime, player.env) as (device, threads),
        closing(Simulators(player.env, threads, render=True, for_selection=config.for_selection)) as studio,
    ):
        write_video(
            video, studio.film(player.actor.to(device), config.seed, rules), studio[0].frames_per_second
        )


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
        policy: a checkpoint, or a stable-baselines3 PPO, A2C or DQN zip.
        config: how many episodes to play, and where.
        out: where to write the scores as JSON.
        video: a .gif or .mp4 to film the first greedy episode to.
        vecnormalize: for a zip, its VecNormalize file or "none". By default, the one beside it.
        runtime: how to run.
    """
    runtime, config = runtime or Runtime(), config or EvaluateConfig()
    import_modules(runtime.modules())
    player = load_player(Path(policy), config, vecnormalize, runtime)
    if video is not None:
        check_video(Path(video))
    with claim([(out, "scores"), (video, "video")], player.files, force=runtime.force):
        if video is not None:
            _film(player, config, Path(video), runtime)
        (scores,) = _play([player], config, runtime)
        if out is not None:
            write_json(Path(out), scores.model_dump(mode="json"))
    return scores


def evaluate_together(calls: Sequence[Call[EvaluateConfig]], runtime: Runtime) -> list[None]:
    """For a study, which holds the outputs. MLPs that differ only in their weights play in lock step."""
    import_modules(runtime.modules())
    alike: dict[object, list[tuple[Call[EvaluateConfig], Player]]] = defaultdict(list)
    for call in calls:
        player = load_player(call.inputs["policy"], call.config, None, runtime)
        network, key = player.actor.network, str(call.out)
        if isinstance(network, Network) and network.architecture.is_stackable:
            key = repr((network.architecture, network.view_mask, network.env, player.env, call.config))
        alike[key].append((call, player))
    for group in alike.values():
        scored = _play([player for _, player in group], group[0][0].config, runtime)
        for (call, _), scores in zip(group, scored, strict=True):
            write_json(call.out, scores.model_dump(mode="json"))
    return [None] * len(calls)
