import tracemalloc

import numpy as np
import pytest
import torch

from builders import store_of, write_demos
from peerpl import PeerPLError
from peerpl.demos.episode import Episode
from peerpl.demos.reader import DemosReader
from peerpl.demos.sampler import Draws, Sampler
from peerpl.envs.spaces import BoxSpace, DiscreteSpace
from peerpl.envs.spec import AtariSettings, EnvSpec

LENGTHS = [1, 2, 3, 150, 5, 400, 39]
ALL = np.arange(sum(LENGTHS))
PLENTY = 2**30


@pytest.fixture(scope="module", params=["frames", "vectors"])
def reader(request, tmp_path_factory):
    """Each step's label is its number, so a batch says which observations it should hold."""
    atari = AtariSettings(game="pong") if request.param == "frames" else None
    space = BoxSpace(shape=(4, 84, 84), dtype="uint8") if atari else BoxSpace(shape=(1764,), dtype="float32")
    env = EnvSpec(id="Any-v0", atari=atari, observation_space=space, action_space=DiscreteSpace(n=600))
    rng = np.random.default_rng(0)
    episodes = [
        Episode(
            stored=rng.integers(1, 255, (len(labels) + 1, *env.stored_shape)).astype(space.dtype),
            actions=labels,
        )
        for labels in np.split(np.arange(600), np.cumsum(LENGTHS)[:-1])
    ]
    with DemosReader(write_demos(tmp_path_factory.mktemp("batches") / "d.h5", env, episodes)) as reader:
        yield reader


def batches(store, members, size, first, last):
    return Sampler(store, {"labels": store.actions}, torch.device("cpu")).batches(members, size, first, last)


@pytest.mark.parametrize("budget", [PLENTY, 2**20])
def test_an_epoch_holds_every_step_once_with_its_own_observation(reader, budget):
    seen = np.concatenate([episode.observations[:-1] for episode in reader])
    epoch = list(batches(store_of(reader, budget), [Draws(ALL, 0), Draws(ALL, 1)], 8, 0, 75))
    orders = torch.cat([batch["labels"] for batch in epoch], dim=1).tolist()
    assert orders[0] != orders[1]
    assert sorted(orders[0]) == sorted(orders[1]) == list(range(600))
    for batch in epoch:
        assert batch["observations"].numpy().dtype == seen.dtype
        assert np.array_equal(batch["observations"], seen[batch["labels"]])


def test_the_sequence_does_not_depend_on_the_budget_or_on_where_it_starts(reader):
    whole = list(batches(store_of(reader), [Draws(ALL[3:], 3)], 7, 0, 200))
    rest = batches(store_of(reader, 2**20), [Draws(ALL[3:], 3)], 7, 91, 200)
    assert [one["labels"].tolist() for one in rest] == [one["labels"].tolist() for one in whole[91:]]


def test_the_next_observation_stays_within_its_episode(reader):
    after = np.concatenate([episode.observations[1:] for episode in reader])
    batch = Sampler(store_of(reader, 2**20), {}, torch.device("cpu"), with_next=True).batch(ALL[:12])
    assert np.array_equal(batch["next_observations"], after[:12])


def test_data_larger_than_the_budget_is_never_all_in_memory(reader):
    store, budget = store_of(reader, 2**19), 2**19
    list(batches(store, [Draws(ALL, 0)], 2, 0, 1))  # imports are not data
    tracemalloc.start()
    count = sum(1 for _ in batches(store, [Draws(ALL, 0)], 2, 0, 300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < 3 * budget < 600 * reader.env.stored_bytes / 2


def test_data_smaller_than_a_batch_is_repeated():
    assert np.bincount(Draws(ALL[:3], 0).between(0, 12)).tolist() == [4, 4, 4]


def test_steps_are_drawn_in_proportion_to_their_weights():
    drawn = Draws(ALL[:4], 0, np.array([1, 0, 2.5, 6.5])).between(0, 9000)
    assert np.bincount(drawn) / 9000 == pytest.approx([0.1, 0, 0.25, 0.65], abs=0.01)


def test_a_budget_below_one_batch_is_refused(reader):
    with pytest.raises(PeerPLError, match="memory_budget"):
        next(batches(store_of(reader, 2**16), [Draws(ALL, 0)], 128, 0, 1))
