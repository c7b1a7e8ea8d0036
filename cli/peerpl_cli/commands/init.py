import shlex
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
@import_option
def command(
    folder: Path, env: str | None, env_kwargs: Any, demos: Path | None, imports: tuple[str, ...]
) -> None:
    """Write a DVC project in DIR that gets demonstrations, audits them and runs `compare`."""
    from peerpl.scaffold.project import init_project

    init_project(folder, env=env, env_kwargs=env_kwargs, demos=demos, imports=imports)
    click.echo(
        printable(f"The settings are in params.yaml. To run it: cd {shlex.quote(str(folder))} && dvc repro")
    )
