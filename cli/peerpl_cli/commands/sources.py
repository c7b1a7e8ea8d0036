from pathlib import Path

import click

from peerpl.envs.user_modules import import_modules
from peerpl.errors import printable
from peerpl.runtime.inputs import sha256
from peerpl.runtime.settings import Runtime
from peerpl_cli.options import PATH, import_option, listed_sources, section_option


@click.command("sources")
@import_option
@click.option("--config", type=PATH, help="Instead, digest the files that this YAML file lists as `sources`.")
@section_option
def command(imports: tuple[str, ...], config: Path | None, section: str | None) -> None:
    """Print a digest of each module named by --import or PEERPL_IMPORT, and of each local one that it loads.

    A DVC stage that depends on this output reruns after an edit to any of them.
    """
    if config:
        from peerpl.importers.readers.files import expanded, files_of

        digests = {str(file): sha256(file) for file in files_of(expanded(listed_sources(config, section)))}
    else:
        digests = import_modules(Runtime(imports=imports).modules())
    for name, digest in digests.items():
        click.echo(f"{digest}  {printable(name)}")
