"""What a policy does at the log's steps, in forms that an operator can check: curves, and a few rules."""

import numpy as np
from sklearn.tree import DecisionTreeRegressor

from peerpl.demos.store import Store
from peerpl.envs.fields import action_names, column_names, value_text
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.evaluation.shadowing import draws_for, shown_mode
from peerpl.evidence.acting import Policy, chosen_at
from peerpl.evidence.conduct_records import Conduct, Curve, Line, Rule
from peerpl.evidence.overlap import NEAR, agree
from peerpl.evidence.rules import category_word, condition, paths
from peerpl.models.tables import Encoding, Table, actions_of, commonest, states_at

_MOST_STEPS, _MOST_COLUMNS = 20_000, 200
_RULES, _FIELDS, _BINS, _LINES, _FEWEST = 6, 3, 12, 4, 3
_MATTERS = 0.02  # of what the rules explain


def _typical(actions: Table) -> list[float]:
    columns = zip(actions.values.T, actions.is_category, strict=True)
    return [commonest(own)[0] if is_choice else own.mean() for own, is_choice in columns]


def _said(env: EnvSpec, typical: list[float]) -> str:
    words = [value_text(env, at, value) for at, value in enumerate(typical[:_LINES])]
    if len(typical) == 1:
        return words[0]
    return ", ".join(map("{} = {}".format, action_names(env), words)) + ", ..." * (len(typical) > _LINES)


def _curve(env: EnvSpec, at: int, states: Table, ours: Table, theirs: Array) -> Curve:
    """Bins are equally wide, so that the ends of the range show, where a policy most often goes wrong."""
    column, is_category = states.values[:, at], states.is_category[at]
    if is_category:
        codes = commonest(column)[:_BINS]
        bins = [np.nan_to_num(column, nan=-1) == code for code in codes]
    else:
        edges = np.linspace(np.nanmin(column), np.nanmax(column), _BINS + 1)[1:-1]
        bins = [(edges.searchsorted(column) == own) & ~np.isnan(column) for own in range(_BINS)]
        bins = [own for own in bins if own.sum() >= _FEWEST] or [~np.isnan(column)]
    means = np.array([ours.values[own].mean(axis=0) for own in bins])
    dimension = int((means.std(axis=0) / np.maximum(ours.values.std(axis=0), 1e-9)).argmax())
    both = ours.values[:, dimension], theirs[:, dimension]

    def line(name: str, policy: Array, log: Array, *, is_share: bool) -> Line:
        bands = [] if is_share else [tuple(np.quantile(log[own], [0.05, 0.95]).tolist()) for own in bins]
        first, second = ([float(one[own].mean()) for own in bins] for one in (policy, log))
        return Line(name=name, policy=first, log=second, log_range=bands)

    if ours.is_category[dimension]:
        choices = np.sort(commonest(np.concatenate(both))[:_LINES])
        lines = [
            line(value_text(env, dimension, one), both[0] == one, both[1] == one, is_share=True)
            for one in choices
        ]
    else:
        lines = [line(action_names(env)[dimension], *both, is_share=False)]
    return Curve(
        field=column_names(env)[at],
        action=action_names(env)[dimension],
        at=[category_word(env, at, code) for code in codes]
        if is_category
        else [float(column[own].mean()) for own in bins],
        lines=lines,
    )


def conduct_of(policy: Policy, store: Store) -> Conduct | None:
    """None if it sees images, nothing, or too much for a few rules."""
    if (env := store.env).has_images or env.sees_nothing or env.state_size > _MOST_COLUMNS:
        return None
    steps = np.sort(np.random.default_rng(0).permutation(len(store.actions))[:_MOST_STEPS])
    mode, states = shown_mode(policy), states_at(store, steps)
    ours = actions_of(store, chosen_at(policy, store, steps, draws_for(mode)))
    theirs, filled = actions_of(store, store.executed[steps]).values, np.nan_to_num(states.values, nan=-1)
    inputs: list[tuple[int, float | None]] = []
    for at, column in enumerate(states.values.T):
        codes = commonest(column)[:_BINS].tolist() if states.is_category[at] else [None]
        inputs += [(at, code) for code in codes]
    table = np.column_stack(
        [states.values[:, at] if code is None else filled[:, at] == code for at, code in inputs]
    )
    fitted = DecisionTreeRegressor(max_leaf_nodes=_RULES, min_samples_leaf=_FEWEST, random_state=0)
    reached = fitted.fit(table, Encoding(ours)(ours.values)).apply(table)
    rules, actions, ruled = [], {}, np.zeros_like(ours.values)
    for leaf in np.unique(reached).tolist():
        ruled[reached == leaf] = typical = _typical(Table(ours.values[reached == leaf], ours.is_category))
        actions[leaf] = _said(env, typical)
    for action, path in paths(fitted.tree_, table, actions):
        tested = {at: [one for one in path if inputs[one.feature][0] == at] for at, _ in inputs}
        when = [condition(env, at, states, branches) for at, branches in tested.items() if branches]
        share = np.mean(np.all([one.passes for one in path], axis=0))
        rules.append(Rule(when=when, action=action, share=float(share)))
    matters = np.bincount([at for at, _ in inputs], fitted.feature_importances_)
    fields = [int(at) for at in np.argsort(-matters)[:_FIELDS] if matters[at] >= _MATTERS]
    return Conduct(
        mode=mode,
        curves=[_curve(env, at, states, ours, theirs) for at in fields],
        rules=rules,
        agreement=float(agree(ours, ruled, NEAR * theirs.std(axis=0)).mean()),
    )
