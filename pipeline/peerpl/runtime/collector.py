"""Python's garbage collector, in the processes that are our own."""

import atexit
import gc


def collect_seldom() -> None:
    """torch makes a million lasting objects, and walking them takes half a second of each command."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
