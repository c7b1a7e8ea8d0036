"""The roles whose columns an expression makes."""

from collections.abc import Callable, Sequence
from typing import Any

from peerpl.envs.spaces import Array
from peerpl.importers.columns.cells import Cells, Place
from peerpl.importers.columns.expressions import Expression
from peerpl.importers.columns.numbers import Numbers
from peerpl.importers.columns.text import Text
from peerpl.importers.columns.words import Words
from peerpl.importers.draft import Draft
from peerpl.importers.infer.names import COMPUTED, is_expression, listed


class Operands:
    """Reads some `columns` among `names` as any column is read, for an expression to take."""

    def __init__(self, columns: list[str], names: Sequence[str], numbers: Numbers, draft: Draft) -> None:
        self.columns, codes = columns, listed(draft.config.categories, names, "categories")
        self._cells = [Cells("observations", numbers, Words(name in codes or None)) for name in self.columns]

    def operands(self, read: Callable[[str], Text | Array], delimiter: str, place: Place) -> dict[str, Any]:
        pairs = zip(self._cells, self.columns, strict=True)
        return {name: cells.operand(read(name), name, delimiter, place) for cells, name in pairs}


class Computed(Operands):
    def __init__(self, role: str, names: Sequence[str], numbers: Numbers, draft: Draft) -> None:
        self.expression = Expression(draft.stated(role), role, names)
        super().__init__(self.expression.columns, names, numbers, draft)


def computed_roles(names: Sequence[str], numbers: Numbers, draft: Draft) -> dict[str, Computed]:
    wanted = [role for role in COMPUTED if is_expression(role, names, draft.stated(role) or "none")]
    return {role: Computed(role, names, numbers, draft) for role in wanted}
