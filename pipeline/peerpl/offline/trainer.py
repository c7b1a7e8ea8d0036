"""The one training loop, over all the members of a population at once."""

import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from torch import Tensor, nn

from peerpl.demos.sampler import Batch
from peerpl.offline.adam import LeanAdam
from peerpl.offline.snapshot import Snapshot, State, training_state
from peerpl.runtime.progress import Progress

Parts = Sequence[dict[str, Tensor]]  # for each run of members with one kind of loss, its (members,) figures
CurvePoint = dict[str, float | None]
_POINTS, _LEAST_STEPS_PER_POINT = 50, 100
_ADAM_EPSILON = 1e-8  # D.2


class Trainer:
    """Minimises the sum of the members' losses with Adam. Creating one resumes from `folder`, if it can.

    No step reads a number back from the device. The parts of the losses are summed there, and their means
    become a point of each member's curve about every hundredth step.

    Args:
        model: whose parameters are trained.
        objective: a batch's losses at a step, under the name `loss`, with any parts that are worth a curve.
        members: how many there are.
        steps: in the whole run.
        rate: the learning rate at a step.
        folder: for the snapshots, if the run is to survive an interruption.
        save_every: seconds between them.
        kept: more tensors for them to hold.
    """

    def __init__(
        self,
        model: nn.Module,
        objective: Callable[[Batch, int], Parts],
        *,
        members: int,
        steps: int,
        rate: Callable[[int], float],
        folder: Path | None,
        save_every: float,
        kept: State,
    ) -> None:
        self._objective, self._steps, self._rate = objective, steps, rate
        self._optimizer = LeanAdam(model.parameters(), rate(0), _ADAM_EPSILON)
        self._snapshot = folder and Snapshot(
            folder, {**training_state(model, self._optimizer), **kept}, save_every
        )
        saved = (self._snapshot and self._snapshot.restore()) or {
            "step": 0,
            "curves": [[] for _ in range(members)],
        }
        self.step: int = saved["step"]
        self.curves: list[list[CurvePoint]] = saved["curves"]
        device = next(model.parameters()).device
        self._sums = [torch.tensor(total, device=device) for total in saved.get("sums", ())]

    def run(self, batches: Iterable[Batch], after_step: Callable[[bool], bool], progress: Progress) -> None:
        """`after_step` is told whether the curves have a new point, and says whether to go on."""
        steps_per_point = max(_LEAST_STEPS_PER_POINT, self._steps // _POINTS)
        for batch in batches:
            parts = self._objective(batch, self.step)
            self._optimizer.zero_grad()
            torch.cat([one["loss"] for one in parts]).sum().backward()
            self._optimizer.param_groups[0]["lr"] = self._rate(self.step)
            self._optimizer.step()
            self.step += 1
            figures = [figure.detach() for one in parts for figure in one.values()]
            self._sums = [a + b for a, b in zip(self._sums, figures, strict=True)] if self._sums else figures
            if is_point := self.step % steps_per_point == 0 or self.step == self._steps:
                self._add_points(parts, (self.step - 1) % steps_per_point + 1)
            if not after_step(is_point):
                return
            progress.update(self.step, {"loss": self.curves[0][-1]["loss"]} if is_point else None)
            if self._snapshot and self._snapshot.due():
                sums = [total.tolist() for total in self._sums]
                self._snapshot.save({"step": self.step, "curves": self.curves, "sums": sums})

    def _add_points(self, parts: Parts, count: int) -> None:
        sums, curves = iter(self._sums), iter(self.curves)
        for one in parts:
            means = [(next(sums) / count).tolist() for _ in one]
            for values in zip(*means, strict=True):
                next(curves).append({"step": self.step, **dict(zip(one, values, strict=True))})
        self._sums = []


def cosine(lr: float, steps: int) -> Callable[[int], float]:
    return lambda step: lr * (1 + math.cos(math.pi * step / steps)) / 2
