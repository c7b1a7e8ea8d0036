"""What a checkpoint remembers of the demonstrations that it learnt from."""

from pydantic import JsonValue

from peerpl.config.base import Record


class DemosSummary(Record):
    sha256: str
    episodes: int
    steps: int
    mean_return: float | None
    provenance: dict[str, JsonValue]
