import tracemalloc

import numpy as np
import pytest
from peerpl.demos.batches import spread

from builders import step_table, write_demos
from peerpl import PeerPLError
from peerpl.demos.episode import Episode
from peerpl.demos.reader import DemosReader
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


@pytest.mark.parametrize("budget", [PLENTY, 2**20])
def test_an_epoch_holds_every_step_once_with_its_own_observation(reader, budget):
    seen = np.concatenate([episode.observations[:-1] for episode in reader])
    batches = list(step_table(reader, budget).batches(ALL, 8, seed=0, first=0, last=75))
    assert sorted(np.concatenate([batch.labels for batch in batches])) == list(range(600))
    for observations, labels in batches:
        assert observations.dtype == seen.dtype
        assert np.array_equal(observations, seen[labels])


def test_the_sequence_does_not_depend_on_the_budget_or_on_where_it_starts(reader):
    whole = list(step_table(reader, PLENTY).batches(ALL[3:], 7, seed=3, first=0, last=200))
    rest = list(step_table(reader, 2**20).batches(ALL[3:], 7, seed=3, first=91, last=200))
    assert [b.labels.tolist() for b in rest] == [b.labels.tolist() for b in whole[91:]]


def test_data_larger_than_the_budget_is_never_all_in_memory(reader):
    table, budget = step_table(reader, 2**19), 2**19
    list(table.batches(ALL, 2, seed=0, first=0, last=1))  # imports are not data
    tracemalloc.start()
    count = sum(1 for _ in table.batches(ALL, 2, seed=0, first=0, last=300))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 300
    assert peak < 2 * budget < 600 * reader.env.stored_bytes / 4


def test_data_smaller_than_a_batch_is_repeated(reader):
    (batch,) = step_table(reader, PLENTY).batches(ALL[:3], 12, seed=0, first=0, last=1)
    assert np.bincount(batch.labels).tolist() == [4, 4, 4]


def test_frequencies_and_samples_come_from_the_given_episodes_alone(reader):
    table = step_table(reader, PLENTY)
    assert table.frequencies(table.steps_of([1, 2]))[:7].tolist() == [0, 0.2, 0.2, 0.2, 0.2, 0.2, 0]
    assert table.read(spread(table.steps_of([2]), most=10)).labels.tolist() == [3, 4, 5]


def test_a_budget_below_one_batch_is_refused(reader):
    with pytest.raises(PeerPLError, match="memory_budget"):
        step_table(reader, 2**16).batches(ALL, 128, seed=0, first=0, last=1)
