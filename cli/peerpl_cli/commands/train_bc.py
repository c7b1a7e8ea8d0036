from pathlib import Path
from typing import Any

import click

from peerpl.config.bc import BCConfig
from peerpl_cli.options import FILE, PATH, build, config_options, log_option, runtime_options


@click.command("train-bc")
@click.argument("demos", type=PATH)
@click.option("--out", type=FILE, required=True, help="The checkpoint to write.")
@log_option
@config_options(BCConfig)
@runtime_options("memory_budget", "save_every")
def command(demos: Path, out: Path, log: Path | None, **flags: Any) -> None:
    """Clone the file DEMOS by cross-entropy minus xi times the peer term. --xi 0 is plain BC."""
    config, runtime = build(BCConfig, flags, [out, log])
    from peerpl.learners.train_bc import train_bc

    train_bc(demos, out, config, log=log, runtime=runtime)
