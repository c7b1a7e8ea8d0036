"""Reading demonstration files. Every value is checked on its way in."""

import errno
import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Protocol, Self

import h5py
import numpy as np
from pydantic import JsonValue, TypeAdapter

from peerpl.demos.episode import Ending, Episode
from peerpl.demos.layout import (
    FORMAT_VERSION,
    MAX_EPISODES,
    MAX_STEPS,
    LayoutError,
    absent_parts,
    checked_length,
    group_name,
    member,
    text_attribute,
)
from peerpl.demos.moments import Moments
from peerpl.demos.rows import READ_BYTES, read_rows
from peerpl.demos.summary import DemosSummary
from peerpl.envs.actions import Bins
from peerpl.envs.spaces import Array, BoxSpace, Space, fault_in
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.files import StrPath
from peerpl.runtime.formats import check_version, require_kind
from peerpl.runtime.inputs import changed, sha256, stamp
from peerpl.runtime.own_files import DEMOS_FORMAT
from peerpl.runtime.records import parse


class DemosReader:
    """An open demonstration file. Opening checks its whole structure, and reads none of its data.

    Attributes:
        env: the environment that they were recorded in.
        provenance: how they were made.
        executed: the name of the actions that the environment received.
        lengths: the steps in each episode.
    """

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)
        require_kind(self.path, "demonstrations")
        self._watched: Path | int = self.path
        self._stamp = stamp(self.path)
        with self._reading():
            # Each chunk is read at most once in a pass, so a chunk cache would only hold memory.
            self._file = h5py.File(self.path, "r", rdcc_nbytes=0)
            try:
                self._watched = self._file.id.get_vfd_handle()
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
        self.provenance = TypeAdapter(dict[str, JsonValue]).validate_json(
            text_attribute(self._file, "provenance")
        )
        self.executed = text_attribute(self._file, "executed")
        episodes, steps = self._total("episodes", MAX_EPISODES), self._total("steps", MAX_STEPS)
        if (held := len(self._file)) != episodes:
            raise LayoutError(f"it declares {episodes:,} episodes but holds {held:,}")
        groups = (member(self._file, group_name(index), h5py.Group) for index in range(episodes))
        self.lengths: Array = np.array([checked_length(group, self.env) for group in groups])
        if self.lengths.sum() != steps:
            raise LayoutError(f"it declares {steps:,} steps but holds {self.lengths.sum():,}")

    def _total(self, what: str, limit: int) -> int:
        total = self._file.attrs.get(f"total_{what}")
        if not isinstance(total, np.integer):
            raise LayoutError(f"the attribute 'total_{what}' is missing")
        if not 1 <= total <= limit:
            raise LayoutError(f"it declares {total:,} {what}, and a file holds 1 to {limit:,}")
        return int(total)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """Also makes sure that all reads, and the digest, are of the content that was there at the start."""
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
        return len(self.lengths)

    def __iter__(self) -> Iterator[Episode]:
        return (self[index] for index in range(len(self)))

    def __getitem__(self, index: int) -> Episode:
        index = range(len(self))[index]
        with self._reading():
            group = self._file[group_name(index)]
            return Episode(
                stored=_read(group["observations"], self.env.observation_space),
                actions=self.actions(index),
                rewards=self._rewards(index),
                ending=_ending(group),
                clean_actions=self.actions(index, "clean_actions") if "clean_actions" in group else None,
                frame_stack=self.env.frame_stack,
                name=self.name_of(index),
            )

    def name_of(self, index: int) -> str | None:
        """What an episode's source called it."""
        with self._reading():
            group = self._file[group_name(index)]
            return text_attribute(group, "name") if "name" in group.attrs else None

    def actions(self, index: int, name: str = "actions") -> Array:
        with self._reading():
            space = self.env.action_space
            return _read(self._file[f"{group_name(index)}/{name}"], space).astype(space.dtype)

    def _rewards(self, index: int) -> Array | None:
        with self._reading():
            group = self._file[group_name(index)]
            return None if "rewards" in absent_parts(group) else _read(group["rewards"]).astype(np.float64)

    def returns(self) -> list[float] | None:
        """The return of each episode, or None unless all have rewards."""
        returns = []
        for index in range(len(self)):
            if (rewards := self._rewards(index)) is None:
                return None
            returns.append(float(rewards.sum()))
        return returns

    def clean_actions(self, index: int) -> Array | None:
        """An episode's actions before injected noise, if there was any."""
        with self._reading():
            noisy = "clean_actions" in self._file[group_name(index)]
        return self.actions(index, "clean_actions") if noisy else None

    def bins(self, count: int) -> Bins | None:
        """For continuous actions, bins over the range that the file uses, within the space's bounds.

        Wild values do not stretch that range, unless declared bounds show that they are actions.
        """
        space = self.env.action_space
        if not isinstance(space, BoxSpace):
            return None
        moments = Moments(int(self.lengths.sum()), math.prod(space.shape))
        for index in range(len(self)):
            moments.add(self.actions(index))
        limits = np.reshape(space.limits(), (2, -1))
        vouched = (
            np.isfinite(limits) & (moments.range.clip(*limits) == moments.range) & (not self.env.inferred)
        )
        low, high = np.where(vouched, moments.range, moments.action_range()).clip(*limits)
        return Bins.between(low, high, count)

    def gather(self, index: int, rows: Array, into: Array) -> None:
        """Copy an episode's stored observations at the ascending `rows`. They are not checked again."""
        with self._reading():
            read_rows(self._file[f"{group_name(index)}/observations"], rows, into)

    def verify(self, index: int, on_rows: Callable[[Array], None] | None = None) -> None:
        """Read an episode's ending and observations, so that a fault shows before training does."""
        with self._reading():
            group = self._file[group_name(index)]
            _ending(group)
            dataset = group["observations"]
            count, most = len(dataset), max(1, READ_BYTES // self.env.stored_bytes)
            for first in range(0, count, most):
                rows = np.arange(first, min(first + most, count))
                values = np.empty((len(rows), *self.env.stored_shape), dataset.dtype)
                read_rows(dataset, rows, values)
                _check(dataset, values, self.env.observation_space)
                if on_rows:
                    on_rows(values)

    @cached_property
    def sha256(self) -> str:
        """Of the file that is open, even if another has taken its name."""
        with self._reading():
            return sha256(self._file.id.get_vfd_handle())

    def summary(self) -> DemosSummary:
        returns = self.returns()
        return DemosSummary(
            sha256=self.sha256,
            episodes=len(self),
            steps=int(self.lengths.sum()),
            mean_return=None if returns is None else float(np.mean(returns)),
            provenance=self.provenance,
        )


def _read(dataset: h5py.Dataset, space: Space | None = None) -> Array:
    values: Array = dataset[:]
    _check(dataset, values, space)
    return values


def _check(dataset: h5py.Dataset, values: Array, space: Space | None) -> None:
    if fault := fault_in(values, space):
        raise LayoutError(f"{dataset.name.lstrip('/')} holds {fault}")


def _ending(group: h5py.Group) -> Ending | None:
    if "ending" in absent_parts(group):
        return None
    terminations, truncations = group["terminations"][:], group["truncations"][:]
    if terminations[:-1].any() or truncations[:-1].any():
        raise LayoutError(f"{group.name.lstrip('/')} is marked as ended before its last step")
    return "terminated" if terminations[-1] else "truncated" if truncations[-1] else None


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
