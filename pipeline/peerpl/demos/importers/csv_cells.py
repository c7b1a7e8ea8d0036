"""Numbers, flags and whole vectors, as they are written in the cells of a CSV file."""

import math
import re

from peerpl.errors import PeerPLError

_MISSING = {"", "nan", "none", "null", "na", "n/a", "#n/a", "<na>"}
_TRUE = {"true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"}
_FALSE = {"false", "falsch", "faux", "falso", "onwaar"}
_WRAPPERS = re.compile(
    r",?\s*(dtype|device)=[\w.:']+|(np\.|numpy\.|torch\.)?(array|tensor|float\d+|u?int\d+)(?=\()"
    r"|np\.(?=True|False)|(?<=True)_|(?<=False)_"
)
_BRACKETS = str.maketrans("[]()", "    ")
_MINUS = str.maketrans({"\N{MINUS SIGN}": "-"})
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?") for mark, other in (".,", ",.")
}


class Cells:
    """Reads cells in order. Unless the decimal mark is given, the first cell to show one fixes it."""

    def __init__(self, decimal: str | None, delimiter: str) -> None:
        self._dots_may_group = delimiter == ";"  # as where the decimal mark is a comma
        self.decimal, self._grouping = decimal, decimal is not None
        self._doubt: tuple[str, str] | None = None  # the first cell with a mark, and its place
        self._certain = self._grouping

    @property
    def is_plain(self) -> bool:
        """Whether `float` reads a number as `number` would, and nothing is left to learn from it."""
        return self.decimal == "." and self._certain

    def number(self, cell: str, place: str) -> float:
        """NaN if the cell is empty. Raises ValueError if it holds no number."""
        text = cell.strip().translate(_MINUS)
        if (word := text.lower()) in _MISSING:
            return math.nan
        if word in _TRUE or word in _FALSE:
            return float(word in _TRUE)
        last = max(".,", key=text.rfind)
        if {".", ","} <= set(text) and _GROUPED[last].fullmatch(text) and self.decimal in (None, last):
            self.decimal, self._grouping, self._certain = last, True, True  # 1,234.5 has only one reading
        if self.decimal and self._grouping and _GROUPED[self.decimal].fullmatch(text):
            text = text.replace("," if self.decimal == "." else ".", "")
        marks = [mark for mark in ".," if mark in text]
        value = float(text.replace(".", "").replace(",", ".") if len(marks) == 2 else text.replace(",", "."))
        if marks and (len(marks) == 2 or marks[0] != (self.decimal or marks[0])):
            raise PeerPLError(
                f"{place} has '{cell:.40}', so dots and commas are mixed in the numbers; "
                "if one of them groups thousands, name the other with --decimal"
            )
        if marks:
            self.decimal = marks[0]
            grouped = _GROUPED[","] if marks == ["."] else _GROUPED["."]
            may_group = grouped.fullmatch(text) and (marks == [","] or self._dots_may_group)
            self._certain = self._certain or not may_group
            self._doubt = self._doubt or (place, text)
        return value

    def numbers(self, cell: str, place: str) -> list[float]:
        """A number, or a vector as Python, NumPy or torch prints it."""
        if "..." in cell:
            raise PeerPLError(f"{place} has a vector that NumPy cut short with '...', so its values are lost")
        text = _WRAPPERS.sub("", cell).translate(_BRACKETS).strip()
        if (
            not any(bracket in cell for bracket in "[(")
            and len(text.split()) <= 1
            and not (text.count(",") > 1 and "." in text)
        ):
            return [self.number(cell, place)]
        in_parentheses = cell.lstrip().startswith("(") and len(text.split()) == 1
        if in_parentheses and "," not in text:
            raise PeerPLError(
                f"{place} has '{cell:.40}', which a spreadsheet may mean as negative; save it with a minus"
            )
        tokens = text.replace(";", " ").split()
        # In [0,5 1,25] the commas are decimal. In [0.5,1.25], [1, 2] and [1,2,3] they separate.
        decimal_commas = "." not in text and all(
            re.fullmatch(r"[^,]+(,(\d[^,]*)?)?", token) for token in tokens
        )
        if (
            decimal_commas
            and not re.search(r",\s", text)
            and (len(tokens) > 1 or (self.decimal == "," and not in_parentheses))
        ):
            return [float(token.replace(",", ".")) for token in tokens]
        if decimal_commas and any(re.search(r"\d,\d", token) for token in tokens) and len(tokens) > 1:
            return [float(token.replace(",", ".")) for token in tokens]  # NumPy writes 1.0 as '1.'
        words = " ".join(tokens).translate(_MINUS).replace(",", " ").lower().split()
        return [float(word == "true") if word in ("true", "false") else float(word) for word in words]

    def check_unambiguous(self) -> None:
        if self._doubt and not self._certain:
            raise PeerPLError(
                f"{self._doubt[0]} has '{self._doubt[1]}', whose mark could be decimal or group thousands; "
                "say which mark is decimal with --decimal , or --decimal ."
            )
