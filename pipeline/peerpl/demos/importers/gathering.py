"""Blocks of named columns become tables on disk, with a column of numbers for each role."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from peerpl.demos.importers.axes import layout_of
from peerpl.demos.importers.blocks import Block
from peerpl.demos.importers.cells import CellError, Numbers, is_number, text_of
from peerpl.demos.importers.columns import Column, Flattened, Spool, side_by_side, slices, width
from peerpl.demos.importers.labels import BLANK, Labels
from peerpl.demos.importers.roles import ROLES, Roles, usual
from peerpl.demos.importers.source import Context, flag
from peerpl.demos.importers.table import Piece, Table
from peerpl.demos.importers.words import Words
from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

_LISTS = re.compile(r"(episode_ends|indices)|(episode_|ep_|traj_|seq_)?(lengths|lens)")
_MASKS = ("mask", "valid", "valid_mask", "attention_mask")
_WIDE = 1024  # values in an observation, past which a copy would cost more disk than it saves time
_CELL_KINDS = "OUS"


def row_shape(column: Column) -> tuple[int, ...] | None:
    """The shape of a row, or None if the column holds no numbers. Cells are judged by the first few."""
    if column.dtype.kind not in _CELL_KINDS:
        return column.shape[1:] if column.dtype.kind in "fiub" else None
    cell = next((cell for cell in np.ravel(column[:20]) if is_number(cell)), None)
    if cell is None:
        return None
    if not isinstance(cell, str | bytes):
        return (*column.shape[1:], *np.shape(cell))
    entries = len(re.findall(r"(?<![\w.])[-+]?\.?\d[\d.]*(?:e[-+]?\d+)?", text := text_of(cell).strip()))
    return (entries,) if entries > 1 and re.search(r"[\[(\s]", text) else ()


def listing_key(block: Block, context: Context) -> str | None:
    """The array with an entry for each episode. One with an entry for each step is a column like the others."""
    if block.numbers is not None or not (keys := [key for key in block.columns if _LISTS.fullmatch(key)]):
        return None
    shapes = [block.columns[key].shape for key in usual("actions", list(block.columns), context.config)]
    for key in keys:
        if len(own := block.columns[key].shape) == 1 and any(
            own[0] < shape[0] or (own[0] == shape[0] and len(shape) > 1 and "len" in key and _are_lengths(block.columns[key], shape[1])) for shape in shapes
        ):
            return key
    return None


def _are_lengths(column: Column, steps: int) -> bool:
    return column.dtype.kind in "iuf" and steps > 1 and bool(np.max(column[:]) <= steps)


def _listed_ends(name: str, listed: Array, rows: int) -> Array:
    """The row after each episode's last."""
    if name == "episode_ends" and listed.size and listed[-1] == rows - 1:  # the last rows themselves
        listed = listed + 1
    ends = listed.cumsum() if "len" in name else np.append(listed[listed != rows], rows)
    if not ends.size or ends[-1] != rows or (np.diff(ends, prepend=0) <= 0).any():
        raise PeerPLError(f"'{name}' does not divide the {rows:,} steps into episodes")
    return ends


def _masked_lengths(block: Block, lead: tuple[int, ...]) -> Array | None:
    for mask in (block.columns[key] for key in _MASKS if key in block.columns):
        if mask.shape == lead and mask.dtype.kind in "fiub":
            valid = np.asarray(mask[:]) != 0
            if (valid[:, 1:] <= valid[:, :-1]).all():
                return np.asarray(valid.sum(axis=1))
    return None


def _transposed(steps: int, envs: int) -> Callable[[slice], Array]:
    def destination(rows: slice) -> Array:
        step, env = np.divmod(np.arange(rows.start, rows.stop), envs)
        return np.asarray(env * steps + step)

    return destination


