"""The peer term as a weight on each step.

PeerBC's minimiser is proportional to max(p(a|s) - xi m(a), 0), where m has the overall frequencies of the
actions. That is p(a|s) max(1 - xi / r, 0) with r = p(a|s) / m(a), so BC with those weights finds it too.
"""

import numpy as np
from numpy.typing import NDArray
from torch import Tensor
from torch.nn import functional


def pair_loss(true_logits: Tensor, peer_logits: Tensor) -> Tensor:
    """Of a classifier of true pairs against as many peer pairs. It is least where the logit is log r."""
    return (functional.softplus(-true_logits) + functional.softplus(peer_logits)).mean(dim=-1)


def peer_weights(log_ratios: NDArray[np.float32], xi: float) -> NDArray[np.float32]:
    """max(1 - xi / r, 0)."""
    weights: NDArray[np.float32] = np.maximum(1 - xi * np.exp(-np.maximum(log_ratios, -30)), 0)
    return weights
