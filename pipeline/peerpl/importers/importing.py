"""The `import` stage."""

import csv
import hashlib
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import gymnasium
from pydantic import ValidationError

from peerpl.config.importing import ImportConfig
from peerpl.demos.episode import Episode, StreamedEpisode
from peerpl.demos.layout import LayoutError
from peerpl.demos.writer import write_demos
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError, WriteError
from peerpl.importers.batches import Batch, usable_batches
from peerpl.importers.conform import conform
from peerpl.importers.demonstrators import by_source, people_of, report_demonstrators
from peerpl.importers.environment import choose_environment
from peerpl.importers.files import expanded, files_of, logs_in, short_names
from peerpl.importers.formats import open_sources
from peerpl.importers.glitches import name_glitches
from peerpl.importers.inference import judge_whole_numbers
from peerpl.importers.lag import refuse_lag
from peerpl.importers.masking import Legality, with_masks
from peerpl.importers.memory import read_memory
from peerpl.importers.naming import with_names
from peerpl.importers.overlaps import without_repeats
from peerpl.importers.source import Context, Source, counted
from peerpl.importers.survey import Survey
from peerpl.importers.witness import check_step_limit
from peerpl.runtime.files import StrPath
from peerpl.runtime.inputs import sha256, watch
from peerpl.runtime.outputs import check_distinct, claim, lies_in
from peerpl.runtime.progress import Progress, warn
from peerpl.runtime.records import explain
from peerpl.runtime.scratch import scratch_in
from peerpl.runtime.settings import Runtime
from peerpl.version import __version__

# How the libraries that read other people's files say that one is not what it seemed.
_DAMAGE = (
    OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError,
    SyntaxError, zipfile.BadZipFile, zlib.error, csv.Error,
)  # fmt: skip


class _Named(PeerPLError):
    """An error that already says which source it is about."""


@contextmanager
def _reading(name: str, context: Context, check_unchanged: Callable[[], None]) -> Iterator[None]:
    def failure(cause: object) -> _Named:
        check_unchanged()  # a file that is being written looks damaged
        is_named = not context.file or context.file in str(cause)
        return _Named(f"cannot import {name if is_named else f'{context.file} of {name}'}: {cause}")

    try:
        yield
    except (_Named, WriteError):
        raise
    except (PeerPLError, LayoutError) as error:
        raise failure(error) from error
    except ValidationError as error:
        raise failure(explain(error, EnvSpec)) from error
    except MemoryError:
        raise failure("one of its episodes does not fit in memory") from None
    except _DAMAGE as error:
        raise failure(
            f"it is damaged, or not laid out as its format is ({type(error).__name__}: {error})"
        ) from error


def _context(config: ImportConfig, scratch: Path, resources: ExitStack) -> Context:
    context = Context(config, scratch, resources)
    if config.env:
        try:
            context.env = env = resolve(config.env, config.env_kwargs)
        except PeerPLError as error:  # whether it stops the import depends on the data
            context.env_fault = str(error)
        else:
            registered = None if env.atari else gymnasium.registry[env.name].max_episode_steps
            limit = config.env_kwargs.get("max_episode_steps") or registered
            context.step_limit = limit if isinstance(limit, int) and limit > 0 else None
    return context


def _paths(source: Any) -> list[Path]:
    """None of them, if the source is data."""
    given = source if isinstance(source, list | tuple) else [source]
    return [Path(one) for one in given] if all(isinstance(one, str | os.PathLike) for one in given) else []


def _digest(files: Sequence[Path]) -> str | None:
    """Of one file, or of the digests of several in the order in which they are read."""
    digests = [sha256(file) for file in files]
    return hashlib.sha256("".join(digests).encode()).hexdigest() if digests[1:] else next(iter(digests), None)


def _surveyed(source: Source, context: Context) -> tuple[Survey, EnvSpec]:
    survey = Survey(source.names)
    for batch in usable_batches(source, context):
        survey.add(batch)
    if not survey.episodes:
        raise PeerPLError("it holds no steps")
    if context.config.resize and not context.lenses:
        raise PeerPLError("--resize is given, and no images are read; --cameras names them")
    if source.action_space is None and not source.teleoperated:  # a library's dataset has its steps in order
        refuse_lag(survey, context)
    name_glitches(source, survey, context)
    judge_whole_numbers(survey, context)
    env = with_names(choose_environment(source, survey, context), source.names, context)
    env = with_masks(env, survey.mask_size, source, context)
    if source.env is None:
        check_step_limit(survey, context)
    return survey, env


