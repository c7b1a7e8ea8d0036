"""A log's masks of legal actions, from the file's rows to a flag for each choice before each step."""

from collections import Counter

import numpy as np

from peerpl.envs.masks import MASK_KEY, are_dead_ends, are_legal, mask_part, mask_size
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.importers.batches import Batch
from peerpl.importers.draft import Draft
from peerpl.importers.source import Source
from peerpl.runtime.counts import counted

_WITHOUT = "--action-mask names other columns, or none"
_FEWEST_FAULTS = 3  # fewer may fit another reading by chance
_MOST_FORBIDDEN = 0.1  # of the steps, past which the columns are more likely wrong than the demonstrator
_READINGS = {
    "illegal": "its masks seem to mark the illegal actions",
    "next": "each mask seems to be from after its row's action",
}


def with_masks(env: EnvSpec, size: int | None, draft: Draft) -> EnvSpec:
    """`size` is that of the log's masks."""
    space, config = env.action_space, draft.config
    is_asked = (
        config.action_mask != "none" and draft.is_declared("action_mask")
    ) or config.mask_marks != "auto"
    if size is None or not mask_size(space):
        if is_asked and size is None:
            raise PeerPLError("it has no action masks; --action-mask names their columns or their key")
        if is_asked:
            raise PeerPLError(f"action masks are for choices, and its actions are continuous: {space}")
        if size is not None:
            draft.decide("action mask: left out, as the actions are continuous")
        elif env.masked and not mask_part(env):
            draft.decide("action mask: none in the log, so only rollouts will have the environment's")
        return env
    if size != mask_size(space):
        hint = "--env gives the whole space, and " * env.inferred
        raise PeerPLError(
            f"its action mask has {counted(size, 'flag')}, and {space} needs {mask_size(space):,}, one for "
            f"each choice; {hint}{_WITHOUT}"
        )
    env = env.model_copy(update={"masked": True})
    if mask_part(env) and config.mask_marks in _READINGS:
        raise PeerPLError(
            f"a policy keeps to its observation's '{MASK_KEY}' as it stands; for --mask-marks "
            f"{config.mask_marks}, leave that key out of --observations"
        )
    return env


class Legality:
    """Sets the logged actions against their masks, which shows whether those were read rightly.

    Attributes:
        forbidden: how many of the actions their masks forbid. They are kept.
    """

    def __init__(self, env: EnvSpec, draft: Draft) -> None:
        self._space, self._draft = env.action_space, draft
        self.forbidden = self._steps = self._forbidden_later = 0
        self._otherwise = Counter[str]()  # how many each other reading forbids
        self._first = self._dead_end = ""

    def masks(self, batch: Batch, actions: Array) -> Array | None:
        if (flags := batch.steps.get("action_mask")) is None or not mask_size(space := self._space):
            return None
        masks: Array = flags == 1
        if (other := np.argwhere(~masks & (flags != 0))).size:
            raise PeerPLError(
                f"{batch.place('actions', other[0, 0])} has {flags[tuple(other[0])]:g} in its action mask, "
                f"which should be 1 for a legal action and 0 for another; {_WITHOUT}"
            )
        forbidden = np.flatnonzero(~are_legal(actions, masks, space))
        self._steps, self.forbidden = self._steps + len(masks), self.forbidden + len(forbidden)
        is_later = np.ones(len(masks), bool)
        is_later[batch.edges[:-1]] = False
        self._forbidden_later += int(is_later[forbidden].sum())
        self._otherwise["illegal"] += int((~are_legal(actions, ~masks, space)).sum())
        self._otherwise["next"] += int(
            (~are_legal(actions, np.roll(masks, 1, axis=0), space))[is_later].sum()
        )
        if forbidden.size and not self._first:
            self._first = batch.place("actions", forbidden[0])
        if not self._dead_end and (dead := np.flatnonzero(are_dead_ends(masks, space))).size:
            self._dead_end = batch.place("actions", dead[0])
        return masks

    def judge(self, source: Source) -> None:
        """After the last batch, since masks that are read wrongly also have rows that allow nothing."""
        if not self.forbidden:
            return
        is_open = self._draft.config.mask_marks in ("auto", "ids")
        found = f"its masks forbid {self.forbidden:,} of its {self._steps:,} actions, first at {self._first}"
        for reading, ours in (("illegal", self.forbidden), ("next", self._forbidden_later)):
            if is_open and ours >= max(_FEWEST_FAULTS, 10 * self._otherwise[reading]):
                raise PeerPLError(
                    f"{found}, and {_READINGS[reading]}; add --mask-marks {reading}, or --mask-marks legal "
                    "if they are right as they stand"
                )
        if self._dead_end:
            raise PeerPLError(
                f"the action mask at {self._dead_end} allows no action; --drop-missing rows leaves out the "
                f"rows whose flags are all 0, and {_WITHOUT}"
            )
        # A library's dataset has its flags in order.
        is_doubtful = source.action_space is None and self.forbidden > _MOST_FORBIDDEN * self._steps
        if is_open and is_doubtful and self.forbidden >= _FEWEST_FAULTS:
            raise PeerPLError(
                f"{found}. List their columns in the order of the actions with --action-mask, or add "
                "--mask-marks legal if the demonstrator did break them"
            )
        self._draft.warn(f"{found}. They are kept and learnt from, and a policy plays only legal actions")
