"""The `record` stage."""

from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from uuid import uuid4

import torch

from peerpl.config.record import RecordConfig
from peerpl.demos.episode import Episode
from peerpl.demos.shards import is_whole_shard, read_shard, write_shard
from peerpl.demos.writer import write_demos
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.players import Player, load_player
from peerpl.evaluation.rollouts import Simulators, lanes_for, lanes_of_each
from peerpl.evaluation.running import Rules
from peerpl.evaluation.supervision import Party, play_supervised, takes_over
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.outputs import claim, require_space
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.seeds import Stream
from peerpl.runtime.settings import Runtime
from peerpl.version import __version__

_SMALLEST_EPISODE_BYTES = 4096  # its shard takes a block of the disk


def _check_noise(config: RecordConfig, players: list[Player]) -> None:
    """The last of the players gives the labels."""
    if config.is_noisy and players[-1].coding is None:
        raise PeerPLError(
            f"noise replaces one label by another, and {players[-1].name} has continuous actions without "
            "bins; a clone gets them with --head bins"
        )
    if config.is_noisy and config.noise_on == "action" and players[1:] and not takes_over(players[1]):
        raise PeerPLError(
            f"{players[1].name} only gives labels, so its noise cannot be executed; drop --noise-on"
        )


def _episodes(
    simulators: Simulators,
    parties: list[Party],
    device: torch.device,
    seed: int,
    indices: list[int],
    rules: Rules,
) -> Iterator[tuple[int, Episode]]:
    """With their numbers, as they end."""
    actors = [party.player.on(device) for party in parties]
    if len(parties) > 1:
        return play_supervised(simulators, parties[0], parties[1], seed, indices, rules)
    return ((one.index, one.episode()) for one in simulators.play(actors, [seed], indices, rules))


def record(
    policy: PolicySource,
    out: StrPath,
    config: RecordConfig | None = None,
    *,
    supervisor: PolicySource | None = None,
    vecnormalize: StrPath | None = None,
    supervisor_vecnormalize: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Path:
    """Record a policy's episodes to the demonstration file `out`, and return its path.

    After an interruption, the same call keeps every episode that had ended, unless it is given a function
    and not its name.

    Args:
        policy: as in `evaluate`.
        out: the demonstration file to write.
        config: how many episodes to play, where, and with what noise. Noise goes on a supervisor's actions.
        supervisor: another policy, whose actions become the labels while `policy` drives. A function with a
            parameter `proposed` instead returns None to let that action pass, or an action to take over.
        vecnormalize: as in `evaluate`.
        supervisor_vecnormalize: the same for `supervisor`.
        runtime: how to run.
    """
    runtime, config, out = runtime or Runtime(), config or RecordConfig(), Path(out)
    modules = import_modules(runtime.modules())
    players = [load_player(policy, config, vecnormalize, runtime)]
    if supervisor is not None:
        players.append(load_player(supervisor, players[0].env, supervisor_vecnormalize, runtime))
    elif supervisor_vecnormalize is not None:
        raise PeerPLError("--supervisor-vecnormalize needs --supervisor")
    _check_noise(config, players)
    parties = [
        Party(one, one.actor.mode == "greedy" if config.greedy is None else config.greedy) for one in players
    ]
    (player, greedy), env, coding = parties[0], players[0].env, players[-1].coding
    config = config.replace(greedy=greedy).resolved(env)
    rules = Rules(
        stream=Stream.RECORD,
        greedy=greedy,
        max_steps=config.max_steps,
        noise=config.confusions(coding.sizes) if coding else (),
        lanes=lanes_for(config.episodes, config.num_envs),
        execute_noise=config.noise_on == "action",
        keep=True,
    )
    provenance: dict[str, object] = {
        "stage": "record",
        "config": config.model_dump(mode="json"),
        **dict(zip(("policy_sha256", "vecnormalize_sha256"), player.digests, strict=False)),
        "peerpl_version": __version__,
    }
    for one, is_greedy in parties[1:]:
        provenance["supervisor"] = {
            "sha256": list(one.digests),
            "greedy": is_greedy,
            "takes_over": takes_over(one),
        }

    # Nothing shows whether a function that is handed over is still that of an interrupted call.
    is_unnamed = callable(policy) or callable(supervisor)
    key = work_key(provenance, config.with_secrets(), modules, is_unnamed and uuid4().hex)
    size, inputs = config.episodes * _SMALLEST_EPISODE_BYTES, [file for one in players for file in one.files]
    with (
        claim([(out, "demonstration file")], inputs, force=runtime.force, size=size),
        computing(runtime, env) as (device, threads),
        resume_folder(out, key) as folder,
    ):
        shards = [folder / f"episode-{index}.shard" for index in range(config.episodes)]
        missing = [index for index, shard in enumerate(shards) if not is_whole_shard(shard)]
        done = config.episodes - len(missing)
        written = fresh = 0
        lanes = min(len(missing), lanes_of_each([player.actor], rules)) if supervisor is None else 1
        with (
            closing(Simulators(env, threads)) as simulators,
            Progress(
                "record", config.episodes, "episodes", done=done, lanes=lanes, quiet=runtime.quiet
            ) as progress,
        ):
            env = env.model_copy(update={"step_limit": config.max_steps or simulators[0].step_limit})
            for index, episode in _episodes(simulators, parties, device, config.seed, missing, rules):
                write_shard(shards[index], episode)
                done += 1
                # The shards to come and the finished file, if the episodes so far are typical.
                written += max(shards[index].stat().st_size, _SMALLEST_EPISODE_BYTES)
                fresh += 1
                require_space(out, written * (2 * config.episodes - done) // fresh)
                progress.update(done, {"last_return": float(given(episode.rewards).sum())})
        labels_only = config.is_noisy and not rules.execute_noise and supervisor is None
        require_space(out, sum(shard.stat().st_size for shard in shards))
        write_demos(
            out, map(read_shard, shards), env, provenance, "clean_actions" if labels_only else "actions"
        )
    return out
