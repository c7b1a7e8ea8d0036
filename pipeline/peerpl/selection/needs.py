"""What a file has, of all that a method or a scorer may need."""

from collections.abc import Collection, Iterable

import numpy as np

from peerpl.config.methods import Need
from peerpl.demos.reader import DemosReader
from peerpl.demos.series import Blocks, in_blocks
from peerpl.envs.spaces import DiscreteSpace, are_choices
from peerpl.errors import PeerPLError
from peerpl.runtime.records import given

_FEW_INPUTS = 50  # the learned models predict each of them, at every step of every imagined episode
_LACKS: dict[Need, str] = {
    "returns": "needs returns that differ between the episodes",
    "rewards": "needs rewards that differ between the steps, or returns that differ",
    "decisions": "is for separate decisions (import with --episode-length 1), without images",
    "episodes": "needs episodes or a series, without images",
    "numbers": "needs actions that are all numbers",
    "one action": "needs one choice or only numbers for an action",
    "few inputs": f"needs observations of at most {_FEW_INPUTS} numbers",
    "simulator": "uses the simulator, so it needs an environment",
}


def traits_of(reader: DemosReader) -> set[str]:
    """The needs that it meets, and what else decides which methods suit it."""
    parts = in_blocks(reader)
    returns, is_plain = parts.returns(), not reader.env.has_images
    env, choices = reader.env, are_choices(reader.env.action_space)
    ranked = len(set(returns or ())) > 1
    rewards = given(reader.column("rewards")) if returns else np.zeros(0)
    found = {
        "returns": ranked,
        # Episodes that all earn the same may still have better and worse steps.
        "rewards": ranked or bool(returns and np.ptp(rewards)),
        "decisions": is_plain and reader.steps == len(reader),
        "episodes": is_plain and reader.steps > len(reader),
        "outcomes": np.count_nonzero(rewards) <= len(reader) < reader.steps,
        "series": isinstance(parts, Blocks),
        "demonstrators": any(reader.labels("demonstrator")) or env.teleoperated,
        "takeovers": bool(np.any(reader.column("interventions"))),
        "numbers": not choices.any(),
        "one action": not choices.any() or isinstance(env.action_space, DiscreteSpace),
        "few inputs": 0 < env.state_size <= _FEW_INPUTS,
    }
    return {name for name, holds in found.items() if holds}


def check_needs(subject: str, needs: Iterable[Need], has: Collection[str]) -> None:
    if lacking := [need for need in needs if need in _LACKS and need not in has]:
        raise PeerPLError(f"{subject} {_LACKS[lacking[0]]}")
