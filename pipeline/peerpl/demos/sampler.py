"""Batches for a population, as tensors shaped (members, batch, ...).

The order of the steps is known in advance. So where the observations do not fit the memory budget, one pass
over the file fetches just those that the next few hundred batches need, and the batches are the same.
"""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import torch

from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.runtime.seeds import Stream, generator

Batch = dict[str, torch.Tensor]
_INDEX_BYTES = 64  # per stored row that is fetched, for the arrays that sort and find it
_BLOCK_STEPS, _BLOCK_BYTES = 2**16, 2**21


class Draws:
    """An endless sequence of `steps`, in which each turns up in proportion to its weight.

    It comes in shuffled epochs of as many draws as there are steps, so with equal weights an epoch has each
    step once.
    """

    def __init__(self, steps: Array, seed: int, weights: Array | None = None) -> None:
        if weights is not None:
            steps, weights = steps[weights > 0], weights[weights > 0]
        self.steps, self._seed = steps, seed
        self.weights = None if weights is None or not weights.size or np.ptp(weights) == 0 else weights
        self._latest: tuple[int, Array] | None = None

    def _epoch(self, number: int) -> Array:
        if self._latest is None or self._latest[0] != number:
            rng = generator(self._seed, Stream.BATCHES, number)
            if self.weights is None:
                order = self.steps.copy()
            else:  # evenly spaced marks on the weights laid end to end
                ends = np.cumsum(self.weights, dtype=np.float64)
                marks = (np.arange(len(ends)) + rng.random()) * (ends[-1] / len(ends))
                order = self.steps[np.searchsorted(ends[:-1], marks, side="right")]
            rng.shuffle(order)
            self._latest = number, order
        return self._latest[1]

    def between(self, first: int, last: int) -> Array:
        size = len(self.steps)
        epochs = range(first // size, (last - 1) // size + 1)
        return np.concatenate([self._epoch(n)[max(0, first - n * size) : last - n * size] for n in epochs])


def window(store: Store, steps: Array, first: int, last: int) -> Array:
    """The steps from `first` to `last - 1` after each, on a new last axis. An episode's ends repeat."""
    episodes = store.episodes_of(steps)[..., None]
    episodes, edges = store.blocks.owners[episodes] if store.blocks else episodes, store.file.edges
    return np.asarray(
        (steps[..., None] + np.arange(first, last)).clip(edges[episodes], edges[episodes + 1] - 1)
    )


class Sampler:
    """A batch has `observations`, an entry for each of `columns`, and if asked for, `next_observations`.

    Args:
        store: the file.
        columns: arrays with a row for each of its steps, such as targets or rewards.
        device: where batches go.
        with_next: whether to add the observation after each step.
        history: above 1, observations have an axis of so many that lead up to the step, oldest first.
        chunk: above 1, columns have an axis of so many rows, from the step on.
        features: rows that stand in for the observations, if they are not the store's own.
    """

    def __init__(
        self,
        store: Store,
        columns: Mapping[str, Array],
        device: torch.device,
        *,
        with_next: bool = False,
        history: int = 1,
        chunk: int = 1,
        features: Array | None = None,
    ) -> None:
        self._history, self._chunk = history, chunk
        self._features = store.features if features is None else features
        self._store, self._columns, self._device = store, columns, device
        self._views = {"observations": False, **({"next_observations": True} if with_next else {})}

    def _tensors(self, steps: Array, rows: Array, places: Array) -> Batch:
        steps = window(self._store, steps, 0, self._chunk) if self._chunk > 1 else steps
        arrays = {name: column.take(steps, axis=0) for name, column in self._columns.items()}
        arrays.update({name: rows.take(own, axis=0) for name, own in zip(self._views, places, strict=True)})
        return {
            name: torch.from_numpy(array).to(self._device, non_blocking=True)
            for name, array in arrays.items()
        }

    def _fetch(self, steps: Array) -> tuple[Array, Array]:
        steps = window(self._store, steps, 1 - self._history, 1) if self._history > 1 else steps
        if self._features is not None:
            ends = len(self._store.actions) + self._store.episodes_of(steps)
            after = np.where(self._store.is_last(steps), ends, steps + 1)
            return self._features, np.stack([after if one else steps for one in self._views.values()])
        return self._store.fetch(np.stack([self._store.places(steps, after=a) for a in self._views.values()]))

    def batch(self, steps: Array) -> Batch:
        """Of these steps, in their shape."""
        return self._tensors(steps, *self._fetch(steps))

    def batches(self, members: Sequence[Draws], size: int, first: int, last: int) -> Iterator[Batch]:
        """Batches `first` to `last - 1`."""
        env, per_batch = self._store.env, len(members) * size * len(self._views) * self._history
        row_bytes = env.observation_bytes if self._features is None else self._features[0].nbytes
        block = max(1, min(_BLOCK_STEPS // self._chunk, _BLOCK_BYTES // row_bytes) // per_batch)
        stretch = block
        if not self._store.is_resident and self._features is None:
            stretch = self._store.budget // (
                per_batch * (env.frame_stack or 1) * (env.stored_bytes + _INDEX_BYTES)
            )
        if stretch < 1:
            raise PeerPLError(
                f"memory_budget is too small for a batch of {size}; raise it or lower batch_size"
            )
        for start in range(first, last, stretch):
            end = min(start + stretch, last)
            drawn = {one: one.between(start * size, end * size).reshape(-1, size) for one in set(members)}
            yield from self._fetched(np.stack([drawn[one] for one in members], axis=1), block)

    def _fetched(self, steps: Array, block: int) -> Iterator[Batch]:
        rows, places = self._fetch(steps)
        for start in range(0, len(steps), block):
            tensors = self._tensors(steps[start : start + block], rows, places[:, start : start + block])
            for values in zip(*(tensor.unbind() for tensor in tensors.values()), strict=True):
                yield dict(zip(tensors, values, strict=True))
