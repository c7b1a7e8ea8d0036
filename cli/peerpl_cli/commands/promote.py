import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peerpl.config.promote import PromoteConfig
from peerpl.runtime.files import to_json
from peerpl_cli.options import KEYS, PATH, build, config_options, json_option, runtime_options


@click.command("promote")
@click.argument("policy", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder of the policy in service.")
@click.option("--against", metavar="POLICY", help="A further policy that it must beat.")
@click.option("--demos", type=PATH, help="Play nothing: judge them by this file's held-out episodes.")
@json_option
@config_options(PromoteConfig, measure=KEYS)
@runtime_options("trust_pickle")
def command(
    policy: Path, out: Path, against: str | None, demos: Path | None, as_json: bool, **flags: Any
) -> None:
    """Put the checkpoint POLICY in service and export it, if it clearly beats the policy that is."""
    config, runtime = build(PromoteConfig, flags, [])
    from peerpl.scaffold.promotion import write_promotion

    with redirect_stdout(sys.stderr):  # a user's environment may print
        found = write_promotion(policy, out, config, against, demos, runtime)
    click.echo(to_json(found.model_dump(mode="json")).rstrip() if as_json else found)
