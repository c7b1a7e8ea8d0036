"""The point head of an action that mixes choices and numbers, such as a mode and its power."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from peerpl.envs.spaces import ActionSpace, Array, are_choices
from peerpl.objectives.peer_loss import log_policy
from peerpl.policies.header import Architecture
from peerpl.policies.heads import PointHead

_MOST_COMBINATIONS = 64


class MixedHead(PointHead):
    """It makes the choices, and then gives the numbers that go with those.

    The outputs are each choice's logits, and then rows of numbers. An action's numbers are the sum of one row
    that all share, one for the label of each choice, and if there are few combinations, one for theirs.
    """

    choices: Tensor
    numbers: Tensor
    order: Tensor
    strides: Tensor
    firsts: Tensor

    def __init__(self, space: ActionSpace, architecture: Architecture) -> None:
        super().__init__(space, architecture)
        self._sizes, is_choice = [len(own) for own in self._choices.values()], are_choices(space)
        strides, rows = (
            [np.zeros(len(self._sizes), int), *np.eye(len(self._sizes), dtype=int)],
            [1, *self._sizes],
        )
        if max(self._sizes) < math.prod(self._sizes) <= _MOST_COMBINATIONS:
            strides.append(np.cumprod([1, *self._sizes[:-1]]))
            rows.append(math.prod(self._sizes))
        choices, numbers = np.flatnonzero(is_choice), np.flatnonzero(~is_choice)
        self._table = sum(rows), len(numbers)
        self.width = sum(self._sizes) + math.prod(self._table)
        self.keep("choices", choices)
        self.keep("numbers", numbers)
        self.keep("order", np.argsort([*choices, *numbers]))
        self.keep("strides", np.array(strides))
        self.keep("firsts", np.cumsum([0, *rows[:-1]]))
        self.keep("scaled_limits", self.scaled_limits[:, numbers])

    def targets(self, actions: Array) -> Array:
        """Each choice is its label."""
        targets, rows = self._scaled(actions), actions.reshape(len(actions), -1)
        for column, values in self._choices.items():
            targets[:, column] = np.searchsorted(values, rows[:, column])
        return targets

    def _logits(self, outputs: Tensor) -> Tensor:
        return outputs[..., : sum(self._sizes)]

    def _likeliest(self, outputs: Tensor) -> Tensor:
        return torch.stack([one.argmax(dim=-1) for one in self._logits(outputs).split(self._sizes, -1)], -1)

    def _numbers(self, outputs: Tensor, labels: Tensor) -> Tensor:
        table = outputs[..., sum(self._sizes) :].reshape(*outputs.shape[:-1], *self._table)
        rows = (labels.unsqueeze(-2) * self.strides).sum(dim=-1) + self.firsts
        return table.gather(-2, rows.unsqueeze(-1).expand(*rows.shape, self._table[1])).sum(dim=-2)

    def loss(self, function: Callable[[Tensor, Tensor], Any], outputs: Tensor, targets: Tensor) -> Any:
        """The choices' cross-entropy, and `function` of the numbers that go with the demonstrated choices."""
        labels = targets.index_select(-1, self.choices).long()
        _, chosen = log_policy(self._logits(outputs), labels, self._sizes)
        error = super().loss(function, self._numbers(outputs, labels), targets.index_select(-1, self.numbers))
        return error - chosen.mean(dim=-1).sum(dim=-1)

    def mode(self, outputs: Tensor) -> Tensor:
        labels = self._likeliest(outputs)
        numbers = self._numbers(outputs, labels)
        actions = self.unscaled(
            torch.cat([labels.to(numbers.dtype), numbers], -1).index_select(-1, self.order)
        )
        return self.with_choices(actions, labels.unbind(-1))

    def assess(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"accuracy": (self._likeliest(outputs) == targets[:, self.choices]).float().mean()}
