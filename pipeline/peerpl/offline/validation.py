"""A population's figures on held-out steps, and whether a member's curve has diverged."""

import math
from collections.abc import Sequence

import numpy as np
import torch

from peerpl.demos.sampler import Sampler
from peerpl.envs.spaces import Array
from peerpl.errors import DivergedError
from peerpl.objectives.peer_loss import legal_logits
from peerpl.offline.losses import Losses
from peerpl.offline.trainer import CurvePoint
from peerpl.policies.stacked import Population

_PIECE_BYTES = 2**22
# The peer term stops pushing at a probability of 1e-8, or 18 nats, so no sound run comes near this.
_DIVERGED = 1000.0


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


def divergence(curve: list[CurvePoint], dimensions: int) -> DivergedError | None:
    for point in curve:
        step, error = int(point["step"] or 0), point.get("cross_entropy", point["loss"]) or 0
        if not all(math.isfinite(value or 0) for value in point.values()):
            return DivergedError.at(step, "the loss is NaN or infinite")
        if error > _DIVERGED * dimensions:
            return DivergedError.at(step, f"the error has grown to {error:.3g}")
    return None
