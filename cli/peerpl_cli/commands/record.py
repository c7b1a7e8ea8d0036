from pathlib import Path
from typing import Any

import click

from peerpl.config.record import RecordConfig
from peerpl_cli.options import FILE, build, config_options, runtime_options, vecnormalize_option


@click.command("record")
@click.argument("policy")
@click.option("--out", type=FILE, required=True, help="The demonstration file to write.")
@config_options(RecordConfig)
@vecnormalize_option
@runtime_options("trust_pickle")
def command(policy: str, out: Path, vecnormalize: str | None, **flags: Any) -> None:
    """Record whole episodes of POLICY to an HDF5 file, with optional noise.

    POLICY is a checkpoint, an SB3 zip, or your own controller as module:function.
    """
    config, runtime = build(RecordConfig, flags, [out])
    from peerpl.evaluation.record import record

    record(policy, out, config, vecnormalize=vecnormalize, runtime=runtime)
