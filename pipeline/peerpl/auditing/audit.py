"""`inspect --audit`: how weak a demonstration file is."""

from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from peerpl.auditing.cross_validation import Labels, cross_validate, neighbour_labels
from peerpl.auditing.ranking import rankings
from peerpl.auditing.suspects import suspect_episodes, suspect_steps
from peerpl.auditing.takeovers import takeover_findings
from peerpl.auditing.thumbnails import thumbnails
from peerpl.config.audit import AuditConfig
from peerpl.config.bc import BCConfig
from peerpl.demos.reader import DemosReader
from peerpl.demos.store import Store, read_store
from peerpl.envs.fields import choice_words
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.errors import PeerPLError
from peerpl.objectives.evidence import doubt_about
from peerpl.objectives.label_floors import LEAST_INFLATION
from peerpl.objectives.noise_estimate import NoiseEstimate, estimate_noise, overruled
from peerpl.offline.demonstrators import ranking_of
from peerpl.reports.audit_document import audit_document
from peerpl.reports.audit_findings import Audited, AuditFindings, Dimension, Spread
from peerpl.reports.document import Document, as_html
from peerpl.reports.inspection import describe_demos
from peerpl.runtime.files import StrPath, write_bytes
from peerpl.runtime.outputs import claim
from peerpl.runtime.results import Result
from peerpl.runtime.settings import Runtime

LEAST_STEPS = 50
_MOST_IN_A_MATRIX = 64
_MOST_COLUMNS = 5
_DOMINANT = 0.2  # above an even share

ASSUMPTIONS = [
    "Each observation has one intended action, and noise does not depend on the observation.",
    "The audit cannot tell a stochastic expert from a noisy one: "
    "every departure from one action counts as noise.",
    "So does whatever the demonstrator knew and the observations do not hold.",
    "A mistake that is made consistently is predictable, and goes unseen. Only returns can show it.",
]
_BINNED = "Continuous actions are cut into bins, and a label in the next bin counts as noise like any other."


def _spread(values: Array) -> Spread:
    names = ("min", "lower_quartile", "median", "upper_quartile", "max")
    quantiles = dict(zip(names, np.quantile(values, np.linspace(0, 1, 5)).tolist(), strict=True))
    return Spread(mean=float(np.mean(values)), std=float(np.std(values)), **quantiles)


def _skew(estimate: NoiseEstimate, shares: Array) -> str | None:
    """Why the most frequent label dominates, if it does."""
    if estimate.priors is None:
        return None
    top = shares.argmax()
    if shares[top] - estimate.priors[top] >= LEAST_INFLATION:
        return "biased noise"
    return "real" if shares[top] - 1 / len(shares) > _DOMINANT else None


def _dimension(estimate: NoiseEstimate, probabilities: Array, shares: Array) -> dict[str, Any]:
    known = dict(zip(estimate.known.tolist(), estimate.confusion, strict=True))
    rows = [known.get(action) for action in range(len(shares))]
    shown = estimate.rate is not None and len(rows) <= _MOST_IN_A_MATRIX
    return {
        "shares": shares.tolist(),
        "intended_shares": None if estimate.priors is None else estimate.priors.tolist(),
        "skew": _skew(estimate, shares),
        "noise_rate": estimate.rate,
        "rates": [None if row is None else float(1 - row[index]) for index, row in enumerate(rows)],
        "anchors": np.bincount(estimate.intended[estimate.anchored], minlength=len(rows)).tolist(),
        "confusion": [None if row is None else row.tolist() for row in rows] if shown else None,
        "overruled_at_xi_1": overruled(probabilities, shares, 1.0),
    }


def _warnings(store: Store) -> list[str]:
    if not (fences := store.scale and store.scale.fences):
        return []
    names, columns = store.env.names.observations, np.flatnonzero(np.isfinite(fences.radius))
    listed = [f"'{names[column]}'" if names else f"column {column}" for column in columns[:_MOST_COLUMNS]]
    more = f" and {len(columns) - len(listed):,} more" if len(columns) > len(listed) else ""
    return [f"The observations have wild values in {', '.join(listed)}{more}. They are not taken for noise."]


