"""`--measure` without a simulator: an expression over a log's columns, estimated as the reward is."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pyarrow

from peerpl.demos.schema import Schema
from peerpl.demos.store import Store
from peerpl.envs.fields import action_names, choice_words, column_names
from peerpl.envs.spaces import Array, choices_of
from peerpl.errors import PeerPLError
from peerpl.evidence.verdict import Estimate, Measured
from peerpl.importers.columns.expressions import Expression, as_operand
from peerpl.importers.columns.text import Text
from peerpl.importers.infer.names import listing
from peerpl.models.tables import actions_of, states_at
from peerpl.runtime.records import given

_PIECE = 4096  # steps, whose observations are read at a time
_KEEP = "A file has another column of its log only if 'import --keep-columns' named it"


def _operand(values: Array, words: Sequence[str] = ()) -> Any:
    """With `words`, the values are positions among them, and any other is a blank."""
    if not words:
        return as_operand(values)
    is_listed = np.isin(values, np.arange(len(words)))
    return pyarrow.array(words).take(
        pyarrow.array(np.where(is_listed, values, 0).astype(int), mask=~is_listed)
    )


def _columns(store: Store) -> dict[str, Callable[[], Any]]:
    """How to read each, by its name in the log."""
    env, kept, schema = store.env, store.reader.kept, Schema.stored(store.reader.schema, store.env)

    def of_kept(at: int) -> Any:
        return _operand(given(store.reader.column("kept"))[:, at], kept[at].values)

    def of_action(at: int) -> Any:
        values, words = actions_of(store, store.executed).values[:, at], choice_words(env, at)
        return _operand(choices_of(env.action_space)[at].searchsorted(values) if words else values, words)

    def observed(at: int) -> Any:
        """In a shifted log, the row of an action and its reward holds the observation after it."""
        pieces = np.array_split(np.arange(len(store.actions)), -(-len(store.actions) // _PIECE))
        values = [states_at(store, one, after=bool(schema.shift)).values[:, at].copy() for one in pieces]
        return _operand(np.concatenate(values), env.fields[at].values if env.fields else ())

    columns: dict[str, Callable[[], Any]] = {}
    for read, names in (
        (of_kept, [field.name for field in kept]),
        (of_action, action_names(env)),
        (observed, column_names(env)),
    ):
        columns |= {name: partial(read, at) for at, name in enumerate(names) if name and name not in columns}
    if store.returns is not None:
        is_column = schema.rewards not in (None, "none") and str(schema.rewards).isidentifier()
        columns.setdefault(str(schema.rewards) if is_column else "reward", partial(_operand, store.rewards))
    return columns


def _values(text: str, columns: Mapping[str, Callable[[], Any]]) -> Array:
    if not text.strip():
        raise PeerPLError(f"--measure has an empty entry. The names are: {listing(list(columns))}")
    quoted = '"' + text.replace('"', '""') + '"'
    try:
        expression = Expression(quoted if text in columns else text, "measure", list(columns))
    except PeerPLError as error:
        raise PeerPLError(f"{error}. {_KEEP}" if "The names are" in str(error) else str(error)) from None
    values = expression({name: columns[name]() for name in expression.columns})
    if isinstance(values, Text):
        raise PeerPLError(
            f"--measure '{text:.80}' gives words. To count one, write as in \"region = 'north'\""
        )
    if lacking := np.sum(~(np.abs(values) <= np.finfo(np.float32).max)):
        raise PeerPLError(
            f"--measure '{text:.80}' is blank or infinite at {lacking:,} of the log's {len(values):,} steps. "
            "Say what counts there, as in coalesce(cost, 0) or coalesce(cost / nullif(units, 0), 0)"
        )
    return values


def measures_of(store: Store, texts: Sequence[str]) -> dict[str, Array]:
    """Each one's value at every step."""
    columns = _columns(store) if texts else {}
    return {text: _values(text, columns) for text in texts}


def with_measures(
    store: Store, measures: Mapping[str, Array], over_log: Estimate, against: Estimate | None
) -> tuple[Estimate, Estimate | None]:
    """With the levels that their changes lead to. Where a gain is unknown, so is each change."""
    ends_early = store.is_terminal.any() and np.ptp(store.lengths)
    steps = None if ends_early else float(store.lengths.mean())

    def change(found: Estimate, text: str) -> Measured:
        return Measured(checks=found.checks) if found.gain is None else found.measures[text]

    ours, theirs = {}, {}
    for text, values in measures.items():
        log, own = float(values.sum() / len(store.lengths)), change(over_log, text)
        policy = None if own.change is None else log + own.change
        ours[text] = own.model_copy(update=(levels := {"log": log, "policy": policy, "steps": steps}))
        if against:
            own = change(against, text)
            baseline = None if policy is None or own.change is None else policy - own.change
            theirs[text] = own.model_copy(update={**levels, "baseline": baseline})
    return (
        over_log.model_copy(update={"measures": ours}),
        against and against.model_copy(update={"measures": theirs}),
    )
