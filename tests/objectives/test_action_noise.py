import numpy as np
import pytest

from peerpl.objectives.action_noise import ActionNoise


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"noise": 0.2}, [[0.8, 0.1, 0.1], [0.1, 0.8, 0.1], [0.1, 0.1, 0.8]]),
        ({"noise_rates": [0.1, 0.3, 0]}, [[0.7, 0.3, 0], [0.1, 0.9, 0], [0.1, 0.3, 0.6]]),
        ({"noise_rates": {"1": 0.55}}, [[0.45, 0.55], [0, 1]]),
        ({"noise_matrix": [[0.9, 0.1], [0.3, 0.7]]}, [[0.9, 0.1], [0.3, 0.7]]),
    ],
)
def test_confusion_matrices(settings, expected):
    np.testing.assert_allclose(ActionNoise(**settings).confusion(len(expected)), expected)


def test_no_noise_has_no_matrix():
    assert ActionNoise().confusion(3) is None
    assert ActionNoise(noise=0).confusion(3) is None
