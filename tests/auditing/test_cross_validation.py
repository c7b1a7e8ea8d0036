import pytest

import peerpl
from builders import QUIET
from crews import spoiled
from peerpl.auditing.cross_validation import xi_without_rollouts
from peerpl.demos.store import open_store


@pytest.mark.parametrize(
    "settings", [{"history": 2}, {"chunk": 4}, {"preset": "human"}, {"weights": ["advantage", "peer"]}]
)
def test_the_labels_are_judged_by_plain_clones_whatever_the_policy_is_to_be(tmp_path, settings):
    with open_store(spoiled(tmp_path / "d"), QUIET) as store:
        xi, plain = (
            xi_without_rollouts(store, peerpl.BCConfig(steps=5, **one), QUIET) for one in (settings, {})
        )
    assert xi == plain
