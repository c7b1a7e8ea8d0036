"""How a block's rows divide: into the lanes of a batch, or at the episodes that an array lists."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.arrays import Column, Flattened, width
from peerpl.importers.draft import Draft
from peerpl.importers.infer.axes import layout_of
from peerpl.importers.infer.names import ROLES, flag, usual
from peerpl.importers.readers.blocks import Block

_LISTS = re.compile(r"episode_ends|indices|(episode_|ep_|traj_|seq_)?(lengths|lens)")
_MASKS = ("mask", "valid", "valid_mask", "attention_mask")


@dataclass
class Lanes:
    """`count` episodes or environments side by side, each with `rows` steps and `seen` observations.

    Attributes:
        filled: the steps of each before its padding, if the file gives them.
        ends: the row after each episode's last, if the file lists them.
    """

    layout: str
    count: int
    rows: int
    seen: int
    filled: Array | None = None
    ends: Array | None = None

    @property
    def is_transposed(self) -> bool:
        return self.layout == "steps-envs" and self.count > 1

    def locate(self, row: int, length: int) -> tuple[int, int]:
        """The lane and the step of a row as it is stored, if each lane has `length`."""
        return divmod(row, self.count)[::-1] if self.layout == "steps-envs" else divmod(row, length)


def for_each_row(column: Column, lanes: Lanes, name: str) -> Column:
    """A value for each row as they are stored, from one for each step, for each episode or for all."""
    count, rows = math.prod(column.shape), lanes.count * lanes.rows
    if count == rows or (lanes.layout == "steps" and column.shape[0] == rows):
        return column if lanes.layout == "steps" else Flattened(column)
    names = np.ravel(column[:])
    if lanes.ends is not None and count == len(lanes.ends):
        return np.repeat(names, np.diff(lanes.ends, prepend=0))
    if count not in (1, lanes.count):
        raise PeerPLError(f"'{name}' has {count:,} entries for {rows:,} steps; give one for each step")
    return (np.tile if lanes.layout == "steps-envs" else np.repeat)(names, rows // count)


def listing_key(block: Block, draft: Draft) -> str | None:
    """The array with an entry for each episode. One with an entry for each step is an ordinary column."""
    keys = [key for key, column in block.columns.items() if _LISTS.fullmatch(key) and len(column.shape) == 1]
    if block.numbers is not None or not keys:
        return None
    for actions in (
        block.columns[name].shape for name in usual("actions", list(block.columns), draft.config)
    ):
        for key in keys:
            listed = block.columns[key]
            is_batch = "len" in key and len(actions) > 1 and listed.shape[0] == actions[0]
            if listed.shape[0] < actions[0] or (is_batch and np.max(listed[:]) <= actions[1]):
                return key
    return None


def _listed_ends(name: str, listed: Array, rows: int) -> Array:
    if name == "episode_ends" and listed.size and listed[-1] == rows - 1:  # the last rows themselves
        listed = listed + 1
    ends = listed.cumsum() if "len" in name else np.append(listed[listed != rows], rows)
    if not ends.size or ends[-1] != rows or (np.diff(ends, prepend=0) <= 0).any():
        raise PeerPLError(f"'{name}' does not divide the {rows:,} steps into episodes")
    return ends


def _lengths(block: Block, listing: str | None, lead: tuple[int, ...]) -> Array | None:
    """Those of a batch's episodes, from a list or a mask."""
    if listing:
        lengths = np.asarray(block.columns[listing][:], np.int64)
        if len(lengths) != lead[0] or not 0 <= lengths.min() <= lengths.max() <= lead[1]:
            raise PeerPLError(f"'{listing}' does not hold {lead[0]:,} lengths of up to {lead[1]:,} steps")
        return lengths
    for mask in (block.columns[key] for key in _MASKS if key in block.columns):
        if mask.shape == lead and mask.dtype.kind in "fiub":
            valid = np.asarray(mask[:]) != 0
            if (valid[:, 1:] <= valid[:, :-1]).all():
                return np.asarray(valid.sum(axis=1))
    return None


def _check_shapes(columns: Mapping[str, Sequence[Column]], lead: tuple[int, ...]) -> None:
    for role, own in columns.items():
        if len(lengths := {math.prod(column.shape[: len(lead)]) for column in own}) > 1:
            raise PeerPLError(
                f"arrays that make up one vector have {min(lengths):,} and {max(lengths):,} rows"
            )
        shape = own[0].shape
        fits = shape[: len(lead)] == lead and (
            ROLES[role].kind == "vector" or math.prod(shape[len(lead) :]) == 1
        )
        is_seen = shape[: len(lead)] == columns["observations"][0].shape[: len(lead)]
        if not (fits or (is_seen and role in ("observations", "action_mask"))):
            raise PeerPLError(
                f"there are {math.prod(lead):,} actions, but the shape of the {role.replace('_', ' ')} "
                f"is {shape}; {flag(role)} names another column, or none"
            )


def lanes_of(
    block: Block, columns: Mapping[str, Sequence[Column]], listing: str | None, draft: Draft
) -> Lanes:
    """`columns` are the block's, by their roles."""
    firsts, layout = {role: own[0] for role, own in columns.items()}, "steps"
    actions, seen = firsts["actions"].shape, firsts["observations"].shape
    if block.has_axes:
        layout = layout_of(firsts, sum(map(width, columns["observations"])), bool(listing), draft)
    _check_shapes(columns, actions[: 1 + (layout != "steps")])
    if layout == "steps":
        listed = np.asarray(block.columns[listing][:], np.int64) if listing else None
        ends = _listed_ends(listing, listed, actions[0]) if listing and listed is not None else None
        return Lanes(layout, 1, actions[0], seen[0], ends=ends)
    time = int(layout == "episodes-steps")
    if seen[1 - time] != actions[1 - time]:
        raise PeerPLError(f"observations of {seen} and actions of {actions} are not shaped as {layout}")
    draft.decide(f"arrays: shaped ({layout.replace('-', ', ')}, ...)")
    filled = _lengths(block, listing, actions[:2]) if time else None
    return Lanes(layout, actions[1 - time], actions[time], seen[time], filled)
