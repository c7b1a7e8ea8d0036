import shlex
from pathlib import Path

import click

from peerpl.errors import printable
from peerpl_cli.options import PATH, import_option


@click.command("init")
@click.argument("folder", metavar="DIR", type=PATH)
@click.option("--env", help="The environment. Without --demos, a weak expert is trained in it.")
@click.option("--demos", type=PATH, help="Your demonstrations, in any format that `import` reads.")
@import_option
def command(folder: Path, env: str | None, demos: Path | None, imports: tuple[str, ...]) -> None:
    """Write a DVC project in DIR that gets demonstrations, audits them and runs `compare`."""
    from peerpl.studies.project import init_project

    init_project(folder, env=env, demos=demos, imports=imports)
    click.echo(
        printable(f"The settings are in params.yaml. To run it: cd {shlex.quote(str(folder))} && dvc repro")
    )
