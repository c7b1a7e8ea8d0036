import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any

import click

from peerpl.config.importing import ImportConfig
from peerpl.errors import printable
from peerpl.reports.wording import number
from peerpl.runtime.counts import counted
from peerpl.runtime.files import to_json
from peerpl_cli.options import (
    FILE,
    PATH,
    build,
    config_options,
    force_option,
    import_option,
    json_option,
    listed_sources,
    quiet_option,
)


@click.command("import")
@click.argument("sources", metavar="SOURCE...", type=PATH, nargs=-1)
@click.option("--out", type=FILE, required=True, help="The demonstration file to write.")
@click.option("--schema", type=PATH, help="Read by this schema: YAML, a demonstration file or a checkpoint.")
@click.option(
    "--write-schema", type=FILE, help="Write the schema as YAML to edit, even if the log is refused."
)
@json_option
@config_options(ImportConfig)
@quiet_option
@force_option
@import_option
def command(
    sources: tuple[Path, ...],
    out: Path,
    schema: Path | None,
    write_schema: Path | None,
    as_json: bool,
    **flags: Any,
) -> None:
    """Turn SOURCE into a demonstration file, and say what was decided.

    A SOURCE is a log (CSV, xlsx, JSON, Parquet, NumPy or HDF5), a folder or a pattern of them, or a dataset
    of LeRobot, Diffusion Policy, ALOHA, ManiSkill, robomimic, Minari, d3rlpy, D4RL, imitation or
    Stable-Baselines 2. Without one, they are those that --config lists as `sources`.
    """
    config, runtime = build(ImportConfig, flags, [out, write_schema], read_apart=["sources"])
    if flags["config"] and not sources:
        sources = tuple(listed_sources(flags["config"], flags["section"]))
    if not sources:
        raise click.UsageError("Missing argument 'SOURCE...'.")
    from peerpl.importers.importing import import_demos

    with redirect_stdout(sys.stderr):  # a user's environment may print
        facts = import_demos(sources, out, config, schema=schema, write_schema=write_schema, runtime=runtime)
    if as_json:
        click.echo(to_json(facts), nl=False)
        return
    env, mean = facts.env_spec, facts.mean_return
    counts = {ending: count for ending, count in facts.endings.items() if ending != "unknown"}
    counts |= {f"taken as {ending}": count for ending, count in facts.assumed_endings.items()}
    endings = ", ".join(f"{count:,} {ending}" for ending, count in counts.items() if count)
    lines = [
        f"Read as {facts.format}",
        *(f"  {printable(decision)}" for decision in facts.decisions),
        f"Wrote {counted(facts.episodes, 'episode')}, {counted(facts.steps, 'step')}, "
        + ("no rewards" if mean is None else f"mean return {number(mean)}"),
        f"  environment: {printable(env.id or 'none, so rollouts will need --env')}",
        f"  observations: {printable(str(env.observation_space))}",
        f"  actions: {env.action_space}{', masked' * env.masked}",
        f"  endings: {endings}; {facts.final_observations:,} with a final observation",
    ]
    click.echo("\n".join(lines))
