"""From blocks of named columns to episodes: name the columns, gather them, order the rows, and split them."""

from collections.abc import Iterable
from functools import cache

from peerpl.envs.names import MAX_NAME_LENGTH, Names
from peerpl.errors import PeerPLError
from peerpl.importers.assigning import assign
from peerpl.importers.blocks import Block
from peerpl.importers.cells import Numbers
from peerpl.importers.columns import width
from peerpl.importers.converting import row_shape
from peerpl.importers.episodes import Episodes
from peerpl.importers.gathering import Gathering
from peerpl.importers.joining import joined
from peerpl.importers.lanes import listing_key
from peerpl.importers.mask_columns import mask_order
from peerpl.importers.naming import are_numbered, check_keys, names_of, observation_layout
from peerpl.importers.ordering import check_order, in_playing_order
from peerpl.importers.padding import without_padding
from peerpl.importers.roles import Roles, listing, plain, report
from peerpl.importers.source import TABLE_SETTINGS, TEXT_SETTINGS, Context, Source
from peerpl.importers.words import Words

_MOST_REPORTS = 8  # headers whose roles are printed
_VECTORS = ("observations", "next_observations", "actions", "action_mask", "cameras")


class Tables:
    """Takes the blocks of one import. Those whose columns have the same roles make one table."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._numbers, self._words = Numbers(context.config.decimal), Words(context)
        self._roles: dict[tuple[str, ...], Roles] = {}
        self._first: Roles = {}
        self._gatherings: dict[object, Gathering] = {}
        self._last: Gathering | None = None
        self._formats: dict[str, None] = {}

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

    def _assign(self, block: Block, names: tuple[str, ...]) -> Roles:
        shape = cache(lambda name: row_shape(block.columns[name]))
        roles = assign(names, shape, block, self._context)
        if twice := [name for own in roles.values() for name in own if name in block.twice]:
            raise PeerPLError(f"two columns are named '{twice[0]}'; rename one")
        if block.delimiter is None:
            check_keys(
                [(name, shape(name) or ()) for name in roles.get("observations", ())], roles["actions"][0]
            )
        if len(self._roles) < _MOST_REPORTS:
            report(names, roles, self._context)
        return {role: self._aligned(role, own) if role in _VECTORS else own for role, own in roles.items()}

    def add(self, block: Block) -> None:
        lists = listing_key(block, self._context)
        names = tuple(name for name in block.columns if name != lists)
        if names not in self._roles:
            self._roles[names] = self._assign(block, names)
        roles = self._roles[names]
        kind = frozenset((role, len(own)) for role, own in roles.items()), lists
        if kind not in self._gatherings:
            self._gatherings[kind] = Gathering(roles, self._numbers, self._words, self._context)
        if block.continues and self._last and self._gatherings[kind] is not self._last:
            new = next(
                name
                for role, own in roles.items()
                for name in own
                if name not in self._last.roles.get(role, ())
            )
            raise PeerPLError(f"'{new}' is not in its first records; give it in every record")
        self._last, self._formats[block.format] = self._gatherings[kind], None
        self._last.add(block, roles, lists)

    def sources(self, cut_only_at: str | None = None) -> list[Source]:
        self._numbers.check_unambiguous()
        if self._numbers.decimal == ",":
            self._context.decide("numbers: with decimal commas")
        return [self._source(one, cut_only_at) for one in self._gatherings.values() if one.rows]

    def _source(self, gathering: Gathering, cut_only_at: str | None) -> Source:
        context, roles = self._context, gathering.roles
        has_keys = "CSV" not in self._formats
        layout = observation_layout(gathering.entries("observations"), roles, has_keys, context)
        order = mask_order(roles.get("action_mask", ()), roles["actions"], self._words)
        table = gathering.table(cut_only_at)
        after, now = table.columns.get("next_observations"), table.columns["observations"]
        if after is not None and width(after) != width(now):
            raise PeerPLError(
                f"an observation has {width(now):,} numbers, and the next observation {width(after):,}; "
                "--next-observations names other columns, or none"
            )
        if "env_index" in table.columns or context.config.reverse or context.config.parallel_envs:
            # Only then does the padding of each lie at its end.
            table = without_padding(in_playing_order(table, context), context)
        else:
            table = in_playing_order(without_padding(table, context), context)
        check_order(table, context)
        found = Episodes(table, layout.split, order, context)
        has_id_twice = "episode_id" in table.columns and len(set(found.labels)) < len(found.labels)
        words = self._words
        is_text = self._formats.keys() & {"CSV", "JSON"}
        return Source(
            format=", ".join(self._formats),
            episodes=found.__iter__,
            settings=(*TABLE_SETTINGS, *(TEXT_SETTINGS if is_text else ("decimal",))),
            names=Names(
                observations=tuple(layout.names),
                actions=tuple(names_of(gathering.entries("actions"))),
                choices=tuple(name[:MAX_NAME_LENGTH] for name in words.names) if words.are_used else (),
                ordered=not words.are_used or bool(context.config.action_names),
            ),
            continuous=False if words.are_used else None,
            may_repeat=has_id_twice or len({piece.file for piece in table.pieces}) > 1,
        )


def table_source(blocks: Iterable[Block], context: Context, cut_only_at: str | None = None) -> Source:
    tables = Tables(context)
    for block in blocks:
        tables.add(block)
    return joined(tables.sources(cut_only_at))
