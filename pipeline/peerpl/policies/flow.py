"""A head that draws a whole chunk of actions at once, so that it keeps to one way of doing a job."""

import functools
import math

import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.spaces import ActionSpace
from peerpl.errors import PeerPLError
from peerpl.objectives.flow import integrate, straight_path, velocity_towards
from peerpl.policies.encoders import computing_in
from peerpl.policies.header import Architecture
from peerpl.policies.heads import ContinuousHead

_EULER_STEPS, _TIME_FREQUENCIES = 10, 8
_PATHS = 2  # for each sample of a batch, whose observation is then encoded once for them all


class _Block(nn.Module):
    def __init__(self, width: int, inner: int) -> None:
        super().__init__()
        self.up, self.down = nn.Linear(width, inner), nn.Linear(inner, width)

    def forward(self, stream: Tensor) -> Tensor:
        change: Tensor = self.down(functional.silu(self.up(functional.layer_norm(stream, stream.shape[-1:]))))
        return stream + change


class FlowHead(ContinuousHead):
    """A residual MLP gives the velocity that carries noise to a chunk.

    The network's outputs are `width` numbers that condition it, and then each action's anchor.
    """

    is_random = True
    usual_mode = "sampled"
    frequencies: Tensor
    columns: Tensor
    slopes: Tensor
    centre: Tensor
    spread: Tensor

    def __init__(self, space: ActionSpace, architecture: Architecture) -> None:
        super().__init__(space, architecture)
        scale, self._size = architecture.chunk_scale, self.chunk * self.dimensions
        if scale is None or not scale.fits(self.chunk, self.dimensions) or not architecture.hidden:
            raise PeerPLError(f"the network's flow head does not fit its actions, {space}")
        self.keep("columns", scale.columns)
        self.keep("slopes", scale.slopes)
        self.keep("centre", torch.tensor(scale.mean).view(self.chunk, -1))
        self.keep("spread", torch.tensor(scale.std).view(self.chunk, -1))
        self.keep("frequencies", math.pi * torch.arange(1, _TIME_FREQUENCIES + 1))
        self.width = architecture.hidden[0]
        # A velocity holds all of the noise, which cannot pass through layers that are narrower than it.
        # The end of the path can, as real chunks are smooth. So for a large chunk the network gives that.
        self._gives_end = 2 * self._size > self.width
        self.entry = nn.Linear(self._size + _TIME_FREQUENCIES, self.width)
        self.blocks = nn.Sequential(*(_Block(self.width, inner) for inner in architecture.hidden))
        self.exit = nn.Linear(self.width, self._size)

    def joined(self, outputs: Tensor, features: Tensor) -> Tensor:
        return torch.cat([outputs, features.index_select(-1, self.columns) * self.slopes], dim=-1)

    def _parts(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """What the velocity is conditioned on, and the (..., chunk, dimensions) origin of the chunk."""
        condition, anchors = outputs.float().split([self.width, self.dimensions], dim=-1)
        return condition, anchors.detach().unsqueeze(-2) + self.centre

    def _velocity(self, condition: Tensor, points: Tensor, times: Tensor) -> Tensor:
        stream = condition + self.entry(torch.cat([points, (times * self.frequencies).cos()], dim=-1))
        with computing_in(self.in_bfloat16, stream):
            stream = self.blocks(stream.bfloat16() if self.in_bfloat16 else stream)
        found: Tensor = self.exit(stream.float())
        return velocity_towards(found, points, times) if self._gives_end else found

    def pairs(self, outputs: Tensor, targets: Tensor, generator: torch.Generator) -> tuple[Tensor, Tensor]:
        condition, origin = self._parts(outputs)
        chunks = ((targets.reshape(origin.shape) - origin) / self.spread).flatten(-2).unsqueeze(-2)
        shape = (*outputs.shape[:-1], _PATHS)
        noise = torch.randn((*shape, self._size), generator=generator).to(outputs.device)
        times = torch.rand((*shape, 1), generator=generator).to(outputs.device)
        if self._gives_end:  # that velocity grows without limit after the last step of Euler's method
            times = times * (1 - 1 / _EULER_STEPS)
        points, wanted = straight_path(noise, chunks, times)
        found, rows = (
            self._velocity(condition.unsqueeze(-2), points, times),
            (len(outputs), -1, self.dimensions),
        )
        return found.reshape(rows), wanted.reshape(rows)

    def _from_noise(self, outputs: Tensor, noise: Tensor) -> Tensor:
        condition, origin = self._parts(outputs)
        chunks = integrate(functools.partial(self._velocity, condition), noise, _EULER_STEPS)
        return self.with_choices(self.unscaled(origin + chunks.reshape(origin.shape) * self.spread))

    def plan(self, outputs: Tensor, draws: Tensor | None = None) -> Tensor:
        if draws is None:
            return self._from_noise(
                outputs, outputs.new_zeros((outputs.shape[0], self._size), dtype=torch.float32)
            )
        return self._from_noise(outputs, torch.special.ndtri(draws.clamp(min=2.0**-53)).float())

    def noisy_plan(self, outputs: Tensor, noise: Tensor, is_greedy: Tensor) -> Tensor:
        return self._from_noise(outputs, noise.masked_fill(is_greedy, 0))

    def by_step(self, outputs: Tensor) -> Tensor:
        return outputs.unsqueeze(-2).expand(*outputs.shape[:-1], self.chunk, -1)

    def certainty(self, outputs: Tensor) -> tuple[Tensor, Tensor]:
        unknown = torch.full_like(outputs[..., 0], math.nan)
        return unknown, unknown
