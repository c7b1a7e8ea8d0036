import pytest
import torch

import peerpl
from builders import QUIET, actor_weights, scripted_demos, stopping_at, write_policy
from peerpl.online import sqil


@pytest.fixture(scope="module")
def demos(tmp_path_factory):
    return scripted_demos(tmp_path_factory.mktemp("sqil") / "d", "Match-v0", lambda seen: seen - 6, 10)


def test_sqil_learns_alone_and_is_labelled_in_a_comparison(demos, tmp_path, done):
    config = peerpl.BCConfig(method="sqil", steps=200, lr=0.02, hidden=())
    policy = peerpl.train_bc(demos, tmp_path / "p", config, runtime=QUIET)
    assert peerpl.evaluate(policy, runtime=QUIET).greedy.mean == 20
    assert peerpl.train_bc(demos, tmp_path / "q", config, runtime=QUIET).read_bytes() == policy.read_bytes()
    metrics = peerpl.compare(
        demos,
        tmp_path / "out",
        peerpl.CompareConfig(
            methods=["sqil"], steps=5, sqil_steps=20, seeds=1, selection_seeds=1, episodes=2
        ),
        runtime=QUIET,
    )
    assert metrics["finalists"]["sqil"]["name"] == "SQIL (uses the simulator)"


def test_sqil_ends_on_its_best_checkpoint_even_across_an_interruption(demos, tmp_path, monkeypatch, cli):
    scores, played = iter([1, 9, 3, 2]), []

    def returns_of(simulators, actors, seeds, config, mode):
        assert config.for_selection
        played.append({name: one.clone() for name, one in actors[0].network.actor.state_dict().items()})
        return [[next(scores)]]

    monkeypatch.setattr(sqil, "returns_of", returns_of)
    monkeypatch.setattr(sqil, "_LEAST_CHECKPOINT_STEPS", 5)
    line = "train-bc --method sqil --steps 20 --import toy_envs --save-every 0 --out", tmp_path / "p", demos
    with stopping_at(12):
        assert cli(*line).status == 130
    assert "resuming with 12 of 20" in cli(*line).err
    facts = peerpl.inspect(tmp_path / "p")
    assert (facts["training"]["steps"], [point["step"] for point in facts["curve"]]) == (10, [*range(1, 21)])
    torch.testing.assert_close(actor_weights(tmp_path / "p"), played[1], rtol=0, atol=0)


@pytest.mark.slow
def test_sqil_runs_on_pong(tmp_path):
    config = peerpl.RecordConfig(episodes=1, max_steps=10)
    demos = peerpl.record(write_policy(tmp_path / "e", "Pong"), tmp_path / "d", config, runtime=QUIET)
    policy = peerpl.train_bc(
        demos, tmp_path / "p", peerpl.BCConfig(method="sqil", steps=2, batch_size=4), runtime=QUIET
    )
    assert [point["step"] for point in peerpl.inspect(policy)["curve"]] == [1, 2]
