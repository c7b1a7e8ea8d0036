"""A demonstration file, made ready to learn from. Several runs can share one, and read the file once."""

import math
from functools import cached_property

import numpy as np

from peerpl.demos.batches import StepTable
from peerpl.demos.reader import DemosReader
from peerpl.demos.splits import Split, split_episodes
from peerpl.demos.summary import DemosSummary
from peerpl.envs.actions import ActionCoding, Bins
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.runtime.progress import Progress
from peerpl.runtime.seeds import Stream, generator
from peerpl.runtime.settings import Runtime


class Corpus:
    """Each part is read when it is first needed. `bins` is their number, for continuous actions."""

    def __init__(self, reader: DemosReader, bins: int, runtime: Runtime) -> None:
        self.reader, self.env = reader, reader.env
        self._bin_count, self._runtime = bins, runtime

    @cached_property
    def summary(self) -> DemosSummary:
        return self.reader.summary()

    @cached_property
    def returns(self) -> list[float] | None:
        return self.reader.returns()

    @cached_property
    def bins(self) -> Bins | None:
        return self.reader.bins(self._bin_count)

    @cached_property
    def coding(self) -> ActionCoding:
        return ActionCoding(self.env.action_space, self.bins)

    @cached_property
    def table(self) -> StepTable:
        budget = self._runtime.memory_budget * 2**20
        with Progress("checking", len(self.reader), "episodes", quiet=self._runtime.quiet) as progress:
            return StepTable(self.reader, self.coding, budget, progress.update)

    def split(self, share: float, seed: int, *, reporting_seed: int | None = None) -> Split:
        """Training and validation episodes. With `reporting_seed`, neither has those of `reporting_split`."""
        if reporting_seed is None:
            return self._split(np.arange(len(self.reader)), share, generator(seed, Stream.SPLIT), False)
        rest = self.reporting_split(share, reporting_seed).train
        return self._split(rest, share, generator(seed, Stream.SPLIT), True)

    def reporting_split(self, share: float, seed: int) -> Split:
        """Holds out the episodes on which a comparison without a simulator reports."""
        return self._split(np.arange(len(self.reader)), share, generator(seed, Stream.REPORT), True)

    def _split(self, episodes: Array, share: float, rng: np.random.Generator, needed: bool) -> Split:
        return split_episodes(episodes, self.reader.lengths, self.table.digests, share, rng, needed=needed)

    def best_of(self, episodes: Array, share: float) -> Array:
        """That share of `episodes` with the highest returns, rounded up. Of equals, the earlier stays."""
        if share == 1:
            return episodes
        if self.returns is None:
            raise PeerPLError(f"top needs rewards to rank the episodes by, and {self.reader.path} lacks them")
        ranking = np.argsort(-np.array(self.returns)[episodes], kind="stable")
        return np.sort(episodes[ranking[: max(1, math.ceil(round(share * len(episodes), 9)))]])
