"""The runs that a comparison tries, made from the tables of `config.methods`."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from itertools import product
from typing import NamedTuple

from peerpl.config.bc import BCConfig
from peerpl.config.compare import CompareConfig
from peerpl.config.methods import (
    BASELINE,
    BLENDS,
    HEADS,
    LOSSES,
    METHODS,
    PRESETS,
    WEIGHERS,
    Values,
    label_of,
)
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.offline.architectures import least_weights
from peerpl.policies.header import Mode
from peerpl.selection.needs import check_needs


@dataclass(frozen=True)
class Candidate:
    """A method with its settings.

    Attributes:
        id: its family and its place in that family's grid. It names files, which outlast a label's wording.
        family: those of one family compete with each other first.
        control: the family that is the same but for the peer term.
    """

    id: str
    family: str
    control: str | None
    config: BCConfig = field(compare=False)

    @property
    def label(self) -> str:
        return label_of(dict(self.config))


class Entrant(NamedTuple):
    """What is selected: a candidate in one action mode, at the checkpoint that one scorer picks."""

    candidate: Candidate
    scorer: str
    mode: Mode


def _grid(
    name: str, names: list[str], config: CompareConfig, env: EnvSpec
) -> Iterator[tuple[str, str | None, Values]]:
    """The family, the control and the settings of each candidate that `name` stands for."""
    if name == BASELINE:
        # Unasked, or where it needs another trunk, another head is worth training only as a rival's control.
        has_rival = any(METHODS[one].needs_labels for one in names if one in METHODS)
        is_cheap = config.methods is not None and not config.shared_trunk
        for settings in config.plain_heads(env) if has_rival or is_cheap else [{}]:
            yield name, None, {"method": name, **settings}
    elif method := METHODS.get(name) or BLENDS.get(name):
        for settings in method.grid(config):
            yield name, method.control, {"method": name, **settings}
    elif weigher := WEIGHERS.get(name):
        methods = [BASELINE, *(one for one in weigher.also_under if one in names)]
        for under, own in product(methods, weigher.grid(config) if weigher.grid else [{"weights": (name,)}]):
            for family, control, settings in _grid(under, names, config, env):
                yield f"{name}-{family}", control and f"{name}-{control}", {**settings, **own}
    else:
        key = "preset" if name in PRESETS else "head" if name in HEADS else "loss"
        yield name, None, {"method": BASELINE, key: name}


def _id_of(family: str, settings: Values) -> str:
    own = sorted(settings.keys() - {"method", "weights"})  # the family tells those
    return "_".join([family, *(f"{name}={settings[name]}" for name in own if settings[name] is not None)])


def candidates_for(
    config: CompareConfig, env: EnvSpec, file_steps: int, has: Collection[str]
) -> tuple[list[Candidate], list[str]]:
    """Simplest first, as the earlier wins a tie; and why any of the usual methods is left out."""
    asked = config.usual_methods(env, has) if config.methods is None else config.methods
    known = dict.fromkeys([*METHODS, *LOSSES, *HEADS, *PRESETS, *WEIGHERS, *BLENDS])
    names = [name for name in known if name == BASELINE or name in asked]
    by_label: dict[str, Candidate] = {}  # two names may stand for one run
    left_out = []
    for name in list(names):
        entry = METHODS.get(name) or WEIGHERS.get(name)
        try:
            check_needs("it", entry.needs if entry else (), has)
            own = [
                Candidate(_id_of(family, one), family, control, config.run(one).for_data(env, file_steps))
                for family, control, one in _grid(name, names, config, env)
            ]
            for candidate in own:
                least_weights(env, candidate.config)
        except PeerPLError as error:
            if config.methods is not None or name == BASELINE:
                raise PeerPLError(f"cannot try {name}: {error}") from None
            left_out.append(f"The method {name} was not tried: {error}.")
            names.remove(name)
        else:
            by_label |= {one.label: one for one in own if one.label not in by_label}
    return list(by_label.values()), left_out
