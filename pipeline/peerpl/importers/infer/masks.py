"""Which of a table's mask columns stands for which action."""

from collections.abc import Sequence

from peerpl.errors import PeerPLError
from peerpl.importers.columns.words import Words
from peerpl.importers.infer.keys import are_numbered
from peerpl.importers.infer.names import listing, plain


def _distinctive(names: Sequence[str]) -> list[str]:
    """Without the words that they all start or end with: can_wait and can_order are wait and order."""
    words = [plain(name).split("_") for name in names]
    for end in (0, -1):
        while min(map(len, words)) > 1 and len({own[end] for own in words}) == 1:
            for own in words:
                own.pop(end)
    return ["_".join(own) for own in words]


def _named_after(choice: str, columns: Sequence[str]) -> int | None:
    """The column with the choice's name and the fewest other words, as can_go has beside can_go_back."""
    found = [at for at, name in enumerate(columns) if f"_{plain(choice)}_" in f"_{plain(name)}_"]
    exact = [at for at in found if _distinctive(columns)[at] == plain(choice)] if found[1:] else found
    return next(iter(exact), min(found, key=lambda at: len(columns[at]), default=None))


def mask_order(columns: Sequence[str], actions: Sequence[str], words: Words | None) -> list[int] | None:
    """The columns in the order of the actions, or None if they go by position.

    `actions` are the names of the actions' own columns. `words` learns those that only the masks name.
    """
    if not columns:
        return None
    is_one_hot = len(actions) == len(columns) > 1 and not are_numbered(actions)
    choices = (words and words.values) or (_distinctive(actions) if is_one_hot else [])
    is_open = bool(words and words.in_use and not words.listed)
    order = [_named_after(choice, columns) for choice in choices] if columns[1:] else []
    named = [at for at in order if at is not None]
    if not is_open and (not named or are_numbered(columns)):
        return None
    if not named:
        raise PeerPLError(
            f"its actions are the words {listing(choices)}, and no column of its action mask is named after "
            "one; list the words in the mask's order with --action-names"
        )
    spare = [at for at in range(len(columns)) if at not in named]
    if len(set(named)) < len(choices) or (spare and not is_open):
        raise PeerPLError(
            f"its action mask has the columns {listing(columns)}, which are not one for each of "
            f"{listing(choices)}; rename them, or choose them with --action-mask"
        )
    column_of = dict(zip(choices, named, strict=True))
    if words and spare:
        stems, labels = _distinctive(columns), words.labels
        column_of |= {labels.names[labels.code(stems[at])]: at for at in spare}
    return [column_of[choice] for choice in (words and words.values) or choices]
