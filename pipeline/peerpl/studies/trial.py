"""A trial of a comparison: train one candidate on one seed, and score its checkpoints."""

import functools
from contextlib import closing
from pathlib import Path

from peerpl.config.base import given
from peerpl.config.compare import TrialConfig
from peerpl.config.runtime import Runtime
from peerpl.demos.corpus import Corpus
from peerpl.demos.reader import DemosReader
from peerpl.envs.registry import environment_for
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.evaluation.evaluate import score
from peerpl.evaluation.rollouts import Arena, lanes_for
from peerpl.evaluation.scores import MODES
from peerpl.learners.cloning import clone
from peerpl.learners.cross_validation import predict, sample_of
from peerpl.learners.sqil import train_sqil
from peerpl.objectives.agreement import agreement_above_chance
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.runtime.compute import computing
from peerpl.runtime.files import write_json, writing
from peerpl.runtime.seeds import Stream
from peerpl.studies.trial_results import CheckpointScores, TrialResult


@functools.lru_cache(maxsize=1)
def _corpus(path: Path, version: tuple[int, ...], bins: int, runtime: Runtime) -> Corpus:
    """A worker does trial after trial on one file, and reading that can take longer than training."""
    return Corpus(DemosReader(path), bins, runtime)


def _scores(
    corpus: Corpus, env: EnvSpec | None, files: dict[int, Path], config: TrialConfig, runtime: Runtime
) -> TrialResult:
    _, held_out = corpus.split(config.train.validation, config.train.seed)
    unseen = sample_of(corpus, corpus.table.steps_of(held_out))
    with computing(runtime, images=corpus.env.has_images) as (device, threads):

        def returns(step: int, stream: Stream, modes: tuple[str, ...]) -> dict[str, float]:
            play = given(config.selection if stream == Stream.SELECT else config.reported)
            lanes = lanes_for(play.episodes, given(play.num_envs))
            with closing(Arena(Actor.of(networks[step]), given(env), lanes=lanes, threads=threads)) as arena:
                return {mode: score(arena, play, mode, stream=stream).mean for mode in modes}

        networks = {step: load_checkpoint(path)[1].to(device) for step, path in files.items()}
        checkpoints = []
        for step, network in networks.items():
            selection = returns(step, Stream.SELECT, MODES) if env else {}
            if len(unseen) and config.train.method != "sqil":  # which holds nothing out
                _, labels, probabilities = predict(network, corpus, unseen)
                selection["offline"] = agreement_above_chance(probabilities.argmax(axis=2), labels)
            checkpoints.append(CheckpointScores(step=step, selection=selection))
        result = TrialResult(checkpoints=checkpoints)
        for criterion in checkpoints[0].selection if config.reported else ():
            best, mode = result.best(criterion), "greedy" if criterion == "offline" else criterion
            if mode not in best.reported:
                best.reported.update(returns(best.step, Stream.EVALUATE, (mode,)))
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
        clone(corpus, last, config.train, runtime, keep=dict(earlier))
    write_json(out / config.files()[-1], _scores(corpus, env, files, config, runtime).model_dump(mode="json"))