def _findings(store: Store, config: AuditConfig, runtime: Runtime) -> AuditFindings:
    is_binned = isinstance(store.env.action_space, BoxSpace)
    file = Labels(store, BCConfig(bins=config.bins if is_binned else None, seed=config.seed))
    predictions, halved = cross_validate(file, config, runtime)
    neighbours, coding, names = neighbour_labels(store, predictions), file.coding, store.env.names
    shares = coding.by_dimension(coding.counts(coding.labels(store.actions)) / len(store.actions))
    dimensions, columns = [], []
    for index, size in enumerate(coding.sizes):
        probabilities, labels = predictions.probabilities[:, index, :size], predictions.labels[:, index]
        estimate = estimate_noise(probabilities, labels)
        halved_rate = estimate_noise(halved.probabilities[:, index, :size], labels).rate
        doubt = doubt_about(estimate, halved_rate, probabilities, labels, neighbours[:, index])
        dimensions.append(
            Dimension(
                name=names.actions[index] if names.actions else None,
                actions=coding.values[index].tolist(),
                action_names=choice_words(store.env, index) or None,
                doubt=doubt,
                **_dimension(estimate.withheld() if doubt else estimate, probabilities, shares[index]),
            )
        )
        columns.append(estimate.intended)
    rates = [one.noise_rate for one in dimensions if one.noise_rate is not None]
    intended = np.stack(columns, axis=1)
    differs = (predictions.labels != intended).mean(axis=1)
    return AuditFindings(
        **dict(rankings(store, ranking_of(store, np.arange(store.reader.steps, dtype=np.int32), runtime))),
        returns=None if store.returns is None else _spread(np.array(store.returns)),
        lengths=_spread(store.lengths),
        predicted_steps=len(predictions.steps),
        accuracy=float((predictions.probabilities.argmax(axis=2) == predictions.labels).mean()),
        noise_rate=float(np.mean(rates)) if len(rates) == len(dimensions) else None,
        confusion=None if coding.label_shape else dimensions[0].confusion,
        dimensions=dimensions,
        suspect_episodes=suspect_episodes(store, predictions.steps, differs, config.suspects),
        suspect_steps=suspect_steps(file, predictions, intended, config.suspects),
        disagreement=float(differs.mean()),
        takeovers=takeover_findings(store),
        warnings=_warnings(store),
        assumptions=[
            *ASSUMPTIONS,
            *([store.blocks.note] if store.blocks else []),
            *([_BINNED] if is_binned else []),
        ],
        config=config,
    )


if TYPE_CHECKING:

    class AuditResult(Result, Audited): ...  # type: ignore[misc]

else:
    AuditResult = Result


def write_audit(
    demos: StrPath, config: AuditConfig, out: StrPath | None, runtime: Runtime
) -> tuple[AuditResult, Document]:
    """`audit`, which also gives the findings in words."""
    with DemosReader(demos) as reader, claim([(out, "audit page")], [demos], force=runtime.force):
        if reader.steps < LEAST_STEPS:
            raise PeerPLError(f"{demos} has {reader.steps} steps, and an audit needs at least {LEAST_STEPS}")
        store = read_store(reader, runtime)
        found = _findings(store, config.for_data(store.env, reader.steps), runtime)
        document = audit_document(found, store.env.name, partial(thumbnails, store))
        if out is not None:
            write_bytes(Path(out), as_html(document))
        return AuditResult.of(Audited(**describe_demos(store), audit=found)), document


def audit(
    demos: StrPath,
    config: AuditConfig | None = None,
    *,
    out: StrPath | None = None,
    runtime: Runtime | None = None,
) -> AuditResult:
    """What `inspect` gives, with the findings under `audit`. `out` is an HTML page to write them to."""
    return write_audit(demos, config or AuditConfig(), out, runtime or Runtime())[0]
