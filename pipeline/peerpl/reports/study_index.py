"""study.json, which lists the runs of a study's current grid."""

from typing import Literal

from pydantic import JsonValue

from peerpl.runtime.records import Record

INDEX_NAME = "study.json"


class RunEntry(Record):
    """`files` are relative to the study's folder, and are listed once the run is done."""

    name: str
    values: dict[str, JsonValue]
    selection: bool
    status: Literal["pending", "done", "failed"]
    error: str | None = None
    files: list[str] = []


class StudyIndex(Record):
    """What `study` returns, and writes as study.json."""

    stage: str
    runs: list[RunEntry]

    @property
    def failed(self) -> list[RunEntry]:
        return [run for run in self.runs if run.status == "failed"]
