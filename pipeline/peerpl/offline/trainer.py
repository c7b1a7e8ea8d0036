"""The one training loop, over all the members of a population at once."""

import copy
import math
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import torch
from torch import Tensor, nn

from peerpl.demos.sampler import Batch
from peerpl.offline.adam import LeanAdam
from peerpl.offline.snapshot import Snapshot, State, training_state
from peerpl.runtime.progress import Progress

Parts = Sequence[dict[str, Tensor]]  # for each run of members with one kind of loss, its (members,) figures
CurvePoint = dict[str, float | None]
Rate = Callable[[int], float]  # the learning rate at a step
Module = TypeVar("Module", bound=nn.Module)
_POINTS, _LEAST_STEPS_PER_POINT = 50, 100
_ADAM_EPSILON = 1e-8  # D.2


class Learner:
    """Networks, their optimisers and an update. `state` has all that a snapshot must hold."""

    def __init__(self) -> None:
        self.state: State = {}

    def optimiser(self, name: str, model: nn.Module, rate: Rate) -> Callable[[Tensor, int], None]:
        """Gives what takes one step of Adam on the sum of some losses, in the weights of `model` alone."""
        weights = [one for one in model.parameters() if one.requires_grad]
        adam = LeanAdam(weights, rate(0), _ADAM_EPSILON)
        known, own = set(map(id, self.state.values())), training_state(model, adam)  # another may have them
        self.state |= {f"{name}:{key}": one for key, one in own.items() if id(one) not in known}

        def minimise(losses: Tensor, step: int) -> None:
            adam.zero_grad()
            torch.autograd.backward(losses.sum(), inputs=weights)
            adam.param_groups[0]["lr"] = rate(step)
            adam.step()

        return minimise

    def follower(self, name: str, model: Module, rate: float) -> tuple[Module, Callable[[], None]]:
        """A target network, and what moves it by `rate` of the way to `model`."""
        target = copy.deepcopy(model).requires_grad_(False)
        self.state |= {f"{name}:{key}": one for key, one in target.named_parameters()}
        pairs = list(zip(target.parameters(), (one.detach() for one in model.parameters()), strict=True))

        def follow() -> None:
            for ours, theirs in pairs:
                ours.lerp_(theirs, rate)

        return target, follow

    def update(self, batch: Batch, step: int) -> Parts:
        """Learn from a batch. Gives the losses as `loss`, with any other figures that are worth a curve."""
        raise NotImplementedError


class Descent(Learner):
    """A learner of one model, with one loss."""

    def __init__(self, model: nn.Module, loss: Callable[[Batch, int], Tensor], rate: Rate) -> None:
        super().__init__()
        self._loss, self._minimise = loss, self.optimiser("model", model, rate)

    def update(self, batch: Batch, step: int) -> Parts:
        self._minimise(loss := self._loss(batch, step), step)
        return [{"loss": loss.sum()[None]}]


class Trainer:
    """Runs a learner's updates. Creating one resumes from `folder`, if it can.

    No step reads a number back from the device. The parts of the losses are summed there, and their means
    become a point of each member's curve about every hundredth step.

    Args:
        learner: what is trained.
        members: how many it has.
        steps: in the whole run.
        folder: for the snapshots, if the run is to survive an interruption.
        save_every: seconds between them.
    """

    def __init__(
        self, learner: Learner, members: int, steps: int, folder: Path | None = None, save_every: float = 0
    ) -> None:
        self._learner, self._steps = learner, steps
        self._snapshot = folder and Snapshot(folder, learner.state, save_every)
        saved = (self._snapshot and self._snapshot.restore()) or {
            "step": 0,
            "curves": [[] for _ in range(members)],
        }
        self.step: int = saved["step"]
        self.curves: list[list[CurvePoint]] = saved["curves"]
        device = torch.as_tensor(next(iter(learner.state.values()))).device
        self._sums = [torch.tensor(total, device=device) for total in saved.get("sums", ())]

    def run(
        self,
        batches: Iterable[Batch],
        progress: Progress,
        after_step: Callable[[bool], bool] = lambda _: True,
    ) -> None:
        """`after_step` is told whether the curves have a new point, and says whether to go on."""
        steps_per_point = max(_LEAST_STEPS_PER_POINT, self._steps // _POINTS)
        for batch in batches:
            parts = self._learner.update(batch, self.step)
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


def cosine(lr: float, steps: int) -> Rate:
    return lambda step: lr * (1 + math.cos(math.pi * step / steps)) / 2
