from pathlib import Path
from typing import Any

import click

from peerpl.config.bc import BCConfig
from peerpl_cli.options import FILE, PATH, config_options, gather, log_option, runtime_options


def number_or_auto(text: str) -> float | str:
    return text if text == "auto" else float(text)


@click.command("train-bc")
@click.argument("demos", type=PATH)
@click.option("--out", type=FILE, required=True, help="The checkpoint to write.")
@log_option
@config_options(BCConfig, xi=number_or_auto)
@runtime_options("memory_budget", "save_every")
def command(demos: Path, out: Path, log: Path | None, **flags: Any) -> None:
    """Clone the file DEMOS by cross-entropy minus xi times the peer term.

    --xi 0 is plain BC, and --xi auto selects xi as `compare` does.
    """
    values, runtime = gather(BCConfig, flags, [out, log])
    if values.get("xi") != "auto":
        config = BCConfig(**values)
        from peerpl.learners.train_bc import train_bc

        train_bc(demos, out, config, log=log, runtime=runtime)
        return
    config = BCConfig(**{name: value for name, value in values.items() if name != "xi"})
    from peerpl.studies.select_xi import select_xi

    chosen = select_xi(demos, out, config, log=log, runtime=runtime)
    how = "rollouts" if chosen["selection"] == "rollouts" else "held-out agreement, a heuristic"
    click.echo(
        f"Selected xi = {chosen['xi']:g} at step {chosen['step']:,}, with {chosen['mode']} actions, by {how}."
    )
