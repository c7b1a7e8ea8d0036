"""Numbers, flags and whole vectors, from the cells of a text table or from Python values.

Arrow reads the numbers. What is here only respells the cells that it would not take, and refuses those that
could be read in two ways.
"""

import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.text import Text, text_of

_WORDS = {
    **dict.fromkeys(("", "nan", "none", "null", "na", "n/a", "#n/a", "<na>"), "nan"),
    **dict.fromkeys(("true", "wahr", "vrai", "verdadero", "vero", "waar", "verdadeiro"), "1"),
    **dict.fromkeys(("false", "falsch", "faux", "falso", "onwaar"), "0"),
}
_FLAG_WORDS = {**_WORDS, **dict.fromkeys(("t", "y", "yes"), "1"), **dict.fromkeys(("f", "n", "no"), "0")}
_WRAPPERS = re.compile(
    r",?\s*(dtype|device|grad_fn)=[\w.:'<>]+|(np\.|numpy\.|torch\.)?(array|tensor|float\d+|u?int\d+)(?=\()"
    r"|np\.(?=true|false)|(?<=true)_|(?<=false)_"
)
_BRACKETS = str.maketrans("[]();", "     ")
_FULL_WIDTH = {code + 0xFEE0: code for code in range(ord("!"), ord("~") + 1)}
_THOUSANDS_SIGN = re.compile(r"(?<=\d)[\u00a0\u202f'](?=\d{3}(?!\d))")
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?")
    for mark, other in _OTHER_MARK.items()
}
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+[.,]\d+")
_PAIR = re.compile(r"(0|-?[1-9]\d*),(0|-?[1-9]\d*)")
_VECTOR = re.compile(r"[\[(\s;]|,.*,|\..*,.*\.")
_ENTRIES = re.compile(r"[^][()\s,;|]+")
_NUMBERS = re.compile(r"[\[(\s+-]*([.,]?\d|true|false)([\d\s.,;'e+\[\]()-]|true|false|nan|inf)*")
_FIRST_CELLS = 200  # which mostly show the decimal mark


class CellError(ValueError):
    """`fault` follows the cell in a message. Without one, the cell is simply not a number."""

    def __init__(self, row: int = 0, fault: str = "") -> None:
        self.row, self.fault = row, fault


def _lowered(text: str) -> str:
    text = text.strip().lower()
    if text.isascii() and "'" not in text:
        return text
    text = _THOUSANDS_SIGN.sub("", text.replace("\N{MINUS SIGN}", "-"))
    return text.translate(_FULL_WIDTH)


def is_number(cell: Any) -> bool:
    """Or a flag, or a vector of them."""
    if isinstance(cell, list | tuple):
        return bool(cell) and is_number(cell[0])
    if not isinstance(cell, str | bytes):
        return np.asarray(cell).dtype.kind in "fiub" and bool(np.any(cell == cell))
    text = _lowered(text_of(cell))
    return _WORDS.get(text, "nan") != "nan" or bool(_NUMBERS.fullmatch(_WRAPPERS.sub("", text)))


def is_flag_word(cell: str) -> bool:
    return _WORDS.get(_lowered(cell)) in ("0", "1")


def is_no_number(cell: str) -> bool:
    """Whether it is one of the usual ways to say that a number is missing."""
    return _WORDS.get(_lowered(cell)) == "nan"


def _stacked(rows: list[Any], shapes: list[tuple[int, ...]]) -> Array:
    """Rows of one shape. A row with nothing but NaN takes that of the others."""
    if len(set(shapes)) > 1:
        filled = [at for at, row in enumerate(rows) if not np.isnan(row).all()]
        shape = shapes[filled[0] if filled else 0]
        if odd := next((at for at in filled if shapes[at] != shape), None):
            sizes = np.size(rows[odd]), np.size(rows[filled[0]])
            raise CellError(odd, "which is {} numbers where the rows before it have {}".format(*sizes))
        rows = [
            row if own == shape else np.full(shape, np.nan) for row, own in zip(rows, shapes, strict=True)
        ]
    return np.array(rows, float)


def _from_python(values: list[Any]) -> Array:
    with suppress(ValueError):  # unless some are missing, they keep their type
        if (array := np.array(values)).dtype.kind in "fiub":
            return array
    rows = []
    for row, value in enumerate(values):
        try:
            rows.append(np.array(value, float))
        except (ValueError, TypeError):
            raise CellError(row) from None
    return _stacked(rows, [row.shape for row in rows])


