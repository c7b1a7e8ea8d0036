"""Shims for the versions of our dependencies. Each gives its reason and the version that retires it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from peerpl.errors import PeerPLError


@contextmanager
def explaining_the_stack() -> Iterator[None]:
    """SB3 before 2.4 cannot be imported beside gymnasium 1. Retired by an imitation that needs SB3 2.4."""
    try:
        yield
    except ImportError as error:
        from importlib.metadata import version

        gymnasium, sb3 = version("gymnasium"), version("stable-baselines3")
        if gymnasium.startswith("0.") or not sb3.startswith(("2.2.", "2.3.")):
            raise
        raise PeerPLError(
            f"stable-baselines3 {sb3} does not work with gymnasium {gymnasium}; "
            "run 'pip install gymnasium==0.29.1', or 'pip install --no-deps --upgrade stable-baselines3'"
        ) from error


def restore_numpy_float_alias() -> None:
    """Acrobot in gymnasium 0.29 uses `np.float_`, which NumPy 2 removed. Retired by gymnasium 1.0."""
    import gymnasium
    import numpy as np

    if gymnasium.__version__.startswith("0."):
        vars(np).setdefault("float_", np.float64)


def ale_vector_interface() -> Any:
    """ALE's C++ vector class, which `ale_py` does not export on gymnasium 0.29. Retired by gymnasium 1.1."""
    from ale_py._ale_py import ALEVectorInterface

    return ALEVectorInterface


def mend_sqil_buffer(buffer: Any) -> None:
    """imitation 1.0.1 joins every field of two samples, and from SB3 2.7 one of them is None.

    Retired by an imitation that supports SB3 2.7.
    """
    import torch
    from stable_baselines3.common.buffers import ReplayBuffer

    def sample(batch_size: int, env: Any = None) -> Any:
        own = ReplayBuffer.sample(buffer, batch_size // 2, env)
        shown = buffer.expert_buffer.sample(batch_size - batch_size // 2, env)
        pairs = zip(own, shown, strict=True)
        joined: list[Any] = [a if a is None else torch.cat((a, b.to(a.device))) for a, b in pairs]
        return type(own)(*joined)

    buffer.sample = sample
