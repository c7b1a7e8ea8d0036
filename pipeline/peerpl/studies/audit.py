"""`inspect --audit`: how weak a demonstration file is."""

from pathlib import Path
from typing import Any

import numpy as np

from peerpl.config.audit import AuditConfig
from peerpl.config.runtime import Runtime
from peerpl.demos.corpus import Corpus
from peerpl.demos.reader import DemosReader
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.errors import PeerPLError
from peerpl.learners.cross_validation import Predictions, cross_validate
from peerpl.objectives.noise_estimate import NoiseEstimate, estimate_noise, overruled
from peerpl.reports.audit_document import audit_document
from peerpl.reports.document import as_html
from peerpl.reports.inspection import describe_demos
from peerpl.runtime.files import StrPath, write_bytes
from peerpl.runtime.outputs import claim

LEAST_STEPS = 50
_MOST_IN_A_MATRIX = 64
_FEW_STEPS = 2000
_SKEW, _OVERRULED = 0.2, 0.05

ASSUMPTIONS = [
    "Each observation has one intended action, and noise does not depend on the observation.",
    "The audit cannot tell a stochastic expert from a noisy one: "
    "every departure from one action counts as noise.",
    "So does whatever the observations hide or the clones fail to learn, which makes the rates too high.",
    "A mistake that is made consistently is predictable, and goes unseen. Only returns can show it.",
]


def _spread(values: Array) -> dict[str, float]:
    names = ("min", "lower_quartile", "median", "upper_quartile", "max")
    quantiles = dict(zip(names, np.quantile(values, np.linspace(0, 1, 5)).tolist(), strict=True))
    return {"mean": float(np.mean(values)), "std": float(np.std(values)), **quantiles}


def _dimension(estimate: NoiseEstimate, probabilities: Array, counts: Array, values: Array) -> dict[str, Any]:
    shares = counts / counts.sum()
    rows = [None if np.isnan(row[0]) else row for row in estimate.confusion]
    small = len(rows) <= _MOST_IN_A_MATRIX
    return {
        "actions": values.tolist(),
        "shares": shares.tolist(),
        "noise_rate": estimate.rate,
        "rates": [None if row is None else float(1 - row[index]) for index, row in enumerate(rows)],
        "anchors": estimate.anchors.astype(int).tolist(),
        "confusion": [None if row is None else row.tolist() for row in rows] if small else None,
        "overruled_at_xi_1": overruled(probabilities, shares, 1.0),
    }


def _suspects(corpus: Corpus, predictions: Predictions, intended: Array, count: int) -> dict[str, Any]:
    """Steps go by how unlikely their label is, and episodes by how far their disagreement is past chance."""
    steps, labels, probabilities = predictions
    starts = np.concatenate([[0], np.cumsum(corpus.reader.lengths)])
    episodes = np.searchsorted(starts, steps, side="right") - 1
    likelihood = np.take_along_axis(probabilities, labels[..., None], axis=2)[..., 0]
    typical = np.exp(np.log(np.maximum(likelihood, 1e-30)).mean(axis=1))
    differs = (labels != intended).mean(axis=1)
    worst = np.flatnonzero(differs)[np.argsort(typical[differs > 0], kind="stable")[:count]]
    seen, wrong = np.bincount(episodes), np.bincount(episodes, differs)
    excess = (wrong - seen * differs.mean()) / np.sqrt(np.maximum(seen, 1))
    return {
        "suspect_episodes": [
            {
                "episode": int(episode),
                "steps": int(corpus.reader.lengths[episode]),
                "disagreement": float(wrong[episode] / seen[episode]),
                "return": corpus.returns and corpus.returns[episode],
            }
            for episode in np.argsort(-excess, kind="stable")[:count]
            if excess[episode] > 0
        ],
        "suspect_steps": [
            {
                "episode": int(episodes[row]),
                "step": int(steps[row] - starts[episodes[row]]),
                "action": corpus.coding.actions(labels[row])[0].tolist(),
                "likely_action": corpus.coding.actions(intended[row])[0].tolist(),
                "probability": float(typical[row]),
            }
            for row in worst
        ],
        "disagreement": float(differs.mean()),
    }


def _warnings(corpus: Corpus, dimensions: list[dict[str, Any]]) -> list[str]:
    warnings = []
    skewed = [
        (one["overruled_at_xi_1"], max(one["shares"]), number)
        for number, one in enumerate(dimensions)
        if (lead := max(one["shares"]) - 1 / len(one["shares"])) > _SKEW
        or (lead > _SKEW / 4 and one["overruled_at_xi_1"] > _OVERRULED)
    ]
    if skewed:
        changed, top, number = max(skewed)
        where = f" in dimension {number}" if len(dimensions) > 1 else ""
        warnings.append(
            f"The actions are skewed{where}: one makes up {top:.0%} of the labels, and xi = 1 would overrule "
            f"the most likely action at {changed:.0%} of the steps. That corrects biased noise, but harms "
            "where the skew is real, so a large xi is risky: select it with 'peerpl compare'."
        )
    if corpus.summary.steps < _FEW_STEPS:
        warnings.append(
            f"With only {corpus.summary.steps:,} steps the clones learn little, so the rates are rough."
        )
    if isinstance(corpus.env.action_space, BoxSpace):
        warnings.append(
            "The actions are continuous, and a label in the next bin counts as noise like any other."
        )
    return warnings


def _findings(corpus: Corpus, config: AuditConfig, runtime: Runtime) -> dict[str, Any]:
    (predictions, _), coding = cross_validate(corpus, config, runtime), corpus.coding
    counts = coding.by_dimension(corpus.table.frequencies(np.arange(corpus.summary.steps, dtype=np.int32)))
    dimensions, intended = [], []
    for index, size in enumerate(coding.sizes):
        probabilities = predictions.probabilities[:, index, :size]
        estimate = estimate_noise(probabilities, predictions.labels[:, index])
        values = coding.first.flat[index] + np.arange(size) * coding.spacing.flat[index]
        dimensions.append(_dimension(estimate, probabilities, counts[index], values))
        intended.append(estimate.intended)
    rates = [one["noise_rate"] for one in dimensions if one["noise_rate"] is not None]
    return {
        "returns": None if corpus.returns is None else _spread(np.array(corpus.returns)),
        "lengths": _spread(corpus.reader.lengths),
        "predicted_steps": len(predictions.steps),
        "accuracy": float((predictions.probabilities.argmax(axis=2) == predictions.labels).mean()),
        "noise_rate": float(np.mean(rates)) if rates else None,
        "confusion": None if coding.label_shape else dimensions[0]["confusion"],
        "dimensions": dimensions,
        **_suspects(corpus, predictions, np.stack(intended, axis=1), config.suspects),
        "warnings": _warnings(corpus, dimensions),
        "assumptions": ASSUMPTIONS,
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
