"""Progress on standard error: a bar on a terminal, plain lines anywhere else."""

import sys
import threading
import time
from collections import deque
from collections.abc import Mapping
from contextlib import ExitStack
from datetime import timedelta
from typing import Self

from rich import progress as bars
from rich.console import Console

from peerpl.errors import printable
from peerpl.runtime.interrupts import tidying

_SECONDS_BETWEEN_LINES, _MOST_SILENT_SECONDS = 10.0, 60.0


class Progress:
    """Counts towards `total`, from `done` if the run is resumed. If `minor` and quick, it leaves no line.

    `lanes` work side by side, and each makes one `update` whenever it ends a piece of its work.
    """

    def __init__(
        self,
        label: str,
        total: int,
        unit: str,
        *,
        done: int = 0,
        lanes: int = 1,
        quiet: bool = False,
        minor: bool = False,
    ) -> None:
        self._label, self._total, self._unit, self._quiet = label, total, unit, quiet
        self._first = self._done = done
        self._printed: int | None = total if minor else None
        self._figures = ""
        self._started = self._under_way = self._last_line = time.monotonic()
        self._endings = deque([self._started] * lanes, lanes)
        self._bar: bars.Progress | None = None
        self._showing = ExitStack()

    def __enter__(self) -> Self:
        if self._first:
            self.note(f"resuming with {self._first:,} of {self._total:,} {self._unit} done")
        if not self._quiet and sys.stderr.isatty():
            self._bar = bars.Progress(
                bars.TextColumn(self._label),
                bars.BarColumn(bar_width=20),
                bars.MofNCompleteColumn(),
                bars.TimeElapsedColumn(),
                bars.TextColumn("ETA {task.fields[left]}"),
                bars.TextColumn("{task.description}", markup=False),
                console=Console(stderr=True),
                redirect_stdout=False,
                refresh_per_second=4,
            )
            self._task = self._bar.add_task("", total=self._total, completed=self._done, left="-:--:--")
            self._showing.enter_context(tidying(self._bar.stop))  # which brings the cursor back
            self._bar.start()
        elif not self._quiet:
            ended = threading.Event()
            (watcher := threading.Thread(target=self._break_silences, args=[ended], daemon=True)).start()
            self._showing.callback(watcher.join)
            self._showing.callback(ended.set)
        return self

    def _break_silences(self, ended: threading.Event) -> None:
        """One unit, such as a run on images, can take half an hour."""
        while not ended.wait(_MOST_SILENT_SECONDS / 2):
            if time.monotonic() - self._last_line >= _MOST_SILENT_SECONDS:
                self._line()

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self._showing.close()
        if not self._bar and error_type is None and self._printed != self._done:
            self._line()

    def update(self, done: int, figures: Mapping[str, float | None] | None = None) -> None:
        if done != self._done:
            self._endings.append(time.monotonic())
        elif done == self._first:  # what comes before the first unit says nothing of the pace
            self._under_way = time.monotonic()
            self._endings.extend([self._under_way] * len(self._endings))
        self._done = done
        if figures is not None:
            self._figures = " ".join(f"{k}={v:.4g}" for k, v in figures.items() if v is not None)
        if self._bar:
            self._bar.update(
                self._task, completed=done, description=self._figures, left=self._left() or "-:--:--"
            )
        elif self._is_due():
            self._line()

    def _left(self) -> str | None:
        """What is done has taken each lane until its latest ending. The time since went into what is not."""
        if self._done <= self._first:
            return None
        taken = sum(self._endings) / len(self._endings) - self._under_way
        end = self._under_way + taken * (self._total - self._first) / (self._done - self._first)
        return str(timedelta(seconds=round(max(0, end - time.monotonic()))))

    def _is_due(self) -> bool:
        """Slow units are never skipped: of two that end together, the first's count would stand for long."""
        now = time.monotonic()
        are_slow = now - self._started >= _SECONDS_BETWEEN_LINES * max(1, self._done - self._first)
        return now - self._last_line >= _SECONDS_BETWEEN_LINES or (are_slow and self._printed != self._done)

    def note(self, message: str) -> None:
        if not self._quiet:
            print(f"{self._label}: {printable(message)}", file=sys.stderr, flush=True)

    def _line(self) -> None:
        self._last_line, self._printed = time.monotonic(), self._done
        elapsed = self._last_line - self._started
        timing = f"{timedelta(seconds=round(elapsed))} elapsed"
        if self._done < self._total and (left := self._left()):
            timing += f", ETA {left}"
        self.note(f"{self._done:,}/{self._total:,} {self._unit} ({timing}) {self._figures}")


def warn(message: str) -> None:
    """Say what the user should know about a result, even in a quiet run."""
    print(f"Warning: {printable(message)}", file=sys.stderr, flush=True)
