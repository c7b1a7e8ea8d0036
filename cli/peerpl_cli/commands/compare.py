import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peerpl.config.compare import CompareConfig
from peerpl.runtime.files import to_json
from peerpl_cli.gate import Gate, gate_options
from peerpl_cli.options import (
    KEYS,
    PATH,
    build,
    config_options,
    json_option,
    ray_option,
    runtime_options,
    vecnormalize_option,
    workers_option,
)


@click.command("compare")
@click.argument("demos", type=PATH)
@click.option(
    "--out", type=PATH, required=True, help="The folder for the policy, the metrics and the report."
)
@click.option(
    "--baseline",
    metavar="POLICY",
    help="What is in service, and is to be beaten: a checkpoint, an SB3 zip, or module:function.",
)
@click.option("--trunk", type=PATH, help="On images: a BC clone of DEMOS, which spares training one.")
@gate_options
@json_option
@config_options(CompareConfig, measure=KEYS)
@vecnormalize_option
@workers_option
@ray_option
@runtime_options("memory_budget", "save_every", "trust_pickle")
def command(
    demos: Path, out: Path, as_json: bool, workers: int | None, ray_address: str | None, **flags: Any
) -> None:
    """Find the best policy that the file DEMOS gives, and say whether it beats the log or --baseline."""
    given = {name: flags.pop(name) for name in ("baseline", "vecnormalize", "trunk")}
    gate = Gate.of(flags)
    config, runtime = build(CompareConfig, flags, [out, out / "metrics.json"])
    from peerpl.reports.compare_document import compare_document
    from peerpl.reports.document import as_text
    from peerpl.selection.compare import write_comparison

    with redirect_stdout(sys.stderr):  # a user's environment may print
        found = write_comparison(demos, out, config, workers, ray_address, runtime, **given)
    click.echo(
        to_json(found.model_dump(mode="json")).rstrip() if as_json else as_text(compare_document(found))
    )
    gate.check(found.against or found.against_log)
