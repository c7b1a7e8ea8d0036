"""Telling the formats apart by their content. A new format is a module, and a line here."""

from collections.abc import Callable
from pathlib import Path

import h5py

from peerpl.demos.importers.csv_table import read_csv
from peerpl.demos.importers.d3rlpy import is_d3rlpy, read_d3rlpy
from peerpl.demos.importers.flat_hdf5 import read_flat_hdf5
from peerpl.demos.importers.hdf5 import open_hdf5
from peerpl.demos.importers.imitation import is_imitation, read_imitation
from peerpl.demos.importers.minari import data_folder, is_minari_hdf5, read_minari, read_minari_hdf5
from peerpl.demos.importers.npz import read_npz
from peerpl.demos.importers.robomimic import is_robomimic, read_robomimic
from peerpl.demos.importers.source import Context, Source
from peerpl.errors import PeerPLError
from peerpl.runtime.formats import foreign_kind, kind_of, zip_members
from peerpl.runtime.own_files import is_own

FOLDERS: list[tuple[Callable[[Path], object], Callable[[Path, Context], Source]]] = [
    (data_folder, read_minari),
    (is_imitation, read_imitation),
]
HDF5: list[tuple[Callable[[h5py.File], bool], Callable[[h5py.File, Context], Source]]] = [
    (is_minari_hdf5, read_minari_hdf5),
    (is_robomimic, read_robomimic),
    (is_d3rlpy, read_d3rlpy),
    (lambda _: True, read_flat_hdf5),
]
_ADVICE = {
    "a pickle": ". If you trust it, load it in Python and pass its episodes to peerpl.import_demos",
    "a NumPy array": ". Save observations and actions together, with numpy.savez",
    "a zip archive": ", perhaps a damaged one, with no NumPy arrays. Unpack it, or save a spreadsheet as CSV",
}


def open_source(path: Path, context: Context) -> Source:
    if path.is_dir():
        for matches, read_folder in FOLDERS:
            if matches(path):
                return read_folder(path, context)
        raise PeerPLError("it is a folder, but neither a Minari dataset nor imitation's")
    if kind_of(path) == "checkpoint":
        raise PeerPLError("it is a policy checkpoint; 'peerpl record' makes demonstrations from one")
    if is_own(path, "demonstration file"):
        raise PeerPLError("it is already a demonstration file of PeerPL's")
    if h5py.is_hdf5(path):
        file = open_hdf5(path, context)
        return next(read for matches, read in HDF5 if matches(file))(file, context)
    if any(name.endswith(".npy") for name in zip_members(path)):
        return read_npz(path, context)
    if found := foreign_kind(path):
        raise PeerPLError(f"it is {found}{_ADVICE.get(found.partition(',')[0], '')}")
    return read_csv(path, context)
