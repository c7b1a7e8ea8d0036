"""What a trial measured. Reading it needs no torch."""

from peerpl.policies.header import Mode
from peerpl.runtime.records import Record


class Pick(Record):
    """The checkpoint that a scorer picked in one mode, how it is to act, and its two scores."""

    step: int
    mode: Mode
    selection: float | None = None
    reported: float | None = None
    returns: list[float] = []  # of the reported episodes, if they were played
    by_task: dict[str, float] = {}  # the reported score


class TrialResult(Record):
    """By scorer and mode. A scorer that had nothing to go by is left out."""

    picks: dict[str, dict[Mode, Pick]]
