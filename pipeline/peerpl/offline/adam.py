"""Adam for small networks."""

from collections.abc import Iterable
from typing import Any

import torch

from peerpl.compat import fused_adam

_MOMENTS = ("exp_avg", "exp_avg_sq")
# The moments of a dead unit's weights decay to denormal numbers and stay there, which makes a step eight
# times slower on Intel's processors. So they are set to zero once they are far too small to move a weight.
_NEGLIGIBLE, _STEPS_PER_FLUSH = 1e-25, 64
_ROW_RATE = 15  # times the learning rate: the size of a row's first step


@torch.no_grad()
def adagrad_rows(table: torch.Tensor, gradient: torch.Tensor, squares: torch.Tensor, lr: float) -> None:
    """A step for just the rows that a batch used. Adagrad learns a row from the few batches that have it."""
    gradient = gradient.coalesce()
    rows, values = gradient.indices()[0], gradient.values()
    squares[rows] = sums = squares[rows] + values.square().mean(dim=1, keepdim=True)
    table[rows] -= _ROW_RATE * lr * values / (sums + 1e-16).sqrt()


class LeanAdam:
    """torch's fused Adam kernel, without the overhead of `torch.optim`. It gives the same numbers.

    A table with a sparse gradient, which holds the vectors of categories, is left to `adagrad_rows`.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, eps: float) -> None:
        self._parameters = list(parameters)
        self.param_groups: list[dict[str, Any]] = [{"lr": lr, "eps": eps}]  # where SB3 schedules the rate
        self.state: dict[torch.Tensor, dict[str, torch.Tensor]] = {}
        self._steps: int | None = None  # read once from the state, which may have been restored

    def state_of(self, parameter: torch.Tensor) -> dict[str, torch.Tensor]:
        """The step count and the moments, which share the parameter's device and memory layout."""
        if parameter not in self.state:
            moments = {name: torch.zeros_like(parameter) for name in _MOMENTS}
            self.state[parameter] = {**moments, "step": parameter.new_zeros(())}
        return self.state[parameter]

    def zero_grad(self) -> None:
        for parameter in self._parameters:
            parameter.grad = None

    def step(self) -> None:
        active = [(p, grad, self.state_of(p)) for p in self._parameters if (grad := p.grad) is not None]
        for parameter, grad, state in active:
            if grad.is_sparse:
                adagrad_rows(parameter, grad, state["exp_avg_sq"], self.param_groups[0]["lr"])
        active = [one for one in active if not one[1].is_sparse]
        states = [[state[name] for *_, state in active] for name in (*_MOMENTS, "step")]
        self._steps = 1 + (int(states[2][0]) if self._steps is None else self._steps)
        with torch.no_grad():
            fused_adam([one[0] for one in active], [one[1] for one in active], states, **self.param_groups[0])
            for moment in (*states[0], *states[1]) if self._steps % _STEPS_PER_FLUSH == 0 else ():
                moment.masked_fill_(moment.abs() < _NEGLIGIBLE, 0)
