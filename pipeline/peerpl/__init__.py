"""PeerPL: policy learning from weak supervision.

The names in `__init__.pyi` are the public API. The modules below this one are not, and may change.
"""

from typing import Any

import lazy_loader

from peerpl.compat import explaining_the_stack

# Each is imported on first use: torch takes seconds, and most of them do not need it.
_load, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)


def __getattr__(name: str) -> Any:
    with explaining_the_stack():
        return _load(name)
