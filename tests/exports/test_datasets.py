"""Demonstrations for Minari and imitation, checked by those libraries and by importing them again."""

import dataclasses
import json
import signal
import sys

import gymnasium
import h5py
import minari
import numpy as np
import pytest
import torch
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec as GymSpec
from imitation.algorithms.bc import BC
from imitation.util import logger

import peerpl
from builders import FORMATS, imported, reach, scripted_demos
from peerpl import PeerPLError
from peerpl.demos.episode import Episode
from peerpl.demos.writer import write_demos
from peerpl.envs.names import Names
from peerpl.envs.registry import resolve
from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace, Part
from peerpl.envs.spec import EnvSpec, Registration, Wrapper
from peerpl.exports import minari_dataset
from peerpl.exports.minari_dataset import write_minari

TASKS = {
    "CartPole-v1": lambda seen: int(seen[2] > 0),
    "Reach-v0": reach,
    "Dials-v0": lambda seen: seen.astype(int),
    "Match-v0": lambda seen: seen - 6,
    "Lamp-v0": lambda seen: int(seen[0, 0].argmax()),
}
VECTORS = BoxSpace(shape=(2,), dtype="float32")


def unnamed(space=VECTORS, **fields):
    return EnvSpec(**{"id": None, "observation_space": space, "action_space": DiscreteSpace(n=2), **fields})


def episode(env, *, final=True, **fields):
    seen, actions = env.observation_space, env.action_space
    stored = np.arange(3 * np.prod(seen.shape, dtype=int)).reshape(3, *seen.shape).astype(seen.dtype)
    return Episode(stored=stored[: 2 + final], actions=np.ones((2, *actions.shape), actions.dtype), **fields)


def written(folder, env, *episodes):
    write_demos(folder / "demos.h5", episodes or [episode(env)], env, {})
    return folder / "demos.h5"


def exported(demos, folder):
    write_minari(demos, folder / "demos-v0")
    return minari.MinariDataset(folder / "demos-v0" / "data")


def recorded(episodes):
    return [(one.observations, one.actions, one.rewards, one.ending) for one in episodes]


class Keyed(gymnasium.Env):
    action_space = spaces.Discrete(2)

    def __init__(self, key="a", **_):
        self.observation_space = spaces.Dict({key: spaces.Box(-9, 9, (2,)), "z": spaces.Box(-9, 9, (1,))})


@pytest.fixture
def register(monkeypatch):
    def add(entry_point=Keyed, **kwargs):
        monkeypatch.setitem(gymnasium.registry, "Keyed-v0", GymSpec("Keyed-v0", entry_point, kwargs=kwargs))

    return add


@pytest.mark.parametrize("env", [*TASKS, "Pong"])
def test_minari_loads_the_dataset_and_it_imports_again_unchanged(tmp_path, monkeypatch, env):
    demos = FORMATS / "pong-v1.h5" if env == "Pong" else scripted_demos(tmp_path / "d.h5", env, TASKS[env], 2)
    monkeypatch.chdir(tmp_path)
    out = peerpl.export(demos, "root/demos-v0", to="minari")
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path / "root"))
    dataset = minari.load_dataset("demos-v0")
    with peerpl.open_demos(demos) as file:
        np.testing.assert_equal(recorded(imported(out, tmp_path)[1]), recorded(file))
        for ours, theirs in zip(file, dataset.iterate_episodes(), strict=True):
            seen = (
                file.env.observation_space.join(theirs.observations)
                if env == "Reach-v0"
                else theirs.observations
            )
            np.testing.assert_equal((seen, theirs.actions, theirs.rewards), recorded([ours])[0][:3])
            assert dataset.action_space.contains(theirs.actions[0])
    if env == "Pong":
        assert dataset.env_spec is None
    else:
        built = dataset.recover_environment()
        assert dataset.observation_space.contains(built.observation_space.sample())
        assert built.action_space == dataset.action_space
        assert built.spec.max_episode_steps == gymnasium.spec(env).max_episode_steps


