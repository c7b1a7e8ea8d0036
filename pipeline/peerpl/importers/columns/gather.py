"""Blocks of named columns become a table, with a column of numbers for each role."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from peerpl.demos.layout import MAX_EPISODES, MAX_STEPS
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.cameras.columns import decoded
from peerpl.importers.columns.arrays import Column, Flattened, Spool, side_by_side, slices, width
from peerpl.importers.columns.computed import Computed, Operands
from peerpl.importers.columns.kept import KEPT, Kept
from peerpl.importers.columns.reading import Reading
from peerpl.importers.columns.text import Text, as_cells
from peerpl.importers.draft import Draft
from peerpl.importers.infer.layout import Lanes, for_each_row, lanes_of
from peerpl.importers.infer.names import OF_EPISODES, ROLES, Roles, flag
from peerpl.importers.infer.parts import camera_keys
from peerpl.importers.readers.blocks import Block
from peerpl.importers.table import UNPAID, Piece, Table

_WIDE = 1024  # values in a row, past which a copy would cost more disk than it saves time
_PLACING = ("episode_id", "env_index", "step", "where")  # which are also read in rows that --where excludes


def _only(cells: Text | Array, is_kept: Array) -> Text | Array:
    """A row that is excluded may hold anything, so it is made blank."""
    if isinstance(cells, Text):
        return cells.blanked(~is_kept)
    if cells.ndim > 1 or cells.dtype.kind not in "Ofi" or is_kept.all():
        return cells
    return np.where(
        is_kept, cells, np.array(None if cells.dtype.kind == "O" else np.nan, np.result_type(cells, 0.0))
    )


class Gathering:
    """Takes the blocks that have the same roles. `roles` has the first one's names for the columns."""

    def __init__(self, roles: Roles, kept: Kept, block: Block, reading: Reading, draft: Draft) -> None:
        self.roles, self.rows, self._reading, self._draft = roles, 0, reading, draft
        self.kept, self.cells = kept, reading.cells_for(roles, block)
        # Each camera's column in the table. Without vectors, the first is what shows resets and padding.
        self._cameras = {
            key: f"camera {at}" if at or "observations" in roles else "observations"
            for at, key in enumerate(camera_keys(roles.get("cameras", ()), draft))
        }
        self._columns: dict[str, Any] = {}
        self._pieces: list[Piece] = []
        # For each piece: its rows, its observations, and its rows before any padding.
        self._sizes: list[tuple[int, ...]] = []
        self._listed: list[Array] = []

    def _spool(self, role: str) -> Spool:
        if role not in self._columns:
            self._columns[role] = self._draft.spool()
        spool: Spool = self._columns[role]
        return spool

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

    def _place(self, block: Block, lanes: Lanes, length: int, start: int, row: int) -> str:
        lane, step = lanes.locate(start + row, length)
        return self._pieces[lane - lanes.count].place(step if block.numbers is None else block.numbers[step])

    def _store(self, role: str, chunks: Any, length: int, lanes: Lanes) -> None:
        """Rows in the order (steps, environments) are stored one environment after another."""
        spool = self._draft.spool() if lanes.is_transposed else self._spool(role)
        for values in chunks:
            spool.append(values)
        if lanes.is_transposed:
            self._spool(role).extend(spool, np.arange(length * lanes.count).reshape(length, -1).T.ravel())

    def _converted(
        self, role: str, own: Mapping[str, Column], block: Block, lanes: Lanes, is_kept: Array | None
    ) -> Any:
        length = next(iter(own.values())).shape[0] // lanes.count
        # A reader that numbers its rows has already bounded their size.
        size = sum(map(width, own.values())) if block.numbers is None else 0
        for rows in slices(0, lanes.count * length, size):
            place, parts = partial(self._place, block, lanes, length, rows.start), []
            for read, (name, column) in zip(self.cells[role], own.items(), strict=True):
                cells = as_cells(column, rows)
                if is_kept is not None and role not in _PLACING and length == lanes.rows:
                    cells = _only(cells, is_kept[rows])
                parts.append(read(cells, name, block.delimiter, place))
                if role == "rewards":
                    self._reading.sentinels.add(name, parts[-1], place)
            yield side_by_side(parts)

    def _operands(self, own: Operands, block: Block, lanes: Lanes, is_kept: Array | None) -> dict[str, Any]:
        def read(name: str) -> Text | Array:
            cells = as_cells(for_each_row(block.columns[name], lanes, name), slice(None))
            return cells if is_kept is None else _only(cells, is_kept)

        return own.operands(read, block.delimiter, partial(self._place, block, lanes, lanes.rows, 0))

    def _computed(
        self, role: str, compute: Computed, block: Block, lanes: Lanes, is_kept: Array | None
    ) -> Column:
        place = partial(self._place, block, lanes, lanes.rows, 0)
        operands = self._operands(compute, block, lanes, is_kept)
        if role == "rewards":
            numbers = {
                name: own for name, own in operands.items() if str(own.type) in ("int64", "double", "null")
            }
            filled = {
                name: own.cast("float64", safe=False).fill_null(0)
                for name, own in numbers.items()
                if own.null_count
            }
            for name, own in numbers.items():
                self._reading.sentinels.add(
                    name, own.cast("float64", safe=False).to_numpy(zero_copy_only=False), place
                )
            if not isinstance(unpaid := compute.expression(operands | filled), Text):
                self._store(UNPAID, [unpaid], lanes.rows, lanes)
        return compute.expression(operands)

    def add(
        self,
        block: Block,
        roles: Roles,
        computed: Mapping[str, Computed],
        kept: Operands,
        listing: str | None,
    ) -> None:
        """`roles` has this block's names for the columns."""
        columns = {role: [block.columns[name] for name in names] for role, names in roles.items()}
        cameras: Sequence[Column] = columns.pop("cameras", [])
        shaping = {role: own for role, own in columns.items() if role not in OF_EPISODES}
        seen = [*columns.get("observations", ()), *cameras] or columns["actions"]
        lanes = lanes_of(block, {**shaping, "observations": seen}, listing, self._draft)
        if not lanes.count * lanes.rows:
            return
        self._add_pieces(block, lanes)
        is_kept = None
        for role in sorted([*columns, *computed], key="where".__ne__):
            if role in computed:
                own = {self._draft.stated(role): self._computed(role, computed[role], block, lanes, is_kept)}
            elif role in OF_EPISODES:
                own = {roles[role][0]: for_each_row(columns[role][0], lanes, roles[role][0])}
            else:
                flat = columns[role] if lanes.layout == "steps" else map(Flattened, columns[role])
                own = dict(zip(roles[role], flat, strict=True))
            first, *others = own.values()
            is_bulky = not others and width(first) >= _WIDE and first.dtype.kind in "fiub"
            if block.lasting and is_bulky and not lanes.is_transposed:
                cells = self.cells[role][0]
                self._columns[role], cells.shape, cells.is_empty = first, first.shape[1:], False
                continue
            chunks = self._converted(role, own, block, lanes, is_kept)
            if role == "where":
                chunks = [np.concatenate(list(chunks)) == 1]
                is_kept = (
                    None if block.has_axes else chunks[0]
                )  # an array's rows may have to keep their places
            self._store(role, chunks, first.shape[0] // lanes.count, lanes)
        if self.kept.names:
            values = self.kept.rows(self._operands(kept, block, lanes, is_kept), lanes.count * lanes.rows)
            self._store(KEPT, [values], lanes.rows, lanes)
        for (key, role), column in zip(self._cameras.items(), cameras, strict=True):
            place = partial(self._place, block, lanes, lanes.seen, 0)
            column = column if lanes.layout == "steps" else Flattened(column)
            frames = decoded(key, column, place, block.folder, self._draft)
            self._store(role, (frame[None] for frame in frames), lanes.seen, lanes)
        lane, step = np.divmod(np.arange(lanes.count * lanes.rows), lanes.rows)
        home = [
            len(self._pieces) - lanes.count + lane,
            step if block.numbers is None else block.numbers[step],
        ]
        self._spool("home").append(np.stack(home, axis=1, dtype=np.int32))
        if lanes.ends is not None:
            self._listed.append(self.rows + lanes.ends)
        self.rows += lanes.count * lanes.rows

    def table(self, cut_only_at: str | None) -> Table:
        """Roles with one number for each row are then in memory, and the others stay on disk."""
        if "where" in self._columns and not self._columns["where"][:].any():
            raise PeerPLError(f"no row meets --where '{self._draft.stated('where'):.80}'")
        for role in [role for role in self._columns if all(one.is_empty for one in self.cells.get(role, ()))]:
            if role in ("observations", "actions") and role in self.cells:
                raise PeerPLError(f"no row has {role}; name their columns with {flag(role)}")
            if role in self.cells:
                self._draft.decide(f"{role.replace('_', ' ')}: the column is empty")
                del self._columns[role]
        rows, seen, filled = np.array(self._sizes).T
        edges, columns = np.append(0, rows.cumsum()), {"observations": np.empty((self.rows, 0))}
        for role, column in self._columns.items():
            is_narrow = role in ("home", UNPAID) or (role in ROLES and ROLES[role].kind != "vector")
            columns[role] = column[:] if is_narrow else column
        return Table(
            columns=columns,
            pieces=self._pieces,
            homes=self._pieces,
            edges=edges,
            seen_edges=np.append(0, seen.cumsum()),
            filled=edges[:-1] + filled,
            listed=np.concatenate(self._listed) if self._listed else None,
            labels={role: own[0].labels for role, own in self.cells.items() if own[0].labels},
            cameras=self._cameras,
            cut_only_at=cut_only_at,
            is_d4rl=self.roles.get("done") == ["terminals"],
            is_dated=any(one.is_dated for one in self.cells.get("time", ())),
        )
