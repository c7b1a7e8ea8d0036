"""What a checkpoint remembers of the demonstrations that it learnt from."""

from peerpl.config.base import Record
from peerpl.config.env_kwargs import Discreet


class DemosSummary(Record):
    sha256: str
    episodes: int
    steps: int
    mean_return: float | None
    provenance: Discreet
