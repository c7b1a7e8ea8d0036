from pathlib import Path
from typing import Any

import click

from peerpl.config.rl import RLConfig
from peerpl.reports.wording import number, with_interval
from peerpl_cli.options import PATH, build, config_options, runtime_options

_FIGURES = {
    "r_avg": "return of the last five episodes",
    "n_epi": "episodes used",
    "value_gap": "greedy policy's worst loss of value",
    "start": "return of --init",
    "end": "return of the policy that was saved",
}


@click.command("train-rl")
@click.option("--out", type=PATH, required=True, help="The folder for seed-N.safetensors and metrics.json.")
@click.option("--demos", type=PATH, help="Also learn from this file, which needs rewards.")
@click.option("--init", type=PATH, help="Go on from this checkpoint.")
@config_options(RLConfig)
@runtime_options("save_every")
def command(out: Path, demos: Path | None, init: Path | None, **flags: Any) -> None:
    """Learn from noisy rewards with PeerRL or a baseline. docs/reference.md has each algorithm's defaults."""
    config, runtime = build(RLConfig, flags, [out, out / "metrics.json"])
    from peerpl.online.rl.train_rl import train_rl

    metrics = train_rl(out, config, demos=demos, init=init, runtime=runtime)
    for name, meaning in _FIGURES.items():
        if name in metrics and metrics[name]["mean"] is not None:
            click.echo(
                f"{name:<10} {number(metrics[name]['mean'])} +/- {number(metrics[name]['std'])}  ({meaning})"
            )
    if "gain" in metrics:
        gains = (metrics[name]["per_seed"] for name in ("gain", "gain_low", "gain_high"))
        for seed, gain, low, high in zip(metrics["seeds"], *gains, strict=True):
            shown = with_interval(gain, None if low is None else (low, high), "+")
            click.echo(f"seed {seed} gains {shown} over --init")
