"""What the Arrow formats share."""

from typing import Any

import numpy as np
import pyarrow

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError


def to_array(values: Any, name: str) -> Array:
    """Nested lists of numbers as one array, in their own type."""
    shape = [len(values)]
    while True:
        if isinstance(values, pyarrow.ExtensionArray):
            values = values.storage
        if values.null_count:
            raise PeerPLError(f"'{name}' has missing values")
        if not hasattr(values, "value_lengths"):
            break
        if len(lengths := np.unique(values.value_lengths().to_numpy())) > 1:
            raise PeerPLError(f"the rows of '{name}' differ in length")
        shape.append(int(lengths.sum()))
        values = values.flatten()
    return np.array(values.to_numpy(zero_copy_only=False)).reshape(shape)
