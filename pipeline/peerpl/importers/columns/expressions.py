"""Expressions over the columns of one row, in DuckDB's SQL. They can reach nothing but those columns."""

import copy
import json
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

import numpy as np
import pyarrow
from pyarrow import compute

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.columns.text import Text
from peerpl.importers.infer.names import flag, pick

_SETTINGS = {
    "enable_external_access": False,
    "autoinstall_known_extensions": False,
    "autoload_known_extensions": False,
    "python_enable_replacements": False,
    "threads": 1,
    "memory_limit": "1GB",
    "temp_directory": "",
}
_ROW_WISE = {"BETWEEN", "CASE", "CAST", "COLUMN_REF", "COMPARISON", "CONJUNCTION", "CONSTANT", "FUNCTION"}
_ROW_WISE |= {"OPERATOR", "TYPE"}
# A list, and not all that DuckDB has: some of its functions read settings, or make values of any size.
FUNCTIONS = """
    abs sign round floor ceil trunc sqrt pow power exp ln log log2 log10 sin cos tan tanh atan atan2 pi
    radians degrees least greatest nullif isnan isfinite lower upper trim length left right substring concat
    contains starts_with ends_with split_part regexp_matches regexp_extract strptime try_strptime make_date
    make_timestamp to_timestamp epoch epoch_ms date_part date_diff date_trunc year month day hour minute
    second dayofweek dayofyear isodow to_days to_hours to_minutes to_seconds
""".split()  # noqa: SIM905
_OPERATORS = ("+", "-", "*", "/", "//", "%", "**", "^", "||", "~~", "!~~", "~~*", "!~~*")


@cache
def _database() -> Any:
    import duckdb

    database = duckdb.connect(config=_SETTINGS)  # type: ignore[arg-type]
    return database.execute("SET GLOBAL TimeZone = 'UTC'; SET lock_configuration = true")


@contextmanager
def _cursor(what: str) -> Iterator[Any]:
    import duckdb

    try:
        with _database().cursor() as cursor:
            yield cursor
    except duckdb.Error as error:
        cause = str(error).partition("\n")[0].partition(" Error: ")[2]
        raise PeerPLError(f"{what} cannot be computed: {cause}") from None


def _computed(query: str, operands: Sequence[Any], what: str) -> Any:
    with _cursor(what) as cursor:
        cursor.register("log", pyarrow.table({f"c{at}": values for at, values in enumerate(operands)}))
        return cursor.sql(f"{query} FROM log").to_arrow_table().column(0).combine_chunks()


def seconds(times: Text) -> Array:
    """Since 1970, of dates and times that start with the year. Any other cell is NaN."""
    digits = r"if(c0 ~ '\d{8,14}', try_strptime(rpad(c0, 14, '0'), '%Y%m%d%H%M%S'), NULL)"
    query = f"SELECT coalesce(epoch(try_cast(c0 AS TIMESTAMPTZ)), epoch({digits}), 'nan')"
    values: Array = _computed(query, [times.cells], "the time").to_numpy()
    return values


def typed_text(text: Text) -> Any:
    """Dates or times if all its cells are such, with the year first, or else words. A blank is null."""
    words = compute.utf8_trim_whitespace(text.cells)
    words = compute.if_else(compute.equal(words, ""), None, words)
    for pattern, kind in (
        (r"^\d{4}-\d\d-\d\d$", "DATE"),
        (r"^\d{4}-\d\d-\d\d[T ]\d", "TIMESTAMPTZ::TIMESTAMP"),
    ):
        if compute.all(compute.match_substring_regex(words, pattern)).as_py():
            return _computed(f"SELECT c0::{kind}", [words], "a time")
    return words if words.null_count < len(words) else pyarrow.nulls(len(words))


def as_operand(values: Array) -> Any:
    """Whole numbers if all are such, and null for NaN."""
    values = values.astype(float)
    filled = values[~(is_blank := np.isnan(values))]
    if not filled.size:
        return pyarrow.nulls(len(values))
    is_whole = np.abs(filled).max() < 2**53 and (filled == np.rint(filled)).all()
    return pyarrow.array(values, mask=is_blank).cast(pyarrow.int64() if is_whole else pyarrow.float64())


