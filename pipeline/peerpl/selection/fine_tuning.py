"""`train-bc --init`: a checkpoint goes on learning from another file, with its network and its scales."""

import numpy as np

from peerpl.config.bc import BCConfig
from peerpl.config.methods import HEADS, PEER
from peerpl.demos.reader import DemosReader
from peerpl.envs.names import Names
from peerpl.envs.spaces import BoxSpace, bound_of, same_choices
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.policies.header import Header, packed_digests, unpacked_digests
from peerpl.policies.init import Init

_RATE = 0.3  # of the usual one, whose first steps would undo what the checkpoint knows
_KEPT = ("head", "hidden", "activation", "history", "chunk", "replan")


def env_for(init: Init, reader: DemosReader) -> EnvSpec:
    """The file's environment. Where it has none, the checkpoint's, with room for the actions of both."""
    ours, theirs = init.env, reader.env
    for what in ("observations", "actions", "choices"):
        pairs = zip(getattr(ours.names, what), getattr(theirs.names, what), strict=False)
        if odd := next((pair for pair in pairs if pair[0] != pair[1]), None):
            raise PeerPLError(
                f"among its {what}, {reader.path} has '{odd[1]}' where {init.path} has '{odd[0]}'"
            )
    known, other = (theirs, ours) if theirs.inferred else (ours, theirs)
    known.check_fits(other, str(reader.path if theirs.inferred else init.path))
    space = other.action_space
    if not same_choices(space, ours.action_space):
        raise PeerPLError(f"{init.path} chooses among {ours.action_space}, and {reader.path} has {space}")
    if isinstance(space, BoxSpace) and other.inferred:
        ends = np.array([*space.limits(), *known.action_space.limits()])
        space = space.model_copy(
            update={"low": bound_of(ends.min(axis=0)), "high": bound_of(ends.max(axis=0))}
        )
    names = ours.names if other.names == Names() else other.names
    ours.check_takes_gaps(theirs, str(init.path))
    return other.model_copy(update={"action_space": space, "names": names, "fields": ours.fields})


def settings_for(init: Init, config: BCConfig, reader: DemosReader) -> BCConfig:
    if config.xi == "auto" or config.uses_simulator:
        raise PeerPLError("--init trains one clone offline, so it takes neither --xi auto nor sqil")
    kept = {name: getattr(init.architecture, name) for name in _KEPT}
    if init.architecture.encoder != "flat":
        kept["encoder"] = init.header.training.config.get("encoder") or init.architecture.encoder
    for name, value in kept.items():
        if getattr(config, name) not in (None, value):
            raise PeerPLError(f"{name} cannot differ from that of --init, {value}")
    if config.bins:
        raise PeerPLError("--init keeps its own bins, so it takes no --bins")
    if config.xi is None and PEER in config.weights:
        raise PeerPLError(f"--init selects no xi, so --weights {PEER} needs --xi")
    if config.xi and PEER not in config.weights and HEADS[kept["head"]].targets != "labels":
        raise PeerPLError(f"--init keeps its head, {kept['head']}, with which xi needs --weights {PEER}")
    preset = config.preset or init.header.training.config.get("preset")
    config = config.replace(**kept, xi=config.xi or 0.0, preset=preset)
    return config.replace(lr=config.lr or _RATE * config.for_data(reader.env, reader.steps).lr)


def crediting(init: Init, header: Header) -> Header:
    """The header of a fine-tuned policy, which has also learnt from all that `init` did."""
    training = header.training.model_copy(update={"init_sha256": init.sha256})
    learnt = {
        key: header.learnt_from
        and packed_digests(unpacked_digests(getattr(init.header, key), getattr(header, key)))
        for key in ("learnt_from", "learnt_in_float32")
    }
    pairs = zip(init.header.ranges, header.ranges, strict=False)  # none, unless both are known
    ranges = tuple((min(ours[0], theirs[0]), max(ours[1], theirs[1])) for ours, theirs in pairs)
    return header.model_copy(update={"training": training, **learnt, "ranges": ranges})
