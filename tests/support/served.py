"""Holding `peerpl_serve` to the checkpoint."""

import numpy as np

import peerpl
import peerpl_serve


def assert_served_alike(checkpoint, model, steps, **options):
    """Over these observations of an episode, in each mode and from one seed."""
    for deterministic in (None, True, False):
        found = []
        for policy in (peerpl.load_policy(checkpoint, seed=1), peerpl_serve.load(model, seed=1, threads=1)):
            state, actions = None, []
            for seen in steps:
                action, state = policy.predict(seen, state, not actions, deterministic, **options)
                actions.append(action)
            found.append(np.array(actions))
        np.testing.assert_allclose(found[1], found[0], atol=1e-4, strict=True)
