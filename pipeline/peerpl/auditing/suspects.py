"""The episodes and steps whose labels disagree most with the rest of a file."""

from typing import Any

import numpy as np

from peerpl.auditing.cross_validation import Predictions
from peerpl.demos.corpus import Corpus
from peerpl.envs.spaces import Array


def suspects(corpus: Corpus, predictions: Predictions, intended: Array, count: int) -> dict[str, Any]:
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
    words = corpus.env.names.choices
    return {
        "suspect_episodes": [
            {
                "episode": int(episode),
                "name": corpus.reader.name_of(int(episode)),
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
                "name": corpus.reader.name_of(int(episodes[row])),
                "step": int(steps[row] - starts[episodes[row]]),
                "action": corpus.coding.actions(labels[row])[0].tolist(),
                "likely_action": corpus.coding.actions(intended[row])[0].tolist(),
                "action_name": words[labels[row, 0]] if words else None,
                "likely_action_name": words[intended[row, 0]] if words else None,
                "probability": float(typical[row]),
            }
            for row in worst
        ],
        "disagreement": float(differs.mean()),
    }
