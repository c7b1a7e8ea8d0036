"""Runs a policy that PeerPL exported to ONNX, with only NumPy, onnxruntime and Pillow.

The names in `__all__` are the public API. PeerPL's own `load_policy` acts through the modules below.
"""

import os
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from peerpl_serve.errors import PeerPLError, UnfamiliarInputWarning

if TYPE_CHECKING:
    from peerpl_serve.policy import Policy

__all__ = ["PeerPLError", "UnfamiliarInputWarning", "load"]


def load(
    path: str | os.PathLike[str],
    *,
    seed: int | None = None,
    threads: int | None = None,
    providers: Sequence[Any] = ("CPUExecutionProvider",),
) -> "Policy":
    """Load what `peerpl export --to onnx` wrote.

    `seed` fixes the actions that `predict` samples. `threads` and `providers` are for onnxruntime, which by
    default takes a thread for each core.
    """
    # PeerPL imports this package at its start, where NumPy is too slow and onnxruntime may be absent.
    from peerpl_serve.onnx_policy import OnnxPolicy

    return OnnxPolicy.read(path, seed=seed, threads=threads, providers=providers)