class Numbers:
    """Reads an import's cells. Unless the decimal mark is given, the first cell to show one fixes it.

    Attributes:
        marks: those of a missing value that the user named.
    """

    def __init__(self, decimal: str | None, marks: Sequence[str] = ()) -> None:
        self.decimal, self.marks = decimal, marks
        self._marked = [float(mark) for mark in marks if re.fullmatch(r"-?\d+(\.\d+)?", mark)]
        self._is_certain = self._other_groups = decimal is not None
        self._doubt = ""

    def _scalar(self, text: str, delimiter: str, may_pair: bool, place: Callable[[], str]) -> str:
        """With the marks that Python has."""
        if (mark := max(".,", key=text.rfind)) not in text:
            return text
        if _OTHER_MARK[mark] in text and _GROUPED[mark].fullmatch(text) and self.decimal in (None, mark):
            self.decimal, self._is_certain, self._other_groups = mark, True, True  # 1,234.5 has one reading
        if self.decimal and self._other_groups and _GROUPED[self.decimal].fullmatch(text):
            return text.replace(_OTHER_MARK[self.decimal], "").replace(",", ".")
        may_group = _GROUPED[_OTHER_MARK[mark]].fullmatch(text) and (mark == "," or delimiter == ";")
        may_pair = may_pair and delimiter == "," and bool(_PAIR.fullmatch(text))
        if may_pair and self.decimal == "." and self._other_groups and not may_group:
            return text.replace(",", " ")
        float(text.replace(_OTHER_MARK[mark], "").replace(",", "."))  # a word is refused as a word
        if _OTHER_MARK[mark] in text or mark != (self.decimal or mark):
            remedy = (
                "if it is two numbers, add --decimal ."
                if may_pair and not may_group
                else "if one of them groups thousands, name the other with --decimal"
            )
            raise CellError(fault=f"so dots and commas are mixed in the numbers; {remedy}")
        self.decimal, self._is_certain = mark, self._is_certain or not (may_group or may_pair)
        if not (self._is_certain or self._doubt):
            other = "group thousands" if may_group else "separate two whole numbers"
            self._doubt = f"{place()} has '{text}', whose mark could be decimal or {other}"
        return text.replace(",", ".")

    def _vector(self, text: str) -> list[str]:
        """The entries of a vector as Python, NumPy or torch prints it."""
        if "..." in text:
            raise CellError(fault="a vector that NumPy cut short with '...', so its values are lost")
        if _SPACED.fullmatch(text):
            raise CellError(fault="which could be one number or several; save it without the space")
        bare = _WRAPPERS.sub("", text) if "(" in text or "_" in text else text
        entries = bare.translate(_BRACKETS).split()
        in_parentheses = text[0] == "(" and len(entries) == 1
        if in_parentheses and "," not in text:
            raise CellError(fault="which a spreadsheet may mean as negative; save it with a minus")
        # In [0,5 1,25] the commas are decimal. In [0.5,1.25], [1, 2] and [1,2,3] they separate.
        could_be_decimal = "." not in bare and re.search(r"\d,\d", bare) and not re.search(r",\S*,", bare)
        if could_be_decimal and (len(entries) > 1 or (self.decimal == "," and not in_parentheses)):
            return [entry.replace(",", ".") for entry in entries]
        return [_WORDS.get(word, word) for word in " ".join(entries).replace(",", " ").split()] or ["nan"]

    def _respelled(self, cell: str, kind: str, delimiter: str, place: Callable[[], str]) -> list[str]:
        text, words = _lowered(cell), _FLAG_WORDS if kind in ("flag", "flags") else _WORDS
        if text in words:
            return [words[text]]
        if kind == "flags" and len(flags := _ENTRIES.findall(_WRAPPERS.sub("", text))) > 1:
            is_decimal = delimiter != "," and re.fullmatch(r"[01],0+", text)
            return [text[0]] if is_decimal else [words.get(one, one) for one in flags]
        if _VECTOR.search(text) and not _GROUPED["."].fullmatch(text):
            return self._vector(text)
        return self._scalar(text, delimiter, kind == "vector", place).split()

    def _each_distinct(self, text: Text, kind: str, delimiter: str, place: Callable[[int], str]) -> Array:
        (distinct, positions), read = text.distinct(), []
        firsts = np.unique(positions, return_index=True)[1].tolist()
        try:
            for cell, row in zip(distinct, firsts, strict=True):
                read.append(list(map(float, self._respelled(cell, kind, delimiter, partial(place, row)))))
            values = _stacked(read, [(len(own),) for own in read])
        except ValueError as error:
            at = len(read) if len(read) < len(distinct) else getattr(error, "row", 0)
            raise CellError(firsts[at], getattr(error, "fault", "")) from None
        return np.asarray(values[positions, 0] if values.shape[1] == 1 else values[positions])

    def read(self, cells: Text | Array, kind: str, delimiter: str, place: Callable[[int], str]) -> Array:
        """A row of numbers for each cell, and NaN for a blank one. `kind` is the role's, or `flags`."""
        if not isinstance(cells, Text):
            return _from_python(cells.tolist())
        if not self._is_certain:
            self._each_distinct(Text(cells.cells[:_FIRST_CELLS]), kind, delimiter, place)
        mark = self.decimal if self._is_certain else None
        if (mark == "." or not cells.has(".")) and (values := cells.numbers(mark or ".")) is not None:
            return values
        return self._each_distinct(cells, kind, delimiter, place)

    def unmarked(self, values: Array) -> Array:
        if not self._marked or values.dtype.kind not in "fiu":
            return values
        is_marked = np.isin(
            values, np.array(self._marked, values.dtype if values.dtype.kind == "f" else float)
        )
        return np.where(is_marked, np.nan, values) if is_marked.any() else values

    def check_unambiguous(self) -> None:
        if self._doubt and not self._is_certain:
            raise PeerPLError(f"{self._doubt}; say which mark is decimal with --decimal , or --decimal .")
