"""The `record` stage."""

from contextlib import closing
from pathlib import Path
from uuid import uuid4

from peerpl.config.record import RecordConfig
from peerpl.demos.shards import is_whole_shard, read_shard, write_shard
from peerpl.demos.writer import write_demos
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.players import load_player
from peerpl.evaluation.rollouts import Simulators, lanes_for
from peerpl.evaluation.running import Rules
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.outputs import claim, require_space
from peerpl.runtime.progress import Progress
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.seeds import Stream
from peerpl.runtime.settings import Runtime
from peerpl.version import __version__

_SMALLEST_EPISODE_BYTES = 4096  # its shard takes a block of the disk


def record(
    policy: PolicySource,
    out: StrPath,
    config: RecordConfig | None = None,
    *,
    vecnormalize: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Path:
    """Record a policy's episodes to the demonstration file `out`, and return its path.

    `policy` and `vecnormalize` are as in `evaluate`. After an interruption, the same call keeps every
    episode that had ended, unless `policy` is a function and not its name.
    """
    runtime, config, out = runtime or Runtime(), config or RecordConfig(), Path(out)
    modules = import_modules(runtime.modules())
    player = load_player(policy, config, vecnormalize, runtime)
    env, coding = player.env, player.coding
    greedy = player.actor.mode == "greedy" if config.greedy is None else config.greedy
    config = config.replace(greedy=greedy).resolved(env)
    if config.is_noisy and coding is None:
        raise PeerPLError(
            f"noise replaces one label by another, and {player.name} has continuous actions without bins; "
            "a clone gets them with --head bins"
        )
    rules = Rules(
        stream=Stream.RECORD,
        greedy=greedy,
        max_steps=config.max_steps,
        noise=config.confusions(coding.sizes) if coding else (),
        lanes=lanes_for(config.episodes, config.num_envs),
        execute_noise=config.noise_on == "action",
        keep=True,
    )
    provenance = {
        "stage": "record",
        "config": config.model_dump(mode="json"),
        **dict(zip(("policy_sha256", "vecnormalize_sha256"), player.digests, strict=False)),
        "peerpl_version": __version__,
    }

    # Nothing shows whether a function that is handed over is still that of an interrupted call.
    key = work_key(provenance, config.with_secrets(), modules, callable(policy) and uuid4().hex)
    size = config.episodes * _SMALLEST_EPISODE_BYTES
    with (
        claim([(out, "demonstration file")], player.files, force=runtime.force, size=size),
        computing(runtime, env) as (device, threads),
        resume_folder(out, key) as folder,
    ):
        shards = [folder / f"episode-{index}.shard" for index in range(config.episodes)]
        missing = [index for index, shard in enumerate(shards) if not is_whole_shard(shard)]
        done = config.episodes - len(missing)
        written = fresh = 0
        with (
            closing(Simulators(env, threads)) as simulators,
            Progress("record", config.episodes, "episodes", done=done, quiet=runtime.quiet) as progress,
        ):
            env = env.model_copy(update={"step_limit": config.max_steps or simulators[0].step_limit})
            for rollout in simulators.play([player.on(device)], [config.seed], missing, rules):
                write_shard(shards[rollout.index], rollout.episode())
                done += 1
                # The shards to come and the finished file, if the episodes so far are typical.
                written += max(shards[rollout.index].stat().st_size, _SMALLEST_EPISODE_BYTES)
                fresh += 1
                require_space(out, written * (2 * config.episodes - done) // fresh)
                progress.update(done, {"last_return": sum(rollout.rewards)})
        labels_only = config.is_noisy and not rules.execute_noise
        require_space(out, sum(shard.stat().st_size for shard in shards))
        write_demos(
            out, map(read_shard, shards), env, provenance, "clean_actions" if labels_only else "actions"
        )
    return out
