from pathlib import Path
from typing import Any

import click

from peerpl.config.cotrain import AGENTS, CotrainConfig
from peerpl.reports.wording import number
from peerpl_cli.options import PATH, build, config_options, runtime_options


@click.command("cotrain")
@click.option("--out", type=PATH, required=True, help="The folder for the two checkpoints and metrics.json.")
@click.option("--demos", type=PATH, help="First train each view on this file with PeerBC.")
@click.option("--init", type=PATH, help="Start both agents from this expert or PeerBC checkpoint.")
@config_options(CotrainConfig)
@runtime_options("memory_budget", "save_every")
def command(out: Path, demos: Path | None, init: Path | None, **flags: Any) -> None:
    """Train two PPO agents that see different views of one task, and that teach each other."""
    config, runtime = build(CotrainConfig, flags, [out, out / "metrics.json"])
    from peerpl.online.cotrain import cotrain

    metrics = cotrain(out, config, demos=demos, init=init, runtime=runtime)
    for agent in AGENTS:
        recent = metrics[agent]["return"]
        click.echo(
            f"{agent}: "
            + ("no episode ended" if recent is None else f"recent training return {number(recent)}")
        )
