from pathlib import Path
from typing import Any

import click

from peerpl.config.curate import CurateConfig
from peerpl.runtime.files import to_json
from peerpl_cli.options import FILE, PATH, build, config_options, json_option, runtime_options


@click.command("curate")
@click.argument("demos", type=PATH)
@click.option("--out", type=FILE, required=True, help="The demonstration file to write.")
@click.option(
    "--list", "listing", type=FILE, help="The JSON list of what went, and why. By default beside --out."
)
@json_option
@config_options(CurateConfig)
@runtime_options("memory_budget")
def command(demos: Path, out: Path, listing: Path | None, as_json: bool, **flags: Any) -> None:
    """Copy DEMOS without its weak episodes and its idle starts and ends. DEMOS is never changed."""
    config, runtime = build(CurateConfig, flags, [out, listing])
    from peerpl.auditing.curate import listing_of, write_curation
    from peerpl.reports.document import as_text
    from peerpl.reports.ranking_chapters import curation_document

    done = write_curation(demos, out, config, listing, runtime)
    if as_json:
        click.echo(to_json(done.model_dump(mode="json")), nl=False)
    else:
        click.echo(as_text(curation_document(done, str(listing_of(out, listing)))))
