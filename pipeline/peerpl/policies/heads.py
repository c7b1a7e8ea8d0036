"""From a network's outputs to actions, in torch, so that training, play and ONNX share one definition."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from peerpl.config.methods import HEADS
from peerpl.envs.actions import ActionCoding
from peerpl.envs.spaces import ActionSpace, Array, choices_of, is_mixed
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import EpsilonGreedy
from peerpl.objectives.legal import ILLEGAL
from peerpl.objectives.peer_loss import legal_logits
from peerpl.policies.header import Architecture, Mode
from peerpl.runtime.calls import load


class Head(nn.Module):
    """Outputs are (..., width), and actions (..., dimensions), as numbers that the environment takes.

    Attributes:
        coding: what its labels stand for, if it chooses among labels.
        is_random: whether `sample` differs from `mode`.
        in_bfloat16: whether any layers that it has compute in that type.
        usual_mode: how a clone acts until something selects its mode.
        chunk, replan: the steps that a network's outputs cover, each `width` wide, and how many are played.
    """

    coding: ActionCoding | None = None
    is_random = in_bfloat16 = False
    usual_mode: Mode = "greedy"

    def __init__(self, space: ActionSpace, architecture: Architecture) -> None:
        super().__init__()
        self.space, self.chunk, self.replan = space, architecture.chunk, architecture.replan
        self.width = self.dimensions = math.prod(space.shape)

    def keep(self, name: str, values: Any) -> None:
        """A constant that follows the network to its device, and is no weight."""
        self.register_buffer(name, torch.as_tensor(values), persistent=False)

    def targets(self, actions: Array) -> Array:
        """(n, dimensions): demonstrated actions as its losses take them."""
        raise NotImplementedError

    def joined(self, outputs: Tensor, features: Tensor) -> Tensor:
        """The network's outputs: its last layer's, with any of the features that the head also needs."""
        return outputs

    def by_step(self, outputs: Tensor) -> Tensor:
        """(..., chunk, width), from a network's outputs."""
        return outputs.reshape(*outputs.shape[:-1], self.chunk, self.width)

    def restricted(self, outputs: Tensor, masks: Array | Tensor | None) -> Tensor:
        """Outputs under which only legal actions are chosen, at every step of a chunk."""
        if masks is None:
            return outputs
        legal = masks if isinstance(masks, Tensor) else torch.from_numpy(masks).to(outputs.device)
        return legal_logits(self.by_step(outputs), legal.unsqueeze(-2)).flatten(-2)

    def pairs(self, outputs: Tensor, targets: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        """What a loss compares, from a population's batch: a row for each step of each chunk."""
        if self.chunk == 1:
            return outputs, targets
        return self.by_step(outputs).flatten(1, 2), targets.flatten(1, 2)

    def loss(self, function: Callable[[Tensor, Tensor], Any], outputs: Tensor, targets: Tensor) -> Any:
        return function(outputs, targets)

    def plan(self, outputs: Tensor, draws: Tensor | None = None) -> Tensor:
        """(n, chunk, dimensions) actions. They are greedy without (n, chunk * dimensions) uniform `draws`."""
        steps = self.by_step(outputs)
        return (
            self.mode(steps)
            if draws is None
            else self.sample(steps, draws.reshape(-1, self.chunk, self.dimensions))
        )

    def noisy_plan(self, outputs: Tensor, noise: Tensor, is_greedy: Tensor) -> Tensor:
        """`plan` for an export: from standard normal `noise`, in either mode as (n, 1) flags say."""
        if not self.is_random:
            return self.plan(outputs)
        draws = (1 + torch.erf(noise / math.sqrt(2))) / 2
        return torch.where(is_greedy.unsqueeze(-1), self.plan(outputs), self.plan(outputs, draws))

    def mode(self, outputs: Tensor) -> Tensor:
        raise NotImplementedError

    def sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        """`draws` are uniform in [0, 1), one for each dimension."""
        return self.mode(outputs)

    def probabilities(self, outputs: Tensor) -> Tensor:
        raise PeerPLError("this policy gives actions, not probabilities of labels; train with --head bins")

    def certainty(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """The entropy in nats, summed over the dimensions, and their mean top probability, if it has any."""
        return torch.zeros_like(outputs[..., 0]), torch.full_like(outputs[..., 0], math.nan)

    def assess(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        """Figures beside the loss, for a (batch, width) validation sample."""
        return {}

    def as_actions(self, values: Tensor) -> Array:
        """What `mode` or `sample` gave, in the space's own shape and type."""
        return values.cpu().numpy().astype(self.space.dtype).reshape(-1, *self.space.shape)


class BinsHead(Head):
    """An independent choice of label for each dimension. With `exploration`, outputs are action values."""

    coding: ActionCoding
    is_random = True
    values: Tensor
    offsets: Tensor
    places: Tensor
    padding: Tensor

    def __init__(self, space: ActionSpace, architecture: Architecture) -> None:
        super().__init__(space, architecture)
        self.coding, self._exploration = ActionCoding(space, architecture.bins), architecture.exploration
        sizes, labels = np.array(self.coding.sizes)[:, None], np.arange(max(self.coding.sizes))
        self.width = sum(self.coding.sizes)
        flat = self.coding.flat_values
        self.keep("values", flat.astype(np.float64 if flat.dtype.kind == "f" else np.int64))
        self.keep("offsets", self.coding.offsets)
        self.keep("places", self.coding.offsets[:, None] + np.minimum(labels, sizes - 1))
        self.keep("padding", labels >= sizes)

    def _by_dimension(self, outputs: Tensor) -> Tensor:
        """(..., dimensions, labels), with minus infinity after the last label of a smaller dimension."""
        if min(self.coding.sizes) == max(self.coding.sizes):
            return outputs.reshape(*outputs.shape[:-1], self.dimensions, self.coding.sizes[0])
        return outputs[..., self.places].masked_fill(self.padding, -math.inf)

    def targets(self, actions: Array) -> Array:
        return self.coding.labels(actions).reshape(len(actions), -1)

    def loss(self, function: Callable[[Tensor, Tensor], Any], outputs: Tensor, targets: Tensor) -> Any:
        return function(outputs, targets.long())

    def probabilities(self, outputs: Tensor) -> Tensor:
        values, exploration = self._by_dimension(outputs), self._exploration
        if not isinstance(exploration, EpsilonGreedy):
            return (values / exploration.temperature if exploration else values).softmax(dim=-1)
        best = (values == values.amax(dim=-1, keepdim=True)).to(values.dtype)
        epsilon, legal = exploration.epsilon, (values > ILLEGAL / 2).to(values.dtype)
        uniform = legal / legal.sum(dim=-1, keepdim=True)
        return (1 - epsilon) * best / best.sum(dim=-1, keepdim=True) + epsilon * uniform

    def mode(self, outputs: Tensor) -> Tensor:
        return self.values[self._by_dimension(outputs).argmax(dim=-1) + self.offsets]

    def sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        cumulative = self.probabilities(outputs).cumsum(dim=-1)
        total = cumulative.amax(dim=-1, keepdim=True)  # torch 2.6 cannot export a slice here
        passed = (cumulative <= draws[..., None] * total) & (cumulative < total)
        return self.values[passed.sum(dim=-1) + self.offsets]

    def certainty(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        probabilities = self.probabilities(outputs)
        return torch.special.entr(probabilities).sum(dim=(-2, -1)), probabilities.amax(dim=-1).mean(dim=-1)

    def assess(self, outputs: Tensor, targets: Tensor) -> dict[str, Tensor]:
        return {"accuracy": (self._by_dimension(outputs).argmax(dim=-1) == targets).float().mean()}


class ContinuousHead(Head):
    """It works in units of the demonstrations' spread, about their mean."""

    mean: Tensor
    std: Tensor
    limits: Tensor
    scaled_limits: Tensor

    def __init__(self, space: ActionSpace, architecture: Architecture) -> None:
        super().__init__(space, architecture)
        scale = architecture.action_scale
        if scale is None or {len(scale.mean), len(scale.std)} != {self.width}:
            raise PeerPLError(f"the network's scale does not fit its actions, {space}")
        self._scale = mean, std = np.array(scale.mean), np.array(scale.std)
        limits = np.reshape(space.limits(), (2, -1))
        for name, values in (("mean", mean), ("std", std), ("limits", limits)):
            self.keep(name, values.astype(np.float64))
        self.keep("scaled_limits", self._scaled(limits.astype(np.result_type(space.dtype, np.float32))))
        self._choices = {column: own for column, own in enumerate(choices_of(space)) if own.size}
        for column, own in self._choices.items():
            self.keep(f"levels{column}", own.astype(np.float64))

    def _scaled(self, actions: Array) -> Array:
        mean, std = self._scale
        return np.asarray((actions.reshape(len(actions), -1) - mean) / std, np.float32)

    def targets(self, actions: Array) -> Array:
        return self._scaled(actions)

    def unscaled(self, values: Tensor) -> Tensor:
        actions = torch.minimum(torch.maximum(values * self.std + self.mean, self.limits[0]), self.limits[1])
        return actions if self.space.dtype.startswith("float") else actions.round()

    def with_choices(self, actions: Tensor, labels: Sequence[Tensor] | None = None) -> Tensor:
        """Each choice of a mixed action becomes the value of its label, or else the nearest of its values."""
        if not self._choices:
            return actions
        columns = list(actions.unbind(-1))
        for number, column in enumerate(self._choices):
            levels = self.get_buffer(f"levels{column}")
            own = labels[number] if labels else (columns[column][..., None] - levels).abs().float().argmin(-1)
            columns[column] = levels[own]
        return torch.stack(columns, dim=-1)


class PointHead(ContinuousHead):
    """One continuous action for each step."""

    def loss(self, function: Callable[[Tensor, Tensor], Any], outputs: Tensor, targets: Tensor) -> Any:
        """Passing a bound that the label is at costs nothing, so a switch between bounds can be sharp."""
        low, high = self.scaled_limits
        beyond = torch.where(outputs > targets, targets >= high, targets <= low)
        return function(torch.where(beyond, targets, outputs), targets)

    def mode(self, outputs: Tensor) -> Tensor:
        return self.unscaled(outputs)


class GaussianHead(Head):
    """For outside experts with continuous actions. The outputs are the means, then the deviations."""

    is_random = True
    limits: Tensor

    def __init__(self, space: ActionSpace, architecture: Architecture) -> None:
        super().__init__(space, architecture)
        self.width = 2 * self.dimensions
        self.keep("limits", np.reshape(space.limits(), (2, -1)))

    def mode(self, outputs: Tensor) -> Tensor:
        return outputs[..., : self.dimensions].clamp(*self.limits)

    def sample(self, outputs: Tensor, draws: Tensor) -> Tensor:
        mean, std = outputs.chunk(2, dim=-1)
        return self.mode(mean + std * torch.special.ndtri(draws.clamp(min=2.0**-53)))

    def certainty(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        std = outputs[..., self.dimensions :].clamp(min=1e-30)
        return (std * math.sqrt(2 * math.pi * math.e)).log().sum(dim=-1), super().certainty(outputs)[1]


def head_for(space: ActionSpace, architecture: Architecture) -> Head:
    entry = HEADS[architecture.head]
    head: Head = load((is_mixed(space) and entry.mixed) or entry.code)(space, architecture)
    return head
