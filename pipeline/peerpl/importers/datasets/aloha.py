"""ALOHA's HDF5 files, which hold one episode each."""

from collections.abc import Iterator
from pathlib import Path

import h5py

from peerpl.importers.batches import RawEpisode
from peerpl.importers.datasets.hdf5_groups import GroupLayout, GroupReader
from peerpl.importers.datasets.outcomes import KEY_SETTINGS
from peerpl.importers.draft import Draft
from peerpl.importers.readers.hdf5 import open_file
from peerpl.importers.source import Source

# As its own policies take them: positions without speeds or efforts, and on wheels the base's action too.
_LAYOUT = GroupLayout(seen="observations", actions=("action", "base_action"), vectors="qpos".__eq__)


def is_aloha(file: h5py.File) -> bool:
    return "action" in file and "observations/qpos" in file


def read_aloha(file: h5py.File, draft: Draft) -> Source:
    """The file is not kept open, as a folder may have thousands."""
    path, reader = Path(file.filename), GroupReader(file, _LAYOUT, draft)

    def episodes() -> Iterator[RawEpisode]:
        with open_file(path) as again:
            episode = reader.read(again, path.name)
        yield episode

    return Source(
        format="ALOHA",
        episodes=episodes,
        settings=KEY_SETTINGS,
        acted=reader.acted,
        continuous=True,
        teleoperated=True,
    )
