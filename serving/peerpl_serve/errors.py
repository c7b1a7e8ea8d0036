"""The error for anything that a user can put right, and the warning for an input unlike any in training."""

import difflib
from collections.abc import Iterable

_LONGEST_MESSAGE = 700


class PeerPLError(Exception):
    """Bad input or a run that cannot go on. The message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        line = printable(message)
        super().__init__(line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE] + "...")


class UnfamiliarInputWarning(UserWarning):
    """A policy was asked about a value outside what it was trained on, so its action is a guess."""


def printable(text: str) -> str:
    """One line without control characters, which text from a file could use to drive a terminal."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause that names the nearest known names, or nothing if none is near."""
    by_lower = {option.lower(): option for option in known}
    near = difflib.get_close_matches(name.lower()[:100], by_lower, n=3, cutoff=0.6)
    return f" (did you mean {', '.join(by_lower[match] for match in near)}?)" if near else ""
