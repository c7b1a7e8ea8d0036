"""How often a supervisor took over in each round, and where."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice, repeat

import numpy as np
from scipy.special import bdtrc

from peerpl.demos.store import Store
from peerpl.demos.takeovers import Takeovers, takeovers_in
from peerpl.envs.field_types import Field
from peerpl.envs.fields import column_names
from peerpl.envs.spaces import Array, DiscreteSpace
from peerpl.evaluation.differences import band_limits, bands_of
from peerpl.offline.takeovers import usual_use
from peerpl.reports.audit_findings import Place, Round, TakeoverFindings
from peerpl.runtime.records import given

_MOST_ROUNDS, _PARTS = 50, 5
_MOST_STEPS, _MOST_FIELDS, _MOST_PLACES = 10_000, 200, 5
_CHANCE = 0.01  # that takeovers which come at random are said to have a place


def _by_round(store: Store) -> dict[str, Array]:
    """The steps of each source with marks. Without such names, of parts of the file in its order."""
    file = store.file
    marked = np.flatnonzero(file.has("interventions"))
    files = [file.labels("source")[one] or "" for one in marked.tolist()]
    counts = Counter(files)  # a folder of files with one episode each is one round
    sources = np.array([one if store.blocks or counts[one] > 1 else one.rpartition("/")[0] for one in files])
    names = list(dict.fromkeys(sources.tolist()))
    if len(names) <= _MOST_ROUNDS and any(names):
        groups = {name or "the others": marked[sources == name] for name in names}
    elif store.blocks and file.has("interventions").all():
        return {
            f"steps {own[0]:,} to {own[-1]:,}": own for own in np.array_split(np.arange(file.steps), _PARTS)
        }
    else:
        groups = {
            f"episodes {own[0]:,} to {own[-1]:,}": own
            for own in np.array_split(marked, min(_PARTS, len(marked)))
        }
    owners = np.repeat(np.arange(len(file)), file.lengths)
    return {name: np.flatnonzero(np.isin(owners, own)) for name, own in groups.items()}


def _round(store: Store, found: Takeovers, name: str, steps: Array) -> Round:
    is_own, count = (
        np.isin(found.starts, steps),
        len(np.unique(store.file.edges.searchsorted(steps, "right"))),
    )
    reward = store.rewards[steps].sum()
    return Round(
        name=name,
        episodes=count,
        steps=len(steps),
        takeovers=int(is_own.sum()),
        per_1000_steps=1000 * is_own.sum() / len(steps),
        supervised_share=given(store.interventions)[steps].mean(),
        unaided_share=None if store.blocks else 1 - len(np.unique(found.episodes[is_own])) / count,
        mean_return=None if store.blocks or np.isnan(reward) else reward / count,
    )


def _columns(store: Store, steps: Array) -> Iterator[tuple[str, Array, Field | None, bool]]:
    """Each field's name, values and type, and whether its values are without an order."""
    env, edges = store.env, store.file.edges
    if not store.blocks:
        yield "the step in the episode", steps - edges[edges.searchsorted(steps, "right") - 1], None, False
    is_state = isinstance(env.observation_space, DiscreteSpace)
    values = store.observations(steps)[:, None] if is_state else store.states(steps)
    for name, column, field in zip(column_names(env), values.T, env.fields or repeat(None), strict=False):
        yield name, column, field, is_state or bool(field and field.values)


def _places(store: Store, starts: Array) -> list[Place]:
    """The bands of values in which far more takeovers begin than the policy's time there explains."""
    driven = np.flatnonzero(np.repeat(store.is_marked, store.lengths) & ~given(store.interventions))
    if not (starts.size and driven.size):
        return []
    rng = np.random.default_rng(0)
    starts, driven = (rng.permutation(own)[:_MOST_STEPS] for own in (starts, np.append(driven, starts)))
    found, tests = list[tuple[float, Place]](), 0
    for name, column, field, is_state in islice(_columns(store, np.append(starts, driven)), _MOST_FIELDS):
        scored = []
        for band in bands_of(column, is_state=is_state):
            count, share = int(band[: len(starts)].sum()), float(band[len(starts) :].mean())
            chance = bdtrc(count - 1, len(starts), max(share, 1 / len(driven)))
            shares = {"share_of_steps": share, "share_of_takeovers": count / len(starts)}
            scored.append((chance, Place(field=name, **band_limits(field, column[band]), **shares)))
        found += sorted(scored, key=lambda pair: pair[0])[: _MOST_PLACES if is_state else 1]
        tests += len(scored)
    clearest = sorted(found, key=lambda pair: pair[0])[:_MOST_PLACES]
    return [place for chance, place in clearest if chance * tests < _CHANCE]


def takeover_findings(store: Store) -> TakeoverFindings | None:
    if store.interventions is None:
        return None
    found = takeovers_in(store)
    return TakeoverFindings(
        count=len(found.starts),
        steps=int(store.interventions.sum()),
        cloned_with=usual_use(store, np.arange(store.reader.steps)),
        rounds=[_round(store, found, name, steps) for name, steps in _by_round(store).items()],
        places=_places(store, found.starts),
    )
