"""Shims for the versions of our dependencies, and all our calls of their private functions, with reasons."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from peerpl.errors import PeerPLError

# imitation pins Gymnasium 0.29, so pip must not be asked. `make test-current` tests these versions.
TO_GYMNASIUM_1 = "pip install --no-deps gymnasium==1.4.0 stable-baselines3==2.9.2"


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
            f"run '{TO_GYMNASIUM_1}', or go back with 'pip install gymnasium==0.29.1'"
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

    buffer.expert_buffer.device = buffer.device  # which it leaves on any GPU

    def sample(batch_size: int, env: Any = None) -> Any:
        own = ReplayBuffer.sample(buffer, batch_size // 2, env)
        shown = buffer.expert_buffer.sample(batch_size - batch_size // 2, env)
        pairs = zip(own, shown, strict=True)
        joined: list[Any] = [a if a is None else torch.cat((a, b)) for a, b in pairs]
        return type(own)(*joined)

    buffer.sample = sample


def fused_adam(
    parameters: Sequence[Any],
    gradients: Sequence[Any],
    states: Sequence[Sequence[Any]],
    lr: float,
    eps: float,
) -> None:
    """One step, with the first moments, second moments and step counts in `states`.

    The public `torch.optim` has hooks and checks that take three times as long as the update of an MLP, and
    its first use imports the compiler.
    """
    import torch

    first, second, steps = map(list, states)
    torch._foreach_add_(steps, 1)
    options: dict[str, Any] = {
        "beta1": 0.9,
        "beta2": 0.999,
        "weight_decay": 0.0,
        "amsgrad": False,
        "maximize": False,
    }
    torch._fused_adam_(list(parameters), list(gradients), first, second, [], steps, lr=lr, eps=eps, **options)


def start_learning(model: Any) -> Any:
    """Reset an SB3 model's environments, and give its callback. `learn` cannot stop between updates."""
    return model._setup_learn(0, reset_num_timesteps=False)[1]


def local_ray_address() -> str | None:
    """Of the cluster that this machine belongs to. The public `ray.init` would try for minutes."""
    from ray._private.services import canonicalize_bootstrap_address

    return canonicalize_bootstrap_address("auto")


def is_ray_node() -> bool:
    """Whether a Ray node runs on this machine. Without one, `ray.init` fails only after a long wait."""
    from ray._private.services import find_node_ids

    return bool(find_node_ids())