class Expression:
    """The user's text is only ever parsed. What runs is its tree, in which the columns have names of ours.

    Attributes:
        columns: the names of those that it reads.
    """

    def __init__(self, text: str, role: str, names: Sequence[str]) -> None:
        self.columns: list[str] = []
        self._ranked: list[Any] = []  # the nodes that are compared by size
        self._role, self._names, self._what = role, names, f"{flag(role)} '{text:.80}'"
        with _cursor(self._what) as cursor:
            query = "SELECT json_serialize_sql(?), json_serialize_sql('SELECT 1::VARCHAR')"
            theirs, ours = map(json.loads, cursor.execute(query, [f"SELECT ({text}\n)"]).fetchone())
            if theirs["error"]:
                raise PeerPLError(
                    f"{self._what} is no column, and no expression: {theirs['error_message']}. "
                    "Write words in 'single' quotes, and unusual names of columns in \"double\" ones"
                )
            found, wanted = (tree["statements"][0]["node"] for tree in (theirs, ours))
            (self._as_text,) = wanted["select_list"]
            wanted["select_list"] = found.get("select_list", [])[:1]
            if theirs["statements"][1:] or found != wanted:
                raise PeerPLError(f"{self._what} is more than one expression")
            self._bind(wanted["select_list"])
            (self._query,) = cursor.execute("SELECT json_deserialize_sql(?)", [json.dumps(ours)]).fetchone()
        if not self.columns:
            pick(text, names, role)  # which says that there is no such column

    def _bind(self, tree: Any) -> None:
        """Check each part, and rename the columns."""
        waiting = [tree]
        while waiting:
            if isinstance(node := waiting.pop(), list):
                waiting += reversed(node)
            elif isinstance(node, dict):
                self._check(node)
                self._adjust(node)
                waiting += reversed(node.values())

    def _adjust(self, node: dict[str, Any]) -> None:
        kind = str(node.get("type"))
        if node.get("class") == "COLUMN_REF":
            try:
                name = pick(".".join(node["column_names"]), self._names, self._role)[0]
            except PeerPLError as error:
                hint = ". If it is a word, put it in 'single' quotes" * bool(self.columns)
                raise PeerPLError(f"{error}{hint}") from None
            self.columns += [] if name in self.columns else [name]
            node["column_names"] = [f"c{self.columns.index(name)}"]
        elif kind == "COMPARE_NOTEQUAL":  # a blank is not 'manual' either
            node["type"] = "COMPARE_DISTINCT_FROM"
        elif kind.startswith(("COMPARE_LESS", "COMPARE_GREATER", "COMPARE_BETWEEN")):
            self._ranked += [node[side] for side in ("left", "right", "input") if side in node]
        elif str(node.get("function_name")).endswith("strptime") and node.get("arguments"):
            first = node["arguments"][0]  # which may look like a number or a time
            first["expression"] = {**copy.deepcopy(self._as_text), "child": first["expression"]}

    def _check(self, node: Mapping[str, Any]) -> None:
        if "class" in node and (node["class"] not in _ROW_WISE or str(node["type"]).startswith("ARRAY")):
            raise PeerPLError(
                f"{self._what} may use only the columns of one row, each as one value. "
                'Put a name such as "obs[0]" in double quotes'
            )
        if node.get("class") == "FUNCTION" and node["function_name"] not in (*FUNCTIONS, *_OPERATORS):
            raise PeerPLError(
                f"{self._what} calls '{node['function_name']}', and the functions are: {', '.join(FUNCTIONS)}"
            )

    def __call__(self, operands: Mapping[str, Any]) -> Text | Array:
        """A value for each row, from an Arrow array for each of `columns`."""
        for node in (node for node in self._ranked if node["class"] == "COLUMN_REF"):
            if pyarrow.types.is_string(operands[name := self.columns[int(node["column_names"][0][1:])]].type):
                raise PeerPLError(
                    f"{self._what} would compare the text of '{name}' letter by letter. If that is a time, "
                    f"say how to read it, as in strptime({name}, '%m/%d/%Y')"
                )
        values = _computed(self._query, [operands[name] for name in self.columns], self._what)
        if pyarrow.types.is_string(values.type) or pyarrow.types.is_temporal(values.type):
            return Text(values.cast(pyarrow.string()).fill_null(""))
        numbers: Array = values.cast(pyarrow.float64(), safe=False).to_numpy(zero_copy_only=False)
        return numbers
