"""Numbers, flags and whole vectors, from the cells of a text table or from Python values."""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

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
_SIGNS = str.maketrans({"\N{MINUS SIGN}": "-"})
_BRACKETS = str.maketrans("[]();", "     ")
_FIXED_SPACE = re.compile(r"(?<=\d)[\u00a0\u202f'](?=\d{3}(?!\d))")
_OTHER_MARK = {".": ",", ",": "."}
_GROUPED = {
    mark: re.compile(rf"[+-]?[1-9]\d{{0,2}}(\{other}\d{{3}})+(\{mark}\d*)?") for mark, other in _OTHER_MARK.items()
}
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+[.,]\d+")
_PAIR = re.compile(r"(0|-?[1-9]\d*),(0|-?[1-9]\d*)")
_SETTLE = "say which mark is decimal with --decimal , or --decimal ."


class CellError(Exception):
    """What is wrong with the cell in `row`, in words that follow the cell."""

    def __init__(self, row: int, fault: str) -> None:
        self.row, self.fault = row, fault


class _Unclear(ValueError):
    """A cell that holds digits, and still cannot be read."""


def text_of(cell: Any) -> str:
    if isinstance(cell, bytes):
        return cell.decode(errors="backslashreplace")
    return "" if cell is None or (isinstance(cell, float) and np.isnan(cell)) else str(cell)


def is_number(cell: Any) -> bool:
    """Or a flag, or a vector of them."""
    if not isinstance(cell, str | bytes):
        return np.asarray(cell).dtype.kind in "fiub" and bool(text_of(cell))
    text = _WRAPPERS.sub("", text_of(cell).lower().translate(_SIGNS)).strip()
    return _WORDS.get(text, "nan") != "nan" or bool(re.fullmatch(r"[\[(\s+-]*([.,]?\d|true|false)([\d\s.,;e+\[\]()-]|true|false|nan|inf)*", text))


