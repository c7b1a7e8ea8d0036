"""The `import` stage."""

import csv
import math
import os
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import pyarrow
from pydantic import ValidationError

from peerpl.config.importing import ImportConfig
from peerpl.demos.episode import Episode
from peerpl.demos.importers.conform import conform
from peerpl.demos.importers.environment import choose_environment
from peerpl.demos.importers.formats import open_source
from peerpl.demos.importers.memory import read_memory
from peerpl.demos.importers.source import Context
from peerpl.demos.importers.survey import Survey, usable_episodes
from peerpl.demos.layout import LayoutError
from peerpl.demos.writer import write_demos
from peerpl.envs.registry import resolve
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.runtime.files import StrPath
from peerpl.runtime.inputs import check_input, sha256, watch
from peerpl.runtime.outputs import check_distinct, claim, lies_in
from peerpl.runtime.progress import Progress, warn
from peerpl.runtime.records import explain
from peerpl.runtime.scratch import scratch_in
from peerpl.runtime.settings import Runtime
from peerpl.version import __version__

# How the libraries that read other people's files say that one is not what it seemed.
_DAMAGE = (
    OSError, EOFError, ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError,
    SyntaxError, zipfile.BadZipFile, zlib.error, csv.Error, pyarrow.ArrowException,
)  # fmt: skip


class _Named(PeerPLError):
    """An error that already says which source it is about."""


@contextmanager
def _reading(name: str) -> Iterator[None]:
    try:
        yield
    except _Named:
        raise
    except (PeerPLError, LayoutError) as error:
        raise _Named(f"cannot import {name}: {error}") from error
    except ValidationError as error:
        raise _Named(f"cannot import {name}: {explain(error, EnvSpec)}") from error
    except MemoryError:
        raise _Named(f"cannot import {name}: one of its episodes does not fit in memory") from None
    except _DAMAGE as error:
        cause = f"{type(error).__name__}: {error}"
        raise _Named(
            f"cannot import {name}: it is damaged, or not laid out as its format is ({cause})"
        ) from error


def _context(config: ImportConfig, scratch: Path, resources: ExitStack) -> Context:
    context = Context(config, scratch, resources)
    if config.env:
        try:
            space = resolve(config.env, config.env_kwargs).observation_space
            context.observation_size = math.prod(space.shape)
        except PeerPLError as error:  # whether it stops the import depends on the data
            context.env_fault = str(error)
    return context


class _Totals:
    def __init__(self) -> None:
        self.episodes = self.rewarded = self.finals = 0
        self.total_return = 0.0
        self.endings = Counter(terminated=0, truncated=0, unknown=0)

    def add(self, episode: Episode) -> None:
        self.episodes += 1
        self.finals += len(episode.stored) > len(episode)
        self.endings[episode.ending or "unknown"] += 1
        if episode.rewards is not None:
            self.rewarded, self.total_return = (
                self.rewarded + 1,
                self.total_return + float(episode.rewards.sum()),
            )


def import_demos(
    source: StrPath | Mapping[str, Any] | Iterable[Any],
    out: StrPath,
    config: ImportConfig | None = None,
    *,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Write `source` as the demonstration file `out`, and return what was found and decided.

    Args:
        source: a file or folder in a known format; a mapping of arrays with a row for each step; or a
            sequence of episodes, such as imitation's trajectories.
        out: the demonstration file to write.
        config: the environment, and whatever the source leaves unclear.
        runtime: how to run.
    """
    config, runtime, out = config or ImportConfig(), runtime or Runtime(), Path(out)
    path = Path(source) if isinstance(source, str | os.PathLike) else None
    if path and not path.is_dir():
        check_input(path)
    elif path and lies_in(out, path):
        raise PeerPLError(f"the output {out} lies inside the source {path}; choose another place")
    import_modules(runtime.modules())
    name, survey, totals = str(path or "the data"), Survey(), _Totals()

    with ExitStack() as resources:
        resources.enter_context(claim([(out, "demonstration file")], [path], force=runtime.force))
        context = _context(config, resources.enter_context(scratch_in(out.parent)), resources)
        check_unchanged = watch([path] if path and path.is_file() else [])
        with _reading(name):
            found = (
                open_source(Path(source), context)
                if isinstance(source, str | os.PathLike)
                else read_memory(source, context)
            )
            context.check_settings(found)
            check_distinct([out], found.files)
            for raw in usable_episodes(found, context):
                survey.add(raw)
            if not survey.episodes:
                raise PeerPLError("it holds no steps")
            env = choose_environment(found, survey, context)

        def episodes() -> Iterator[Episode]:
            with _reading(name):
                for raw in usable_episodes(found, context):
                    totals.add(episode := conform(raw, env, context))
                    yield episode
                    progress.update(totals.episodes)
            check_unchanged()

        provenance = {
            "stage": "import",
            "format": found.format,
            "config": config.model_dump(mode="json", exclude_defaults=True),
            "source_sha256": sha256(path) if path and path.is_file() else None,
            "peerpl_version": __version__,
        }
        with Progress("import", survey.episodes, "episodes", quiet=runtime.quiet) as progress:
            write_demos(out, episodes(), env, provenance)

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
        "decisions": context.decisions,
        "warnings": context.warnings,
    }
