"""Stopping on Ctrl-C or SIGTERM.

An exception raised by a signal can land anywhere: a destructor swallows it, and HDF5 crashes on one in its
callbacks. So our own processes raise none. They tidy up in the handler and end there, which loses no work
because every stage also survives `kill -9`.
"""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = (signal.SIGINT, signal.SIGTERM)
_owed: list[Callable[[], object]] = []


@contextmanager
def uninterrupted() -> Iterator[Callable[[], None]]:
    """Keep the signals' handlers waiting until the block ends, or calls the function that it is given."""
    is_main = threading.current_thread() is threading.main_thread()
    handlers = {int(n): handler for n in _SIGNALS if is_main and callable(handler := signal.getsignal(n))}
    waiting: list[int] = []

    def deliver() -> None:
        while waiting:
            handlers[waiting[-1]](waiting.pop(), None)

    for number in handlers:
        signal.signal(number, lambda number, _: waiting.append(number))
    try:
        yield deliver
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        deliver()


@contextmanager
def tidying(action: Callable[[], object]) -> Iterator[None]:
    """Call `action` once, however the block ends, be it by a signal."""
    _owed.append(action)
    try:
        yield
    finally:
        with uninterrupted():
            _owed.remove(action)
            action()


def exit_on_signals(farewell: str = "") -> None:
    """From now on, Ctrl-C and SIGTERM end this process with the status 128 + their number."""

    def stop(number: int, _: object) -> None:
        for other in _SIGNALS:
            signal.signal(other, signal.SIG_IGN)
        for action in _owed[::-1]:
            with suppress(Exception):
                action()
        with suppress(OSError):
            os.write(2, farewell.encode())
        os._exit(128 + number)

    for number in _SIGNALS:
        if signal.getsignal(number) != signal.SIG_IGN:  # as a shell leaves Ctrl-C for a background job
            signal.signal(number, stop)
