"""Numbers such as -999, which loggers write where they have no value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.objectives.robust_scale import is_sentinel
from peerpl.runtime.counts import counted

_ROUND = [-(10.0**digits) for digits in range(6, 31)]
GAP = 2  # times the range of the other values, by which a sentinel lies apart from them
LEAST_ROWS = 20  # fewer show no range


@dataclass
class _Column:
    low: float = np.inf
    high: float = -np.inf
    rows: int = 0
    count: int = 0
    first: tuple[float, str] | None = None


class Sentinels:
    """Watches the columns that make the reward, where one such cell outweighs a whole episode."""

    def __init__(self) -> None:
        self._columns: dict[str, _Column] = {}

    def add(self, name: str, values: Array, place: Callable[[int], str]) -> None:
        column = self._columns.setdefault(name, _Column())
        if (is_odd := np.abs(values) >= 99).any():
            is_odd = is_sentinel(values) | np.isin(values, _ROUND)
        others = values[~is_odd].astype(float)
        column.low = np.fmin.reduce(others, initial=column.low)
        column.high = np.fmax.reduce(others, initial=column.high)
        column.rows, column.count = column.rows + len(others), column.count + int(is_odd.sum())
        if is_odd.any() and not column.first:
            column.first = values[is_odd.argmax()], place(int(is_odd.argmax()))

    def ask(self) -> None:
        for name, column in self._columns.items():
            if column.first and column.rows >= LEAST_ROWS:
                (value, place), low, high = column.first, column.low, column.high
                if value < 0 <= low or max(low - value, value - high) > GAP * max(high - low, 1):
                    mark = np.format_float_positional(value, trim="-")
                    raise PeerPLError(
                        f"{place} has {mark} under '{name}', whose other values lie from {low:.6g} to "
                        f"{high:.6g} ({counted(column.count, 'such row')} in all). If it marks a missing "
                        f"reward, add --missing={mark} --drop-missing rows; if it was paid, add "
                        "--missing none, or none to its list"
                    )
