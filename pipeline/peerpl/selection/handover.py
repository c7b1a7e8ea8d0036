"""The policy that a comparison hands over, beside the baseline that it would replace."""

from pathlib import Path

from peerpl.config.compare import CompareConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.evaluation.against import Entry, set_against
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.evaluate import entry_of
from peerpl.evaluation.players import load_player
from peerpl.evaluation.scores import Against
from peerpl.runtime.files import StrPath
from peerpl.runtime.settings import Runtime

BEST = "best.safetensors"
_MOST_EPISODES = 1_000_000


def _settings(config: CompareConfig) -> EvaluateConfig:
    """As many episodes as stand behind a method's figure. Nothing was selected on their starts."""
    shared = config.model_dump(include={"max_steps", "score", "seed"})
    return EvaluateConfig(**shared, episodes=min(config.episodes * config.seeds, _MOST_EPISODES))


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


def against_baseline(
    checkpoint: Path, baseline: Entry, env: EnvSpec, config: CompareConfig, runtime: Runtime
) -> Against:
    ours = entry_of(load_player(checkpoint, env, None, runtime), _settings(config), runtime)
    found = set_against(ours, baseline)
    return found.model_copy(update={"policy": found.policy.model_copy(update={"name": BEST})})
