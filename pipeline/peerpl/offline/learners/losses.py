"""The losses of a population whose members differ in their loss, and in its settings."""

import itertools
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from peerpl.config.bc import BCConfig
from peerpl.config.methods import LOSSES
from peerpl.demos.sampler import Draws
from peerpl.envs.spaces import Array
from peerpl.objectives.peer_loss import illegal_chance, legal_logits
from peerpl.offline.trainer import Parts
from peerpl.policies.heads import Head
from peerpl.runtime.calls import load
from peerpl.runtime.records import given

# Enough for a clone to learn the rules that its observations show, for callers that give it no mask. More
# would bend its preferences where they do not show them.
_ILLEGAL_WEIGHT = 0.05


def _frequencies(head: Head, targets: Array, draws: Draws) -> Array:
    """Of the labels in the data as it is weighted."""
    assert head.coding is not None
    total = len(draws.steps) if draws.weights is None else draws.weights.sum(dtype=np.float64)
    return head.coding.counts(targets[draws.steps], draws.weights) / float(total)


class _Loss:
    """One loss function, for the members that use it.

    A loss of values takes only outputs and targets. One of labels also takes their `sizes`, and either its
    `q` or what the peer term needs.
    """

    def __init__(
        self,
        configs: Sequence[BCConfig],
        draws: Sequence[Draws],
        head: Head,
        targets: Array,
        device: torch.device,
    ) -> None:
        self._configs, self._head, self._device = configs, head, device
        entry, self._q, self._frequencies = LOSSES[configs[0].loss], None, None
        self._function: Callable[..., Any] = load(entry.code)
        if entry.targets == "labels":
            self._function = partial(self._function, sizes=given(head.coding).sizes)
            if configs[0].q:
                self._q = self._tensor([config.q for config in configs])
            else:
                known = {one: _frequencies(head, targets, one) for one in set(draws)}
                self._frequencies = self._tensor([known[one] for one in draws])
        self._constant_xi = self._xi_at(0) if all(one.xi_schedule == "constant" for one in configs) else None

    def _xi_at(self, step: int) -> Tensor:
        return self._tensor([config.xi_at_step(step) for config in self._configs])

    def _tensor(self, values: Sequence[Any]) -> Tensor:
        return torch.from_numpy(np.array(values, np.float32)).to(self._device, non_blocking=True)

    def __call__(
        self, outputs: Tensor, targets: Tensor, masks: Tensor | None, step: int, member: slice = slice(None)
    ) -> dict[str, Tensor]:
        function = self._function
        if self._q is not None:
            function = partial(function, q=self._q[member])
        if self._frequencies is not None:
            xi = self._xi_at(step) if self._constant_xi is None else self._constant_xi
            function = partial(function, frequencies=self._frequencies[member], xi=xi[member], masks=masks)
        found = self._head.loss(function, legal_logits(outputs, masks), targets)
        parts = {"loss": found} if isinstance(found, Tensor) else dict(found._asdict())
        if masks is not None:
            parts["illegal"] = illegal_chance(outputs, masks, given(self._head.coding).sizes)
            parts["loss"] = parts["loss"] + _ILLEGAL_WEIGHT * parts["illegal"]
        return parts


class Losses:
    """Neighbours with the same loss are computed together. `targets` has a row for each step of the file."""

    def __init__(
        self,
        configs: Sequence[BCConfig],
        draws: Sequence[Draws],
        head: Head,
        targets: Array,
        device: torch.device,
    ) -> None:
        self._sizes = [len(list(run)) for _, run in itertools.groupby(config.loss for config in configs)]
        ranges = list(itertools.pairwise(itertools.accumulate(self._sizes, initial=0)))
        self._losses = [_Loss(configs[a:b], draws[a:b], head, targets, device) for a, b in ranges]
        self._places = [
            (loss, row) for loss, size in zip(self._losses, self._sizes, strict=True) for row in range(size)
        ]

    def __call__(self, outputs: Tensor, targets: Tensor, step: int, masks: Tensor | None = None) -> Parts:
        """`masks` have the outputs' numbers, in any shape."""
        masks = None if masks is None else masks.reshape(outputs.shape)
        if len(self._losses) == 1:
            return [self._losses[0](outputs, targets, masks, step)]
        legal = [None] * len(self._sizes) if masks is None else masks.split(self._sizes)
        # Split with the batch last, as it lies in memory, so that gradients join without a transpose.
        runs = zip(
            self._losses, outputs.mT.split(self._sizes), targets.split(self._sizes), legal, strict=True
        )
        return [loss(own.mT, wanted, allowed, step) for loss, own, wanted, allowed in runs]

    def of_member(
        self, member: int, outputs: Tensor, targets: Tensor, step: int, masks: Tensor | None = None
    ) -> dict[str, Tensor]:
        """For one member's (batch, ...) outputs."""
        loss, row = self._places[member]
        return loss(
            outputs[None], targets[None], None if masks is None else masks[None], step, slice(row, row + 1)
        )
