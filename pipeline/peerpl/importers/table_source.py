"""From blocks of named columns to episodes: assign and gather the columns, then order and cut the rows."""

import math
import re
from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from peerpl.envs.field_types import Field
from peerpl.envs.names import Names
from peerpl.errors import PeerPLError
from peerpl.importers.checks.order import check_order
from peerpl.importers.columns.arrays import width
from peerpl.importers.columns.cells import row_shape
from peerpl.importers.columns.coding import coded, entry_of, first_choice, is_id, masks_of_lists, words_of
from peerpl.importers.columns.computed import Computed, Operands, computed_roles
from peerpl.importers.columns.gather import Gathering
from peerpl.importers.columns.kept import KEPT, Kept, kept_names
from peerpl.importers.columns.reading import Reading
from peerpl.importers.draft import TABLE_SETTINGS, Draft
from peerpl.importers.episodes import Episodes
from peerpl.importers.infer.keys import are_numbered, check_keys, names_of, observation_layout
from peerpl.importers.infer.layout import listing_key
from peerpl.importers.infer.masks import mask_order
from peerpl.importers.infer.names import ROLES, Roles, listed, listing, plain
from peerpl.importers.infer.padding import without_padding
from peerpl.importers.infer.roles import assign
from peerpl.importers.order import in_playing_order
from peerpl.importers.readers.blocks import Block
from peerpl.importers.source import Source, joined
from peerpl.importers.table import Table

_VECTORS = ("observations", "next_observations", "actions", "action_mask", "cameras")
_SETTINGS = {"CSV": ("delimiter", "encoding"), "JSON": ("delimiter", "encoding"), "xlsx": ("sheet",)}


class _Header(NamedTuple):
    roles: Roles
    computed: dict[str, Computed]
    kept: Operands

    @property
    def used(self) -> list[str]:
        lists = [*self.roles.values(), *(own.columns for own in (*self.computed.values(), self.kept))]
        return list(dict.fromkeys(name for own in lists for name in own))


