"""The `train-bc` stage."""

from pathlib import Path

from peerpl.config.bc import BCConfig
from peerpl.config.runtime import Runtime
from peerpl.demos.corpus import Corpus
from peerpl.demos.reader import DemosReader
from peerpl.envs.user_modules import import_modules
from peerpl.learners.cloning import clone
from peerpl.learners.snapshot import training_bytes
from peerpl.policies.header import architecture_for, read_header
from peerpl.runtime.files import StrPath, write_curve
from peerpl.runtime.outputs import claim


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
    config, runtime, out = config or BCConfig(), runtime or Runtime(), Path(out)
    with DemosReader(demos) as reader:
        corpus, env = Corpus(reader, config.bins, runtime), reader.env
        hidden = config.value("hidden", images=env.has_images)
        size = training_bytes(architecture_for(env, hidden, corpus.bins).least_parameters(env))
        with claim([(out, "checkpoint"), (log, "learning curve")], [demos], force=runtime.force, size=size):
            if config.method == "sqil":
                from peerpl.learners.sqil import train_sqil  # which alone needs the simulators

                import_modules(runtime.modules())
                train_sqil(corpus, out, config, runtime)
            else:
                clone(corpus, out, config, runtime)
            if log is not None:
                write_curve(Path(log), read_header(out).curve)
    return out
