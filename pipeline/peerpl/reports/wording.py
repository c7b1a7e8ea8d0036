"""Scores and gains as the reports write them."""

import math

from peerpl.evaluation.statistics import Interval

READINGS = {"gain": "a clear gain", "loss": "a clear loss", "unclear": "no clear gain"}


def number(value: float | None, sign: str = "", largest: float = 0) -> str:
    """Agreements are small and returns are large, so the digits follow the size."""
    return "-" if value is None else f"{value:{sign}.{3 if 0 < max(abs(value), largest) < 1 else 1}f}"


def span(ends: Interval, sign: str = "", largest: float = 0) -> str:
    """With enough digits to tell the ends apart."""
    texts = [number(end, sign, max(*map(abs, ends), largest)) for end in ends]
    for digits in range(len(texts[0].partition(".")[2]) + 1, 7):
        if texts[0] == texts[1] and not math.isclose(*ends, rel_tol=1e-5):
            texts = [f"{end:{sign}.{digits}f}" for end in ends]
    return " to ".join(texts)


def with_interval(value: float, ends: Interval | None, sign: str = "") -> str:
    largest = max(map(abs, [value, *(ends or ())]))
    return number(value, sign, largest) + (f" ({span(ends, sign, largest)})" if ends else "")


def opening(reading: str, other: str) -> str:
    return f"{READINGS[reading].capitalize()} {'against' if reading == 'loss' else 'over'} {other}"
