"""How a model of the environment predicts categories, and whether a number will be missing."""

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from peerpl.envs.field_types import Field
from peerpl.envs.spaces import Array

_COMMONEST = 32
_MISSING = -1  # a position that can be compared, as NaN cannot


class FieldMove:
    """What follows in one field, as a choice among `width` outcomes.

    A number is there or missing. A category stays, goes to one of the commonest values that it went to in a
    sample of steps, or goes to any other of those.
    """

    def __init__(self, column: int, field: Field, now: Array, after: Array) -> None:
        self.column, self._is_category, self.width = column, bool(field.values), 2
        if self._is_category:
            before, reached = (np.nan_to_num(one[:, column], nan=_MISSING) for one in (now, after))
            reached = reached[reached != before]
            values, counts = np.unique(reached, return_counts=True)
            self._usual = values[np.argsort(-counts, kind="stable")[:_COMMONEST]]
            self._others = reached[~np.isin(reached, self._usual)]
            self.width += len(self._usual)

    def loss(self, logits: Tensor, now: Tensor, after: Tensor) -> Tensor:
        """From (members, width, batch) logits and (batch, fields) observations."""
        outcomes = after[:, self.column].isnan().long()
        if self._is_category:
            before, reached = (one[:, self.column, None].nan_to_num(_MISSING) for one in (now, after))
            matches = [reached == before, reached == torch.from_numpy(self._usual), torch.ones_like(before)]
            outcomes = torch.cat(matches, dim=1).argmax(dim=1)
        return functional.cross_entropy(logits, outcomes.expand(len(logits), -1), reduction="none")

    def following(self, logits: Tensor, now: Array, number: Array, draws: Array) -> Array:
        """Its next values, from (rows, width) logits, its predicted `number`, and (rows, 2) uniform draws."""
        outcomes = (logits.softmax(dim=1).cumsum(dim=1)[:, :-1].numpy() < draws[:, :1]).sum(axis=1)
        if not self._is_category:
            return np.where(outcomes, np.nan, number)
        other = self._others[(draws[:, 1] * len(self._others)).astype(int)] if self._others.size else now
        usual = np.concatenate([[0], self._usual, [0]])[outcomes]
        values = np.select([outcomes == 0, outcomes == self.width - 1], [now, other], usual)
        return np.where(values == _MISSING, np.nan, values)