class Gathering:
    """The blocks that have the same roles.

    Attributes:
        shapes: that of a row in each column, by its role and its position there.
    """

    def __init__(self, roles: Roles, numbers: Numbers, words: Words, context: Context) -> None:
        self.roles, self._numbers, self._words, self._context = roles, numbers, words, context
        self.shapes: dict[tuple[str, int], tuple[int, ...]] = {}
        self._columns: dict[str, Any] = {}
        self._labels = {role: Labels() for role in roles if ROLES[role].kind == "label"}
        self._filled_roles: set[str] = set()
        self._pieces: list[Piece] = []
        self._sizes: list[list[int]] = []  # for each piece: its rows, its observations, its rows before padding
        self._listed: list[Array] = []
        self.rows = 0

    def _convert(self, role: str, at: int, name: str, cells: Array, block: Block, place: Callable[[int], str]) -> Array:
        kind = ROLES[role].kind
        try:
            if kind == "label":
                values = self._labels[role].codes(cells)
                if values.size != len(cells):
                    raise CellError(0, "which is not one name")
            elif role == "actions" and len(self.roles[role]) == 1 and self._words.are_in(cells):
                values = self._words.codes(cells)
            elif cells.dtype.kind in _CELL_KINDS:
                values = self._numbers.read(cells.astype(object, copy=False), kind, block.delimiter, place)
            elif cells.dtype.kind in "fiub" or (role == "step" and cells.dtype.kind in "mM"):
                values = cells.view(np.int64) if cells.dtype.kind in "mM" else cells
            else:
                raise CellError(0, "")
            if role not in self._filled_roles and not (values == BLANK if kind == "label" else np.isnan(values)).all():
                self._filled_roles.add(role)
            return self._shaped(values, self.shapes.setdefault((role, at), values.shape[1:] if kind == "vector" else ()))
        except CellError as error:
            row, cell = error.row * len(cells) // cells.size if cells.ndim > 1 else error.row, cells.flat[error.row]
            fault = error.fault or f"which is not a number; write the column as numbers, or name another with {flag(role)}"
            raise PeerPLError(f"{place(row)} has '{text_of(cell):.40}' under '{name}', {fault}") from None

    @staticmethod
    def _shaped(values: Array, shape: tuple[int, ...]) -> Array:
        if values.shape[1:] == shape:
            return values
        if (size := math.prod(values.shape[1:])) == math.prod(shape):
            return values.reshape(len(values), *shape)
        filled = np.flatnonzero(~np.isnan(values.reshape(len(values), -1)).all(axis=1))
        if not filled.size:
            return np.full((len(values), *shape), np.nan)
        raise CellError(int(filled[0]), f"which is {size:,} numbers where {math.prod(shape):,} should be")

    def _append(self, role: str, values: Array) -> None:
        if role not in self._columns:
            self._columns[role] = Spool(self._context, values.dtype, values.shape[1:])
        self._columns[role].append(values)

    def _copy(self, role: str, names: list[str], own: list[Column], block: Block, place: Callable[[int], str]) -> None:
        for rows in slices(0, own[0].shape[0], 0 if block.numbers is not None else sum(map(width, own))):
            here = lambda row, first=rows.start: place(first + row)  # noqa: E731
            pairs = enumerate(zip(names, own, strict=True))
            self._append(role, side_by_side([self._convert(role, at, name, np.asarray(column[rows]), block, here) for at, (name, column) in pairs]))

    def _check_lengths(self, columns: Mapping[str, list[Column]], lead: tuple[int, ...]) -> None:
        for role, own in columns.items():
            if len(lengths := {column.shape[: len(lead)] for column in own}) > 1:
                raise PeerPLError(f"arrays that make up one vector have {min(lengths)[-1]:,} and {max(lengths)[-1]:,} rows")
            shape = own[0].shape
            is_scalar = ROLES[role].kind == "vector" or math.prod(shape) == math.prod(lead)
            if role != "observations" and not (shape[: len(lead)] == lead and is_scalar):
                raise PeerPLError(
                    f"there are {math.prod(lead):,} actions, but the shape of the {role.replace('_', ' ')} is "
                    f"{shape}; {flag(role)} names another column, or none"
                )

    def add(self, block: Block, roles: Roles, listing: str | None) -> None:
        """`roles` has this block's names for the columns."""
        columns = {role: [block.columns[name] for name in names] for role, names in roles.items()}
        firsts, layout = {role: own[0] for role, own in columns.items()}, "steps"
        actions, seen = firsts["actions"].shape, firsts["observations"].shape
        if len(actions) > 1 or self._context.config.layout != "auto":
            layout = layout_of(firsts, sum(map(width, columns["observations"])), bool(listing), self._context)
        self._check_lengths(columns, actions[: 1 + (layout != "steps")])
        lanes, rows, seen_rows = 1, actions[0], seen[0]
        if layout != "steps":
            self._context.decide(f"arrays: shaped ({layout.replace('-', ', ')}, ...)")
            lanes, rows, seen_rows = (*actions[:2], seen[1]) if layout == "episodes-steps" else (actions[1], rows, seen_rows)
            if seen[layout == "steps-envs"] != lanes:
                raise PeerPLError(f"observations of {seen} and actions of {actions} are not shaped as {layout}")
            columns = {role: [Flattened(column) for column in own] for role, own in columns.items()}
        if not lanes * rows:
            return
        if self.rows + lanes * rows > MAX_STEPS + MAX_EPISODES or len(self._pieces) + lanes > MAX_EPISODES:
            raise PeerPLError(f"it is past the limit of {MAX_EPISODES:,} episodes or {MAX_STEPS:,} steps")
        first = self._add_pieces(block, layout, lanes, [rows, seen_rows, rows])
        if layout == "steps" and listing:
            self._listed.append(self.rows + _listed_ends(listing, np.asarray(block.columns[listing][:], np.int64), rows))
        elif layout == "episodes-steps":
            lengths = block.columns[listing][:] if listing else _masked_lengths(block, actions[:2])
            if lengths is not None and (len(lengths) != lanes or not 0 <= np.min(lengths) <= np.max(lengths) <= rows):
                raise PeerPLError(f"'{listing}' does not hold the lengths of {lanes:,} episodes of up to {rows:,} steps")
            for sizes, length in zip(self._sizes[first:], () if lengths is None else lengths, strict=False):
                sizes[2] = int(length)

        for role, own in columns.items():
            count = seen_rows if role == "observations" else rows

            def place(row: int, count: int = count) -> str:
                lane, step = divmod(row, lanes)[::-1] if layout == "steps-envs" else divmod(row, count)
                return self._pieces[first + lane].place(step if block.numbers is None else block.numbers[step])

            if block.lasting and layout != "steps-envs" and len(own) == 1 and width(own[0]) >= _WIDE and own[0].dtype.kind in "fiub":
                self._columns[role], self.shapes[role, 0] = own[0], own[0].shape[1:]
                self._filled_roles.add(role)
                continue
            self._copy(role, roles[role], own, block, place)
            if layout == "steps-envs" and lanes > 1:
                self._columns[role].rearrange(_transposed(count, lanes), self._columns[role].shape[0] - count * lanes)
        for part in slices(0, lanes * rows, 2):
            homes = np.empty((part.stop - part.start, 2), np.int32)
            lane, step = np.divmod(np.arange(part.start, part.stop), rows)
            homes[:, 0], homes[:, 1] = first + lane, step if block.numbers is None else block.numbers[step]
            self._append("home", homes)
        self.rows += lanes * rows

    def _add_pieces(self, block: Block, layout: str, lanes: int, sizes: list[int]) -> int:
        """The index of the block's first piece."""
        if block.continues and layout == "steps":
            self._sizes[-1] = [old + new for old, new in zip(self._sizes[-1], sizes, strict=True)]
            return len(self._pieces) - 1
        if block.continues and layout == "steps-envs" and lanes > 1:
            raise PeerPLError("each of its rows holds several environments; save it with a row for each step")
        first, noun = len(self._pieces), "episode" if layout == "episodes-steps" else "environment"
        groups = [block.group] if lanes == 1 else [f"{block.group} {noun} {lane}".lstrip() for lane in range(lanes)]
        self._pieces += [Piece(block.file, group, block.wording if lanes == 1 else "step {}") for group in groups]
        self._sizes += [sizes.copy() for _ in groups]
        return first

    def table(self, cut_only_at: str | None) -> Table:
        for role in set(self.roles) - self._filled_roles:
            if role in ("observations", "actions"):
                raise PeerPLError(f"no row has {role}; name their columns with {flag(role)}")
            self._context.decide(f"{role.replace('_', ' ')}: the column is empty")
            del self._columns[role]
        rows, seen, filled = np.array(self._sizes).T
        edges = np.concatenate([[0], rows.cumsum()])
        labels = {role: own.names for role, own in self._labels.items()}
        return Table(
            columns={**self._columns, "actions": self._words.numbered(self._columns["actions"])},
            pieces=self._pieces,
            homes=self._pieces,
            edges=edges,
            seen_edges=np.concatenate([[0], seen.cumsum()]),
            filled=edges[:-1] + filled,
            listed=np.concatenate(self._listed) if self._listed else None,
            episode_ids=labels.get("episode_id", []),
            env_ids=labels.get("env_index", []),
            cut_only_at=cut_only_at,
            is_d4rl=self.roles.get("done") == ["terminals"],
        )
