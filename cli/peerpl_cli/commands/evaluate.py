import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peerpl.config.evaluate import EvaluateConfig
from peerpl.errors import printable
from peerpl.runtime.calls import load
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
@click.option(
    "--demos", type=PATH, help="Play nothing: compare its actions with this file's held-out episodes."
)
@config_options(EvaluateConfig)
@vecnormalize_option
@runtime_options("trust_pickle")
def command(
    policy: Path,
    as_json: bool,
    out: Path | None,
    video: Path | None,
    demos: Path | None,
    vecnormalize: str | None,
    **flags: Any,
) -> None:
    """Score POLICY, a checkpoint or an SB3 zip, with sampled and with greedy actions, or on --demos."""
    config, runtime = build(EvaluateConfig, flags, [out, video])
    if demos:
        if video or vecnormalize or config != EvaluateConfig():
            raise click.UsageError(
                "--demos plays no episodes, so it takes no --video and no settings of play"
            )
        # By name, so that a DVC stage that only plays does not depend on the code of training and reports.
        found = load("peerpl.offline.held_out:held_out_scores")(policy, demos, out, runtime)
        in_words = load("peerpl.reports.held_out:held_out_text")
        click.echo(to_json(found.model_dump(mode="json")).rstrip() if as_json else in_words(found))
        return
    from peerpl.evaluation.evaluate import evaluate

    with redirect_stdout(sys.stderr):  # a user's environment may print
        scores = evaluate(policy, config, out=out, video=video, vecnormalize=vecnormalize, runtime=runtime)
    if as_json:
        click.echo(to_json(scores.model_dump(mode="json")), nl=False)
        return
    played = f"{config.episodes} episodes in each mode"
    click.echo(f"{printable(scores.env)}, {played}. The policy's own mode is {scores.mode}.")
    heading, form = ("Return", ".1f") if config.score == "sum" else (config.score.capitalize(), ".3f")
    click.echo(_LINE.format("", heading, "95% interval", "Entropy", "Top action", "Distinct", "Capped"))
    for name, mode in (("sampled", scores.sampled), ("greedy", scores.greedy)):
        interval = " to ".join(format(end, form) for end in mode.ci95) if mode.ci95 else "-"
        top = "-" if mode.top_probability is None else f"{mode.top_probability:.3f}"
        figures = f"{mode.mean:{form}}", interval, "-" if mode.entropy is None else f"{mode.entropy:.3f}", top
        click.echo(_LINE.format(name, *figures, mode.distinct, mode.capped))
