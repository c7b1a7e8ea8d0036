"""How each column of an import's tables is read. All its tables share one decimal mark, and their words."""

import re
from collections.abc import Sequence

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.checks.sentinels import Sentinels
from peerpl.importers.columns.arrays import Column
from peerpl.importers.columns.cells import Cells
from peerpl.importers.columns.labels import Labels, folded, name_of
from peerpl.importers.columns.numbers import Numbers, is_number
from peerpl.importers.columns.text import text_of
from peerpl.importers.columns.words import Words
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import COMPUTED, ROLES, Roles, listed, plain
from peerpl.importers.readers.blocks import Block

_CODES = re.compile(r"(.*_)?(id|code|category|type|zip|postcode|sku)")
_FIRST_ROWS = 2000


def action_names(draft: Draft) -> list[str]:
    """Those of the choices that --action-names gives."""
    names = [name.strip() for name in (draft.config.action_names or "").split(",")]
    if names != [""] and ("" in names or len({folded(name) for name in names}) < len(names)):
        raise PeerPLError("--action-names has a name twice, or an empty one")
    return names if names != [""] else []


def numbers_for(draft: Draft) -> Numbers:
    marks = [name_of(mark) for mark in (draft.config.missing or "none").split(",")]
    return Numbers(draft.config.decimal, [mark for mark in marks if mark != "none"])


def _holds_codes(name: str, block: Block) -> bool:
    """A column that is named as codes are, or is categorical in pandas or Arrow, and has no fractions."""
    if len((column := block.columns[name]).shape) > 1 or not (
        name in block.categorical or _CODES.fullmatch(plain(name))
    ):
        return False
    return all(re.fullmatch(r"[\w -]*", name_of(cell)) for cell in column[:_FIRST_ROWS].tolist())


def _lists_actions(column: Column) -> bool:
    """Whether a mask's cells are lists of strings, as ReAgent's are. Flags are numbers."""
    cells = column[:_FIRST_ROWS] if column.dtype.kind == "O" else ()
    firsts = (cell[0] for cell in cells if isinstance(cell, list | np.ndarray) and len(cell))
    return isinstance(first := next(firsts, None), str) and (
        text_of(first).isdecimal() or not is_number(first)
    )


class Reading:
    def __init__(self, draft: Draft) -> None:
        self.numbers, self.sentinels, self._draft = numbers_for(draft), Sentinels(), draft
        self._words: dict[tuple[str, int], Words] = {}

    def _categories(self, names: Sequence[str], block: Block, codes: Sequence[str]) -> list[Words]:
        stated = {plain(one.name): one for one in self._draft.given.observations or () if one.type}
        found = []
        for name in names:
            if entry := stated.get(plain(name)):
                self._draft.agree(entry.type == "category" or name not in codes, "observations", "categories")
                found.append(Words(entry.type == "category", entry.values))
            elif name in codes or (names[1:] and not self._draft.env and _holds_codes(name, block)):
                found.append(Words(True))
            else:
                found.append(Words(False if self._draft.env else None))
        return found

    def _choices(self, names: Sequence[str], block: Block, codes: Sequence[str]) -> list[Words]:
        stated = {plain(one.name): one for one in self._draft.given.actions or () if not one.is_open}
        found = []
        for name in names:
            entry = stated.get(plain(name)) or (None if names[1:] else stated.get(""))
            choices = entry.choices if entry else [] if names[1:] else action_names(self._draft)
            has_words = name in codes and not all(map(is_number, block.columns[name][:_FIRST_ROWS]))
            in_use = False if entry and not choices else has_words or None
            found.append(Words(in_use, choices, are_actions=True))
        return found

    def cells_for(self, roles: Roles, block: Block) -> dict[str, list[Cells]]:
        """A reader for each column of each role, and for each expression."""
        draft, seen = self._draft, roles.get("observations", [])
        codes = listed(draft.config.categories, list(block.columns), "categories")
        own = {
            "observations": self._categories(seen, block, codes),
            "actions": self._choices(roles["actions"], block, codes),
        }
        words = {
            role: [self._words.setdefault((role, at), one) for at, one in enumerate(found)]
            for role, found in own.items()
        }
        if len(roles.get("next_observations", ())) == len(seen):
            words["next_observations"] = words["observations"]
        masks = roles.get("action_mask", [])
        labels = {role: Labels() for role in ROLES if ROLES[role].kind == "label"} | {
            "demonstrator": draft.people
        }
        if len(masks) == 1 and (draft.config.mask_marks == "ids" or _lists_actions(block.columns[masks[0]])):
            labels["action_mask"] = Labels()
        counts = dict.fromkeys(COMPUTED, 1) | {
            role: len(own) for role, own in roles.items() if role != "cameras"
        }
        return {
            role: [
                Cells(role, self.numbers, words[role][at] if role in words else None, labels.get(role))
                for at in range(count)
            ]
            for role, count in counts.items()
        }
