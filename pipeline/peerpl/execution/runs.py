"""A run of a study, and the receipts that let a rerun skip it."""

import functools
import json
from pathlib import Path

from pydantic import JsonValue

from peerpl.envs.user_modules import Digests, first_difference
from peerpl.runtime.files import write_json
from peerpl.runtime.inputs import Stamp, changed, sha256, stamp
from peerpl.runtime.outputs import check_replaceable
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import Record


@functools.lru_cache(maxsize=16)
def _digest(path: Path, version: Stamp | None) -> str | None:
    return version and sha256(path)


class Step(Record):
    """One call of a stage. `key` stands for its settings, its input and its code.

    Attributes:
        kinds: of each of `files`.
        input_sha256: of its input as it was planned, unless an earlier step writes that.
        modules: the user's own that it needs, as they were then.
    """

    stage: str
    inputs: dict[str, Path]
    out: Path
    files: list[Path]
    settings: dict[str, JsonValue]
    key: str
    kinds: list[OutputKind]
    input_sha256: str | None
    modules: Digests

    def check_as_planned(self) -> None:
        for path in self.inputs.values():
            if self.input_sha256 not in (None, _digest(path, stamp(path))):
                raise changed(path)
        if name := first_difference(self.modules):
            raise changed(f"the module {name}")

    def check_replaceable(self, *, force: bool) -> None:
        """A receipt shows that whatever is there now, damaged or not, began as our own."""
        for file, kind in zip(self.files, self.kinds, strict=True):
            check_replaceable(file, kind, force=force or self.receipt.exists())

    @property
    def receipt(self) -> Path:
        return self.files[-1].with_suffix(".done")

    def _proof(self) -> dict[str, object]:
        return {"key": self.key, "sha256": [sha256(file) for file in self.files]}

    def mark_done(self) -> None:
        write_json(self.receipt, self._proof())

    def is_done(self) -> bool:
        try:
            return bool(json.loads(self.receipt.read_bytes()) == self._proof())
        except (OSError, ValueError):
            return False


class Run(Record):
    """A point of the grid: its stage, and then the evaluation of each policy that it makes.

    Runs with the same `population` can be trained at once.
    """

    name: str
    values: dict[str, JsonValue]
    selection: bool
    steps: list[Step]
    population: str | None = None

    def pending(self) -> list[Step]:
        """The first step that is not done, and all after it."""
        first = next((i for i, step in enumerate(self.steps) if not step.is_done()), len(self.steps))
        return self.steps[first:]
