import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peerpl.config.evaluate import EvaluateConfig
from peerpl.errors import printable
from peerpl.runtime.files import to_json
from peerpl_cli.options import (
    FILE,
    PATH,
    build,
    config_options,
    json_option,
    runtime_options,
    vecnormalize_option,
)

_LINE = "{:<8} {:>9} {:>18} {:>8} {:>11} {:>9} {:>7}"


@click.command("evaluate")
@click.argument("policy", type=PATH)
@json_option
@click.option("--out", type=FILE, help="Also write the JSON here, where `report` can find it.")
@click.option("--video", type=FILE, help="Film the first greedy episode to this .gif or .mp4.")
@config_options(EvaluateConfig)
@vecnormalize_option
@runtime_options("trust_pickle")
def command(
    policy: Path, as_json: bool, out: Path | None, video: Path | None, vecnormalize: str | None, **flags: Any
) -> None:
    """Score POLICY, a checkpoint or an SB3 zip, with sampled and with greedy actions."""
    config, runtime = build(EvaluateConfig, flags, [out, video])
    from peerpl.evaluation.evaluate import evaluate

    with redirect_stdout(sys.stderr):  # a user's environment may print
        scores = evaluate(policy, config, out=out, video=video, vecnormalize=vecnormalize, runtime=runtime)
    if as_json:
        click.echo(to_json(scores.model_dump(mode="json")), nl=False)
        return
    played = f"{config.episodes} episodes in each mode"
    click.echo(f"{printable(scores.env)}, {played}. The policy's own mode is {scores.mode}.")
    click.echo(_LINE.format("", "Return", "95% interval", "Entropy", "Top action", "Distinct", "Capped"))
    for name, mode in (("sampled", scores.sampled), ("greedy", scores.greedy)):
        interval = "{:.1f} to {:.1f}".format(*mode.ci95) if mode.ci95 else "-"
        top = "-" if mode.top_probability is None else f"{mode.top_probability:.3f}"
        figures = f"{mode.mean:.1f}", interval, "-" if mode.entropy is None else f"{mode.entropy:.3f}", top
        click.echo(_LINE.format(name, *figures, mode.distinct, mode.capped))
