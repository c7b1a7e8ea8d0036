"""An exit status that a user's code cannot turn into success.

A simulator may end its process with `os._exit(0)` or C's `exit(0)`, while it plays or as Python shuts down,
and no handler sees that. So the command runs in a child, which tells its parent the status that it means.
"""

import os
import signal
import socket
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_ENDED = (
    "Error: the process ended before the command had finished. A controller, an environment or an imported "
    "module called os._exit(0), or the like."
)


def _outlive(child: int, line: socket.socket) -> NoReturn:
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda number, _: os.kill(child, number))
    os.waitid(os.P_PID, child, os.WEXITED | os.WNOWAIT)  # unreaped, it can still be sent a late signal
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.SIG_IGN)
    status, meant = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), b""
    with suppress(BlockingIOError):  # a process that the child started may still hold its end
        meant = line.recv(1, socket.MSG_DONTWAIT)
    if status < 0:
        print(f"Error: the process died ({signal.strsignal(-status)})", file=sys.stderr)
        sys.exit(128 - status)
    if not status and not meant:
        print(_ENDED, file=sys.stderr)
    sys.exit(status or (meant[0] if meant else 1))


def _end_with_parent(line: socket.socket) -> None:
    with suppress(OSError):
        if not line.recv(1):
            os.kill(os.getpid(), signal.SIGKILL)


@contextmanager
def supervised() -> Iterator[None]:
    """Run the block, which ends by `sys.exit`, in a child. No thread may have been started yet."""
    parents, childs = socket.socketpair()
    if child := os.fork():
        childs.close()
        _outlive(child, parents)
    parents.close()
    threading.Thread(target=_end_with_parent, args=[childs], daemon=True).start()
    ours, status = os.getpid(), 1
    try:
        yield
    except SystemExit as ending:
        status = ending.code if isinstance(ending.code, int) else 1
        raise
    finally:
        if os.getpid() == ours:  # and not a fork by the user's code
            childs.send(bytes([status]))
