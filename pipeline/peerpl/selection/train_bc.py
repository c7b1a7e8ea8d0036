"""The `train-bc` stage."""

import sys
from pathlib import Path
from typing import Any

from peerpl.config.bc import BCConfig
from peerpl.demos.corpus import Corpus
from peerpl.demos.reader import DemosReader
from peerpl.envs.user_modules import import_modules
from peerpl.offline.cloning import clone
from peerpl.offline.snapshot import training_bytes
from peerpl.policies.header import architecture_for, read_header
from peerpl.runtime.files import StrPath, write_curve
from peerpl.runtime.outputs import claim
from peerpl.runtime.settings import Runtime
from peerpl.selection.select_xi import Selected, clone_and_select


def write_clone(
    demos: StrPath, out: Path, config: BCConfig, log: StrPath | None, runtime: Runtime
) -> Selected | None:
    """`train_bc`, returning what it selected if it had to."""
    selected = None
    with DemosReader(demos) as reader:
        corpus, env = Corpus(reader, config.bins, runtime), reader.env
        hidden = config.value("hidden", images=env.has_images)
        size = training_bytes(architecture_for(env, hidden, corpus.bins).least_parameters(env))
        with claim([(out, "checkpoint"), (log, "learning curve")], [demos], force=runtime.force, size=size):
            if config.method == "sqil":
                from peerpl.online.sqil import train_sqil

                import_modules(runtime.modules())
                train_sqil(corpus, out, config, runtime)
            elif config.selects_xi:
                selected = clone_and_select(corpus, out, config, runtime)
            else:
                clone(corpus, out, config, runtime)
            if log is not None:
                write_curve(Path(log), read_header(out).curve)
    return selected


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
        config: the method and its settings. Without a xi, one is selected.
        log: a CSV file for the learning curves, which the checkpoint holds in any case.
        runtime: how to run.
    """
    runtime = runtime or Runtime()
    if (selected := write_clone(demos, Path(out), config or BCConfig(), log, runtime)) and not runtime.quiet:
        print(selected, file=sys.stderr)
    return Path(out)


def select_xi(
    demos: StrPath,
    out: StrPath,
    config: BCConfig | None = None,
    *,
    log: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """As `train_bc` with `xi="auto"`. Returns `xi`, `step`, `mode` and `selection`."""
    selected = write_clone(
        demos, Path(out), (config or BCConfig()).replace(xi="auto"), log, runtime or Runtime()
    )
    assert selected is not None
    return {**selected._asdict(), "step": read_header(Path(out)).training.steps}
