"""The policy that a comparison hands over, beside the baseline that it would replace, or the log."""

from pathlib import Path
from typing import Any

from peerpl.config.compare import CompareConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.reader import DemosReader
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.evaluation.against import Entry, set_against
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.evaluate import entry_of
from peerpl.evaluation.players import load_player
from peerpl.evaluation.scoring import never_seen
from peerpl.evaluation.shadowing import differences_from_log
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.runtime.files import StrPath
from peerpl.runtime.progress import warn
from peerpl.runtime.settings import Runtime

BEST = "best.safetensors"


def _settings(config: CompareConfig) -> EvaluateConfig:
    """Nothing was selected on the starts of these episodes."""
    shared = config.model_dump(include={"max_steps", "score", "measure", "seed"})
    return EvaluateConfig(**shared, episodes=config.final_episodes)


def play_baseline(
    baseline: PolicySource,
    vecnormalize: StrPath | None,
    env: EnvSpec | None,
    config: CompareConfig,
    runtime: Runtime,
) -> Entry:
    """Before any training, so that a baseline that does not work costs no time."""
    if env is None:
        raise PeerPLError("--baseline is judged by playing it, so it needs an environment, and no --offline")
    return entry_of(load_player(baseline, env, vecnormalize, runtime), _settings(config), runtime)


def described(
    checkpoint: Path,
    baseline: Entry | None,
    log: DemosReader,
    env: EnvSpec | None,
    config: CompareConfig,
    runtime: Runtime,
) -> dict[str, Any]:
    """Its part of a `Comparison`. It is played again only for a baseline or for measures."""
    found: dict[str, Any] = {}
    if env and (baseline or config.measure):
        ours = entry_of(load_player(checkpoint, env, None, runtime), _settings(config), runtime)
        unseen = never_seen(ours.played, *([baseline.played] if baseline else []))
        for message in unseen.values():  # an error would cost the policy
            warn(f"{message}. The report leaves it out.")
        keys = [key for key in config.measure if key not in unseen]
        ours = ours._replace(played=ours.played._replace(info_keys=keys))
        if baseline:
            baseline = baseline._replace(played=baseline.played._replace(info_keys=keys))
            against = set_against(ours, baseline, runtime)
            return {
                "against": against.model_copy(
                    update={"policy": against.policy.model_copy(update={"name": BEST})}
                )
            }
        found["measures"] = ours.side().measures
    return {**found, "differences": differences_from_log(Actor.of(load_checkpoint(checkpoint)), log, runtime)}
