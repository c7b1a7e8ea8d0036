"""d3rlpy's second format, with datasets for each episode."""

from collections.abc import Iterator

import h5py

from peerpl.demos.layout import MAX_EPISODES, LayoutError
from peerpl.importers.batches import Observations, RawEpisode, steps_of
from peerpl.importers.draft import Draft
from peerpl.importers.readers.hdf5 import numbered, read
from peerpl.importers.source import Source


def is_d3rlpy(file: h5py.File) -> bool:
    return "columns" in file and "num_episodes" in file


def read_d3rlpy(file: h5py.File, draft: Draft) -> Source:
    count = int(read(file, "num_episodes"))
    if count > MAX_EPISODES:
        raise LayoutError(f"it declares {count:,} episodes; the limit is {MAX_EPISODES:,}")
    parts = [name.removeprefix("observations_0_") for name in numbered(file, "observations_0_")]

    def observations(index: int) -> Observations:
        if parts:  # a tuple of observations
            return {part: read(file, f"observations_{index}_{part}") for part in parts}
        return read(file, f"observations_{index}")

    def episodes() -> Iterator[RawEpisode]:
        for index in range(count):
            yield RawEpisode(
                observations=observations(index),
                actions=read(file, f"actions_{index}"),
                rewards=read(file, f"rewards_{index}"),
                ending="terminated" if read(file, f"terminated_{index}") else "truncated",
                place=steps_of(f"episode {index}"),
            )

    return Source(format="d3rlpy v2", episodes=episodes)
