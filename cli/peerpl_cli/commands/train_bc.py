import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peerpl.config.bc import BCConfig
from peerpl_cli.options import FILE, PATH, build, config_options, log_option, runtime_options


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


@click.command("train-bc")
@click.argument("demos", type=PATH)
@click.option("--out", type=FILE, required=True, help="The checkpoint to write.")
@click.option("--init", type=PATH, help="Fine-tune this checkpoint, which decides the network.")
@log_option
@config_options(BCConfig, xi=number_or_auto)
@runtime_options("memory_budget", "save_every")
def command(demos: Path, out: Path, init: Path | None, log: Path | None, **flags: Any) -> None:
    """Clone the file DEMOS by cross-entropy minus xi times the peer term."""
    config, runtime = build(BCConfig, flags, [out, log])
    from peerpl.selection.train_bc import write_clone

    with redirect_stdout(sys.stderr):  # a user's environment may print
        selected = write_clone(demos, out, config, log, runtime, init)
    if selected:
        click.echo(selected)
