"""HDF5 files with a row for each step: D4RL, d3rlpy v1, and people's own."""

from dataclasses import dataclass
from typing import Any

import h5py

from peerpl.demos.importers.hdf5 import leaves, read
from peerpl.demos.importers.keyed import keyed_source
from peerpl.demos.importers.source import Context, Source
from peerpl.demos.layout import held


@dataclass
class _Checked:
    """A dataset that is checked when it is first read, so that an unused one cannot stop the import."""

    dataset: h5py.Dataset
    checked: bool = False

    @property
    def shape(self) -> tuple[int, ...]:
        return self.dataset.shape or ()

    def __getitem__(self, rows: Any) -> Any:
        if not self.checked:
            self.dataset, self.checked = held(self.dataset), True
        return self.dataset[rows]


def read_flat_hdf5(file: h5py.File, context: Context) -> Source:
    arrays = {name: _Checked(leaf) for name, leaf in leaves(file).items()}
    if "episode_terminals" not in arrays or "discrete_action" not in arrays:
        return keyed_source("D4RL" if "terminals" in arrays else "HDF5", arrays, context)
    # d3rlpy sets `terminals` on two rows running, so only `episode_terminals` can be cut at.
    source = keyed_source("d3rlpy v1", arrays, context, cut_only_at="done")
    source.continuous = not read(file, "discrete_action")
    return source
