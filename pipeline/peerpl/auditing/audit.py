"""`inspect --audit`: how weak a demonstration file is."""

from pathlib import Path
from typing import Any

import numpy as np

from peerpl.auditing.cross_validation import cross_validate, neighbour_labels
from peerpl.auditing.suspects import suspects
from peerpl.config.audit import AuditConfig
from peerpl.demos.corpus import Corpus
from peerpl.demos.reader import DemosReader
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.objectives.evidence import doubt_about
from peerpl.objectives.label_floors import LEAST_INFLATION
from peerpl.objectives.noise_estimate import NoiseEstimate, estimate_noise, overruled
from peerpl.reports.audit_document import audit_document
from peerpl.reports.document import as_html
from peerpl.reports.inspection import describe_demos
from peerpl.runtime.files import StrPath, write_bytes
from peerpl.runtime.outputs import claim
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


def _spread(values: Array) -> dict[str, float]:
    names = ("min", "lower_quartile", "median", "upper_quartile", "max")
    quantiles = dict(zip(names, np.quantile(values, np.linspace(0, 1, 5)).tolist(), strict=True))
    return {"mean": float(np.mean(values)), "std": float(np.std(values)), **quantiles}


def _skew(estimate: NoiseEstimate, shares: Array) -> str | None:
    """Why the most frequent label dominates, if it does."""
    if estimate.priors is None:
        return None
    top = shares.argmax()
    if shares[top] - estimate.priors[top] >= LEAST_INFLATION:
        return "biased noise"
    return "real" if shares[top] - 1 / len(shares) > _DOMINANT else None


def _dimension(estimate: NoiseEstimate, probabilities: Array, shares: Array) -> dict[str, Any]:
    rows = [None if np.isnan(row[0]) else row for row in estimate.confusion]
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


def _warnings(corpus: Corpus) -> list[str]:
    if (fences := corpus.table.fences) is None:
        return []
    names, columns = corpus.env.names.observations, np.flatnonzero(np.isfinite(fences.radius))
    listed = [f"'{names[column]}'" if names else f"column {column}" for column in columns[:_MOST_COLUMNS]]
    more = f" and {len(columns) - len(listed):,} more" if len(columns) > len(listed) else ""
    return [f"The observations have wild values in {', '.join(listed)}{more}. They are not taken for noise."]


def _findings(corpus: Corpus, config: AuditConfig, runtime: Runtime) -> dict[str, Any]:
    predictions, halved = cross_validate(corpus, config, runtime)
    neighbours, coding, names = neighbour_labels(corpus, predictions), corpus.coding, corpus.env.names
    shares = coding.by_dimension(corpus.table.frequencies(np.arange(corpus.summary.steps, dtype=np.int32)))
    dimensions, intended = [], []
    for index, size in enumerate(coding.sizes):
        probabilities, labels = predictions.probabilities[:, index, :size], predictions.labels[:, index]
        estimate = estimate_noise(probabilities, labels)
        halved_rate = estimate_noise(halved.probabilities[:, index, :size], labels).rate
        doubt = doubt_about(estimate, halved_rate, probabilities, labels, neighbours[:, index])
        dimensions.append(
            {
                "name": names.actions[index] if names.actions else None,
                "actions": (coding.first.flat[index] + np.arange(size) * coding.spacing.flat[index]).tolist(),
                "action_names": list(names.choices) or None,
                "doubt": doubt,
                **_dimension(estimate.withheld() if doubt else estimate, probabilities, shares[index]),
            }
        )
        intended.append(estimate.intended)
    rates = [one["noise_rate"] for one in dimensions]
    return {
        "returns": None if corpus.returns is None else _spread(np.array(corpus.returns)),
        "lengths": _spread(corpus.reader.lengths),
        "predicted_steps": len(predictions.steps),
        "accuracy": float((predictions.probabilities.argmax(axis=2) == predictions.labels).mean()),
        "noise_rate": None if None in rates else float(np.mean(rates)),
        "confusion": None if coding.label_shape else dimensions[0]["confusion"],
        "dimensions": dimensions,
        **suspects(corpus, predictions, np.stack(intended, axis=1), config.suspects),
        "warnings": _warnings(corpus),
        "assumptions": [*ASSUMPTIONS, *([_BINNED] if corpus.bins else [])],
        "config": config.model_dump(mode="json"),
    }


def audit(
    demos: StrPath,
    config: AuditConfig | None = None,
    *,
    out: StrPath | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """What `inspect` gives, with the findings under `audit`. `out` is an HTML page to write them to."""
    runtime = runtime or Runtime()
    with DemosReader(demos) as reader, claim([(out, "audit page")], [demos], force=runtime.force):
        if (steps := reader.lengths.sum()) < LEAST_STEPS:
            raise PeerPLError(f"{demos} has {steps} steps, and an audit needs at least {LEAST_STEPS}")
        config = (config or AuditConfig()).resolved(images=reader.env.has_images)
        corpus = Corpus(reader, config.bins, runtime)
        facts = {**describe_demos(reader), "audit": _findings(corpus, config, runtime)}
        if out is not None:
            write_bytes(Path(out), as_html(audit_document(facts, corpus.returns, reader.lengths.tolist())))
    return facts
