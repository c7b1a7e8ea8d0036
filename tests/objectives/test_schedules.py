import pytest

from peerpl import PeerPLError
from peerpl.objectives.schedules import XiSchedule


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.4] * 6),
        ({"xi_schedule": "linear"}, [0.4, 0.35, 0.3, 0.2, 0.1, 0]),
        ({"xi_schedule": "linear", "xi_final": 0.1}, [0.4, 0.3625, 0.325, 0.25, 0.175, 0.1]),
        ({"xi_schedule": "linear", "xi_span": (0.25, 0.75)}, [0.4, 0.4, 0.4, 0.2, 0, 0]),
        ({"xi_schedule": "triangular"}, [0, 0.1, 0.2, 0.4, 0.2, 0]),
        ({"xi_schedule": "warm-up"}, [0, 0.2, 0.4, 0.4, 0.4, 0.4]),
        ({"xi_schedule": "window"}, [0, 0, 0.4, 0.4, 0.4, 0]),
        ({"xi_schedule": "window", "xi_span": (0.5, 1)}, [0, 0, 0, 0.4, 0.4, 0.4]),
    ],
)
def test_values(settings, expected):
    schedule = XiSchedule(xi=0.4, **settings)
    assert [schedule.xi_at(done) for done in (0, 0.125, 0.25, 0.5, 0.75, 1)] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"xi_final": 0.1}, "linear"),
        ({"xi_span": (0, 1)}, "other than constant"),
        ({"xi_schedule": "window", "xi_span": (0.5, 0.5)}, "start before it ends"),
        ({"xi": True}, "should be a number"),
    ],
)
def test_refusals(settings, cause):
    with pytest.raises(PeerPLError, match=cause):
        XiSchedule(**settings)
