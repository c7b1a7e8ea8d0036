"""The methods that a comparison tries."""

from typing import NamedTuple

from peerpl.config.bc import BCConfig, CloneSettings
from peerpl.config.compare import CompareConfig


class Candidate(NamedTuple):
    """`family` is the method, whose settings compete with each other first."""

    family: str
    name: str
    config: BCConfig


def peer_family(base: BCConfig, xis: tuple[float, ...], prefix: str = "") -> list[Candidate]:
    """BC, and then PeerBC at each xi with the schedule of `base`."""
    among = f" on the top {100 * base.top:g}%" if base.top < 1 else ""
    return [
        Candidate(f"{prefix}bc", f"BC{among}", base.at_xi(0)),
        *(Candidate(f"{prefix}peer", f"PeerBC xi={xi:g}{among}", base.at_xi(xi)) for xi in sorted(set(xis))),
    ]


def candidates_for(config: CompareConfig, *, ranked: bool) -> list[Candidate]:
    """Simplest first, as the earlier wins a tie. `ranked` says whether returns tell the episodes apart."""
    shared = {name: getattr(config, name) for name in CloneSettings.model_fields}
    found = peer_family(BCConfig(**shared), config.xis)
    count = len(set(config.xis))
    for q in (round(number / count, 2) for number in range(1, count + 1) if config.gce):
        found.append(Candidate("gce", f"GCE q={q:g}", BCConfig(**shared, method="gce", q=q)))
    if ranked and config.top < 1:
        found += peer_family(BCConfig(**shared, top=config.top), config.xis, "top-")
    if config.sqil:
        sqil = BCConfig(**{**shared, "steps": config.sqil_steps}, method="sqil")
        found.append(Candidate("sqil", "SQIL (uses the simulator)", sqil))
    return found
