"""The entry point. It imports nothing slow before Ctrl-C is taken care of."""

from typing import NoReturn

from peerpl.runtime.collector import collect_seldom
from peerpl.runtime.interrupts import exit_on_signals

_INTERRUPTED = "Interrupted. Training, recording and studies resume when the same command is run again.\n"


def main(args: list[str] | None = None) -> NoReturn:
    """With `args`, the process is the caller's, who keeps its signals."""
    if args is None:
        exit_on_signals(_INTERRUPTED)
        collect_seldom()
    from peerpl_cli.group import run

    run(args, _INTERRUPTED)
