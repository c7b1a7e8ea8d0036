"""The `train-bc` stage."""

from pathlib import Path

from peerpl.config.bc import BCConfig
from peerpl.config.runtime import Runtime
from peerpl.demos.corpus import Corpus
from peerpl.demos.reader import DemosReader
from peerpl.envs.user_modules import import_modules
from peerpl.learners.cloning import clone
from peerpl.runtime.files import StrPath


def train_bc(
    demos: StrPath,
    out: StrPath,
    config: BCConfig | None = None,
    *,
    log: StrPath | None = None,
    runtime: Runtime | None = None,
) -> Path:
    """Clone demonstrations, write the checkpoint `out`, and return that path.

    After an interruption, the same call goes on from the last save, and writes the same bytes. SQIL alone
    starts again.

    Args:
        demos: the demonstration file.
        out: the checkpoint to write.
        config: the method, xi and the other settings.
        log: a CSV file for the learning curves, which the checkpoint holds in any case.
        runtime: how to run.
    """
    config, runtime = config or BCConfig(), runtime or Runtime()
    with DemosReader(demos) as reader:
        corpus = Corpus(reader, config.bins, runtime)
        if config.method != "sqil":
            return clone(corpus, Path(out), config, runtime, log=log)
        from peerpl.learners.sqil import train_sqil  # which alone needs the simulators

        import_modules(runtime.modules())
        return train_sqil(corpus, Path(out), config, runtime, log=log)
