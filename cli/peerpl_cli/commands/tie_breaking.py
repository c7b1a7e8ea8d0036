from pathlib import Path
from typing import Any

import click

from peerpl.config.tie_breaking import TieBreakingConfig
from peerpl.runtime.files import to_json
from peerpl_cli.options import FILE, build, config_options, force_option, json_option


@click.command("tie-breaking")
@json_option
@click.option("--out", type=FILE, help="Also write the JSON here.")
@config_options(TieBreakingConfig)
@force_option
def command(as_json: bool, out: Path | None, **flags: Any) -> None:
    """Reproduce Table A1: how the peer reward changes a choice between two states."""
    config, runtime = build(TieBreakingConfig, flags, [out])
    from peerpl.rewards.tie_breaking import OUTCOMES, tie_breaking

    rows = tie_breaking(config, out=out, force=runtime.force)
    if as_json:
        click.echo(to_json(rows), nl=False)
        return
    click.echo(f"{'Peer minus baseline, in points':<30}" + "".join(f"{name:>11}" for name in OUTCOMES))
    for row in rows:
        click.echo(f"{row['name']:<30}" + "".join(f"{row[name]:>+11.1f}" for name in OUTCOMES))
