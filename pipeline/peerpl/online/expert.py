"""The `train-expert` stage: PPO, stopped early on purpose."""

import os
import statistics
from contextlib import closing, nullcontext
from pathlib import Path

from peerpl.config.ppo import ExpertConfig
from peerpl.envs.actions import Bins
from peerpl.envs.gym import with_masks_known
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import BoxSpace
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.offline.snapshot import Snapshot, training_bytes, training_state
from peerpl.online.ppo import PPORun
from peerpl.policies.checkpoint import save_checkpoint
from peerpl.policies.header import Curve, Header, Training, architecture_for
from peerpl.runtime.compute import computing
from peerpl.runtime.files import StrPath, write_bytes, write_curve, writing
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.outputs import check_replaceable, claim, holding
from peerpl.runtime.progress import Progress, warn
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.settings import Runtime

RECENT_EPISODES = 20
_KEPT = f"step-{'[0-9]' * 9}.safetensors"


def train_expert(
    out: StrPath, config: ExpertConfig, *, log: StrPath | None = None, runtime: Runtime | None = None
) -> Path:
    """Train a demonstrator, write it to the checkpoint `out`, and return that path.

    After an interruption, the same call goes on from the last save, with new episodes.

    Args:
        out: the checkpoint to write.
        config: the environment, PPO's settings and when to stop.
        log: a CSV file for the learning curve, which the checkpoint holds in any case.
        runtime: how to run.
    """
    runtime, out = runtime or Runtime(), Path(out)
    modules = import_modules(runtime.modules())
    env = with_masks_known(resolve(config.env, config.env_kwargs))
    config = config.on(runtime).resolved(env)
    actions = env.action_space
    bins = Bins.between(*actions.limits(), config.bins) if isinstance(actions, BoxSpace) else None
    architecture = architecture_for(env, config.hidden, bins=bins, critic=True)
    size = training_bytes(architecture.least_parameters(env))
    kept = _kept_folder(out, config, force=runtime.force)
    settings, last_step = config.model_dump(mode="json"), config.steps
    curve: Curve = []

    def header(**changes: int | None) -> Header:
        training = Training(stage="train-expert", config={**settings, **changes}, steps=run.steps)
        return Header(env=env, architecture=architecture, training=training, curve=curve)

    with (
        claim([(out, "checkpoint"), (log, "learning curve")], force=runtime.force, size=size),
        holding(kept) if config.keep_every else nullcontext(),
        computing(runtime, env) as compute,
        resume_folder(out, work_key(config.with_secrets(), modules)) as folder,
        closing(PPORun(env, architecture, config, compute)) as run,
    ):
        snapshot = Snapshot(folder, training_state(run.network, run.optimizer), runtime.save_every)
        if saved := snapshot.restore():
            run.restart_at(saved["steps"])
            curve, run.envs.returns = saved["curve"], saved["returns"]
            # DVC will have deleted the kept checkpoints if they are among the stage's outputs.
            for checkpoint in folder.glob("step-*"):
                _publish(checkpoint, kept)

        reached = False
        total = run.rounded_up(last_step)
        with Progress("train-expert", total, "steps", done=run.steps, quiet=runtime.quiet) as progress:
            while run.steps < last_step and not reached:
                entropy = run.collect()
                recent = run.envs.returns = run.envs.returns[-RECENT_EPISODES:]
                figures = {"return": statistics.fmean(recent) if recent else None, "entropy": entropy}
                curve.append({"step": run.steps, **figures})
                # Stopping before the update keeps the policy that earned the return.
                reached = _reached(recent, config.target_return)
                if not reached:
                    run.update()
                if config.keep_every and run.steps % config.keep_every < run.iteration_steps:
                    checkpoint = folder / f"step-{run.steps:09d}.safetensors"
                    save_checkpoint(checkpoint, header(steps=run.steps, target_return=None), run.network)
                    _publish(checkpoint, kept)
                if not reached and snapshot.due():
                    snapshot.save({"steps": run.steps, "curve": curve, "returns": recent})
                progress.update(run.steps, figures)

        if config.target_return is not None and not reached:
            warn(f"the target return {config.target_return:g} was not reached in {run.steps:,} steps")
        save_checkpoint(out, header(), run.network)
        if log is not None:
            write_curve(Path(log), curve)
        if config.keep_every:
            _remove_others(kept, ours=folder)
    return out


def _kept_folder(out: Path, config: ExpertConfig, *, force: bool) -> Path:
    """A run removes the checkpoints there that it did not write, so no two outputs may share it."""
    name = out.name.removesuffix(".safetensors")
    folder = out.parent / f"{name}-checkpoints"
    if config.keep_every and os.path.lexists(folder):
        if not folder.is_dir():
            raise PeerPLError(f"cannot keep checkpoints in {folder}: it is not a folder")
        if (twin := out.with_name(f"{name}.safetensors" if name == out.name else name)).is_file():
            raise PeerPLError(f"{folder} holds the checkpoints of {twin}; choose another name than {out}")
        for checkpoint in folder.glob(_KEPT):
            check_replaceable(checkpoint, "checkpoint", force=force)
    return folder


def _reached(recent: list[float], target: float | None) -> bool:
    return target is not None and len(recent) == RECENT_EPISODES and statistics.fmean(recent) >= target


def _remove_others(folder: Path, ours: Path) -> None:
    """Checkpoints kept by the run whose output has just been replaced would pass for this run's."""
    with writing(folder):
        for checkpoint in folder.glob(_KEPT):
            if not (ours / checkpoint.name).exists():
                checkpoint.unlink()


def _publish(checkpoint: Path, folder: Path) -> None:
    with writing(folder):
        folder.mkdir(exist_ok=True)
    write_bytes(folder / checkpoint.name, checkpoint.read_bytes())
