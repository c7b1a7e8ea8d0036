"""The runs that a comparison tries, made from the methods that it is given."""

from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from peerpl.config.bc import BCConfig
from peerpl.config.clone import CloneSettings
from peerpl.config.compare import HUMAN, CompareConfig
from peerpl.config.methods import (
    BASELINE,
    HEADS,
    LOSSES,
    METHODS,
    PEER,
    RATIO,
    WEIGHERS,
    Need,
    Values,
    label_of,
)
from peerpl.envs.spaces import BoxSpace, is_mixed
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.offline.cloning import least_weights
from peerpl.runtime.records import given

_LACKS: dict[Need, str] = {
    "rewards": "needs returns that differ between the episodes",
    "simulator": "uses the simulator, so it needs an environment",
}


class Candidate(NamedTuple):
    """Those of one `family` compete with each other first. `control` is the family without a peer term."""

    family: str
    config: BCConfig
    control: str | None = None

    @property
    def name(self) -> str:
        return label_of(dict(self.config))


def plain_heads(config: CloneSettings, env: EnvSpec) -> list[Values]:
    """BC's own grid. The peer term needs bins, and must not be credited with what they earn by themselves."""
    is_open = isinstance(env.action_space, BoxSpace) and not (
        config.head or config.loss or config.bins or config.preset == HUMAN or is_mixed(env.action_space)
    )
    return [{}, {"head": "bins"}] if is_open else [{}]


def usual_methods(config: CompareConfig, env: EnvSpec, *, has_names: bool) -> list[str]:
    """Those that are worth trying on such a file, if it has what they need."""
    is_continuous = isinstance(env.action_space, BoxSpace)
    # Bins would undo the preset's flow head, need a second trunk, or part a number from its choice.
    has_labels = not (
        is_continuous and (config.preset == HUMAN or config.shared_trunk or is_mixed(env.action_space))
    )
    return [
        *([] if not has_labels else [PEER] if config.shared_trunk else [PEER, "gce"]),
        "top",
        *(["advantage"] if config.shared_trunk or not env.has_images else []),  # or it needs a CNN of its own
        *([RATIO] if is_continuous else []),  # for a discrete action it has the same minimiser as the loss
        *(["demonstrator"] if has_names or env.teleoperated else []),
    ]


def _variants(
    name: str, names: list[str], config: CompareConfig, env: EnvSpec
) -> Iterator[tuple[str, Values, str | None]]:
    """The family, the settings and the control of each candidate that `name` stands for."""
    if name in METHODS:
        spares_a_trunk = config.shared_trunk and not {PEER, "gce"} & set(names)
        heads = [{}] if spares_a_trunk else plain_heads(config, env)
        for settings in heads if name == BASELINE else METHODS[name].grid(config):
            yield name, {"method": name, **settings}, METHODS[name].control
    elif name == RATIO:
        yield from ((name, settings, BASELINE) for settings in given(WEIGHERS[PEER].grid)(config))
    elif name in WEIGHERS:
        weigher = WEIGHERS[name]
        methods = [BASELINE, *([PEER] if weigher.with_peer and PEER in names else [])]
        for method, own in product(methods, weigher.grid(config) if weigher.grid else [{"weights": (name,)}]):
            for family, settings, control in _variants(method, names, config, env):
                yield f"{name}-{family}", {**settings, **own}, control and f"{name}-{control}"
    else:
        key = "preset" if name == HUMAN else "head" if name in HEADS else "loss"
        yield name, {"method": BASELINE, key: name}, None


def candidates_for(
    config: CompareConfig, env: EnvSpec, file_steps: int, has: set[Need], *, has_names: bool = False
) -> tuple[list[Candidate], list[str]]:
    """Simplest first, as the earlier wins a tie; and why any of the usual methods is left out."""
    asked = {
        BASELINE,
        *(usual_methods(config, env, has_names=has_names) if config.methods is None else config.methods),
    }
    known = dict.fromkeys([*METHODS, *LOSSES, *HEADS, HUMAN, *WEIGHERS, RATIO])
    names = [name for name in known if name in asked]
    shared = {name: getattr(config, name) for name in CloneSettings.model_fields}
    found: dict[str, Candidate] = {}
    left_out = []
    for name in list(names):
        needs = (METHODS.get(name) or WEIGHERS.get(name) or METHODS[BASELINE]).needs
        try:
            if lacking := [need for need in needs if need not in has]:
                raise PeerPLError(f"it {_LACKS[lacking[0]]}")
            own = [
                Candidate(family, BCConfig(**{**shared, **settings}).for_data(env, file_steps), control)
                for family, settings, control in _variants(name, names, config, env)
            ]
            for one in own:
                least_weights(env, one.config)
        except PeerPLError as error:
            if config.methods is not None or name == BASELINE:
                raise PeerPLError(f"cannot try {name}: {error}") from None
            left_out.append(f"The method {name} was not tried: {error}.")
            names.remove(name)
        else:
            found.update({one.name: one for one in own if one.name not in found})
    return list(found.values()), left_out
