"""What a checkpoint remembers of the demonstrations that it learnt from."""

from peerpl.runtime.env_kwargs import Discreet
from peerpl.runtime.records import Record


class DemosSummary(Record):
    sha256: str
    episodes: int
    steps: int
    mean_return: float | None
    provenance: Discreet
