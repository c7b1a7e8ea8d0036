"""A decision tree's leaves as rules, with one condition for each field."""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from peerpl.envs.fields import column_names
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.models.tables import Table


class Branch(NamedTuple):
    """One side of a test of the tree's input `feature`, and whether each row is on that side."""

    feature: int
    is_above: bool
    threshold: float
    passes: Array


def category_word(env: EnvSpec, at: int, code: float) -> str:
    words = env.fields[at].values if env.fields else ()
    return "missing" if code < 0 else words[int(code)] if code < len(words) else f"{code:g}"


def _actions_below(tree: Any, node: int, actions: Mapping[int, str]) -> set[str]:
    if node in actions:
        return {actions[node]}
    left, right = tree.children_left[node], tree.children_right[node]
    return _actions_below(tree, left, actions) | _actions_below(tree, right, actions)


def paths(
    tree: Any, rows: Array, actions: Mapping[int, str], node: int = 0, path: tuple[Branch, ...] = ()
) -> Iterator[tuple[str, tuple[Branch, ...]]]:
    """Each action with the way to it. `actions` has each leaf's, and a test that changes none is left out."""
    if len(below := _actions_below(tree, node, actions)) == 1:
        yield below.pop(), path
        return
    feature, threshold = tree.feature[node], tree.threshold[node]
    values = rows[:, feature].astype(np.float32).astype(float)  # as the tree reads them
    above = np.where(np.isnan(values), not tree.missing_go_to_left[node], values > threshold)
    for is_above, child in ((False, tree.children_left[node]), (True, tree.children_right[node])):
        branch = Branch(feature, is_above, threshold, above == is_above)
        yield from paths(tree, rows, actions, child, (*path, branch))


def _among(env: EnvSpec, at: int, column: Array, passes: Array) -> str:
    codes = np.nan_to_num(column, nan=-1)
    inside, outside = np.unique(codes[passes]), np.unique(codes[~passes])
    named = min(inside, outside, key=len)
    return f"is {'not ' * (named is outside)}{' or '.join(category_word(env, at, one) for one in named)}"


def _within(numbers: Array, passes: Array, branches: Sequence[Branch]) -> str:
    """Of a field's numbers, some of which pass and some of which do not."""
    if np.ptp(inside := numbers[passes]) == 0 and len(inside) > 1:
        return f"is {inside[0]:.7g}"
    low = max((one.threshold for one in branches if one.is_above), default=-math.inf)
    high = min((one.threshold for one in branches if not one.is_above), default=math.inf)
    if is_whole := bool((numbers % 1 == 0).all()):
        first, last = f"{np.floor(low) + 1:.0f}", f"{np.floor(high):.0f}"
    else:
        digits = 4 + max(0, int(np.log10(np.abs(numbers).max() / np.ptp(numbers))))  # 1000.1 is not 1000.4
        first, last = f"{low:.{digits}g}", f"{high:.{digits}g}"
    if math.isinf(low):
        return f"<= {last}"
    return f"{'>=' if is_whole else '>'} {first}" if math.isinf(high) else f"is {first} to {last}"


def condition(env: EnvSpec, at: int, states: Table, branches: Sequence[Branch]) -> str:
    """All that a path asks of one field."""
    name, column = column_names(env)[at], states.values[:, at]
    passes, is_known = np.all([one.passes for one in branches], axis=0), ~np.isnan(column)
    if states.is_category[at]:
        return f"{name} {_among(env, at, column, passes)}"
    if passes[is_known].all() or not passes[is_known].any():
        return f"{name} is {'not ' * bool(passes[is_known].all())}missing"
    gaps = " (or missing)" if passes[~is_known].any() else ""
    return f"{name} {_within(column[is_known], passes[is_known], branches)}{gaps}"
