"""One long series, as blocks of time that can be held out, ranked and compared as episodes are."""

from typing import Any

import numpy as np

from peerpl.demos.episode import ENDINGS
from peerpl.demos.reader import DemosReader
from peerpl.envs.spaces import Array

# A series is split into blocks of time, which stand in for episodes wherever those are held out or ranked.
_LEAST_BLOCKS, _SHORTEST_BLOCK, _LONGEST_BLOCK = 20, 16, 512


class Blocks(DemosReader):
    """A view of an open file, in which each block is an episode that was cut off.

    Attributes:
        whole: the file as it is.
        size: the steps in a block. An episode's last has up to half as many more or fewer.
        owners, goes_on: for each block, the episode that it is a part of, and whether the next is too.
    """

    def __init__(self, whole: DemosReader, size: int) -> None:
        vars(self).update(vars(whole), _labels={}, _presence={}, _block=(range(0), {}))
        self.whole, self.size = whole, size
        # They count from the episode's start, so that a longer log of one series has the same blocks.
        counts = np.maximum(1, (whole.lengths + size // 2) // size)
        self.owners = owners = np.repeat(np.arange(len(whole)), counts)
        self._offsets = (np.arange(len(owners)) - (np.cumsum(counts) - counts)[owners]) * size
        self.edges = np.append(whole.edges[owners] + self._offsets, whole.steps)
        self.row_edges = np.append(whole.row_edges[owners] + self._offsets, whole.row_edges[-1])
        self._episodes, self.lengths = len(owners), np.diff(self.edges)
        self.has_final = np.diff(self.row_edges) > self.lengths
        self.goes_on = np.append(owners[1:] == owners[:-1], False)
        ended = whole.is_terminal[owners] & ~self.goes_on
        self.endings = np.where(ended, ENDINGS.index("terminated"), ENDINGS.index("truncated"))

    @property
    def note(self) -> str:
        return (
            f"The file is one long series, so it was split into {len(self):,} blocks of time, which stand in "
            f"for episodes. A return is that of about {self.size:,} steps."
        )

    def has(self, name: str) -> Array:
        return np.asarray(self.whole.has(name)[self.owners])

    def labels(self, name: str) -> list[Any]:
        if name not in self._labels:
            own = [self.whole.labels(name)[owner] for owner in self.owners]
            if name == "name":
                spans = zip(own, self._offsets, self._offsets + self.lengths - 1, strict=True)
                own = [f"{one or ''} steps {first} to {last}".lstrip() for one, first, last in spans]
            # A success and LeRobot's number are those of a whole episode.
            self._labels[name] = [None] * len(own) if name in ("success", "episode_index") else own
        return self._labels[name]


def in_blocks(reader: DemosReader) -> DemosReader:
    """The file itself, unless it is one series: a lone episode, or a few long stretches with no end."""
    longest = int(reader.lengths.argmax())
    is_endless = reader.env.step_limit is None and not reader.is_terminal[longest]
    has_gaps = not reader.is_terminal.any() and reader.steps > 2 * _LONGEST_BLOCK * len(reader)
    is_series = len(reader) == 1 or (is_endless and (has_gaps or 2 * reader.lengths[longest] > reader.steps))
    most = min(reader.steps // _LEAST_BLOCKS, _LONGEST_BLOCK)
    # An Atari stack is made of the frames before it, which a block would lack.
    if not is_series or most < _SHORTEST_BLOCK or reader.env.frame_stack:
        return reader
    return Blocks(reader, 2 ** (most.bit_length() - 1))
