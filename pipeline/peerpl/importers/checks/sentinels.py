"""Numbers such as -999, which loggers write where they have no value."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.draft import counted

_NINES = [sign * (10**digits - 1) for digits in range(2, 10) for sign in (-1, 1) if (sign, digits) != (1, 2)]
_SENTINELS = np.array([*_NINES, -32768, 32767, 65535, -999.9, -9999.9, -99.9, -999.25], np.float32)
GAP = 2  # times the range of the other values, by which a sentinel lies apart from them
LEAST_ROWS = 20  # fewer show no range


def is_sentinel(values: Array) -> Array:
    with np.errstate(over="ignore"):
        return np.isin(values.astype(np.float32), _SENTINELS)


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
        column, is_odd = self._columns.setdefault(name, _Column()), is_sentinel(values)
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
                if max(low - value, value - high) > GAP * max(high - low, 1):
                    raise PeerPLError(
                        f"{place} has {value:.9g} under '{name}', whose other values lie from {low:.6g} to "
                        f"{high:.6g} ({counted(column.count, 'such row')} in all). If it marks a missing "
                        f"reward, add --missing={value:.9g} --drop-missing rows; if it was paid, add "
                        "--missing none"
                    )
