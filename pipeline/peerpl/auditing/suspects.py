"""The episodes and steps whose labels disagree most with the rest of a file."""

import numpy as np

from peerpl.auditing.cross_validation import Labels, Predictions
from peerpl.demos.store import Store
from peerpl.envs.fields import choice_words, value_text
from peerpl.envs.spaces import Array
from peerpl.reports.audit_findings import SuspectEpisode, SuspectStep


def suspect_episodes(store: Store, steps: Array, differs: Array, count: int) -> list[SuspectEpisode]:
    """By how far their disagreement is past chance. `differs` has each step's share of unlikely labels."""
    episodes = store.episodes_of(steps)
    seen, wrong = np.bincount(episodes), np.bincount(episodes, differs)
    excess = (wrong - seen * differs.mean()) / np.sqrt(np.maximum(seen, 1))
    return [
        SuspectEpisode(
            episode=episode,
            name=store.reader.name_of(episode),
            steps=int(store.lengths[episode]),
            disagreement=float(wrong[episode] / seen[episode]),
            total_reward=store.returns[episode] if store.returns else None,
        )
        for episode in np.argsort(-excess, kind="stable")[:count].tolist()
        if excess[episode] > 0
    ]


def suspect_steps(file: Labels, predictions: Predictions, intended: Array, count: int) -> list[SuspectStep]:
    """By how unlikely their label is."""
    (steps, labels, probabilities), store = predictions, file.store
    likelihood = np.take_along_axis(probabilities, labels[..., None], axis=2)[..., 0]
    typical = np.exp(np.log(np.maximum(likelihood, 1e-30)).mean(axis=1))
    differing = np.flatnonzero((labels != intended).any(axis=1))
    worst, env = differing[np.argsort(typical[differing], kind="stable")[:count]], store.env

    def in_words(own: Array) -> str | None:
        if not any(choice_words(env, dimension) for dimension in range(len(own))):
            return None
        values = file.coding.actions(own).ravel().tolist()
        return ", ".join(value_text(env, *pair) for pair in enumerate(values))

    return [
        SuspectStep(
            episode=episode,
            name=store.reader.name_of(episode),
            step=int(steps[row] - store.starts[episode]),
            action=file.coding.actions(labels[row])[0].tolist(),
            likely_action=file.coding.actions(intended[row])[0].tolist(),
            action_name=in_words(labels[row]),
            likely_action_name=in_words(intended[row]),
            probability=float(typical[row]),
        )
        for row, episode in zip(worst, store.episodes_of(steps[worst]).tolist(), strict=True)
    ]