@pytest.mark.parametrize(
    ("space", "blank"), [(VECTORS, [np.nan] * 2), (DiscreteSpace(n=3), -(2**63))], ids=["floats", "integers"]
)
def test_what_was_not_recorded_is_blank_for_them_and_absent_again_for_us(tmp_path, space, blank):
    env = unnamed(space)
    episodes = [
        episode(env, final=False, rewards=np.array([0.0, 54.0]), ending="terminated"),
        episode(env),
        episode(env, rewards=np.zeros(2), ending="truncated"),
    ]
    dataset = exported(demos := written(tmp_path, env, *episodes), tmp_path)
    trajectories = peerpl.to_trajectories(demos)
    np.testing.assert_equal([dataset[0].observations[-1], trajectories[0].obs[-1]], [np.array(blank)] * 2)
    np.testing.assert_equal([one.rewards for one in dataset], np.array([[0, 54], [np.nan] * 2, [0, 0]]))
    assert [(one.terminations[-1], one.truncations[-1]) for one in dataset] == [(1, 0), (0, 0), (0, 1)]
    assert [(hasattr(one, "rews"), one.terminal) for one in trajectories] == [(1, 1), (0, 0), (1, 0)]
    for source in (tmp_path / "demos-v0", trajectories):
        facts, again = imported(source, tmp_path)
        np.testing.assert_equal(recorded(again), recorded(episodes))
        assert (facts["mean_return"], facts["final_observations"]) == (None, 2)


def test_a_trajectory_that_is_cut_short_does_not_keep_its_ending(tmp_path):
    env = unnamed()
    (whole,) = peerpl.to_trajectories(written(tmp_path, env, episode(env, ending="terminated")))
    (cut,) = imported([dataclasses.replace(whole, obs=whole.obs[:2], acts=whole.acts[:1])], tmp_path)[1]
    assert (len(cut.observations), cut.ending) == (2, None)


def test_bytes_have_no_blank_and_are_refused(tmp_path):
    env = unnamed(BoxSpace(shape=(2,), dtype="uint8", low=0, high=255))
    demos = written(tmp_path, env, episode(env), episode(env, final=False))
    for export in (peerpl.to_trajectories, lambda demos: exported(demos, tmp_path)):
        with pytest.raises(PeerPLError, match=r"no final observation.* uint8"):
            export(demos)
    assert list(tmp_path.iterdir()) == [demos]


def test_the_first_exports_still_lose_what_they_filled_in(tmp_path):
    env = unnamed()
    exported(written(tmp_path, env, episode(env, rewards=np.zeros(2))), tmp_path).storage.update_metadata(
        {
            "peerpl_env": json.dumps({"id": "Mine-v0", "kwargs": {"size": 2}}),
            "peerpl_absent": ["rewards", "final_observation"],
        }
    )
    facts, again = imported(tmp_path / "demos-v0", tmp_path)
    np.testing.assert_equal(recorded(again), recorded([episode(env, final=False)]))
    assert (facts["env"], facts["env_spec"]["kwargs"]) == ("Mine-v0", {"size": 2})


def test_a_repeat_that_the_first_exports_did_not_mark_is_not_taken_for_a_final_observation(tmp_path):
    env = unnamed()
    repeated = dataclasses.replace(episode(env), stored=episode(env).stored[[0, 1, 1]])
    storage = exported(written(tmp_path, env, repeated, episode(env)), tmp_path).storage
    assert [len(one.stored) for one in imported(tmp_path / "demos-v0", tmp_path)[1]] == [3, 3]
    storage.update_metadata({"peerpl_absent": []})
    assert [len(one.stored) for one in imported(tmp_path / "demos-v0", tmp_path)[1]] == [2, 3]


