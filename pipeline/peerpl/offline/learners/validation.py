"""A population's figures on held-out steps."""

from collections.abc import Sequence

import numpy as np
import torch

from peerpl.demos.sampler import Sampler
from peerpl.envs.spaces import Array
from peerpl.objectives.peer_loss import legal_logits
from peerpl.offline.learners.losses import Losses
from peerpl.offline.trainer import CurvePoint
from peerpl.policies.stacked import Population

_PIECE_BYTES = 2**22


class Validation:
    """Members are validated on rows of one length, each cut back to its own `steps` afterwards."""

    def __init__(
        self, population: Population, losses: Losses, sampler: Sampler, steps: Sequence[Array]
    ) -> None:
        self._population, self._losses, self._counts = population, losses, list(map(len, steps))
        rows = np.stack([np.resize(own, max(self._counts)) for own in steps])
        self._batch = sampler.batch(rows) if rows.size else None

    @torch.inference_mode()
    def figures(self, step: int) -> list[CurvePoint]:
        points: list[CurvePoint] = [{} for _ in self._counts]
        if self._batch is None:
            return points
        head, observations = self._population.head, self._batch["observations"]
        pieces = observations.split(max(1, _PIECE_BYTES // observations[0, 0].nbytes), 1)
        outputs = torch.cat([self._population(piece) for piece in pieces], 1)
        for row, (point, count) in enumerate(zip(points, self._counts, strict=True)):
            if count:  # with the same noise each time, so that the curve is smooth
                rows, noise = (slice(row, row + 1), slice(count)), torch.Generator().manual_seed(0)
                (own,), (targets,) = head.pairs(outputs[rows], self._batch["targets"][rows], noise)
                masks = self._batch["masks"][rows].reshape(own.shape) if "masks" in self._batch else None
                figures = self._losses.of_member(row, own, targets, step, masks)
                figures |= head.assess(legal_logits(own, masks), targets)
                point.update({f"val_{name}": value.item() for name, value in figures.items()})
        return points
