"""The `import` stage: read a source, propose what its schema leaves open, and convert it by that schema."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import replace
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from peerpl.config.importing import ImportConfig, Meaning
from peerpl.demos.endings import are_terminal
from peerpl.demos.episode import ENDINGS, Episode, Episodes, StreamedEpisode
from peerpl.demos.reader import DemosReader
from peerpl.demos.schema import Schema
from peerpl.demos.writer import write_demos
from peerpl.envs.field_types import Field
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.importers import schema_files
from peerpl.importers.convert import Converter
from peerpl.importers.draft import Draft
from peerpl.importers.facts import ImportFacts, ImportResult
from peerpl.importers.infer.demonstrators import by_source, people_of
from peerpl.importers.infer.names import flag, listing
from peerpl.importers.infer.repeats import without_repeats
from peerpl.importers.infer.survey import Survey
from peerpl.importers.joining import Joined, joined_env, joined_kept, with_kept
from peerpl.importers.propose import propose, surveyed
from peerpl.importers.readers.faults import RefusedError, reading
from peerpl.importers.readers.files import expanded, files_of, logs_in, short_names
from peerpl.importers.readers.formats import open_sources
from peerpl.importers.readers.memory import read_memory
from peerpl.importers.source import Source
from peerpl.importers.steps import usable_batches
from peerpl.runtime.counts import counted
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import kind_of
from peerpl.runtime.inputs import sha256, watch
from peerpl.runtime.outputs import Outputs, check_distinct, claim, lies_in
from peerpl.runtime.own_files import is_own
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


class _Logs(NamedTuple):
    """The sources that had to be read by a schema, ready to be written."""

    format: str
    schema: Schema
    convert: Converter
    survey: Survey
    kept: tuple[Field, ...]
    episodes: Iterator[tuple[int, Episodes | Episode]]


def _facts(kind: str, logs: _Logs | None, copied: list[Joined], env: EnvSpec, draft: Draft) -> ImportFacts:
    left_out = {what: int(count) for what, count in draft.left_out.items() if count}
    surveys, readers = [logs.survey] if logs else [], [one.reader for one in copied]
    parts: list[Survey | DemosReader] = [*surveys, *readers]
    endings = np.concatenate([one.endings for one in parts])
    is_terminal = [are_terminal(one.lengths, one.endings, env) for one in surveys]
    assumed = np.concatenate([*is_terminal, *(one.is_terminal for one in readers)])[endings == 0]
    returns = [one.rewards.total if one.rewards.episodes == one.episodes else np.nan for one in surveys]
    returns += [sum(one.returns() or [np.nan]) for one in readers]
    people = sum((one.demonstrators for one in surveys), Counter[str | None]())
    tasks = sum((one.tasks for one in surveys), Counter[str | None]())
    for reader, _, demonstrator in copied:
        people.update([demonstrator] * len(reader) if demonstrator else reader.labels("demonstrator"))
        tasks.update(reader.labels("task"))
    return ImportFacts(
        format=kind,
        env=env.id,
        env_spec=env,
        episodes=len(endings),
        steps=sum(one.steps for one in parts),
        mean_return=None if np.isnan(sum(returns)) else sum(returns) / len(endings),
        endings={
            name or "unknown": int((endings == ENDINGS.index(name)).sum()) for name in (*ENDINGS[1:], None)
        },
        assumed_endings={"terminated": int(assumed.sum()), "truncated": int((~assumed).sum())},
        final_observations=sum(one.finals for one in surveys)
        + sum(int(one.has_final.sum()) for one in readers),
        demonstrators={name: count for name, count in people.items() if name},
        tasks={name: count for name, count in tasks.items() if name},
        illegal_actions=logs.convert.legality.forbidden if logs else None,
        left_out=left_out,
        decisions=[
            *draft.decisions,
            *(f"left out, {what}: {count:,}" for what, count in left_out.items()),
        ],
        warnings=draft.warnings,
    )


def _prepared(
    found: Source, people: dict[str, str], draft: Draft, in_source: Callable[[], AbstractContextManager[None]]
) -> _Logs:
    found = without_repeats(found, draft)
    found, survey = surveyed(by_source(found, people, draft) if people else found, draft)
    schema, logged = propose(found, survey, draft)
    convert = Converter(found, schema, logged, draft)

    def episodes() -> Iterator[tuple[int, Episodes | Episode]]:
        """Each with how many episodes it holds."""
        for batch in usable_batches(found, draft):
            for own in convert(batch):
                if isinstance(own, StreamedEpisode):
                    own = replace(
                        own, frames={key: _within(in_source, frames) for key, frames in own.frames.items()}
                    )
                yield len(batch.lengths), own
        convert.legality.judge(found)

    return _Logs(found.format, schema, convert, survey, found.kept, episodes())


def _env_of(logs: _Logs | None, copied: list[Joined], draft: Draft) -> EnvSpec:
    parts = {"the logs": logs.convert.env} if logs else {}
    parts |= {one.name or one.reader.path.name: one.reader.env for one in copied}
    if not logs:
        if unused := draft.flags - {"env", "env_kwargs", *["demonstrator"] * bool(copied[0].demonstrator)}:
            raise PeerPLError(f"{flag(min(unused))} does not apply to demonstration files, which are copied")
        if draft.env_fault:
            raise PeerPLError(draft.env_fault)
        if draft.env and not any(env.id == draft.env.id for env in parts.values()):
            parts["--env"] = draft.env.model_copy(update={"fields": copied[0].reader.env.fields})
    return joined_env(parts) if copied else parts["the logs"]


def _import(
    source: Any, paths: list[Path], name: str, outputs: list[Path], draft: Draft, quiet: bool
) -> tuple[Schema, ImportFacts]:
    with reading(name, lambda: None):
        files = files_of(listed := logs_in(paths, draft))
    in_source, logs, copied = partial(reading, name, check_unchanged := watch(files)), None, []
    with in_source():
        check_distinct(outputs, files)
        people, others = people_of(paths, listed, draft) or [""] * len(listed), {}
        for log, short, person in zip(listed, short_names(listed), people, strict=True):
            if log.is_file() and kind_of(log) and is_own(log, "demonstration file"):
                copied.append(Joined(draft.resources.enter_context(DemosReader(log)), short, person or None))
            else:
                others[log] = person
        check_others = watch([])
        if others or not paths:
            found = open_sources(list(others), draft, in_source) if paths else read_memory(source, draft)
            if copied and len(others) == 1:  # which then has not been told its name
                lone = short_names(listed)[listed.index(next(iter(others)))]
                found = found.mapped(lambda batch: batch.noting(file=lone))
            draft.check_flags(found.format, found.settings)
            check_distinct(outputs, found.files)
            check_others = watch(sorted(set(found.files) - set(files)))
            named = zip(short_names(list(others)), others.values(), strict=True) if any(people) else ()
            logs = _prepared(found, dict(named), draft, in_source)
        env, digest = _env_of(logs, copied, draft), _digest(files)
    stored = next((one.reader for one in copied if one.reader.schema), None)
    schema = logs.schema if logs else Schema.stored(stored.schema, env) if stored else draft.given
    if copied:
        draft.decide(f"copied as they are: {listing([one.name or one.reader.path.name for one in copied])}")
    if kept := joined_kept([logs.kept if logs else (), *(one.reader.kept for one in copied)]):
        draft.decide(f"kept for --measure: {listing([one.name for one in kept])}")

    def episodes() -> Iterator[Episodes | Episode]:
        read = ((count, with_kept(own, logs.kept, kept)) for count, own in logs.episodes) if logs else ()
        done, copies = 0, ((1, episode) for one in copied for episode in one.episodes(env, kept))
        for count, own in chain(read, copies):
            yield own
            progress.update(done := done + count)
        check_unchanged()
        check_others()

    kind = ", ".join([*([logs.format] if logs else []), *["PeerPL"] * bool(copied)])
    settings = schema.model_dump(mode="json", include=set(Meaning.model_fields), exclude_defaults=True)
    provenance = {"stage": "import", "format": kind, "config": settings, "source_sha256": digest}
    total = sum(len(one.reader) for one in copied) + (logs.survey.episodes if logs else 0)
    with Progress("import", total, "episodes", quiet=quiet) as progress:
        provenance["peerpl_version"] = __version__
        text = schema.as_json() if logs or stored else None
        write_demos(outputs[0], _within(in_source, episodes()), env, provenance, schema=text, kept=kept)
    return schema, _facts(kind, logs, copied, env, draft)


def import_demos(
    source: StrPath | Mapping[str, Any] | Iterable[Any],
    out: StrPath,
    config: ImportConfig | None = None,
    *,
    schema: StrPath | None = None,
    write_schema: StrPath | None = None,
    runtime: Runtime | None = None,
) -> ImportResult:
    """Write `source` as the demonstration file `out`, and return what was found and decided.

    Args:
        source: a file, a folder or a pattern, or a list of them; a table, as a mapping of arrays, a DataFrame
            or an Arrow table; or a sequence of tables, or of episodes such as imitation's trajectories.
            Demonstration files among them are joined on as they are.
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
    return ImportResult.of(facts)
