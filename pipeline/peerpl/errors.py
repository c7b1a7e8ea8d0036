"""The errors that PeerPL raises for anything a user can put right."""

# One class, so that a program catches the same error from a checkpoint and from its export.
from peerpl_serve.errors import PeerPLError as PeerPLError
from peerpl_serve.errors import did_you_mean as did_you_mean
from peerpl_serve.errors import printable as printable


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


def fault_of(error: BaseException) -> str:
    """What a user's code raised."""
    if isinstance(error, SystemExit):
        return f"SystemExit, by calling sys.exit({'' if error.code is None else repr(error.code)})"
    return f"{type(error).__name__}: {error}"
