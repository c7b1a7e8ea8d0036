"""Reading demonstration files. Every value is checked on its way in."""

import errno
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import h5py
import numpy as np
from pydantic import JsonValue, TypeAdapter

from peerpl.demos.episode import Episode
from peerpl.demos.groups import EpisodeGroup
from peerpl.demos.layout import (
    FORMAT_VERSION,
    MAX_EPISODES,
    MAX_STEPS,
    LayoutError,
    group_name,
    limit_metadata_cache,
    text_attribute,
)
from peerpl.demos.rows import read_rows, stored_parts
from peerpl.demos.summary import DemosSummary
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.env_kwargs import discreet
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import check_version, require_kind
from peerpl.runtime.inputs import changed, sha256, stamp
from peerpl.runtime.own_files import DEMOS_FORMAT
from peerpl.runtime.records import parse


class DemosReader:
    """An open demonstration file of any version. Each version only added optional parts to the one before.

    Attributes:
        env: the environment that they were recorded in.
        provenance: how they were made.
        executed: the name of the actions that the environment received.
        steps: in all the episodes.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        require_kind(self.path, "demonstrations")
        self._watched: Path | int = self.path
        self._stamp = stamp(self.path)
        with self.reading():
            # Each chunk is read at most once in a pass, so a chunk cache would only hold memory.
            self._file = h5py.File(self.path, "r", rdcc_nbytes=0)
            try:
                self._watched = self._file.id.get_vfd_handle()
                limit_metadata_cache(self._file)
                self._read_header()
            except BaseException:
                self.close()
                raise

    def _read_header(self) -> None:
        attributes = self._file.attrs
        if "format" not in attributes or text_attribute(self._file, "format") != DEMOS_FORMAT:
            raise PeerPLError(
                f"{self.path} is an HDF5 file, but not a demonstration file of PeerPL's; try 'peerpl import'"
            )
        version = attributes.get("format_version")
        check_version(self.path, int(version) if isinstance(version, np.integer) else version, FORMAT_VERSION)
        self.format_version = int(version)
        self.env = parse(EnvSpec, text_attribute(self._file, "env"), f"the environment in {self.path}")
        self.provenance = discreet(
            TypeAdapter(dict[str, JsonValue]).validate_json(text_attribute(self._file, "provenance"))
        )
        self.executed = text_attribute(self._file, "executed")
        self._episodes, self.steps = self._total("episodes", MAX_EPISODES), self._total("steps", MAX_STEPS)
        if (held := len(self._file)) != self._episodes:
            raise LayoutError(f"it declares {self._episodes:,} episodes but holds {held:,}")

    def _total(self, what: str, limit: int) -> int:
        total = self._file.attrs.get(f"total_{what}")
        if not isinstance(total, np.integer):
            raise LayoutError(f"the attribute 'total_{what}' is missing")
        if not 1 <= total <= limit:
            raise LayoutError(f"it declares {total:,} {what}, and a file holds 1 to {limit:,}")
        return int(total)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Name the file in errors, and fail unless all reads are of the content that it had at the start."""
        try:
            try:
                yield
            finally:
                if stamp(self._watched) != self._stamp:
                    raise changed(self.path)
        except LayoutError as error:
            raise PeerPLError(f"{self.path} is invalid: {error}") from None
        except (OSError, RuntimeError, KeyError, ValueError, TypeError) as error:
            if getattr(error, "errno", None) == errno.EAGAIN or "already open for write" in str(error):
                raise PeerPLError(f"{self.path} is locked: another program has it open for writing") from None
            state = "truncated" if "truncated" in str(error) else "damaged"
            raise PeerPLError(f"{self.path} is {state}: {error}") from None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._file.close()
        self._watched = self.path

    def __len__(self) -> int:
        return self._episodes

    def __iter__(self) -> Iterator[Episode]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Episode:
        index = range(len(self))[index]
        with self.reading():
            return EpisodeGroup(self._file, index, self.env).episode()

    def groups(self) -> Iterator[EpisodeGroup]:
        """Every episode in turn, to be read inside `reading`."""
        steps = 0
        for index in range(len(self)):
            group = EpisodeGroup(self._file, index, self.env)
            if (steps := steps + group.steps) > self.steps:
                raise LayoutError(f"it declares {self.steps:,} steps but holds more")
            yield group
        if steps < self.steps:
            raise LayoutError(f"it declares {self.steps:,} steps but holds {steps:,}")

    def name_of(self, index: int) -> str | None:
        """What an episode's source called it."""
        with self.reading():
            return EpisodeGroup(self._file, index, self.env).name()

    def returns(self) -> list[float] | None:
        """The return of each episode, or None unless all have rewards."""
        returns = []
        with self.reading():
            for group in self.groups():
                if (rewards := group.rewards()) is None:
                    return None
                returns.append(float(rewards.sum()))
        return returns

    def gather(self, index: int, rows: Array, into: Array) -> None:
        """Copy an episode's stored observations at the ascending `rows`. They are not checked again."""
        with self.reading():
            for name, part in stored_parts(self.env, into).items():
                read_rows(self._file[f"{group_name(index)}/{name}"], rows, part)

    @cached_property
    def sha256(self) -> str:
        """Of the file that is open, even if another has taken its name."""
        with self.reading():
            return sha256(self._file.id.get_vfd_handle())

    def summary(self, returns: list[float] | None) -> DemosSummary:
        return DemosSummary(
            sha256=self.sha256,
            episodes=len(self),
            steps=self.steps,
            mean_return=None if returns is None else float(np.mean(returns)),
            provenance=self.provenance,
        )


class Demonstrations(Protocol):
    """The public face of an open demonstration file: a read-only sequence of episodes."""

    env: EnvSpec
    provenance: dict[str, JsonValue]

    def __enter__(self) -> Self: ...
    def __exit__(self, *_: object) -> None: ...
    def __len__(self) -> int: ...
    def __iter__(self) -> Iterator[Episode]: ...
    def __getitem__(self, index: int) -> Episode: ...
    def returns(self) -> list[float] | None: ...
    def close(self) -> None: ...


def open_demos(path: StrPath) -> Demonstrations:
    """Open a demonstration file. Episodes are read when they are asked for."""
    return DemosReader(path)
