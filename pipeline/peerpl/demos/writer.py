"""Writing demonstration files.

HDF5 does not survive being killed, so each finished episode is first a small file of its own. The
demonstration file is put together from these shards at the end, without compressing anything twice.
"""

import io
import json
from collections.abc import Mapping, Sequence
from pathlib import Path

import h5py
import numpy as np

from peerpl.demos.episode import Episode
from peerpl.demos.layout import FORMAT, FORMAT_VERSION, MAX_STEPS, Executed, group_name
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.files import replacing, require_space, write_bytes

# From 1.10 on, HDF5 checksums its own metadata as well as our chunks.
_HDF5_VERSIONS = ("v110", "v110")
# Four Atari frames: small enough to fetch one stack cheaply, large enough to compress well.
_CHUNK_BYTES = 2**15
_SHARD_GROUP = "episode"


def _text(value: str) -> np.bytes_:
    """Fixed-length, because HDF5 keeps variable-length strings where no checksum covers them."""
    return np.bytes_(value.encode())


def _store(group: h5py.Group, name: str, values: Array) -> None:
    rows = min(len(values), max(1, _CHUNK_BYTES // values[:1].nbytes))
    group.create_dataset(
        name,
        data=values,
        chunks=(rows, *values.shape[1:]),
        compression="gzip",
        shuffle=values.itemsize > 1,
        fletcher32=True,
        track_times=False,
    )


def write_shard(path: Path, episode: Episode) -> None:
    last_step = np.arange(len(episode)) == len(episode) - 1
    datasets = {
        "observations": episode.stored,
        "actions": episode.actions,
        "clean_actions": episode.clean_actions,
        "rewards": episode.rewards,
    }
    if episode.ending:
        datasets["terminations"] = last_step & (episode.ending == "terminated")
        datasets["truncations"] = last_step & (episode.ending == "truncated")
    absent = {
        "rewards": episode.rewards is None,
        "final_observation": len(episode.stored) == len(episode),
        "ending": episode.ending is None,
    }
    image = io.BytesIO()
    with h5py.File(image, "w", libver=_HDF5_VERSIONS) as file:
        group = file.create_group(_SHARD_GROUP)
        group.attrs["absent"] = _text(",".join(part for part in absent if absent[part]) or "none")
        for name, values in datasets.items():
            if values is not None:
                _store(group, name, values)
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


def assemble(
    out: Path,
    shards: Sequence[Path],
    env: EnvSpec,
    provenance: Mapping[str, object],
    executed: Executed = "actions",
) -> None:
    """Write the demonstration file whose episodes are `shards`, in order."""
    require_space(out, sum(shard.stat().st_size for shard in shards))
    with replacing(out, scratch=shards[0].parent) as temporary, _DeferredErrors(temporary, "w+") as raw:
        try:
            with h5py.File(raw, "w", libver=_HDF5_VERSIONS) as file:
                steps = 0
                for index, shard in enumerate(shards):
                    with h5py.File(shard, "r") as source:
                        steps += len(source[_SHARD_GROUP]["actions"])
                        source.copy(_SHARD_GROUP, file, group_name(index))
                    raw.raise_error()
                if steps > MAX_STEPS:
                    raise PeerPLError(f"{out} would hold {steps:,} steps; the limit is {MAX_STEPS:,}")
                file.attrs.update(
                    format=_text(FORMAT),
                    format_version=FORMAT_VERSION,
                    env=_text(env.model_dump_json()),
                    provenance=_text(json.dumps(provenance)),
                    executed=_text(executed),
                    total_episodes=len(shards),
                    total_steps=steps,
                )
        finally:
            raw.raise_error()
