"""Packages that only some features need."""

from importlib.util import find_spec

from peerpl.errors import PeerPLError


def require_extra(extra: str, *modules: str) -> None:
    if missing := [module for module in modules if find_spec(module) is None]:
        raise PeerPLError(
            f"this needs the package {missing[0]}; install PeerPL with its extra, as peerpl[{extra}]"
        )
