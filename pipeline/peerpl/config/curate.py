"""Settings of a curation."""

from pydantic import Field

from peerpl.config.bc import Share
from peerpl.runtime.records import Settings


class CurateConfig(Settings):
    """Settings of `curate`."""

    keep: Share | None = Field(
        None, description="Keep this share of the episodes, the best. By default, all that are not weak."
    )
    trim: bool = Field(True, description="Cut idle starts and ends.")
