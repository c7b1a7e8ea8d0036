from pathlib import Path
from typing import Any

import click

from peerpl.config.record import RecordConfig
from peerpl_cli.options import FILE, build, config_options, runtime_options, vecnormalize_option


@click.command("record")
@click.argument("policy")
@click.option("--out", type=FILE, required=True, help="The demonstration file to write.")
@click.option(
    "--supervisor",
    metavar="POLICY",
    help="It labels each state while POLICY drives. A function with a parameter `proposed` may take over.",
)
@config_options(RecordConfig)
@vecnormalize_option
@click.option("--supervisor-vecnormalize", metavar="FILE", help="The same for --supervisor.")
@runtime_options("trust_pickle")
def command(policy: str, out: Path, **flags: Any) -> None:
    """Record whole episodes of POLICY to an HDF5 file, with optional noise.

    POLICY is a checkpoint, an SB3 zip, or your own controller as module:function.
    """
    of_play = {name: flags.pop(name) for name in ("supervisor", "vecnormalize", "supervisor_vecnormalize")}
    config, runtime = build(RecordConfig, flags, [out])
    from peerpl.evaluation.record import record

    record(policy, out, config, **of_play, runtime=runtime)
