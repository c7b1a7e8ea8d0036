"""Adam for small networks."""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTS = ("exp_avg", "exp_avg_sq")


class LeanAdam:
    """torch's fused Adam kernel without `torch.optim`, whose hooks and checks take three times as long as
    the update of an MLP, and whose first use imports the compiler. It gives the same numbers.
    """

    def __init__(self, parameters: Iterable[torch.Tensor], lr: float, eps: float) -> None:
        self._parameters = list(parameters)
        self.param_groups: list[dict[str, Any]] = [{"lr": lr, "eps": eps}]  # where SB3 schedules the rate
        self.state: dict[torch.Tensor, dict[str, torch.Tensor]] = {}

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
        first, second, steps = ([state[name] for *_, state in active] for name in (*_MOMENTS, "step"))
        with torch.no_grad():
            torch._foreach_add_(steps, 1)
            torch._fused_adam_(
                [parameter for parameter, *_ in active],
                [gradient for _, gradient, _ in active],
                first,
                second,
                [],
                steps,
                beta1=0.9,
                beta2=0.999,
                weight_decay=0.0,
                amsgrad=False,
                maximize=False,
                **self.param_groups[0],
            )
