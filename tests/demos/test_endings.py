import numpy as np
import pytest

from peerpl.demos.endings import propose_endings

NEAR_TIES = [14, 20, 22, 31, 33, 39, 40, 47, 49, 50, 50, 51, 52, 52, 53, 53]


@pytest.mark.parametrize(
    ("lengths", "endings", "last_rewards_only", "expected"),
    [
        (NEAR_TIES, 0, False, (None, "terminated")),
        ([*NEAR_TIES, *[53] * 8], 0, False, (53, "terminated")),
        ([120, 300, 500, 500], 0, False, (500, "terminated")),
        ([100, 200, 200, 300, 400, 400], 0, False, (None, "terminated")),
        ([20] * 3, 0, False, (20, "terminated")),
        ([20] * 3, 0, True, (None, "terminated")),
        ([20] * 3, [1, 2, 2], True, (20, "truncated")),
        ([20] * 3, 1, False, (None, "truncated")),
        ([1] * 64_000, 0, False, (None, "terminated")),
        ([9, 30, 12], [1, 1, 0], False, (None, "truncated")),
        ([9, 30, 12], [0, 2, 0], False, (None, "terminated")),
        ([5000], 0, False, (None, "truncated")),
    ],
)
def test_what_is_proposed(lengths, endings, last_rewards_only, expected):
    endings = np.broadcast_to(endings, len(lengths))
    assert propose_endings(np.array(lengths), endings, last_rewards_only) == expected


@pytest.mark.parametrize("episodes", [5, 30, 1000])
def test_chance_ties_seldom_pass_for_a_limit(episodes):
    rng, none = np.random.default_rng(0), np.zeros(episodes, int)
    logs = [*rng.geometric(0.1, (200, episodes)), *rng.integers(10, 40, (200, episodes))]
    assert np.mean([propose_endings(one, none, False).step_limit is not None for one in logs]) <= 0.02
