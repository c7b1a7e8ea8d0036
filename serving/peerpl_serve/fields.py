"""An observation's fields, and the numbers that files and networks hold for them."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

TASK_KEY = "task"  # in a dictionary of observations, and in a simulator's info
FLOAT32_MAX = float(np.finfo(np.float32).max)
_NUMBER = re.compile(r"[-+]?(\d{1,200}(\.\d*)?|\.\d+)([eE][-+]?\d{1,2})?")


def code_of(text: str) -> str | None:
    """How the number that this spells is listed, if it spells one."""
    if not _NUMBER.fullmatch(text):
        return None
    number = Decimal(text)
    return str(int(number)) if number == number.to_integral_value() else repr(float(number))


def fault_in_numbers(values: Array) -> str | None:
    """What makes them unusable, if anything. Networks compute in float32, where a larger one is infinite."""
    if values.dtype.kind != "f" or (most := float(np.abs(values).max(initial=0))) <= FLOAT32_MAX:
        return None
    return f"the value {most:g}, too large for float32" if math.isfinite(most) else "NaN or infinite values"


class Field:
    """One coordinate of an observation: a number, a flag or a category.

    A category is held as its position in `values`, and one that is not listed as `len(values)`. A code is
    listed as its text, a whole number with no decimals. A missing value of any type is held as NaN,
    and the log wrote it as a blank or as one of `marks`.
    """

    def __init__(
        self,
        name: str,
        type: str = "number",
        values: Sequence[str] = (),
        missing: bool = False,
        marks: Sequence[str] = (),
    ) -> None:
        self.name, self.type, self.values, self.missing, self.marks = name, type, values, missing, marks

    @property
    def may_be_missing(self) -> bool:
        return self.missing or self.type == "category"

    @cached_property
    def positions(self) -> dict[str, int]:
        """Of each value, also by the number that it spells: a table's reader makes 7 of 007."""
        listed = {value: position for position, value in enumerate(self.values)}
        spelt = Counter(codes := [code_of(value) for value in self.values])
        return {code: at for at, code in enumerate(codes) if code and spelt[code] == 1} | listed

    @cached_property
    def marked_numbers(self) -> list[float]:
        return [float(mark) for mark in self.marks if code_of(mark)]

    @cached_property
    def has_codes(self) -> bool:
        return any(map(code_of, self.values))

    def fault_in(self, stored: Array) -> str | None:
        """What makes a column of its stored values unusable, if anything."""
        present = stored[~np.isnan(stored)] if self.may_be_missing else stored
        if self.values and (odd := present[present != present.round().clip(0, len(self.values))]).size:
            return f"the value {odd[0]:g}, which is no position among {len(self.values):,} values,"
        return fault_in_numbers(present)


def fault_in_fields(state: Array, fields: Sequence[Field]) -> str | None:
    """What makes (n, fields) stored values unusable, if anything."""
    for field, column in zip(fields, state.T, strict=True):
        if fault := field.fault_in(column):
            return f"{fault} in '{field.name}'"
    return None


class StoredRows(np.ndarray):
    """A file's observations, marked so that `predict` does not take their positions for codes."""

    def __array_wrap__(self, array: Any, *_: Any) -> Any:
        """What is computed from them is a plain array or number."""
        return np.asarray(array)[()]
