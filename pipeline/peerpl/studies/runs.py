"""A run of a study, and the receipts that let a rerun skip it."""

import json
from pathlib import Path

from pydantic import JsonValue

from peerpl.config.base import Record
from peerpl.runtime.files import write_json
from peerpl.runtime.inputs import sha256


class Step(Record):
    """One call of a stage. `key` stands for its settings, its input and its code."""

    stage: str
    inputs: dict[str, Path]
    out: Path
    files: list[Path]
    settings: dict[str, JsonValue]
    key: str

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
