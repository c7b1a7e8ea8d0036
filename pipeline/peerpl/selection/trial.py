"""A trial of a comparison: train one candidate on one seed, and score its checkpoints."""

import functools
from pathlib import Path

import numpy as np

from peerpl.auditing.cross_validation import predict, sample_of
from peerpl.config.compare import TrialConfig
from peerpl.config.evaluate import EvaluateConfig
from peerpl.demos.corpus import Corpus
from peerpl.demos.reader import DemosReader
from peerpl.envs.registry import environment_for
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.evaluate import arena_for, score
from peerpl.evaluation.scores import MODES
from peerpl.objectives.agreement import agreement_above_chance
from peerpl.offline.cloning import clone
from peerpl.online.sqil import train_sqil
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.networks import Network
from peerpl.runtime.compute import computing
from peerpl.runtime.files import write_json, writing
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime
from peerpl.studies.trial_results import NEEDS_EPISODES, CheckpointScores, TrialResult


@functools.lru_cache(maxsize=1)
def _corpus(path: Path, version: tuple[int, ...], bins: int, runtime: Runtime) -> Corpus:
    """A worker does trial after trial on one file, and reading that can take longer than training."""
    return Corpus(DemosReader(path), bins, runtime)


def _agreement(network: Network, corpus: Corpus, steps: Array) -> float:
    _, labels, probabilities = predict(network, corpus, sample_of(corpus, steps))
    return agreement_above_chance(probabilities.argmax(axis=2), labels)


def _held_out_steps(corpus: Corpus, config: TrialConfig) -> tuple[Array, Array | None]:
    """Those to select on, and offline those to report on. Each seed has its own part of the latter, as it
    has its own starts in a simulator, so that intervals over seeds cover the luck of the episodes too.
    """
    train, table = config.train, corpus.table
    selection = corpus.split(train.validation, train.seed, reporting_seed=config.reporting_seed).held_out
    if config.reporting_seed is None:
        return table.steps_of(selection), None
    reporting = table.steps_of(corpus.reporting_split(train.validation, config.reporting_seed).held_out)
    part, parts = config.reported_part or (0, 1)
    if len(reporting) < parts or not len(selection):
        raise PeerPLError(NEEDS_EPISODES)
    return table.steps_of(selection), np.array_split(reporting, parts)[part] if config.reported_part else None


def _scores(
    corpus: Corpus, env: EnvSpec | None, files: dict[int, Path], config: TrialConfig, runtime: Runtime
) -> TrialResult:
    unseen, reporting = _held_out_steps(corpus, config)
    with computing(runtime, images=corpus.env.has_images) as (device, threads):

        def returns(step: int, play: EvaluateConfig, modes: tuple[str, ...]) -> dict[str, float]:
            with arena_for(Actor.of(networks[step]), given(env), play, threads) as arena:
                return {mode: score(arena, play, mode).mean for mode in modes}

        networks = {step: load_checkpoint(path)[1].to(device) for step, path in files.items()}
        checkpoints = []
        for step, network in networks.items():
            selection = returns(step, config.selection, MODES) if config.selection else {}
            if len(unseen) and config.train.method != "sqil":  # which holds nothing out
                selection["offline"] = _agreement(network, corpus, unseen)
            checkpoints.append(CheckpointScores(step=step, selection=selection))
        result = TrialResult(checkpoints=checkpoints)
        for criterion in checkpoints[0].selection:
            best, mode = result.best(criterion), "greedy" if criterion == "offline" else criterion
            if reporting is not None:
                best.reported[mode] = _agreement(networks[best.step], corpus, reporting)
            elif config.reported and mode not in best.reported:
                best.reported.update(returns(best.step, config.reported, (mode,)))
    return result


def trial(demos: Path, out: Path, config: TrialConfig, runtime: Runtime) -> None:
    """Write `config.files()` in the folder `out`."""
    status, play = demos.stat(), config.selection
    corpus = _corpus(demos, (status.st_ino, status.st_size, status.st_mtime_ns), config.train.bins, runtime)
    import_modules(runtime.modules())
    env = environment_for(corpus.env, play.env, play.env_kwargs, play.sticky) if play else None
    files = {step: out / name for step, name in config.kept().items()}
    with writing(out):
        out.mkdir(parents=True, exist_ok=True)
    *earlier, (_, last) = files.items()
    if config.train.method == "sqil":
        train_sqil(corpus, last, config.train, runtime, env=env, keep=dict(earlier))
    else:
        clone(corpus, last, config.train, runtime, keep=dict(earlier), reporting_seed=config.reporting_seed)
    write_json(out / "trial.json", _scores(corpus, env, files, config, runtime).model_dump(mode="json"))
