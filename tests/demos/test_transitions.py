import numpy as np

from builders import imported, store_of
from peerpl.demos.reader import DemosReader
from peerpl.demos.transitions import sample_transitions


def test_a_long_file_is_drawn_from_evenly(tmp_path):
    """Observation i is i, and its action i % 2. No episode has a final observation."""
    rows = np.arange(2000.0)
    flags = {"terminated": rows % 200 == 99, "truncated": rows % 200 == 199}
    imported({"observations": rows[:, None] + 0.5, "actions": rows % 2, "rewards": rows, **flags}, tmp_path)
    with DemosReader(tmp_path / "imported.h5") as demos:
        some, every = (sample_transitions(store_of(demos), np.arange(2000), most) for most in (400, 9999))
    assert np.histogram(some.rewards, 4, (0, 2000))[0].min() > 75
    assert len(some.rewards) <= 400
    np.testing.assert_array_equal(some.labels, some.rewards % 2)
    np.testing.assert_array_equal((some.next_observations - some.observations)[:, 0], some.rewards % 100 < 99)
    np.testing.assert_array_equal(every.rewards, rows)
    np.testing.assert_array_equal(every.truncated, flags["truncated"])
    np.testing.assert_array_equal(every.rewards[every.terminated], rows[flags["terminated"]])
