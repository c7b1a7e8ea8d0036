from pathlib import Path

import click

from peerpl.exports.export import Target, export
from peerpl_cli.options import PATH, force_option


@click.command("export")
@click.argument("file", type=PATH)
@click.option("--to", type=click.Choice(["onnx", "sb3", "minari"]), required=True, help="The format.")
@click.option("--out", type=PATH, required=True, help="The file, or for Minari a folder named NAME-v0.")
@click.option("--soft", is_flag=True, help="SB3: keep a greedy policy's probabilities, for further training.")
@force_option
def command(file: Path, to: Target, out: Path, soft: bool, force: bool | None) -> None:
    """Write the checkpoint FILE as ONNX or as an SB3 zip, or the demonstrations FILE as a Minari dataset."""
    export(file, out, to=to, soft=soft, force=bool(force))
