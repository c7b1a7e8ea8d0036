from pathlib import Path
from typing import Any

import click

from peerpl.config.ppo import ExpertConfig
from peerpl_cli.options import FILE, build, config_options, log_option, runtime_options


@click.command("train-expert")
@click.option("--out", type=FILE, required=True, help="The checkpoint to write.")
@log_option
@config_options(ExpertConfig)
@runtime_options("save_every")
def command(out: Path, log: Path | None, **flags: Any) -> None:
    """Train a demonstrator with PPO, stopping early by --steps or at --target-return."""
    config, runtime = build(ExpertConfig, flags, [out, log])
    from peerpl.online.expert import train_expert

    train_expert(out, config, log=log, runtime=runtime)
