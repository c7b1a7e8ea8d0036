import shlex
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import click

from peerpl.errors import printable
from peerpl_cli.options import MAPPING, PATH, import_option


@click.command("init")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--env", help="The environment. Without --demos, a weak expert is trained in it.")
@click.option("--env-kwargs", type=MAPPING, help="Arguments for the environment, as YAML or JSON.")
@click.option("--demos", type=PATH, help="Your demonstrations, in any format that `import` reads.")
@click.option(
    "--baseline", metavar="POLICY", help="What is in service: a checkpoint, an SB3 zip, or module:function."
)
@click.option(
    "--with",
    "further",
    metavar="STAGES",
    multiple=True,
    help="Add the stages peerrl, cotrain or both.",
)
@import_option
def command(folder: Path, further: tuple[str, ...], **flags: Any) -> None:
    """Write a DVC project in DIR, from demonstrations to a policy that is selected, scored and exported."""
    from peerpl.scaffold.project import REQUIREMENTS, init_project

    stages = [name.strip() for listed in further for name in listed.split(",")]
    init_project(folder, with_stages=stages, **flags)
    if missing := [one for one in REQUIREMENTS if not find_spec(one.partition(">")[0])]:
        click.echo(f"First install what it needs: pip install {shlex.join(missing)}")
    click.echo("Later logs and recorded rounds go in its folder rounds/.")
    click.echo(
        printable(f"The settings are in params.yaml. To run it: cd {shlex.quote(str(folder))} && dvc repro")
    )
