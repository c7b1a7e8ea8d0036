import click

from peerpl.envs.user_modules import import_modules
from peerpl.runtime.settings import Runtime
from peerpl_cli.options import import_option


@click.command("sources")
@import_option
def command(imports: tuple[str, ...]) -> None:
    """Print a digest of each module named by --import or PEERPL_IMPORT, and of each local one that it loads.

    A DVC stage that depends on this output reruns after an edit to any of them.
    """
    for name, digest in import_modules(Runtime(imports=imports).modules()).items():
        click.echo(f"{digest}  {name}")
