"""History, chunks and the flow head, from training to play."""

import re

import gymnasium
import numpy as np
import pytest

import peerpl
from builders import QUIET, REPO, edited_checkpoint, scripted_demos, stopping_at, store_of
from peerpl import BCConfig, ImportConfig, PeerPLError
from peerpl.demos.reader import DemosReader
from peerpl.demos.store import open_store
from peerpl.evaluation.shadowing import differences_from_log
from peerpl.evidence.conduct import conduct_of
from peerpl.evidence.held_out import _measured
from peerpl.offline.predicting import actions_at
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from served import assert_served_alike

SMALL = {"hidden": (16,), "steps": 20, "batch_size": 16, "precision": "fp32", "history": 2, "chunk": 8}


def file_of(path, episodes):
    episodes = [{"observations": np.float32(seen), "actions": np.float32(done)} for seen, done in episodes]
    peerpl.import_demos(episodes, path, ImportConfig(), runtime=QUIET)
    return path


def train(demos, out, runtime=QUIET, **settings):
    return peerpl.train_bc(demos, out, BCConfig(**{"xi": 0, **settings}), runtime=runtime)


def played(policy, observations, **options):
    state, actions = None, []
    for step, seen in enumerate(observations):
        action, state = policy.predict(seen, state, step == 0, **options)
        actions.append(action)
    return np.array(actions)


@pytest.fixture(scope="module")
def swings(tmp_path_factory):
    path = tmp_path_factory.mktemp("swings") / "d.h5"
    return scripted_demos(path, "Pendulum-v1", lambda seen: np.float32([2 * seen[1]]), 3)


@pytest.fixture(scope="module")
def flow(swings):
    return train(swings, swings.with_name("flow"), head="flow", **SMALL)


@pytest.mark.parametrize("joints", [1, 30])
def test_a_flow_head_keeps_to_one_of_two_ways_in_their_proportion(tmp_path, joints):
    """With many joints, a chunk has more numbers than the network is wide."""
    rng = np.random.default_rng(0)
    ways = [(rng.normal(size=(8, 1)), np.full((8, joints), 0.5 if n % 4 else -0.5)) for n in range(80)]
    settings = {"hidden": (32, 32), "steps": 400, "lr": 0.01, "batch_size": 64, "precision": "fp32"}
    path = train(file_of(tmp_path / "d", ways), tmp_path / "p", head="flow", chunk=4, replan=4, **settings)
    policy = peerpl.load_policy(path, seed=0)
    chunks = played(policy, np.zeros((4, 500, 1)))[..., 0]
    assert policy.mode == "sampled"
    assert np.mean(np.abs(np.abs(chunks) - 0.5) < 0.15) > 0.9
    assert np.mean(np.ptp(np.sign(chunks), axis=0) == 0) > 0.97
    assert np.mean(chunks > 0) == pytest.approx(0.75, abs=0.1)


def test_history_shows_a_speed_and_a_chunk_holds_the_steps_in_order(tmp_path):
    steps = np.arange(30)[:, None]
    lines = [(start + speed * steps, speed * (steps + 1)) for start, speed in [(0.5, 0.1), (3.5, -0.1)]]
    lines = [(seen, np.hstack([seen + done[0], np.full_like(seen, done[0, 0])])) for seen, done in lines]
    demos = file_of(tmp_path / "d", lines)
    path = train(demos, tmp_path / "p", history=2, chunk=6, steps=300, batch_size=32, validation=0)
    for seen, done in lines:
        np.testing.assert_allclose(played(peerpl.load_policy(path), seen)[3:24], done[3:24], atol=0.04)
    with DemosReader(demos) as reader:
        found = actions_at(Actor.of(load_checkpoint(path)), store_of(reader), np.array([10, 40]))
    np.testing.assert_allclose(found, [lines[0][1][10], lines[1][1][10]], atol=0.04)


