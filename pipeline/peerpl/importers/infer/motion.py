"""How observations move from one step to the next, which shows where time runs and where a task was reset."""

from collections.abc import Callable
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.importers.columns.arrays import as_matrix
from peerpl.importers.table import Table

SMOOTH = 0.6
JUMP = 2.0
_NEARER = 0.5
_MOST_ROWS, _MOST_RUNS = 100, 128


def roughness(values: Array, overall: Callable[[Array], Any] = np.mean) -> float:
    """Von Neumann's ratio along the first axis: near 1 if its order means nothing, and near 0 along time."""
    if len(values) < 3:
        return 1.0
    values = np.nan_to_num(values.astype(float)).clip(-1e30, 1e30)
    steps, spread = np.square(np.diff(values, axis=0)).mean(axis=0), 2 * values.var(axis=0, ddof=1)
    moving = spread > 1e-20
    return float(overall(steps[moving] / spread[moving])) if moving.any() else 1.0


def period(values: Array) -> int | None:
    """How many runs take turns in these rows, if each row is far nearer to the one that many rows on."""
    lags = range(1, min(_MOST_RUNS, len(values) // 8) + 1)
    if len(lags) < 2 or not (moving := np.ptp(values, axis=0) > 0).any():
        return None
    moves = np.array([np.abs(values[lag:] - values[:-lag]).mean(axis=0) for lag in lags])[:, moving]
    ratios = moves / moves[0]
    best = int(ratios.mean(axis=1).argmin())
    nearest = ratios[best]
    # A column that repeats exactly, as a flag that alternates does, is a cycle and shows no run's motion.
    shows_motion = ((nearest > 1e-6) & (nearest < _NEARER)).any()
    return lags[best] if shows_motion and nearest.mean() < _NEARER and nearest.max() < 1 else None


class Motion:
    """Distances between observations, in units of an ordinary step near the start of the table."""

    def __init__(self, table: Table) -> None:
        self._table, self._seen = table, table.columns["observations"]
        head = table.head("observations")
        self.is_smooth = roughness(head) < SMOOTH
        self._step = np.abs(np.diff(head, axis=0)).mean(axis=0) if len(head) > 1 else np.zeros(head.shape[1])

    def _rows(self, start: int, stop: int) -> Array:
        return np.nan_to_num(as_matrix(np.asarray(self._seen[start:stop], float))).clip(-1e30, 1e30)

    def into(self, rows: Array) -> Array:
        """How far the first of these rows lie from the row before each."""
        rows, moving = rows[:_MOST_ROWS], self._step > 0
        piece = self._table.piece_of(rows)
        rows = rows + self._table.seen_edges[piece] - self._table.edges[piece]
        moves = np.abs([np.diff(self._rows(row - 1, row + 1), axis=0)[0] for row in rows])
        return np.asarray((moves[:, moving] / self._step[moving]).sum(axis=1) / max(1, moving.sum()))
