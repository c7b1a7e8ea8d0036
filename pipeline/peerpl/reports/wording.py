"""Scores and gains as the reports write them."""

from peerpl.evaluation.statistics import Interval

READINGS = {"gain": "a clear gain", "loss": "a clear loss", "unclear": "no clear gain"}


def number(value: float | None, sign: str = "", largest: float = 0) -> str:
    """Agreements are small and returns are large, so the digits follow the size."""
    return "-" if value is None else f"{value:{sign}.{3 if 0 < max(abs(value), largest) < 1 else 1}f}"


def with_interval(value: float, ends: Interval | None, sign: str = "") -> str:
    numbers = [value, *(ends or ())]
    texts = [number(one, sign, max(map(abs, numbers))) for one in numbers]
    return "{} ({} to {})".format(*texts) if ends else texts[0]


def opening(reading: str, other: str) -> str:
    return f"{READINGS[reading].capitalize()} {'against' if reading == 'loss' else 'over'} {other}"
