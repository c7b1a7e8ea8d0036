from pathlib import Path
from typing import Any

import click

from peerpl.config.rl import RLConfig
from peerpl.reports.wording import number
from peerpl_cli.options import PATH, build, config_options, runtime_options

_FIGURES = {
    "r_avg": "return of the last five episodes",
    "n_epi": "episodes used",
    "value_gap": "greedy policy's worst loss of value",
}


@click.command("train-rl")
@click.option("--out", type=PATH, required=True, help="The folder for seed-N.safetensors and metrics.json.")
@click.option("--demos", type=PATH, help="Pre-fill the replay memory or peer pool from this file.")
@click.option("--init", type=PATH, help="Start reinforce or ppo from this expert or PeerBC checkpoint.")
@config_options(RLConfig)
@runtime_options("save_every")
def command(out: Path, demos: Path | None, init: Path | None, **flags: Any) -> None:
    """Learn from noisy rewards with PeerRL or a baseline. docs/peerrl.md has each algorithm's defaults."""
    config, runtime = build(RLConfig, flags, [out, out / "metrics.json"])
    from peerpl.online.rl.train_rl import train_rl

    metrics = train_rl(out, config, demos=demos, init=init, runtime=runtime)
    for name, meaning in _FIGURES.items():
        if name in metrics and metrics[name]["mean"] is not None:
            click.echo(
                f"{name:<10} {number(metrics[name]['mean'])} +/- {number(metrics[name]['std'])}  ({meaning})"
            )
