"""Label weights in files that mark takeovers."""

from dataclasses import replace

import numpy as np
import pytest

import peerpl
from builders import QUIET, store_of, write_demos
from peerpl import BCConfig, PeerPLError
from peerpl.demos.episode import Episode
from peerpl.demos.splits import split_file
from peerpl.demos.store import read_store
from peerpl.demos.takeovers import takeovers_in
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.offline.learning import learn
from peerpl.offline.members import members_for, with_takeovers
from peerpl.offline.takeovers import corrections_in, takeover_weights, usual_use
from peerpl.policies.checkpoint import save_checkpoint

TABLE = EnvSpec(id=None, observation_space=DiscreteSpace(n=2), action_space=DiscreteSpace(n=2))


def episode(*runs, **others):
    """Runs of steps, by turns the policy's and the supervisor's. They take actions 0 and 1 in one state."""
    marks = np.repeat(np.arange(len(runs)) % 2 == 1, runs)
    plain = Episode(stored=np.zeros(len(marks), int), actions=marks.astype(int), interventions=marks)
    return replace(plain, **others)


@pytest.fixture
def stored(tmp_path):
    readers = []

    def store(*episodes):
        readers.append(peerpl.open_demos(write_demos(tmp_path / f"{len(readers)}.h5", TABLE, episodes)))
        return store_of(readers[-1])

    yield store
    for reader in readers:
        reader.close()


def test_a_takeover_ends_with_its_episode(stored):
    found = takeovers_in(stored(episode(2, 1, 1, 2), episode(0, 3, 1)))
    assert [one.tolist() for one in found] == [[2, 4, 6], [3, 6, 9], [0, 0, 1]]


def test_corrections_get_half_of_the_weight_and_what_led_to_them_none(stored):
    store = stored(episode(30, interventions=None), episode(20, 4, 10), episode(0, 1))
    expected = np.repeat([1, 0.02, 0, 40.1 / 5, 1, 40.1 / 5], [30, 5, 15, 4, 10, 1])
    np.testing.assert_allclose(takeover_weights(store, "favour"), expected, rtol=1e-6)
    assert (takeover_weights(store, "leave-out") == ~store.interventions).all()
    assert (takeover_weights(store, "ignore") == 1).all()


def test_the_fifteen_steps_before_a_correction_are_its_cause(stored):
    is_correction, is_cause = corrections_in(stored(episode(20, 2, 3), episode(1, 1)))
    assert np.flatnonzero(is_correction).tolist() == [20, 21, 26]
    assert np.flatnonzero(is_cause).tolist() == [*range(5, 20), 25]


def test_agreement_is_with_the_corrections_and_not_with_what_led_to_them(stored, tmp_path, done):
    """The policy takes the action that is not its state, and the supervisor the one that is."""
    rng, played = np.random.default_rng(0), []
    for _ in range(30):
        own, states = episode(15, 6), np.r_[rng.integers(2, size=15), [0, 1] * 3]
        played.append(replace(own, stored=states, actions=np.where(own.interventions, states, 1 - states)))
    demos = stored(*played).reader.path
    config = peerpl.CompareConfig(steps=30, lr=0.05, hidden=(), methods=[], seeds=1, selection_seeds=1)
    for use, agreement in ((None, 0.5), ("ignore", pytest.approx(15 / 21 - 0.5, abs=0.02))):
        found = peerpl.compare(demos, tmp_path / "out", config.replace(takeovers=use), runtime=QUIET)
        assert (found["selection"], found["selected"]["mean"]) == ("agreement", agreement)


def test_no_chunk_reaches_what_is_left_out(stored):
    store = stored(episode(20, 4, 10), episode(0, 1))
    assert np.flatnonzero(takeover_weights(store, "leave-out", 3) == 0).tolist() == [*range(18, 24), 34]
    assert np.flatnonzero(takeover_weights(store, "favour", 3) == 0).tolist() == list(range(3, 20))


