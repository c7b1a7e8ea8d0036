"""Which separate decisions a policy has learnt from, where equal ones also come by chance."""

import numpy as np
import pandas as pd
import pytest

import peerpl
from builders import QUIET, imported
from peerpl.demos.copies import copies_of, sequence_hash
from peerpl.demos.store import open_store
from peerpl.evidence.subjects import load_subject


def week(number, kinds, rows=300):
    rng = np.random.default_rng(number)
    seen, actions = rng.integers(kinds, size=rows) + 0.5, rng.integers(2, size=rows)
    return pd.DataFrame({"obs_x": seen, "action": actions, "week": number})


def trained(source, folder, **flags):
    imported(source, folder, episode_length=1, **flags)
    config = peerpl.BCConfig(xi=0, steps=1, validation=0.2, preset="none")
    return peerpl.train_bc(folder / "imported.h5", folder / "p", config, runtime=QUIET)


def left_out(policy, source=None, **flags):
    if source is not None:
        imported(source, policy.parent, episode_length=1, **flags)
    with open_store(policy.parent / "imported.h5", QUIET) as store:
        found = load_subject(policy, store, None, QUIET)
        return np.setdiff1d(np.arange(len(store.lengths)), found.unseen).tolist(), found.notes


@pytest.mark.parametrize("kinds", [2, 100, 2000])
def test_a_new_week_is_kept_whole_and_the_old_one_is_found_within_it(tmp_path, kinds):
    policy = trained(week(1, kinds), tmp_path)
    learnt, _ = left_out(policy)
    assert 200 < len(learnt) < 300
    found, (note,) = left_out(policy, week(2, kinds))
    assert (found, "may count" in note) == ([], True)
    joined = pd.concat([week(2, kinds, 70), week(1, kinds), week(3, kinds)], ignore_index=True)
    assert left_out(policy, joined) == ([70 + row for row in learnt], ())


def test_distinct_decisions_are_known_in_any_order_and_in_part(tmp_path):
    policy = trained(old := week(1, 10**6), tmp_path)
    learnt, _ = left_out(policy)
    found, _ = left_out(policy, pd.concat([old[99::-1], week(2, 10**6)], ignore_index=True))
    assert found == sorted(99 - row for row in learnt if row < 100)


def test_one_common_state_hides_none_of_the_distinct_decisions(tmp_path):
    (old := week(1, 10**6)).loc[:99, "obs_x"] = 0.5
    learnt, _ = left_out(policy := trained(old, tmp_path))
    assert left_out(policy, old[::-1])[0] == sorted(299 - row for row in learnt if row >= 100)


def test_other_rows_of_the_same_log_are_kept_with_a_note(tmp_path):
    pd.concat([week(1, 2), week(2, 2)]).to_csv(log := tmp_path / "log.csv", index=False)
    found, (note,) = left_out(trained(log, tmp_path, where="week = 1"), log, where="week = 2")
    assert (found, "may count" in note) == ([], True)


def test_a_pattern_is_no_copy():
    hashed = sequence_hash(np.array([1, 2, 1, 2]))
    assert copies_of(hashed, 4, np.array([1, 2, 1, 2, 7, 1, 2, 1, 2])).tolist() == [0, 5]
    assert copies_of(hashed, 4, np.array([1, 2] * 4)).tolist() == []
