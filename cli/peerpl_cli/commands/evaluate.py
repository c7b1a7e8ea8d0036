import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peerpl.config.evaluate import EvaluateConfig
from peerpl.runtime.calls import load
from peerpl.runtime.files import to_json, together, write_json
from peerpl.runtime.outputs import check_distinct, claim
from peerpl_cli.gate import Gate, gate_options
from peerpl_cli.options import (
    FILE,
    KEYS,
    PATH,
    build,
    config_options,
    json_option,
    runtime_options,
    vecnormalize_option,
)


@click.command("evaluate")
@click.argument("policy")
@click.option("--against", metavar="POLICY", help="The policy to beat. It plays the same starts.")
@gate_options
@json_option
@click.option("--out", type=FILE, help="Also write the JSON here, where `report` can find it.")
@click.option("--metrics", type=FILE, help="Write the few headline figures as JSON, for `dvc metrics`.")
@click.option("--records", type=FILE, help="Write the episodes' scores, worst first, for `dvc plots`.")
@click.option("--video", type=FILE, help="Film the first greedy episode to this .gif or .mp4.")
@click.option("--demos", type=PATH, help="Play nothing: judge it by this file's held-out episodes.")
@config_options(EvaluateConfig, measure=KEYS)
@vecnormalize_option
@click.option("--against-vecnormalize", metavar="FILE", help="The same for --against.")
@runtime_options("trust_pickle")
def command(policy: str, as_json: bool, out: Path | None, demos: Path | None, **flags: Any) -> None:
    """Score POLICY with sampled and with greedy actions, or on --demos.

    A POLICY is a checkpoint, an SB3 zip, or your own controller as module:function.
    """
    of_play = {name: flags.pop(name) for name in ("against", "video", "vecnormalize", "against_vecnormalize")}
    metrics, records, gate = flags.pop("metrics"), flags.pop("records"), Gate.of(flags)
    config, runtime = build(EvaluateConfig, flags, outputs := [out, of_play["video"], metrics, records])
    if gate.is_required and not (demos or of_play["against"]):
        raise click.UsageError("--require-gain needs --against or --demos")
    if demos and (of_play.pop("video") or config != EvaluateConfig(measure=config.measure)):
        raise click.UsageError("--demos plays no episodes, so it takes no --video and no settings of play")
    check_distinct(outputs, [policy, demos, *(one for name, one in of_play.items() if name != "video")])
    with (
        together(outputs),
        claim([(metrics, "headline figures"), (records, "ranked scores")], force=runtime.force),
        redirect_stdout(sys.stderr),  # a user's environment may print
    ):
        # By name, so that a DVC stage that only plays does not depend on the code of training and reports.
        if demos:
            judge = load("peerpl.evidence.held_out:held_out_scores")
            found = judge(policy, demos, out, runtime, **of_play, measure=config.measure)
            text = load("peerpl.reports.held_out:held_out_text")(found)
        else:
            from peerpl.evaluation.evaluate import evaluate

            found = evaluate(policy, config, out=out, **of_play, runtime=runtime)
            text = load("peerpl.reports.scores_text:scores_text")(found, config)
        if metrics:
            write_json(metrics, found.headline())
        if records:
            write_json(records, found.records())
    click.echo(to_json(found.model_dump(mode="json")).rstrip() if as_json else text)
    gate.check(found.against or getattr(found, "against_log", None))
