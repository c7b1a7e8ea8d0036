"""Conditional flow matching (Lipman et al., 2023), on straight paths from noise at time 0 to data at 1."""

from collections.abc import Callable

import torch
from torch import Tensor


def straight_path(noise: Tensor, data: Tensor, times: Tensor) -> tuple[Tensor, Tensor]:
    """Where each path is at its time, and its velocity, on which a network is regressed."""
    velocity = data - noise
    return noise + times * velocity, velocity


def velocity_towards(ends: Tensor, points: Tensor, times: Tensor) -> Tensor:
    """Of the straight paths that are at `points` now, and at `ends` at time 1."""
    return (ends - points) / (1 - times)


def integrate(velocity: Callable[[Tensor, Tensor], Tensor], noise: Tensor, steps: int) -> Tensor:
    """Euler's method from time 0 to 1. `velocity` takes (..., n) points and their (..., 1) times."""
    points = noise
    for step in range(steps):
        points = points + velocity(points, torch.full_like(points[..., :1], step / steps)) / steps
    return points