@pytest.mark.parametrize(
    ("good", "bad", "weight"),
    [
        ({"success": True}, {"success": False}, 0),
        ({"rewards": np.array([0.0, 0, 1])}, {"rewards": np.zeros(3)}, 0),
        ({"rewards": np.array([1.0, 2, 3])}, {"rewards": np.zeros(3)}, 0.02),
    ],
)
def test_the_policy_is_not_copied_where_it_failed_but_a_demonstrator_is(stored, good, bad, weight):
    store = stored(episode(3, **good), episode(3, **bad), episode(3, interventions=None, **bad))
    np.testing.assert_allclose(takeover_weights(store, "favour"), np.repeat([1, weight, 1], 3))


@pytest.mark.parametrize(
    ("after", "ending", "use"),
    [
        (-1, "truncated", "leave-out"),
        (0, "truncated", "leave-out"),
        (1, "truncated", "favour"),
        (-1, "terminated", "favour"),
    ],
)
def test_a_process_s_overrides_must_show_that_they_help(stored, after, ending, use):
    noise = np.random.default_rng(0).normal(0, 0.1, (8, 15))
    paid = np.repeat([0, 0, after], 5) + noise - noise.mean(axis=0)
    store = stored(*(episode(5, 5, 5, rewards=rewards, ending=ending) for rewards in paid))
    assert usual_use(store, np.arange(120)) == use
    assert ending == "terminated" or usual_use(store, np.arange(30)) == "leave-out"  # two show too little


def test_without_rewards_only_a_series_leaves_them_out(stored):
    with peerpl.open_demos(stored(episode(*[40, 5] * 10)).reader.path) as reader:
        series = read_store(reader, QUIET)
        assert (usual_use(series, np.arange(450)), len(takeovers_in(series).starts)) == ("leave-out", 10)
    assert usual_use(stored(*[episode(40, 5)] * 10), np.arange(450)) == "favour"


def test_members_of_one_population_differ_in_their_use_of_takeovers(stored, tmp_path):
    store = stored(*[episode(16, 4)] * 5)
    uses, chances = (None, "leave-out", "ignore"), []
    configs = [BCConfig(xi=0, steps=150, lr=0.03, takeovers=use).for_data(TABLE, 100) for use in uses]
    assert configs[0].population(TABLE) == configs[1].population(TABLE)
    runs = learn(store, members_for(store, configs, split_file(store, 0, 0), QUIET), QUIET, None)
    for (checkpoint,) in runs:
        save_checkpoint(tmp_path / "p.safetensors", *checkpoint)
        chances.append(peerpl.load_policy(tmp_path / "p.safetensors").probabilities(0)[1])
    np.testing.assert_allclose(chances, [1, 0, 0.2], atol=0.03)
    assert [run[0].header.training.config["takeovers"] for run in runs] == ["favour", *uses[1:]]


def test_they_multiply_a_weigher_s_weights(stored):
    store = stored(*(episode(2, 1, 1, rewards=np.array([0.0, 0, 0, paid])) for paid in (0, 1)))
    configs = [BCConfig(xi=0, top=0.5, takeovers="leave-out").for_data(TABLE, 8)]
    (member,) = members_for(store, configs, split_file(store, 0, 0), QUIET)
    assert with_takeovers(store, member).draws.steps.tolist() == [4, 5, 7]


def test_corrections_alone_are_cloned_and_cannot_be_left_out(stored, tmp_path):
    demos, out = stored(episode(0, 400)).reader.path, tmp_path / "p.safetensors"
    with pytest.raises(PeerPLError, match="with takeovers=leave-out, no step is left"):
        peerpl.train_bc(demos, out, BCConfig(xi=0, takeovers="leave-out"), runtime=QUIET)
    peerpl.train_bc(demos, out, BCConfig(xi=0, steps=20), runtime=QUIET)
    assert peerpl.load_policy(out).predict(0, deterministic=True)[0] == 1
