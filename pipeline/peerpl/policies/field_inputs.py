"""How categories and missing values enter a network. Every learner and export shares this."""

import copy
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.field_types import EMBEDDING, Field


class FieldInputs(nn.Module):
    """From (n, fields) scaled numbers, positions and NaN to inputs.

    Those are the numbers, with 0 for a category or a missing one; a flag for each field that may be missing;
    and a learnt vector for each category. All vectors start at zero, which stands for an unseen value. So a
    value that training never meets is unseen, whichever part of a file a network learns from.

    Attributes:
        vectors: for each member, a row that stays zero, and then one for each value of each category.
        hiding: set for a step of offline training, in which it changes some values to unseen or missing.
    """

    hiding: Callable[[Tensor], Tensor] | None = None
    is_category: Tensor
    optional: Tensor
    categories: Tensor
    sizes: Tensor
    firsts: Tensor

    def __init__(self, fields: Sequence[Field]) -> None:
        super().__init__()
        self.fields, self.members = fields, 1
        sizes = np.array([len(field.values) for field in fields])
        constants = {
            "is_category": sizes > 0,
            "optional": np.flatnonzero([field.may_be_missing for field in fields]),
            "categories": np.flatnonzero(sizes),
            "sizes": sizes[sizes > 0].astype(np.float32),
            "firsts": (1 + np.cumsum(sizes) - sizes)[sizes > 0],
        }
        for name, values in constants.items():
            self.register_buffer(name, torch.as_tensor(values), persistent=False)
        self.vectors = nn.Parameter(torch.zeros(1 + sizes.sum(), EMBEDDING)) if sizes.any() else None

    def forward(self, state: Tensor) -> Tensor:
        """With several members, each has an equal run of the rows."""
        state = self.hiding(state) if self.hiding else state
        missing = state.isnan()
        parts = [
            state.masked_fill(missing | self.is_category, 0),
            missing.index_select(1, self.optional).float(),
        ]
        return torch.cat(parts if self.vectors is None else [*parts, self._looked_up(state, self.vectors)], 1)

    def embedded(self, state: Tensor) -> Tensor:
        """Only the categories' vectors."""
        return self.forward(state)[:, state.shape[1] + len(self.optional) :]

    def rows(self, state: Tensor) -> Tensor:
        """(n, categories): where the values' vectors are among a member's. Any but a listed value has 0."""
        positions = state.index_select(1, self.categories)
        return torch.where(positions < self.sizes, positions.long() + self.firsts, 0)

    def _looked_up(self, state: Tensor, vectors: Tensor) -> Tensor:
        rows = self.rows(state)
        if self.members > 1:
            owners = torch.arange(len(rows), device=rows.device) // (len(rows) // self.members)
            rows = torch.where(rows > 0, rows + owners[:, None] * (len(vectors) // self.members), 0)
        # A step then costs the same however many values there are.
        return functional.embedding(rows, vectors, padding_idx=0, sparse=self.hiding is not None).flatten(1)

    @staticmethod
    def stacked(members: Sequence["FieldInputs"]) -> "FieldInputs":
        """Each keeps vectors of its own, so that none learns from another's data."""
        together = copy.deepcopy(members[0])
        together.members = len(members)
        if owned := [one.vectors.detach() for one in members if one.vectors is not None]:
            together.vectors = nn.Parameter(torch.cat(owned))
        return together

    def weights_of(self, member: int) -> dict[str, Tensor]:
        return {name: weight.chunk(self.members)[member] for name, weight in self.state_dict().items()}
