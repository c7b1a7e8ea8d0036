from pathlib import Path

import click

from peerpl_cli.options import FILE, PATH, force_option


@click.command("report")
@click.argument("paths", metavar="DIR...", type=PATH, nargs=-1, required=True)
@click.option("--out", type=FILE, help="Write one self-contained HTML page, with plots.")
@click.option("--metrics", type=FILE, help="Write the headline figures as JSON.")
@click.option("--records", type=FILE, help="Write every row's figures as a flat JSON list.")
@click.option("--tensorboard", metavar="DIR", type=PATH, help="Write the learning curves for TensorBoard.")
@click.option("--quiet", is_flag=True, help="Print no table.")
@force_option
def command(
    paths: tuple[Path, ...],
    out: Path | None,
    metrics: Path | None,
    records: Path | None,
    tensorboard: Path | None,
    quiet: bool,
    force: bool | None,
) -> None:
    """Print a table of the checkpoints, scores and demonstrations under each DIR."""
    from peerpl.reports.report import report

    text = report(paths, out, metrics=metrics, records=records, tensorboard=tensorboard, force=bool(force))
    if not quiet:
        click.echo(text)
