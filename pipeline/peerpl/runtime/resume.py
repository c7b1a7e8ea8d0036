"""The folder in which an unfinished run keeps its state."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from peerpl.errors import DivergedError
from peerpl.runtime.files import writing
from peerpl.runtime.fingerprint import fingerprint
from peerpl.runtime.interrupts import tidying
from peerpl.runtime.scratch import sweep


@contextmanager
def resume_folder(out: Path, key: str) -> Iterator[Path]:
    """A folder for the run named `key`, which outlives an interruption but not the run's end.

    It lies beside the output, so DVC does not delete it. The caller must have claimed `out`.
    """
    folder = out.with_name(f".{out.name[:40]}.resume-{fingerprint(out.name, key)}")
    spent = False

    def tidy() -> None:
        if spent or not any(path.is_file() for path in folder.rglob("[!.]*")):
            shutil.rmtree(folder, ignore_errors=True)

    with tidying(tidy):
        with writing(out):
            folder.mkdir(parents=True, exist_ok=True)
        sweep(folder)
        try:
            yield folder
            spent = True
        except DivergedError:
            spent = True  # resuming it would only diverge again
            raise