class Numbers:
    """Reads the cells of one import. Unless the decimal mark is given, the first cell to show one fixes it."""

    def __init__(self, decimal: str | None) -> None:
        self.decimal, self._is_certain = decimal, decimal is not None
        self._is_told = self._is_certain  # so the other mark groups thousands
        self._doubt = ""

    def _scalar(self, text: str, delimiter: str | None, single: bool, place: Callable[[], str]) -> str:
        """One number with its marks as Python has them."""
        mark = max(".,", key=text.rfind)
        if mark not in text:
            return text
        if _OTHER_MARK[mark] in text and _GROUPED[mark].fullmatch(text) and self.decimal in (None, mark):
            self.decimal, self._is_certain, self._is_told = mark, True, True  # 1,234.5 has only one reading
        if self.decimal and self._is_told and _GROUPED[self.decimal].fullmatch(text):
            return text.replace(_OTHER_MARK[self.decimal], "").replace(",", ".")
        may_pair = delimiter == "," and not single and _PAIR.fullmatch(text)
        if may_pair and self.decimal == "." and not _GROUPED["."].fullmatch(text):
            return text.replace(",", " ")
        float(text.replace(_OTHER_MARK[mark], "").replace(",", "."))  # so that words are refused as words
        if _OTHER_MARK[mark] in text or mark != (self.decimal or mark):
            raise _Unclear(
                "so dots and commas are mixed in the numbers; "
                "if one of them groups thousands, name the other with --decimal"
            )
        self.decimal = mark
        may_group = _GROUPED[_OTHER_MARK[mark]].fullmatch(text) and (mark == "," or delimiter == ";")
        self._is_certain = self._is_certain or not (may_group or may_pair)
        if not self._is_certain and not self._doubt:
            other = "group thousands" if may_group else "separate two whole numbers"
            self._doubt = f"{place()} has '{text}', whose mark could be decimal or {other}; {_SETTLE}"
        return text.replace(",", ".")

    def _vector(self, text: str) -> list[str]:
        """The entries of a vector as Python, NumPy or torch prints it."""
        if "..." in text:
            raise _Unclear("a vector that NumPy cut short with '...', so its values are lost")
        if _SPACED.fullmatch(text):
            raise _Unclear("which could be one number or several; save it without the space")
        entries = (_WRAPPERS.sub("", text) if "(" in text or "_" in text else text).translate(_BRACKETS).split()
        in_parentheses = text[0] == "(" and len(entries) == 1
        if in_parentheses and "," not in text and text.count("(") == 1:
            raise _Unclear("which a spreadsheet may mean as negative; save it with a minus")
        # In [0,5 1,25] the commas are decimal. In [0.5,1.25], [1, 2] and [1,2,3] they separate.
        if "," in text and "." not in text and all(entry.count(",") < 2 for entry in entries):
            is_inside = re.search(r"\d,\d", text) is not None
            if is_inside and (len(entries) > 1 or (self.decimal == "," and not in_parentheses)):
                return [entry.replace(",", ".") for entry in entries]
        return [_WORDS.get(word, word) for word in " ".join(entries).replace(",", " ").split()] or ["nan"]

    def _text(self, cells: Array, kind: str, delimiter: str | None, place: Callable[[int], str]) -> Array:
        with suppress(ValueError):  # nearly always the cells are plain numbers
            values: Array = self._plain(cells, delimiter)
            return values
        words, read = _FLAG_WORDS if kind == "flag" else _WORDS, {}
        for row, cell in enumerate(cells.tolist()):
            if cell in read:
                continue
            text = cell.strip().lower()
            text = text if text.isascii() and "'" not in text else _FIXED_SPACE.sub("", text.translate(_SIGNS))
            try:
                if text in words:
                    entries = [words[text]]
                elif re.search(r"[\[(\s;]", text) or (text.count(",") > 1 and not _GROUPED["."].fullmatch(text)) or re.fullmatch(r"[^,]*\.[^,]*,[^,]*\.[^,]*", text):
                    entries = self._vector(text)
                else:
                    entries = self._scalar(text, delimiter, kind != "vector", lambda row=row: place(row)).split()
                read[cell] = list(map(float, entries))
            except ValueError as error:
                raise CellError(row, str(error) if isinstance(error, _Unclear) else "") from None
        return _stacked([read[cell] for cell in cells.tolist()], flat=True)

    def _plain(self, cells: Array, delimiter: str | None) -> Array:
        """NumPy's own reading, once nothing is left to learn about the marks. Raises ValueError otherwise."""
        if self.decimal == "." and self._is_certain:
            return cells.astype(float)
        text = "\0".join(cells.tolist())
        if "." in text:
            raise ValueError
        if self.decimal == "," and self._is_certain:
            return np.array(text.replace(",", ".").split("\0"), float)
        return cells.astype(float)

    def read(self, cells: Array, kind: str, delimiter: str | None, place: Callable[[int], str]) -> Array:
        """A row of numbers for each cell, and NaN for a blank one. `kind` is vector, number or flag."""
        if cells.ndim > 1:
            flat = self.read(cells.ravel(), kind, delimiter, lambda at: place(at // cells[0].size))
            return flat.reshape(*cells.shape, *flat.shape[1:])
        if delimiter is not None:
            return self._text(cells, kind, delimiter, place)
        values = cells.tolist()
        if any(isinstance(value, str | bytes) for value in values):
            return self._text(np.array([text_of(value) for value in values], object), kind, ",", place)
        with suppress(ValueError):
            if (array := np.array(values)).dtype.kind in "fiub":
                return array
        return _stacked([_numbers_in(value, row) for row, value in enumerate(values)], flat=False)

    def check_unambiguous(self) -> None:
        if self._doubt and not self._is_certain:
            raise PeerPLError(self._doubt)


def _numbers_in(value: Any, row: int) -> Array:
    try:
        return np.array(None if str(type(value).__name__) == "NAType" else value, float)
    except (ValueError, TypeError):
        raise CellError(row, "") from None


def _stacked(rows: list[Any], flat: bool) -> Array:
    """Rows of one shape. A row with nothing but NaN takes that of the others."""
    shapes = [(len(row),) for row in rows] if flat else [row.shape for row in rows]
    if len(set(shapes)) > 1:
        filled = [at for at, row in enumerate(rows) if not np.isnan(row).all()]
        shape = shapes[filled[0] if filled else 0]
        if odd := next((at for at in filled if shapes[at] != shape), None):
            raise CellError(odd, f"which is {np.size(rows[odd])} numbers where the rows before it have {np.prod(shape, dtype=int)}")
        rows = [row if own == shape else np.full(shape, np.nan) for row, own in zip(rows, shapes, strict=True)]
    values = np.array(rows, float)
    return values[:, 0] if flat and values.shape[1] == 1 else values
