"""The error that PeerPL raises for anything a user can put right."""

import difflib
from collections.abc import Iterable

_LONGEST_MESSAGE = 700


class PeerPLError(Exception):
    """Bad input or a run that cannot go on. The message is one line that names the cause."""

    def __init__(self, message: str) -> None:
        line = printable(message)
        super().__init__(line if len(line) <= _LONGEST_MESSAGE else line[:_LONGEST_MESSAGE] + "...")


class WriteError(PeerPLError):
    """A file could not be written. It says nothing about the input, so no command goes on after it."""


class UnplayableError(PeerPLError):
    """No episode can be played, as the environment is unnamed, missing, or cannot be built as it was."""


class NotInstalledError(UnplayableError):
    """An environment that is unknown here, or that lacks a package."""


class DivergedError(PeerPLError):
    """Training produced a loss or weights that are no longer usable."""

    @classmethod
    def at(cls, step: int, symptom: str) -> "DivergedError":
        return cls(f"training diverged at step {step}: {symptom}. No policy was written; try a lower lr")


USER_FAULTS = (Exception, SystemExit)  # left alone, a user's sys.exit() would end a gate with success


def printable(text: str) -> str:
    """One line without control characters, which text from a file could use to drive a terminal."""
    return "".join(c if c.isprintable() else "?" for c in " ".join(text.split()))


def fault_of(error: BaseException) -> str:
    """What a user's code raised."""
    if isinstance(error, SystemExit):
        return f"SystemExit, by calling sys.exit({'' if error.code is None else repr(error.code)})"
    return f"{type(error).__name__}: {error}"


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A clause that names the nearest known names, or nothing if none is near."""
    by_lower = {option.lower(): option for option in known}
    near = difflib.get_close_matches(name.lower()[:100], by_lower, n=3, cutoff=0.6)
    return f" (did you mean {', '.join(by_lower[match] for match in near)}?)" if near else ""
