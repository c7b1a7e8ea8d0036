"""The `evaluate` stage."""

import itertools
from collections import defaultdict
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path

from peerpl.config.evaluate import EvaluateConfig, deciding_episodes
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.against import Entry, set_against
from peerpl.evaluation.controllers import PolicySource, names_controller
from peerpl.evaluation.players import Player, load_player
from peerpl.evaluation.rollouts import Simulators, lanes_of_each
from peerpl.evaluation.scores import MODES, Against, Scores
from peerpl.evaluation.scoring import Played, never_seen, play, rules_of, scores_of
from peerpl.evaluation.video import check_video, write_video
from peerpl.policies.actor import Actor
from peerpl.policies.header import Mode
from peerpl.policies.networks import Network
from peerpl.runtime.calls import Call
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_json
from peerpl.runtime.outputs import claim
from peerpl.runtime.progress import Progress
from peerpl.runtime.settings import Runtime


def _play(
    players: Sequence[Player],
    modes: Sequence[Mode],
    config: EvaluateConfig,
    runtime: Runtime,
    *,
    traced: bool = False,
) -> list[dict[Mode, Played]]:
    """Several must be able to play in lock step. One that never samples plays once for both modes."""
    env, done = players[0].env, itertools.count(1)
    acts: dict[Mode, Mode] = {mode: mode if players[0].is_random else "greedy" for mode in modes}
    distinct = sorted(set(acts.values()))
    config = config.resolved(env)
    total = len(distinct) * len(players) * config.episodes
    lanes = len(players) * lanes_of_each([one.actor for one in players], rules_of(config, distinct[0]))
    with (
        computing(runtime, env) as (device, threads),
        closing(Simulators(env, threads, for_selection=config.for_selection)) as simulators,
        Progress("evaluate", total, "episodes", lanes=lanes, quiet=runtime.quiet) as progress,
    ):
        actors = [player.on(device) for player in players]
        played = {
            mode: play(
                simulators,
                actors,
                config,
                mode,
                lambda: progress.update(next(done)),
                traced=traced,
            )
            for mode in distinct
        }
    return [{mode: played[acts[mode]][number] for mode in modes} for number in range(len(players))]


def _modes(player: Player, config: EvaluateConfig) -> Sequence[Mode]:
    return [player.mode(config.mode)] if config.mode else MODES


def _scores(
    player: Player, played: dict[Mode, Played], config: EvaluateConfig, against: Against | None = None
) -> Scores:
    return Scores(
        env=player.env.name,
        env_kwargs=player.env.kwargs,
        mode=player.actor.mode,
        sampled=scores_of(played["sampled"]) if "sampled" in played else None,
        greedy=scores_of(played["greedy"]) if "greedy" in played else None,
        against=against,
        config=config.resolved(player.env).model_dump(mode="json"),
        policy_sha256=player.digests[0],
        training=player.actor.training,
    )


def entry_of(player: Player, config: EvaluateConfig, runtime: Runtime) -> Entry:
    """Play it in its own mode, unless the settings name another."""
    mode = player.mode(config.mode)
    return Entry(player, mode, _play([player], [mode], config, runtime, traced=True)[0][mode])


def _require_measures(*plays: Played) -> None:
    for message in never_seen(*plays).values():
        raise PeerPLError(message)


def _film(player: Player, config: EvaluateConfig, video: Path, runtime: Runtime) -> None:
    rules = replace(rules_of(config.resolved(player.env), "greedy"), lanes=1)
    with (
        computing(runtime, player.env) as (device, threads),
        closing(Simulators(player.env, threads, render=True, for_selection=config.for_selection)) as studio,
    ):
        write_video(video, studio.film(player.on(device), config.seed, rules), studio[0].frames_per_second)


def evaluate(
    policy: PolicySource,
    config: EvaluateConfig | None = None,
    *,
    against: PolicySource | None = None,
    out: StrPath | None = None,
    video: StrPath | None = None,
    vecnormalize: StrPath | None = None,
    against_vecnormalize: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Scores:
    """Score a policy with sampled and with greedy actions.

    Args:
        policy: a checkpoint, a stable-baselines3 PPO, MaskablePPO, A2C or DQN zip, or a controller: a
            function from an observation to an action, or its name as the string "module:function".
        config: how many episodes to play, and where.
        against: another policy, which plays the same starts. The gain over it is in the scores' `against`.
        out: where to write the scores as JSON.
        video: a .gif or .mp4 to film the first greedy episode to.
        vecnormalize: for a zip, its VecNormalize file or "none". By default, the one beside it.
        against_vecnormalize: the same for `against`.
        runtime: how to run.
    """
    runtime, config = runtime or Runtime(), config or EvaluateConfig()
    import_modules(runtime.modules())
    if against is None and against_vecnormalize is not None:
        raise PeerPLError("--against-vecnormalize needs --against")
    rival: Player | None
    if against is not None and names_controller(policy) and not names_controller(against):
        rival = load_player(against, config, against_vecnormalize, runtime)  # which may name the environment
        player = load_player(policy, rival.env, vecnormalize, runtime)
    else:
        player = load_player(policy, config, vecnormalize, runtime)
        rival = None if against is None else load_player(against, player.env, against_vecnormalize, runtime)
    if rival:
        config = config.replace(episodes=config.episodes or deciding_episodes(player.env))
    inputs = [*player.files, *(rival.files if rival else ())]
    if video is not None:
        check_video(Path(video))
    with claim([(out, "scores"), (video, "video")], inputs, force=runtime.force):
        if video is not None:
            _film(player, config, Path(video), runtime)
        (played,) = _play([player], _modes(player, config), config, runtime, traced=rival is not None)
        entry = Entry(player, mode := player.mode(config.mode), played[mode])
        other = entry_of(rival, config, runtime) if rival else None
        _require_measures(*played.values(), *([other.played] if other else []))
        found = set_against(entry, other, runtime) if other else None
        scores = _scores(player, played, config, found)
        if out is not None:
            write_json(Path(out), scores.model_dump(mode="json"))
    return scores


def evaluate_together(calls: Sequence[Call[EvaluateConfig]], runtime: Runtime) -> list[None]:
    """For a study, which holds the outputs. MLPs that differ only in their weights play in lock step."""
    import_modules(runtime.modules())
    alike: dict[object, list[tuple[Call[EvaluateConfig], Player]]] = defaultdict(list)
    for call in calls:
        player = load_player(call.inputs["policy"], call.config, None, runtime)
        network, key = player.actor.network if isinstance(player.actor, Actor) else None, str(call.out)
        if isinstance(network, Network) and network.architecture.is_stackable:
            modes = _modes(player, call.config)
            key = repr((network.architecture, network.view_mask, network.env, player.env, call.config, modes))
        alike[key].append((call, player))
    for group in alike.values():
        players, config = [player for _, player in group], group[0][0].config
        played = _play(players, _modes(players[0], config), config, runtime)
        _require_measures(*played[0].values())
        for (call, player), own in zip(group, played, strict=True):
            write_json(call.out, _scores(player, own, config).model_dump(mode="json"))
    return [None] * len(calls)
