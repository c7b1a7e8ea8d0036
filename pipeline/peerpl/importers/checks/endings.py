"""Signs that a log's end flags mean something else than their usual names say."""

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.batches import TERMINATED, TRUNCATED


def ask_if_limit_is_terminal(stops: Array, lengths: Array, endings: Array) -> None:
    """Some libraries set `terminal` at a limit of steps, and `done` at any ending."""
    is_terminated = endings == TERMINATED
    cut_off = lengths[:-1][endings[:-1] == TRUNCATED]
    if is_terminated.sum() < 2 or not cut_off.size:
        return
    spans = np.diff(stops[is_terminated], prepend=0)
    is_periodic = len(spans) > 2 and np.ptp(spans) == 0
    every = spans[0] if is_periodic else lengths.max()
    if is_periodic or cut_off.max() < lengths[is_terminated].min() == lengths.max():
        raise PeerPLError(
            f"its flag for terminated is set after every {every:,} steps, and other episodes end sooner, as "
            "if it marked the step limit. If it does, name it with --truncated and add --terminated none; if "
            "it marks the end of the task, name it with --terminated"
        )
