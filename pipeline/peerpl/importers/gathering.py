"""Blocks of named columns become a table on disk, with a column of numbers for each role."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.blocks import Block
from peerpl.importers.cells import Numbers
from peerpl.importers.choosing import camera_keys
from peerpl.importers.columns import Column, Flattened, Spool, side_by_side, slices, width
from peerpl.importers.converting import Converter
from peerpl.importers.lanes import Lanes, for_each_row, lanes_of
from peerpl.importers.roles import Roles
from peerpl.importers.source import Context, flag
from peerpl.importers.table import Piece, Table
from peerpl.importers.table_cameras import decoded
from peerpl.importers.words import Words

_WIDE = 1024  # values in a row, past which a copy would cost more disk than it saves time


def _transposed(steps: int, envs: int) -> Callable[[slice], Array]:
    def destination(rows: slice) -> Array:
        step, env = np.divmod(np.arange(rows.start, rows.stop), envs)
        return np.asarray(env * steps + step)

    return destination


class Gathering:
    """Takes the blocks that have the same roles. `roles` has the first one's names for the columns."""

    def __init__(self, roles: Roles, numbers: Numbers, words: Words, context: Context) -> None:
        self.roles, self.rows, self._words, self._context = roles, 0, words, context
        self._converters = {
            role: [
                Converter(role, numbers, words if role == "actions" and not own[1:] else None) for _ in own
            ]
            for role, own in roles.items()
            if role != "cameras"
        }
        # Each camera's column in the table. Without vectors, the first is what shows resets and padding.
        self._cameras = {
            key: f"camera {at}" if at or "observations" in roles else "observations"
            for at, key in enumerate(camera_keys(roles.get("cameras", ()), context))
        }
        self._columns: dict[str, Any] = {}
        self._pieces: list[Piece] = []
        # For each piece: its rows, its observations, and its rows before any padding.
        self._sizes: list[tuple[int, ...]] = []
        self._listed: list[Array] = []

    def entries(self, role: str) -> list[tuple[str, tuple[int, ...]]]:
        """The name of each of the role's columns, and the shape of a row there."""
        return [
            (name, one.shape or ())
            for name, one in zip(self.roles.get(role, ()), self._converters.get(role, ()), strict=True)
        ]

    def _append(self, role: str, values: Array) -> None:
        if role not in self._columns:
            self._columns[role] = Spool(self._context, values.dtype, values.shape[1:])
        self._columns[role].append(values)

    def _add_pieces(self, block: Block, lanes: Lanes) -> None:
        if len(self._pieces) + lanes.count > MAX_EPISODES or self.rows > MAX_STEPS + MAX_EPISODES:
            raise PeerPLError(f"it is past the limit of {MAX_EPISODES:,} episodes or {MAX_STEPS:,} steps")
        if block.continues:
            self._sizes[-1] = tuple(size + lanes.rows for size in self._sizes[-1])
            return
        filled = [lanes.rows] * lanes.count if lanes.filled is None else lanes.filled.tolist()
        self._sizes += [(lanes.rows, lanes.seen, length) for length in filled]
        if lanes.count == 1:
            self._pieces.append(Piece(block.file, block.group, block.wording))
            return
        noun = f"{block.group} {'episode' if lanes.layout == 'episodes-steps' else 'environment'}".lstrip()
        self._pieces += [Piece(block.file, f"{noun} {lane}", "step {}") for lane in range(lanes.count)]

    def _add_column(
        self, role: str, names: list[str], own: Sequence[Column], block: Block, lanes: Lanes
    ) -> None:
        converters, length = self._converters[role], own[0].shape[0] // lanes.count
        is_bulky = len(own) == 1 and width(own[0]) >= _WIDE and own[0].dtype.kind in "fiub"
        if block.lasting and is_bulky and not lanes.is_transposed:
            self._columns[role], converters[0].shape, converters[0].is_empty = own[0], own[0].shape[1:], False
            return

        # A reader that numbers its rows has already bounded their size.
        for rows in slices(0, lanes.count * length, sum(map(width, own)) if block.numbers is None else 1):
            here = partial(self._place, block, lanes, length, rows.start)
            parts = [
                convert(np.asarray(column[rows]), name, block.delimiter, here)
                for convert, name, column in zip(converters, names, own, strict=True)
            ]
            self._append(role, side_by_side(parts))
        self._untangle(role, length, lanes)

    def _add_camera(self, key: str, column: Column, block: Block, lanes: Lanes) -> None:
        for frame in decoded(key, column, partial(self._place, block, lanes, lanes.seen, 0), self._context):
            self._append(self._cameras[key], frame[None])
        self._untangle(self._cameras[key], lanes.seen, lanes)

    def _place(self, block: Block, lanes: Lanes, length: int, start: int, row: int) -> str:
        lane, step = lanes.locate(start + row, length)
        return self._pieces[lane - lanes.count].place(step if block.numbers is None else block.numbers[step])

    def _untangle(self, role: str, length: int, lanes: Lanes) -> None:
        """The rows just added go from the order (steps, environments) to one environment after another."""
        if lanes.is_transposed:
            spool = self._columns[role]
            spool.rearrange(_transposed(length, lanes.count), spool.shape[0] - length * lanes.count)

    def add(self, block: Block, roles: Roles, listing: str | None) -> None:
        """`roles` has this block's names for the columns."""
        columns = {role: [block.columns[name] for name in names] for role, names in roles.items()}
        people, cameras = columns.pop("demonstrator", ()), columns.pop("cameras", [])
        seen = [*columns.get("observations", ()), *cameras]
        lanes = lanes_of(block, {**columns, "observations": seen}, listing, self._context)
        if not lanes.count * lanes.rows:
            return
        self._add_pieces(block, lanes)
        for role, own in columns.items():
            flat: Sequence[Column] = own if lanes.layout == "steps" else [Flattened(column) for column in own]
            self._add_column(role, roles[role], flat, block, lanes)
        for key, column in zip(self._cameras, cameras, strict=True):
            self._add_camera(key, column if lanes.layout == "steps" else Flattened(column), block, lanes)
        for column, name in zip(people, roles.get("demonstrator", ()), strict=True):
            self._add_column("demonstrator", [name], [for_each_row(column, lanes, name)], block, lanes)
        for rows in slices(0, lanes.count * lanes.rows, 2):
            lane, step = np.divmod(np.arange(rows.start, rows.stop), lanes.rows)
            numbers = step if block.numbers is None else block.numbers[step]
            self._append("home", np.array([len(self._pieces) - lanes.count + lane, numbers], np.int32).T)
        if lanes.ends is not None:
            self._listed.append(self.rows + lanes.ends)
        self.rows += lanes.count * lanes.rows

    def table(self, cut_only_at: str | None) -> Table:
        for role in (role for role, own in self._converters.items() if all(one.is_empty for one in own)):
            if role in ("observations", "actions"):
                raise PeerPLError(f"no row has {role}; name their columns with {flag(role)}")
            self._context.decide(f"{role.replace('_', ' ')}: the column is empty")
            del self._columns[role]
        rows, seen, filled = np.array(self._sizes).T
        edges = np.append(0, rows.cumsum())
        return Table(
            columns={**self._columns, "actions": self._words.numbered(self._columns["actions"])},
            pieces=self._pieces,
            homes=self._pieces,
            edges=edges,
            seen_edges=np.append(0, seen.cumsum()),
            filled=edges[:-1] + filled,
            listed=np.concatenate(self._listed) if self._listed else None,
            labels={role: own[0].labels.names for role, own in self._converters.items()},
            cameras=self._cameras,
            cut_only_at=cut_only_at,
            is_d4rl=self.roles.get("done") == ["terminals"],
        )