@pytest.mark.parametrize(("kept", "chunk"), [(0.0, 1), (0.8, 3), (0.999, 33)])
def test_the_preset_takes_its_chunk_and_its_anchors_from_the_data(tmp_path, kept, chunk):
    """Actions whose correlation after n steps is kept ** n. A chunk is at most a sixth of an episode."""
    noise = np.random.default_rng(0).normal(size=(200, 20, 3))
    for step in range(1, 200):
        noise[step] = kept * noise[step - 1] + np.sqrt(1 - kept**2) * noise[step]
    episodes = [(one[:, :2], one[:, 1:] * 3) for one in noise.swapaxes(0, 1)]
    config = BCConfig(preset="human", steps=1, hidden=(4,))
    found = peerpl.inspect(
        peerpl.train_bc(file_of(tmp_path / "d", episodes), tmp_path / "p", config, runtime=QUIET)
    )
    own = found["architecture"]
    assert (own["head"], own["history"], own["chunk"], own["replan"]) == ("flow", 2, chunk, chunk // 4 or 1)
    assert own["chunk_scale"]["columns"][0] == 1
    assert own["chunk_scale"]["slopes"] == pytest.approx([1, 0], abs=0.02)


def test_only_a_coordinate_that_wraps_is_taken_for_an_angle(tmp_path):
    steps = np.arange(1000)
    degrees, switch = steps * 3.1 % 360, steps // 50 % 2
    seen = np.column_stack([switch, degrees, np.sin(steps / 9), np.random.default_rng(0).random(1000)])
    path = train(file_of(tmp_path / "d", [(seen, seen[:, 2:])]), tmp_path / "p", history=2, steps=1)
    assert load_checkpoint(path).header.architecture.periods == {
        1: pytest.approx(360 / degrees.std(), rel=0.01)
    }


@pytest.mark.parametrize("head", ["flow", "point", "bins"])
def test_predict_acts_as_recorded_episodes_do(swings, tmp_path, head):
    path = train(swings, tmp_path / "p", head=head, **SMALL)
    config = peerpl.RecordConfig(episodes=3, num_envs=2, max_steps=7, greedy=True)
    with peerpl.open_demos(peerpl.record(path, tmp_path / "d", config, runtime=QUIET)) as episodes:
        for one in episodes:
            found = played(peerpl.load_policy(path), one.observations[:-1], deterministic=True)
            np.testing.assert_allclose(found, one.actions, atol=1e-5)


def test_a_flow_head_is_shown_as_it_is_served(flow, swings, tmp_path):
    greedy = edited_checkpoint(flow, tmp_path / "p", lambda header, _: header.update(mode="greedy"))
    found = {}
    with open_store(swings, QUIET) as store:
        for mode, path in (("sampled", flow), ("greedy", greedy)):
            actor = Actor.of(load_checkpoint(path))
            conduct, differences = conduct_of(actor, store), differences_from_log(actor, store.file, QUIET)
            assert conduct.mode == differences.asked_mode == mode
            found[mode] = conduct.rules, _measured(actor, store, np.arange(9))[0].sum()
    assert found["sampled"][0] != found["greedy"][0]
    assert found["sampled"][1] > found["greedy"][1]


def test_each_lane_of_a_batch_has_its_own_episode(flow):
    policy, seen = peerpl.load_policy(flow), np.random.default_rng(0).normal(size=(6, 2, 3))
    state, actions = None, []
    for step in range(6):
        action, state = policy.predict(seen[step], state, [step == 0, step in (0, 3)], deterministic=True)
        actions.append(action)
    alone = [played(policy, one, deterministic=True) for one in (seen[:, 0], seen[:3, 1], seen[3:, 1])]
    np.testing.assert_allclose(np.swapaxes(actions, 0, 1).reshape(-1, 1), np.concatenate(alone), atol=1e-5)
    for arguments, fault in [
        ((seen[0],), "give episode_start=True"),
        ((seen[0], None, False), "give episode_start=True"),
        ((seen[0, 0], state), "not one that this policy returned for 1"),
        ((seen[0], state, [True] * 3), "3 entries for 2"),
    ]:
        with pytest.raises(PeerPLError, match=fault):
            policy.predict(*arguments)


def test_a_resumed_flow_head_has_the_same_bytes(swings, flow, tmp_path):
    with stopping_at(7), pytest.raises(KeyboardInterrupt):
        train(swings, tmp_path / "p", QUIET.replace(save_every=0), head="flow", **SMALL)
    assert train(swings, tmp_path / "p", head="flow", **SMALL).read_bytes() == flow.read_bytes()


def test_the_manuals_onnx_loop_plays_as_predict_does_and_sb3_refuses(flow, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("peerpl.policies.flow._EULER_STEPS", 2)  # each is traced
    greedy = edited_checkpoint(flow, tmp_path / "p", lambda header, _: header.update(mode="greedy"))
    peerpl.export(greedy, "policy.onnx", to="onnx")
    names = {"env": gymnasium.make("Pendulum-v1", max_episode_steps=9)}
    exec(re.findall(r"```python\n(.*?)```", (REPO / "docs/serving.md").read_text(), re.DOTALL)[0], names)
    policy, seen, state = peerpl.load_policy(greedy), names["env"].reset(seed=0)[0], None
    for step in range(9):
        action, state = policy.predict(seen, state, step == 0)
        seen = names["env"].step(action)[0]
    np.testing.assert_allclose(names["observation"], seen, atol=1e-5)
    assert_served_alike(greedy, "policy.onnx", np.random.default_rng(0).normal(size=(7, 2, 3)))
    with pytest.raises(PeerPLError, match="no history and no chunks; export this policy to ONNX"):
        peerpl.export(flow, tmp_path / "p.zip", to="sb3")


@pytest.mark.parametrize(
    ("flags", "fault"),
    [
        ("--head flow", "for continuous actions"),
        ("--chunk 2 --replan 3", "needs a chunk of at least"),
        ("--method sqil --history 2", "takes no history"),
    ],
)
def test_settings_that_cannot_work_are_refused(cli, demos, tmp_path, flags, fault):
    outcome = cli(f"train-bc {flags} --out", tmp_path / "p", demos)
    assert outcome.status
    assert fault in outcome.err