class Tables:
    """Takes the blocks of one import. Those whose columns have the same roles make one table."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._reading = draft, Reading(draft)
        self._headers: dict[tuple[str, ...], _Header] = {}
        self._first: Roles = {}
        self._gatherings: dict[object, Gathering] = {}
        self._last: tuple[_Header, Gathering] | None = None
        self._formats: dict[str, None] = {}
        self._known: set[str] = set()
        self._has_keys = True
        self._unmarked: PeerPLError | None = None

    def _aligned(self, role: str, names: list[str]) -> list[str]:
        """In the order that the first file has them."""
        first = self._first.setdefault(role, names)
        ours = {plain(name): name for name in names}
        if sorted(ours) == sorted(map(plain, first)):
            return [ours[plain(name)] for name in first] if len(ours) == len(names) else names
        if not (are_numbered(names) and are_numbered(first)):
            raise PeerPLError(
                f"its {role.replace('_', ' ')} are {listing(names)}, and those before it {listing(first)}"
            )
        return names

    def _header(self, block: Block, names: tuple[str, ...]) -> _Header:
        """Some of the tables may have nothing of what marks takeovers, as the first demonstrations do."""
        try:
            return self._header_by(self._draft, block, names)
        except PeerPLError as fault:
            marks = self._draft.stated("intervention") or "none"
            if marks == "none" or any(
                re.search(rf"(?<!\w){re.escape(one)}(?!\w)", marks, re.I) for one in names if one
            ):
                raise
            self._unmarked = fault
        try:
            header = self._header_by(self._draft.without("intervention"), block, names)
        except PeerPLError as other:
            raise PeerPLError("; and ".join(dict.fromkeys(map(str, [self._unmarked, other])))) from None
        self._draft.decide(f"without takeovers: {block.file}")
        return header

    def _header_by(self, draft: Draft, block: Block, names: tuple[str, ...]) -> _Header:
        computed = computed_roles(names, self._reading.numbers, draft)
        read = {role: own.columns for role, own in computed.items()}
        if asked := listed(draft.config.keep_columns, names, "keep_columns"):
            read["keep_columns"] = asked
        roles = assign(names, block, {name for own in read.values() for name in own}, draft)
        if twice := [name for own in (roles | read).values() for name in own if name in block.twice]:
            raise PeerPLError(f"two columns are named '{twice[0]}'; rename one")
        if block.has_keys:
            shapes = [(name, row_shape(block.columns[name]) or ()) for name in roles.get("observations", ())]
            check_keys(shapes, roles["actions"][0])
        roles = {role: self._aligned(role, own) if role in _VECTORS else own for role, own in roles.items()}
        draft.assign(names, roles, among=ROLES, read=read)
        kept = Operands(kept_names(read, roles, draft), names, self._reading.numbers, draft)
        return _Header(roles, computed, kept)

    def add(self, block: Block) -> None:
        lists = listing_key(block, self._draft)
        if block.continues and self._last:
            header, gathering = self._last
            block = block.with_blanks_for(header.used)
            self._refuse_late_columns(block, header)
        else:
            names = tuple(name for name in block.columns if name != lists)
            if names not in self._headers:
                self._headers[names] = self._header(block, names)
            header, self._known = self._headers[names], set(names)
            kind = frozenset((role, len(own)) for role, own in header.roles.items()), lists, *header.computed
            if kind not in self._gatherings:
                kept = Kept(
                    header.kept.columns, listed(self._draft.config.keep_columns, names, "keep_columns")
                )
                self._gatherings[kind] = Gathering(header.roles, kept, block, self._reading, self._draft)
            self._last = header, (gathering := self._gatherings[kind])
        self._formats[block.format], self._has_keys = None, self._has_keys and block.has_keys
        gathering.add(block, header.roles, header.computed, header.kept, lists)

    def _refuse_late_columns(self, block: Block, header: _Header) -> None:
        """Records may gain keys, but none that would have had a role."""
        if new := [name for name in block.columns if name not in self._known]:
            used = dict.fromkeys(header.used)
            roles = assign(list(dict.fromkeys([*used, *new])), block, block.columns, self._draft)
            if late := [name for own in roles.values() for name in own if name not in used]:
                raise PeerPLError(f"'{late[0]}' is not in its first records; give it in every record")

    def sources(self, cut_only_at: str | None = None) -> list[Source]:
        draft, numbers = self._draft, self._reading.numbers
        numbers.check_unambiguous()
        if self._unmarked and not any(
            "intervention" in {*one.roles, *one.computed} for one in self._headers.values()
        ):
            raise self._unmarked
        if draft.propose("decimal", numbers.decimal) == ",":
            draft.decide("numbers: with decimal commas")
        if "none" not in (draft.config.missing or "").split(","):
            self._reading.sentinels.ask()
        return [self._source(one, cut_only_at) for one in self._gatherings.values() if one.rows]

    def _ordered(self, table: Table) -> Table:
        draft, config = self._draft, self._draft.config
        if table.columns.keys() & {"env_index", "where"} or config.reverse or config.parallel_envs:
            # Only then does the padding of each lie at its end.
            table = without_padding(in_playing_order(table, draft), draft)
        else:
            table = in_playing_order(without_padding(table, draft), draft)
        check_order(table, draft)
        return table

    def _source(self, gathering: Gathering, cut_only_at: str | None) -> Source:
        draft, roles, cells = self._draft, gathering.roles, gathering.cells
        table, seen = gathering.table(cut_only_at), cells.get("observations", [])
        columns, pairs = table.columns, list(zip(roles.get("observations", ()), seen, strict=True))
        after, now = columns.get("next_observations"), columns["observations"]
        if after is not None and width(after) != width(now):
            raise PeerPLError(
                f"an observation has {width(now):,} numbers, and the next observation {width(after):,}; "
                "--next-observations names other columns, or none"
            )
        is_kept = [not is_id(seen, at, table) for at in range(len(seen))]
        if ids := [name for (name, _), kept in zip(pairs, is_kept, strict=True) if not kept]:
            draft.decide(f"not read, as their values never repeat: {listing(ids)}")
            draft.propose("unread", ids)
        observed = [entry_of(*pair, draft) for pair, kept in zip(pairs, is_kept, strict=True) if kept]
        for role in columns.keys() & {"observations", "next_observations"}:
            columns[role] = coded(columns[role], seen, is_kept, draft)
        words = words_of(cells["actions"][0])
        if not (lists := table.labels.get("action_mask")):
            named = None if roles["actions"][1:] else cells["actions"][0].words
            order = mask_order(roles.get("action_mask", ()), roles["actions"], named)
        else:
            order = None
            masks = masks_of_lists(lists, cells["actions"][0], draft)
            columns["action_mask"] = draft.spool().extend(masks, columns["action_mask"][:])
        firsts = [first_choice(own, draft) for own in map(words_of, cells["actions"]) if own]
        kept = [True] * len(cells["actions"])
        columns["actions"] = coded(columns["actions"], cells["actions"], kept, draft, *firsts[:1])
        acted = [entry_of(*pair, draft) for pair in zip(roles["actions"], cells["actions"], strict=True)]
        table = replace(table, has_words=any(entry.values for entry in (*observed, *acted)))

        shapes = [(entry.name, entry.shape) for entry in observed]
        layout = observation_layout(shapes, roles, self._has_keys, draft)
        owners = np.repeat(np.arange(len(observed)), [math.prod(shape) for _, shape in shapes])
        further: tuple[Field, ...] = ()
        if KEPT in columns:
            columns[KEPT], further = gathering.kept.finished(columns[KEPT], draft)
        found = Episodes(self._ordered(table), layout, order, draft)
        if further and found.pays_after_actions:
            draft.decide("kept for --measure: none, as rows without an action have rewards")
        return Source(
            format=", ".join(self._formats),
            episodes=found.__iter__,
            settings=(*TABLE_SETTINGS, *(name for own in self._formats for name in _SETTINGS.get(own, ()))),
            names=Names(
                observations=tuple(layout.names),
                actions=tuple(names_of([(entry.name, entry.shape) for entry in acted])),
                choices=acted[0].values if len(acted) == 1 else (),
                ordered=not words or bool(words.listed),
            ),
            observed=observed,
            acted=acted,
            kept=() if found.pays_after_actions else further,
            owners=layout.in_order(owners),
            may_repeat=found.has_id_twice or len({piece.file for piece in table.pieces}) > 1,
        )


def table_source(blocks: Iterable[Block], draft: Draft, cut_only_at: str | None = None) -> Source:
    tables = Tables(draft)
    for block in blocks:
        tables.add(block)
    return joined(tables.sources(cut_only_at))