@pytest.mark.parametrize("keys", [("z", "b/c"), ("a/b", "a"), ("/joint/state", "x/"), (".", "a//b")])
def test_keys_and_names_survive(tmp_path, keys):
    space = DictSpace(parts=tuple(Part(key=key, shape=(1,), dtype="float32") for key in keys))
    names = Names(observations=("u", "v"), actions=("move",), choices=("down", "up"), ordered=False)
    env = unnamed(space, names=names, inferred=True)
    episodes = [episode(env, name="Zoë 1", final=False), episode(env), episode(env, name="/home/z/run.csv")]
    assert [len(one) for one in exported(written(tmp_path, env, *episodes), tmp_path)] == [2, 2, 2]
    facts, again = imported(tmp_path / "demos-v0", tmp_path)
    assert facts["env_spec"] == env.model_dump(mode="json")
    np.testing.assert_equal(recorded(again), recorded(episodes))
    assert [one.name for one in again] == ["Zoë 1", None, "run.csv"]


def test_an_environment_with_a_slash_in_a_key_is_recovered(tmp_path, register):
    register(key="arm/angle")
    dataset = exported(written(tmp_path, resolve("Keyed-v0", {})), tmp_path)
    assert dataset.recover_environment().observation_space == dataset.observation_space
    assert dataset[0].observations["arm/angle"].tolist() == [[0, 1], [3, 4], [6, 7]]


def test_wrappers_and_arguments_are_recovered(tmp_path):
    halved = Wrapper(name="RescaleAction", kwargs={"min_action": -1.0, "max_action": 1.0})
    env = resolve("Pendulum-v1", {"g": 2.0, "max_episode_steps": 7}, [halved])
    built = exported(written(tmp_path, env), tmp_path).recover_environment()
    assert (built.action_space.high, built.unwrapped.g, built.spec.max_episode_steps) == (1, 2, 7)
    found = imported(tmp_path / "demos-v0", tmp_path)[0]["env_spec"]
    assert found == env.model_dump(mode="json") | {"step_limit": 7, "unflagged": "truncated"}


@pytest.mark.parametrize("fault", ["some keys", "script", "closure", "unplayable"])
def test_an_environment_that_would_not_be_the_datas_is_not_named(tmp_path, register, monkeypatch, fault):
    monkeypatch.setattr(sys.modules["__main__"], "Keyed", Keyed, raising=False)
    register({"script": "__main__:Keyed", "closure": lambda: Keyed("b")}.get(fault, Keyed))
    env = resolve("Keyed-v0", {})
    changes = {
        "some keys": {"observation_space": DictSpace(parts=env.observation_space.parts[:1])},
        "unplayable": {"unplayable": "it was blurred"},
    }
    assert exported(written(tmp_path, env.model_copy(update=changes.get(fault))), tmp_path).env_spec is None


@pytest.mark.parametrize(
    ("registered", "given"),
    [({"model": "/home/zoe/a.xml"}, {}), ({"api_token": "zoe"}, {}), ({}, {"maps": ["/home/zoe/b"]})],
)
def test_no_secret_or_path_leaves(tmp_path, register, registered, given):
    register(**registered)
    assert exported(written(tmp_path, resolve("Keyed-v0", given)), tmp_path).env_spec is None
    for path in (tmp_path / "demos-v0" / "data").iterdir():
        assert b"zoe" not in path.read_bytes()
        assert str(tmp_path).encode() not in path.read_bytes()
    assert imported(tmp_path / "demos-v0", tmp_path)[0]["env"] == "Keyed-v0"


def test_the_spec_of_an_environment_that_is_not_installed_is_passed_on_without_importing_it(tmp_path):
    origin = Registration(entry_point="this:Door", max_episode_steps=200, requirements=("doors>=1.2",))
    env = unnamed(id="Door-v1", kwargs={"reward_type": "dense"}, registration=origin)
    first = exported(written(tmp_path, env), tmp_path)
    metadata = json.loads((path := tmp_path / "demos-v0/data/metadata.json").read_text())
    del metadata["peerpl_env"]  # now it is anyone's dataset
    path.write_text(json.dumps(metadata))
    imported(tmp_path / "demos-v0", tmp_path)
    for dataset in (first, exported(tmp_path / "imported.h5", tmp_path / "again")):
        spec = dataset.env_spec
        assert (spec.id, spec.entry_point, spec.max_episode_steps) == ("Door-v1", "this:Door", 200)
        assert (spec.kwargs, dataset.storage.metadata["requirements"]) == (env.kwargs, ["doors>=1.2"])
    assert "this" not in sys.modules
    imported(tmp_path / "demos-v0", tmp_path, action_type="continuous")
    assert exported(tmp_path / "imported.h5", tmp_path / "changed").env_spec is None


