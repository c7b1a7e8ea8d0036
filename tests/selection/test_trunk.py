"""Comparisons on images, whose candidates share one encoder."""

import re

import numpy as np
import pytest
import torch

import peerpl
from builders import QUIET, scripted_demos
from peerpl import BCConfig, CompareConfig, PeerPLError
from peerpl.demos.sampler import Sampler
from peerpl.demos.store import open_store
from peerpl.envs.registry import resolve
from peerpl.offline.features import write_features
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.selection.candidates import candidates_for
from peerpl.selection.forecast import runs_of

TRAINING = {"steps": 60, "batch_size": 32, "lr": 1e-3, "precision": "fp32"}
SMALL = CompareConfig(**TRAINING, xis=(1,), betas=(3,), seeds=2, selection_seeds=1, episodes=4)
ONE_THREAD = QUIET.replace(threads=1)
pytestmark = pytest.mark.usefixtures("done")


@pytest.fixture(scope="module")
def lamps(tmp_path_factory):
    """Six times in ten the demonstrator takes action 0, whichever lamp is lit."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("lamp") / "d.h5"
    return scripted_demos(path, "Lamp-v0", lambda seen: int(seen[0, 0].argmax()) * (rng.random() > 0.6), 60)


def encoder_of(path):
    return torch.cat([one.flatten() for one in load_checkpoint(path).network.encoder.parameters()])


def test_heads_on_one_trunk_undo_biased_noise(lamps, tmp_path, capsys):
    found = peerpl.compare(
        lamps, tmp_path, SMALL.replace(whole_table=True), runtime=ONE_THREAD.replace(quiet=False)
    )
    assert capsys.readouterr().err.startswith("compare: this should take about a minute\n")
    scores = {family: one["greedy"]["mean"] for family, one in found["finalists"].items()}
    assert not found["failed"]
    assert scores["bc"] < 5
    assert scores["peer"] == scores["advantage-bc"] == found["selected"]["mean"] == 10
    assert found["offline_choice"]["name"] in found["candidates"]
    (trunk,) = tmp_path.glob("trials/trunk*/clone.safetensors")
    assert encoder_of(tmp_path / "best.safetensors").equal(encoder_of(trunk))
    assert "all clones share the encoder of one BC clone" in (tmp_path / "report.html").read_text()
    policy, lit = peerpl.load_policy(tmp_path / "best.safetensors"), 255 * np.eye(3, dtype="uint8")
    assert policy.predict(np.tile(lit[:, None, None], (1, 40, 44, 1)))[0].tolist() == [0, 1, 2]


def test_played_episodes_are_not_set_against_logged_ones_of_another_length(lamps, tmp_path):
    """The log is flawless, and was cut off after 4 of the 10 steps."""
    with peerpl.open_demos(lamps) as log:
        seen = [episode.observations[:4] for episode in log][:20]
    short = [
        {"obs": one, "acts": one[:, 0, 0].argmax(1), "rews": np.ones(4), "ending": "truncated"}
        for one in seen
    ]
    peerpl.import_demos(short, tmp_path / "d", peerpl.ImportConfig(env="Lamp-v0"), runtime=QUIET)
    config = SMALL.replace(steps=10, methods=(), seeds=1, episodes=8)
    found = peerpl.compare(tmp_path / "d", tmp_path, config, runtime=ONE_THREAD)
    (check,) = found["against_log"]["checks"]
    assert (found["advice"], check["name"], check["passed"]) == ("trial", "episodes", False)


def test_a_users_clone_is_the_trunk_only_if_it_is_fair(lamps, tmp_path):
    def compare(name, config=SMALL, **settings):
        train = BCConfig(**{**TRAINING, "steps": 2, "method": "bc", **settings})
        trunk = peerpl.train_bc(lamps, tmp_path / name, train, runtime=ONE_THREAD)
        config = config.replace(methods=(), seeds=1)
        return peerpl.compare(lamps, tmp_path / "out", config, trunk=trunk, runtime=ONE_THREAD)

    for name, lr in (("first", 1e-3), ("second", 1e-2)):
        compare(name, lr=lr)
        assert encoder_of(tmp_path / "out/best.safetensors").equal(encoder_of(tmp_path / name))
    for settings, message in [
        ({"method": "peer", "xi": 1}, "by train-bc --method bc"),
        ({"hidden": (8,)}, "has another network"),
        ({"validation": 0}, "episodes that compare holds out"),
        ({"config": SMALL.replace(offline=True)}, "episodes that compare holds out"),
        ({"config": SMALL.replace(shared_trunk=False)}, "not with --no-shared-trunk"),
    ]:
        with pytest.raises(PeerPLError, match=re.escape(message)):
            compare("unfair", **settings)


def test_features_stand_in_for_each_observation_and_the_next(lamps, tmp_path):
    def colours(images):
        return images[:, 0, 0].float()

    with open_store(lamps, QUIET) as store:
        steps, path = np.arange(len(store.actions)), tmp_path / "features"
        frames = Sampler(store, {}, "cpu", with_next=True).batch(steps)
        for kept in (0, 5, 1000):  # bytes, after an interruption
            path.write_bytes(path.read_bytes()[:kept] if kept else b"")
            write_features(path, colours, 3, store, quiet=True)
            with open_store(lamps, QUIET, features=path) as encoded:
                features = Sampler(encoded, {}, "cpu", with_next=True).batch(steps)
            assert all(features[name].equal(colours(frames[name])) for name in frames)


@pytest.mark.parametrize(("methods", "trunks"), [(None, 1), (("top", "ratio"), 1), (("peer",), 2)])
def test_continuous_actions_get_a_second_trunk_only_for_a_method_that_needs_bins(methods, trunks):
    actions = resolve("Pendulum-v1", {}).action_space
    env = resolve("Lamp-v0", {}).model_copy(update={"action_space": actions})
    candidates, _ = candidates_for(
        CompareConfig(methods=methods).for_file(env), env, 1000, {"returns", "rewards"}
    )
    assert len({one.config.plain().model_dump_json() for one in candidates}) == trunks


@pytest.mark.parametrize("episode_steps", [300, 2500, 9000])
def test_the_defaults_train_one_cnn_and_play_at_most_a_million_steps(episode_steps):
    env = resolve("Pong", {})
    config = CompareConfig().for_file(env, episode_steps)
    candidates, _ = candidates_for(config, env, 100 * episode_steps, {"returns", "rewards", "simulator"})
    assert len({one.config.plain().model_dump_json() for one in candidates}) == 1
    selecting, reported = runs_of(len(candidates), config), 3 * config.seeds
    episodes = 2 * (selecting * config.selection_episodes + reported * config.episodes)
    assert 1e5 < episodes * episode_steps < 1.05e6
    whole = CompareConfig(shared_trunk=False).for_file(env, episode_steps)
    assert (whole.seeds, whole.episodes, whole.checkpoints) == (5, 20 if episode_steps < 500 else 10, 3)
