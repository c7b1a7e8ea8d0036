"""Scores and gains as the reports write them."""

import math

READINGS = {"gain": "a clear gain", "loss": "a clear loss", "unclear": "no clear gain"}
_TINY, _ROUNDING_ERROR = 1e-6, 1e-9


def number(value: float | None, sign: str = "", largest: float = 0) -> str:
    """A return, a score or a gain, to at least three significant digits and one decimal.

    Beside a `largest` figure, it has that one's decimals, unless they would leave it fewer than two digits.
    """
    if value is None:
        return "-"
    size = max(abs(value), largest)
    if abs(value) <= _ROUNDING_ERROR * size:
        value = 0.0
    if 0 < abs(value) < _TINY:
        return f"{value:{sign}.2e}"
    return f"{value:{sign}.{max(_decimals(size, 3), _decimals(abs(value), 2))}f}"


def _decimals(size: float, digits: int) -> int:
    return max(1, digits - 1 - math.floor(math.log10(size))) if _TINY <= size < math.inf else 1


def span(ends: tuple[float, float], sign: str = "", largest: float = 0) -> str:
    """With enough digits to tell the ends apart."""
    texts = [number(end, sign, max(*map(abs, ends), largest)) for end in ends]
    for digits in range(len(texts[0].partition(".")[2]) + 1, 7):
        if texts[0] == texts[1] and not math.isclose(*ends, rel_tol=1e-5):
            texts = [f"{end:{sign}.{digits}f}" for end in ends]
    return " to ".join(texts)


def with_interval(value: float, ends: tuple[float, float] | None, sign: str = "") -> str:
    largest = max(map(abs, [value, *(ends or ())]))
    return number(value, sign, largest) + (f" ({span(ends, sign, largest)})" if ends else "")


def opening(reading: str, other: str) -> str:
    return f"{READINGS[reading].capitalize()} {'against' if reading == 'loss' else 'over'} {other}"