def test_only_our_own_export_is_replaced(tmp_path):
    env, out = unnamed(), tmp_path / "demos-v0"
    exported(written(tmp_path, env), tmp_path)
    demos = written(tmp_path, env, episode(env), episode(env))
    assert len(exported(demos, tmp_path)) == 2
    (out / "data").chmod(0o555)
    with pytest.raises(PeerPLError, match=r"read-only.* --force"):
        write_minari(demos, out)
    write_minari(demos, out, force=True)
    minari.MinariDataset(out / "data").storage.update_metadata({"total_steps": 9})
    with pytest.raises(PeerPLError, match=r"episodes added.* --force"):
        write_minari(demos, out)
    (out / "notes.txt").write_text("mine")
    with pytest.raises(PeerPLError, match=r"choose another name$"):
        write_minari(demos, out, force=True)
    assert (out / "notes.txt").read_text() == "mine"
    assert sorted(tmp_path.iterdir()) == [out, demos]


def test_ctrl_c_leaves_the_earlier_export_and_nothing_else(tmp_path, monkeypatch):
    env, out = unnamed(), tmp_path / "demos-v0"
    exported(written(tmp_path, env), tmp_path)
    demos, complete = written(tmp_path, env, episode(env), episode(env)), minari_dataset.all_observations

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return complete(*arguments)

    monkeypatch.setattr(minari_dataset, "all_observations", interrupted)
    for target in (out, tmp_path / "new" / "demos-v0"):
        with pytest.raises(KeyboardInterrupt):
            write_minari(demos, target)
    assert sorted(tmp_path.iterdir()) == [out, demos]
    with h5py.File(out / "data" / "main_data.hdf5") as file:
        assert list(file) == ["episode_0"]


def test_imitations_bc_learns_from_trajectories_without_final_observations(tmp_path):
    seen = np.random.default_rng(0).normal(size=(128, 4)).astype(np.float32)
    imported([{"obs": seen, "actions": (seen[:, 2] > 0) * 1, "rewards": np.ones(128)}], tmp_path)
    trajectories, env = peerpl.to_trajectories(tmp_path / "imported.h5"), gymnasium.make("CartPole-v1")
    torch.manual_seed(0)
    learner = BC(
        observation_space=env.observation_space,
        action_space=env.action_space,
        demonstrations=trajectories,
        rng=np.random.default_rng(0),
        optimizer_kwargs={"lr": 0.01},
        device="cpu",
        custom_logger=logger.configure(tmp_path, []),
    )
    learner.train(n_batches=40, progress_bar=False)
    assert (learner.policy.predict(seen, deterministic=True)[0] == trajectories[0].acts).mean() > 0.9
    assert trajectories[0].rews.sum() == 128


def test_minari_reads_separate_decisions(tmp_path):
    decisions = [
        Episode(
            stored=np.float32([[number, 1], [0, 0]]),
            actions=np.array([number]),
            rewards=np.array([number / 2]),
            action_masks=np.array([[not number, True]]),
            ending="terminated",
        )
        for number in range(2)
    ]
    first, second = exported(written(tmp_path, unnamed(), *decisions), tmp_path).iterate_episodes()
    assert (second.id, second.observations.tolist(), second.rewards.tolist()) == (1, [[1, 1], [0, 0]], [0.5])
    assert (first.terminations.tolist(), second.infos["action_mask"][0].tolist()) == ([True], [0, 1])
