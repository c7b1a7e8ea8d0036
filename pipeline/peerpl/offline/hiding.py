"""Training the inputs for unseen and missing values, which a file may hold seldom or never."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from peerpl.demos.store import Store
from peerpl.envs.field_types import Field
from peerpl.envs.spaces import Array
from peerpl.policies.field_inputs import FieldInputs

_FEW_STEPS, _SMALL_SHARE = 3, 0.01  # a rare value has less than both
# The least shares of a field that training shows as unseen and as missing, so that those inputs mean
# something when they come in service.
_UNSEEN_SHARE, _MISSING_SHARE = 0.02, 0.01
# Draws the vectors of values with few steps towards zero, or a field with many would serve to memorise noise.
_SHRINKAGE = 0.4
_PIECE_VALUES = 2**20


def _counts(store: Store, fields: Sequence[Field], columns: list[int]) -> list[Array]:
    """For each of these fields: the steps with each listed value, with any other, and with none."""
    sizes, steps = [len(fields[column].values) for column in columns], len(store.actions)
    counts, size = [np.zeros(one + 2, int) for one in sizes], max(1, _PIECE_VALUES // store.env.state_size)
    for start in range(0, steps, size):
        states = store.states(np.arange(start, min(start + size, steps)))
        for own, column, listed in zip(counts, columns, sizes, strict=True):
            places = np.nan_to_num(states[:, column].clip(0, listed), nan=listed + 1).astype(int)
            own += np.bincount(places, minlength=len(own))
    return counts


class Hiding:
    """A rare value is always shown as unseen. Where those are few, so are some others, at random.

    A field that is hardly ever missing is shown as missing at some steps too. One that really is missing at
    times is left alone, as that may mean something.
    """

    def __init__(self, store: Store, model: nn.Module) -> None:
        self._inputs = [one for one in model.modules() if isinstance(one, FieldInputs)]
        if not self._inputs:
            return
        fields, steps, device = self._inputs[0].fields, len(store.actions), self._inputs[0].optional.device
        columns, rare = self._inputs[0].optional.tolist(), [np.zeros(1, bool)]
        every = _counts(store, fields, columns)
        self._steps = torch.tensor(np.concatenate([[1], *(own[:-2] for own in every)]), device=device)
        unseen, missing = np.zeros((2, len(fields)), np.float32)
        for column, counts in zip(columns, every, strict=True):
            if fields[column].values:
                rare.append(counts[:-2] < min(_FEW_STEPS, _SMALL_SHARE * steps))
                unseen[column] = _UNSEEN_SHARE - (counts[:-2][rare[-1]].sum() + counts[-2]) / steps
            if counts[-1] < _FEW_STEPS:
                missing[column] = _MISSING_SHARE - counts[-1] / steps
        self._unseen, self._missing, self._is_rare = (
            torch.from_numpy(one).to(device) for one in (unseen, missing, np.concatenate(rare))
        )

    def shrink_vectors(self) -> None:
        """From now on each value's vector is drawn towards the unseen input, the more the fewer steps it has.

        A clone would otherwise fit its labels' noise by any field with many values.
        """
        for inputs in self._inputs:
            if inputs.vectors is not None:
                inputs.vectors.register_hook(partial(self._shrunk, inputs.vectors.detach()))

    def _shrunk(self, vectors: Tensor, gradient: Tensor) -> Tensor:
        gradient = gradient.coalesce()
        rows = gradient.indices()[0]
        gradient.values().add_(_SHRINKAGE * vectors[rows] / self._steps[rows % len(self._steps), None])
        return gradient

    def _hidden(self, inputs: FieldInputs, draws: Tensor, state: Tensor) -> Tensor:
        """A sample's history is hidden as a whole, and each member's batch alike."""
        shown = state.reshape(inputs.members, len(draws), -1, state.shape[1])
        is_unseen = (draws < self._unseen).expand_as(shown).clone()
        is_unseen[..., inputs.categories] |= self._is_rare[inputs.rows(state)].view(
            *shown.shape[:-1], len(inputs.categories)
        )
        shown = shown.masked_fill(is_unseen & ~shown.isnan(), torch.inf).masked_fill(
            1 - draws < self._missing, torch.nan
        )
        return shown.view(state.shape)

    @contextmanager
    def at(self, step: int, batch_size: int) -> Iterator[None]:
        """The draws depend on the step alone, so that a resumed run has the same."""
        for inputs in self._inputs:
            draws = torch.rand(
                batch_size, 1, len(self._unseen), generator=torch.Generator().manual_seed(step)
            )
            inputs.hiding = partial(self._hidden, inputs, draws.to(self._unseen.device))
        try:
            yield
        finally:
            for inputs in self._inputs:
                inputs.hiding = None
