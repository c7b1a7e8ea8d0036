"""The entry point. It imports nothing slow before Ctrl-C is taken care of."""

import sys
from contextlib import nullcontext
from typing import NoReturn

from peerpl.runtime.collector import collect_seldom
from peerpl.runtime.interrupts import exit_on_signals
from peerpl_cli.supervision import supervised

_INTERRUPTED = "Interrupted. Training, recording and studies resume when the same command is run again.\n"
_DECIDING = {"evaluate", "compare", "init", "promote"}  # they run a user's code, and pipelines act on them


def main(args: list[str] | None = None) -> NoReturn:
    """With `args`, the process is the caller's, who keeps its signals."""
    if args is None:
        exit_on_signals(_INTERRUPTED)
        collect_seldom()
    with supervised() if args is None and _DECIDING & set(sys.argv[1:2]) else nullcontext():
        from peerpl_cli.group import run

        run(args, _INTERRUPTED)
