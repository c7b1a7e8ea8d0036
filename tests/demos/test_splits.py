import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from peerpl.demos.splits import split_episodes


def split(lengths, share=0.1, digests=None, seed=0, **options):
    episodes = np.arange(len(lengths))
    digests = episodes if digests is None else np.array(digests)
    return split_episodes(episodes, np.array(lengths), digests, share, np.random.default_rng(seed), **options)


@pytest.mark.parametrize(
    ("count", "share", "held"),
    [(100, 0.1, 10), (8, 0.1, 1), (3, 0.1, 0), (1, 0.5, 0), (2, 0.9, 1), (9, 0, 0)],
)
def test_equal_episodes_are_held_out_by_their_number(count, share, held):
    assert len(split([50] * count, share).held_out) == held


@pytest.mark.parametrize("seed", range(4))
def test_a_long_episode_is_trained_on(seed):
    assert split([5000, 20], seed=seed).held_out.tolist() == [1]


def test_where_some_are_needed_it_is_the_shortest():
    assert split([60, 50, 70], needed=True).held_out.tolist() == [1]
    assert not split([60, 60], digests=[7, 7], needed=True).held_out.size


def test_a_bandits_recurring_episodes_are_all_trained_on():
    assert not split([1] * 200, digests=np.arange(200) % 50).held_out.size


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.lists(st.integers(1, 30), min_size=1, max_size=60), st.floats(0, 0.95), st.integers(0, 9))
def test_the_share_is_bounded_and_copies_stay_together(kinds, share, seed):
    kinds = np.array(kinds)
    train, held_out, _ = split(kinds**2, share, kinds, seed)
    assert sorted([*train, *held_out]) == list(range(len(kinds)))
    assert train.size
    assert (kinds[held_out] ** 2).sum() <= 2 * share * (kinds**2).sum()
    assert not set(kinds[train]) & set(kinds[held_out])
