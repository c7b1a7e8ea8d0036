"""The `import` stage: read a source, propose what its schema leaves open, and convert it by that schema."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from peerpl.config.importing import ImportConfig, Meaning
from peerpl.demos.episode import ENDINGS, Episode, Episodes, StreamedEpisode
from peerpl.demos.schema import Schema
from peerpl.demos.writer import write_demos
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.importers import schema_files
from peerpl.importers.convert import Converter
from peerpl.importers.draft import Draft, counted
from peerpl.importers.infer.demonstrators import by_source, people_of
from peerpl.importers.infer.repeats import without_repeats
from peerpl.importers.infer.survey import Survey
from peerpl.importers.propose import propose, surveyed
from peerpl.importers.readers.faults import RefusedError, reading
from peerpl.importers.readers.files import expanded, files_of, logs_in, short_names
from peerpl.importers.readers.formats import open_sources
from peerpl.importers.readers.memory import read_memory
from peerpl.importers.source import Source
from peerpl.importers.steps import usable_batches
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import kind_of
from peerpl.runtime.inputs import sha256, watch
from peerpl.runtime.outputs import Outputs, check_distinct, claim, lies_in
from peerpl.runtime.progress import Progress, warn
from peerpl.runtime.scratch import scratch_in
from peerpl.runtime.settings import Runtime
from peerpl.version import __version__

T = TypeVar("T")


def _paths(source: Any) -> list[Path]:
    """None of them, if the source is data."""
    given = source if isinstance(source, list | tuple) else [source]
    return [Path(one) for one in given] if all(isinstance(one, str | os.PathLike) for one in given) else []


def _digest(files: Sequence[Path]) -> str | None:
    """Of one file, or of the digests of several in the order in which they are read."""
    digests = [sha256(file) for file in files]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else next(iter(digests), None)


def _within(context: Callable[[], AbstractContextManager[None]], items: Iterable[T]) -> Iterator[T]:
    """A fault in making the items is the source's, and one in writing them is not."""
    with context():
        yield from items


def _facts(source: Source, survey: Survey, convert: Converter, draft: Draft) -> dict[str, Any]:
    left_out = {what: int(count) for what, count in draft.left_out.items() if count}
    endings = {ending or "unknown": int((survey.endings == at).sum()) for at, ending in enumerate(ENDINGS)}
    is_paid = survey.rewards.episodes == survey.episodes
    return {
        "format": source.format,
        "env": convert.env.id,
        "env_spec": convert.env.model_dump(mode="json"),
        "episodes": survey.episodes,
        "steps": survey.steps,
        "mean_return": survey.rewards.total / survey.episodes if is_paid else None,
        "endings": {ending: endings[ending] for ending in ("terminated", "truncated", "unknown")},
        "final_observations": survey.finals,
        "demonstrators": {name: count for name, count in survey.demonstrators.items() if name},
        "tasks": {name: count for name, count in survey.tasks.items() if name},
        "illegal_actions": convert.legality.forbidden,
        "left_out": left_out,
        "decisions": [
            *draft.decisions,
            *(f"left out, {what}: {count:,}" for what, count in left_out.items()),
        ],
        "warnings": draft.warnings,
    }


def _import(
    source: Any, paths: list[Path], name: str, outputs: list[Path], draft: Draft, quiet: bool
) -> tuple[Schema, dict[str, Any]]:
    with reading(name, lambda: None):
        files = files_of(logs := logs_in(paths, draft))
    in_source = partial(reading, name, check_unchanged := watch(files))
    with in_source():
        check_distinct(outputs, files)
        found = open_sources(logs, draft, in_source) if paths else read_memory(source, draft)
        draft.check_flags(found.format, found.settings)
        check_distinct(outputs, found.files)
        check_others = watch(sorted(set(found.files) - set(files)))
        found = without_repeats(found, draft)
        if people := people_of(paths, logs, draft):
            found = by_source(found, dict(zip(short_names(logs), people, strict=True)), draft)
        found, survey = surveyed(found, draft)
        schema, logged = propose(found, survey, draft)
        convert, digest = Converter(found, schema, logged, draft), _digest(files)

    def episodes() -> Iterator[Episodes | Episode]:
        done = 0
        for batch in usable_batches(found, draft):
            for own in convert(batch):
                if isinstance(own, StreamedEpisode):
                    own = replace(
                        own, frames={key: _within(in_source, film) for key, film in own.frames.items()}
                    )
                yield own
            progress.update(done := done + len(batch.lengths))
        convert.legality.judge(found)
        check_unchanged()
        check_others()

    settings = schema.model_dump(mode="json", include=set(Meaning.model_fields), exclude_defaults=True)
    provenance = {"stage": "import", "format": found.format, "config": settings, "source_sha256": digest}
    with Progress("import", survey.episodes, "episodes", quiet=quiet) as progress:
        provenance["peerpl_version"] = __version__
        write_demos(
            outputs[0], _within(in_source, episodes()), convert.env, provenance, schema=schema.as_json()
        )
    return schema, _facts(found, survey, convert, draft)


def import_demos(
    source: StrPath | Mapping[str, Any] | Iterable[Any],
    out: StrPath,
    config: ImportConfig | None = None,
    *,
    schema: StrPath | None = None,
    write_schema: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Write `source` as the demonstration file `out`, and return what was found and decided.

    Args:
        source: a file, a folder or a pattern, or a list of them; a table, as a mapping of arrays, a DataFrame
            or an Arrow table; or a sequence of tables, or of episodes such as imitation's trajectories.
        out: the demonstration file to write.
        config: the environment, and whatever the source leaves unclear. It wins over `schema`.
        schema: the schema to read by: a YAML file, or a demonstration file or a checkpoint that holds one.
        write_schema: a YAML file for the schema that was used, or with the question if the log is refused.
            It may be `schema` itself.
        runtime: how to run.
    """
    config, runtime, given = config or ImportConfig(), runtime or Runtime(), _paths(source)
    outputs, paths = [Path(one) for one in (out, write_schema) if one], expanded(given)
    for output in outputs:
        if folder := next((path for path in paths if path.is_dir() and lies_in(output, path)), None):
            raise PeerPLError(f"the output {output} lies inside the source {folder}; choose another place")
    import_modules(runtime.modules())
    stated = schema_files.read_schema(Path(schema)) if schema else Schema()
    name = counted(len(given), "source") if given[1:] else str(given[0]) if given else "the data"
    name += f" by the schema of {schema}" if stated.entries() else ""

    # One file as both is completed in place, and is left alone once it has nothing to gain.
    is_in_place = bool(schema and write_schema and outputs[1].exists() and outputs[1].samefile(schema))
    if is_in_place and kind_of(outputs[1]):
        raise PeerPLError(f"the output {write_schema} is also an input, and no YAML file")
    wanted: Outputs = [
        (out, "demonstration file"),
        (None if is_in_place else write_schema, "unedited schema"),
    ]
    try:
        with claim(wanted, [*paths, schema], force=runtime.force), ExitStack() as resources:
            draft = Draft.start(
                config, stated, resources.enter_context(scratch_in(outputs[0].parent)), resources
            )
            used, facts = _import(source, paths, name, outputs, draft, runtime.quiet)
            if write_schema and not (is_in_place and used.entries() == stated.entries()):
                schema_files.write_schema(outputs[1], used)
    except RefusedError as error:
        if write_schema and not (is_in_place and stated.is_typed):
            with claim(wanted[1:], paths, force=runtime.force):
                schema_files.write_schema(outputs[1], draft.schema(questions=[error.cause]))
        raise
    for warning in draft.warnings:
        warn(warning)
    return facts
