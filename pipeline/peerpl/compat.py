"""Shims for the versions of our dependencies. Each gives its reason and the version that retires it."""

from typing import Any

import numpy as np


def restore_numpy_float_alias() -> None:
    """Acrobot in gymnasium 0.29 uses `np.float_`, which NumPy 2 removed. Retired by gymnasium 1.0."""
    import gymnasium

    if gymnasium.__version__.startswith("0."):
        vars(np).setdefault("float_", np.float64)


def ale_vector_interface() -> Any:
    """ALE's C++ vector class, which `ale_py` does not export on gymnasium 0.29. Retired by gymnasium 1.1."""
    from ale_py._ale_py import ALEVectorInterface

    return ALEVectorInterface