class _Totals:
    def __init__(self) -> None:
        self.episodes = self.rewarded = self.finals = 0
        self.total_return = 0.0
        self.endings = Counter(terminated=0, truncated=0, unknown=0)

    def add(self, batch: Batch) -> None:
        self.episodes += len(batch.episodes)
        self.finals += int(batch.seen_edges[-1] - batch.edges[-1])
        self.endings.update(episode.ending or "unknown" for episode in batch.episodes)
        if batch.rewards is not None:
            self.rewarded += len(batch.episodes)
            self.total_return += float(batch.rewards.sum(dtype=float))


def import_demos(
    source: StrPath | Mapping[str, Any] | Iterable[Any],
    out: StrPath,
    config: ImportConfig | None = None,
    *,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Write `source` as the demonstration file `out`, and return what was found and decided.

    Args:
        source: a file, a folder or a pattern, or a list of them; a table, as a mapping of arrays, a DataFrame
            or an Arrow table; or a sequence of tables, or of episodes such as imitation's trajectories.
        out: the demonstration file to write.
        config: the environment, and whatever the source leaves unclear.
        runtime: how to run.
    """
    config, runtime, out = config or ImportConfig(), runtime or Runtime(), Path(out)
    given = _paths(source)
    paths = expanded(given)
    if folder := next((path for path in paths if path.is_dir() and lies_in(out, path)), None):
        raise PeerPLError(f"the output {out} lies inside the source {folder}; choose another place")
    import_modules(runtime.modules())
    name = counted(len(given), "source") if given[1:] else str(given[0]) if given else "the data"
    totals = _Totals()

    with ExitStack() as resources:
        resources.enter_context(claim([(out, "demonstration file")], paths, force=runtime.force))
        context = _context(config, resources.enter_context(scratch_in(out.parent)), resources)
        with _reading(name, context, lambda: None):
            files = files_of(logs := logs_in(paths, context))
        check_unchanged = watch(files)
        with _reading(name, context, check_unchanged):
            check_distinct([out], files)
            found = open_sources(logs, context) if given else read_memory(source, context)
            context.check_settings(found)
            check_distinct([out], found.files)
            others = sorted(set(found.files) - set(files))
            check_others = watch(others)
            found = without_repeats(found, context)
            survey, env = _surveyed(found, context)
            if people := people_of(paths, logs, context):
                found = by_source(found, dict(zip(short_names(logs), people, strict=True)), survey, context)
            report_demonstrators(survey.demonstrators, context)
            digest, legality = _digest(files), Legality(env, context)

        def frames(film: Iterable[Array]) -> Iterator[Array]:
            with _reading(name, context, check_unchanged):
                yield from film

        def named_in_errors(episode: Episode) -> Episode:
            if not isinstance(episode, StreamedEpisode):
                return episode
            return replace(episode, frames={key: frames(film) for key, film in episode.frames.items()})

        def episodes() -> Iterator[Episode]:
            with _reading(name, context, check_unchanged):
                for batch in usable_batches(found, context):
                    totals.add(batch)
                    yield from map(named_in_errors, conform(batch, env, legality, context))
                    progress.update(totals.episodes)
                legality.judge(found)
            check_unchanged()
            check_others()

        provenance = {
            "stage": "import",
            "format": found.format,
            "config": config.model_dump(mode="json", exclude_defaults=True),
            "source_sha256": digest,
            "peerpl_version": __version__,
        }
        with Progress("import", survey.episodes, "episodes", quiet=runtime.quiet) as progress:
            write_demos(out, episodes(), env, provenance)

    left_out = {what: int(count) for what, count in context.left_out.items() if count}
    context.decisions += [f"left out, {what}: {count:,}" for what, count in left_out.items()]
    if 0 < totals.rewarded < totals.episodes:
        context.warn(f"only {totals.rewarded:,} of the {totals.episodes:,} episodes have rewards")
    for warning in context.warnings:
        warn(warning)
    return {
        "format": found.format,
        "env": env.id,
        "env_spec": env.model_dump(mode="json"),
        "episodes": survey.episodes,
        "steps": survey.steps,
        "mean_return": totals.total_return / totals.episodes if totals.rewarded == totals.episodes else None,
        "endings": dict(totals.endings),
        "final_observations": totals.finals,
        "demonstrators": {name: count for name, count in survey.demonstrators.items() if name},
        "illegal_actions": legality.forbidden,
        "left_out": left_out,
        "decisions": context.decisions,
        "warnings": context.warnings,
    }
