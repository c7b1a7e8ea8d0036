"""The losses of Algorithms A3 and A4, and PPO's. All are means over the last axis."""

import torch
from torch import Tensor


def discounted_returns(rewards: list[float], gamma: float) -> list[float]:
    """q_t = sum over i >= t of gamma^(i - t) r_i. Algorithm A3 misprints the exponent as t - i."""
    returns, total = [], 0.0
    for reward in reversed(rewards):
        total = reward + gamma * total
        returns.append(total)
    return returns[::-1]


def policy_gradient_loss(
    log_probabilities: Tensor, returns: Tensor, j: Tensor, k: Tensor, xi: float
) -> Tensor:
    """Descending this ascends equation 24: q_i grad log pi(a_i|s_i) - xi q_k grad log pi(a_j|s_j)."""
    return -(returns * log_probabilities - xi * returns[k] * log_probabilities[j]).mean(dim=-1)


def td_loss(values: Tensor, rewards: Tensor, next_values: Tensor, gamma: float) -> Tensor:
    """(y - Q(s, a))^2 with y = r + gamma V(s'), where `next_values` is 0 after a terminal step.

    Algorithm A4 minimises td_loss(i) - xi * td_loss(j, with the rewards of k).
    """
    return (torch.add(rewards, next_values.detach(), alpha=gamma) - values).square().mean(dim=-1)


def clipped_surrogate_loss(log_ratios: Tensor, advantages: Tensor, clip_range: float) -> Tensor:
    """Of Schulman et al. (2017), with the advantages standardised over the batch."""
    if advantages.shape[-1] > 1:
        advantages = (advantages - advantages.mean()) / (advantages.std() + 1e-8)
    ratios = log_ratios.exp()
    clipped = ratios.clamp(1 - clip_range, 1 + clip_range)
    return -torch.minimum(advantages * ratios, advantages * clipped).mean(dim=-1)
