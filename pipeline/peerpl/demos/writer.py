"""Writing demonstration files.

HDF5 does not survive being killed, so in a recording each finished episode is first a small file of its own.
The demonstration file is put together from these shards at the end, without compressing anything twice.
"""

import io
import json
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path

import h5py

from peerpl.demos.episode import Episode
from peerpl.demos.group_writer import text, write_episode
from peerpl.demos.layout import FORMAT_VERSION, MAX_STEPS, Executed, group_name, limit_metadata_cache
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.files import replacing, write_bytes
from peerpl.runtime.interrupts import uninterrupted
from peerpl.runtime.outputs import require_space
from peerpl.runtime.own_files import DEMOS_FORMAT

# From 1.10 on, HDF5 checksums its own metadata as well as our chunks.
_HDF5_VERSIONS = ("v110", "v110")
_SHARD_GROUP = "episode"


def write_shard(path: Path, episode: Episode, env: EnvSpec) -> None:
    image = io.BytesIO()
    with uninterrupted(), h5py.File(image, "w", libver=_HDF5_VERSIONS) as file:
        write_episode(file, _SHARD_GROUP, episode, env)
    write_bytes(path, image.getvalue())


def is_whole_shard(path: Path) -> bool:
    try:
        with h5py.File(path, "r") as file:
            return _SHARD_GROUP in file
    except (OSError, RuntimeError):
        return False


class _DeferredErrors(io.FileIO):
    """A file that keeps a failed write from HDF5, which can crash the process when it meets one."""

    error: OSError | None = None

    def write(self, data: bytes, /) -> int:  # type: ignore[override]
        view = memoryview(data).cast("B")
        try:
            written = 0
            while self.error is None and written < len(view):
                written += super().write(view[written:])
        except OSError as error:
            self.error = error
        return len(view)

    def truncate(self, size: int | None = None, /) -> int:
        try:
            return super().truncate(size)
        except OSError as error:
            self.error = self.error or error
            return 0

    def raise_error(self) -> None:
        if self.error:
            raise self.error


@contextmanager
def _new_file(
    out: Path, env: EnvSpec, provenance: Mapping[str, object], executed: Executed
) -> Iterator[tuple[h5py.File, Callable[[int, bool], str]]]:
    """The open file, and a function that takes note of an episode and gives the name of its group.

    HDF5 calls back into Python to write, so Ctrl-C has to wait for the gap between two episodes.
    """
    episodes, steps, masked = 0, 0, env.masked

    def next_group(length: int, has_masks: bool) -> str:
        nonlocal episodes, steps, masked
        raw.raise_error()
        allow_interrupt()
        episodes, steps, masked = episodes + 1, steps + length, masked or has_masks
        if steps > MAX_STEPS:
            raise PeerPLError(f"{out} would hold more steps than the limit of {MAX_STEPS:,}")
        return group_name(episodes - 1)

    with (
        replacing(out) as temporary,
        uninterrupted() as allow_interrupt,
        _DeferredErrors(temporary, "w+") as raw,
    ):
        try:
            with h5py.File(raw, "w", libver=_HDF5_VERSIONS) as file:
                limit_metadata_cache(file)
                yield file, next_group
                header = _header(env.model_copy(update={"masked": masked}), provenance, executed)
                file.attrs.update(header, total_episodes=episodes, total_steps=steps)
        finally:
            raw.raise_error()


def _header(env: EnvSpec, provenance: Mapping[str, object], executed: Executed) -> dict[str, object]:
    return {
        "format": text(DEMOS_FORMAT),
        "format_version": FORMAT_VERSION,
        "env": text(env.model_dump_json()),
        "provenance": text(json.dumps(provenance)),
        "executed": text(executed),
    }


def assemble(
    out: Path,
    shards: Sequence[Path],
    env: EnvSpec,
    provenance: Mapping[str, object],
    executed: Executed = "actions",
) -> None:
    """Write the demonstration file whose episodes are `shards`, in order."""
    require_space(out, sum(shard.stat().st_size for shard in shards))
    with _new_file(out, env, provenance, executed) as (file, next_group):
        for shard in shards:
            with h5py.File(shard, "r") as source:
                group = source[_SHARD_GROUP]
                source.copy(_SHARD_GROUP, file, next_group(len(group["actions"]), "action_masks" in group))


def write_demos(
    out: Path,
    episodes: Iterable[Episode],
    env: EnvSpec,
    provenance: Mapping[str, object],
    executed: Executed = "actions",
) -> None:
    """Write a demonstration file in one go, from episodes that could be had again."""
    with _new_file(out, env, provenance, executed) as (file, next_group):
        for episode in episodes:
            write_episode(file, next_group(len(episode), episode.action_masks is not None), episode, env)
