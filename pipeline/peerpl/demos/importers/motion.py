"""How observations move from one step to the next, which shows where time runs and where a task was reset."""

import numpy as np

from peerpl.demos.importers.columns import BLOCK_VALUES, as_matrix, width
from peerpl.demos.importers.table import Table
from peerpl.envs.spaces import Array

SMOOTH = 0.6
JUMP = 2.0
_MOST_ROWS = 100


def roughness(values: Array) -> float:
    """Von Neumann's ratio along the first axis: near 1 if its order means nothing, and near 0 along time."""
    if len(values) < 3:
        return 1.0
    values = np.nan_to_num(values.astype(float)).clip(-1e30, 1e30)
    steps, spread = np.square(np.diff(values, axis=0)).mean(axis=0), 2 * values.var(axis=0, ddof=1)
    moving = spread > 1e-20
    return float(np.mean(steps[moving] / spread[moving])) if moving.any() else 1.0


class Motion:
    """Distances between observations, in units of an ordinary step near the start of the table."""

    def __init__(self, table: Table) -> None:
        self._table, self._seen = table, table.columns["observations"]
        head = self._rows(
            0, min(int(table.filled[0]), max(16, min(1000, 4 * BLOCK_VALUES // width(self._seen))))
        )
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
