import pytest

import peerpl
from builders import QUIET, matching, write_policy


def test_sqil_learns_alone_and_is_labelled_in_a_comparison(tmp_path, done):
    demos = matching(tmp_path / "d", lambda: None)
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


@pytest.mark.slow
def test_sqil_runs_on_pong(tmp_path):
    config = peerpl.RecordConfig(episodes=1, max_steps=10)
    demos = peerpl.record(write_policy(tmp_path / "e", "Pong"), tmp_path / "d", config, runtime=QUIET)
    policy = peerpl.train_bc(
        demos, tmp_path / "p", peerpl.BCConfig(method="sqil", steps=2, batch_size=4), runtime=QUIET
    )
    assert [point["step"] for point in peerpl.inspect(policy)["curve"]] == [1, 2]
