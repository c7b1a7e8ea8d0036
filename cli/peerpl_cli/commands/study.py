from pathlib import Path
from typing import Any

import click

from peerpl.config.study import StudyConfig
from peerpl.errors import PeerPLError
from peerpl_cli.options import PATH, build, ray_option, runtime_options, section_option, workers_option


@click.command("study")
@click.argument("config", metavar="STUDY", type=PATH)
@click.option("--out", type=PATH, required=True, help="The folder for the runs.")
@click.option("--input", "inputs", type=PATH, multiple=True, help="Replaces the file's `input`. Repeatable.")
@section_option
@workers_option
@ray_option
@runtime_options("memory_budget", "save_every")
def command(
    out: Path, inputs: tuple[Path, ...], workers: int | None, ray_address: str | None, **flags: Any
) -> None:
    """Run the grid in the YAML file STUDY. Finished runs are skipped, and a failed run stops no other.

    \b
    stage: train-bc              # or train-expert, record, evaluate, train-rl, cotrain
    input: demos.h5              # one or several, relative to this file
    settings: {steps: 2500}      # the same in every run
    grid: {xi: [0, 0.5, 1], seed: [0, 1, 2]}
    selection_seeds: [100, 101]  # extra runs, on which `report` picks the best settings
    evaluate: {episodes: 20}     # null skips scoring
    """
    config, runtime = build(StudyConfig, flags, [out, out / "study.json"])
    config = config.replace(input=inputs or [flags["config"].parent / path for path in config.input])
    from peerpl.studies.study import study

    index = study(out, config, workers=workers, ray_address=ray_address, runtime=runtime)
    if failed := index.failed:
        raise PeerPLError(
            f"{len(failed)} of {len(index.runs)} runs failed, and the same command retries them. "
            f"The first, {failed[0].name}: {failed[0].error}"
        )
