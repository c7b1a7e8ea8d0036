"""Each format, written here by its own library where that installs beside ours, and else from its layout."""

import json
import pickle
import warnings
from pathlib import Path

import cv2
import gymnasium
import h5py
import numpy as np
import pandas
import pytest
from gymnasium import spaces
from imitation.data import serialize
from imitation.data.types import TrajectoryWithRew
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import peerpl
from builders import FORMATS, QUIET, imported
from peerpl import PeerPLError

LENGTHS = [3, 1, 4, *[2] * 9]  # more than ten, so that names sort differently as text
RNG = np.random.default_rng(0)
SEEN = [RNG.normal(size=(steps + 1, 4)).astype(np.float32) for steps in LENGTHS]
ACTIONS = [RNG.integers(2, size=steps) for steps in LENGTHS]
REWARDS = [RNG.normal(size=steps) for steps in LENGTHS]
LAST = np.concatenate([np.arange(steps) == steps - 1 for steps in LENGTHS])
FLAT = {
    "observations": np.concatenate([seen[:-1] for seen in SEEN]),
    "actions": np.concatenate(ACTIONS),
    "rewards": np.concatenate(REWARDS),
}
NEXT = np.concatenate([seen[1:] for seen in SEEN])
TRAJECTORIES = [
    TrajectoryWithRew(*parts[:2], None, True, parts[2]) for parts in zip(SEEN, ACTIONS, REWARDS, strict=True)
]


def assert_same(episodes, *, final, endings=None):
    assert [len(episode) for episode in episodes] == LENGTHS
    for episode, seen, actions, rewards in zip(episodes, SEEN, ACTIONS, REWARDS, strict=True):
        np.testing.assert_array_equal(episode.observations, seen if final else seen[:-1], strict=True)
        np.testing.assert_array_equal(episode.actions, actions, strict=True)
        np.testing.assert_array_equal(episode.rewards, rewards, strict=True)
    assert [episode.ending for episode in episodes] == (endings or [None] * len(LENGTHS))


def hdf5(path, arrays, **attributes):
    with h5py.File(path, "w") as file:
        for name, values in arrays.items():
            file[name] = values
        for name, value in attributes.items():
            file.require_group("data").attrs[name] = value
    return path


def npz(folder, **arrays):
    np.savez(folder / "data.npz", **arrays)
    return (folder / "data.npz").rename(folder / "misleading.csv")


class Explosive:
    def __reduce__(self):
        return pytest.fail, ("a pickle was loaded",)


def minari_dataset(folder, seen, actions, observation_space, action_space, spec=None, **options):
    folder.mkdir()
    storage = MinariStorage.new(folder / "data", observation_space, action_space, **options)
    last = [np.arange(len(one)) == len(one) - 1 for one in actions]
    storage.update_episodes(
        EpisodeBuffer(
            observations=s, actions=a, rewards=r[: len(a)], terminations=end, truncations=end & False
        )
        for s, a, r, end in zip(seen, actions, REWARDS, last, strict=False)
    )
    storage.update_metadata({"env_spec": json.dumps(spec)} if spec else {})
    return folder


@pytest.mark.parametrize("data_format", ["hdf5", "arrow", "parquet"])
def test_minari(tmp_path, data_format):
    env = gymnasium.make("CartPole-v1")
    spec = {"id": "CartPole-v1", "max_episode_steps": 77, "kwargs": {"render_mode": "human"}}
    source = minari_dataset(
        tmp_path / "d", SEEN, ACTIONS, env.observation_space, env.action_space, spec, data_format=data_format
    )
    facts, episodes = imported(source, tmp_path)
    assert_same(episodes, final=True, endings=["terminated"] * len(LENGTHS))
    assert (facts["env"], facts["env_spec"]["kwargs"]) == ("CartPole-v1", {"max_episode_steps": 77})


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_dictionaries_keep_the_chosen_keys_in_order(tmp_path, data_format):
    box = spaces.Box(-9, 9, (2,))
    space = spaces.Dict(a=box, b=spaces.Dict(c=box))
    seen = [{"a": one[:, :2], "b": {"c": one[:, 2:]}} for one in SEEN]
    source = minari_dataset(tmp_path / "d", seen, ACTIONS, space, spaces.Discrete(5), data_format=data_format)
    facts, episodes = imported(source, tmp_path, observations="b/c,a")
    np.testing.assert_array_equal(episodes[2].observations, SEEN[2][:, [2, 3, 0, 1]])
    assert [part["key"] for part in facts["env_spec"]["observation_space"]["parts"]] == ["b/c", "a"]
    assert facts["env_spec"]["action_space"]["n"] == 5


def test_an_environment_that_is_not_installed_is_never_imported_and_blocks_only_rollouts(tmp_path, capsys):
    spec = {
        "id": "this:Door-v1",
        "entry_point": "this:x",
        "additional_wrappers": [{"name": "Blur", "kwargs": {}}],
    }
    source = minari_dataset(tmp_path / "d", SEEN, ACTIONS, spaces.Box(-9, 9, (4,)), spaces.Discrete(2), spec)
    facts, _ = imported(source, tmp_path)
    assert facts["env"] == "this:Door-v1"
    assert "wrappers Blur" in facts["warnings"][0]
    policy = peerpl.train_bc(
        tmp_path / "imported.h5", tmp_path / "p", peerpl.BCConfig(steps=2), runtime=QUIET
    )
    with pytest.raises(PeerPLError, match="unknown environment 'this:Door-v1'"):
        peerpl.evaluate(policy, runtime=QUIET)
    assert "Beautiful is better" not in capsys.readouterr().out
    config = peerpl.EvaluateConfig(env="CartPole-v1", episodes=2)
    assert len(peerpl.evaluate(policy, config, runtime=QUIET).greedy.returns) == 2


@pytest.mark.parametrize("data_format", ["hdf5", "arrow"])
def test_minari_jpeg_screens_are_decoded_and_can_be_played(tmp_path, data_format):
    screens = np.arange(4, dtype=np.uint8)[:, None, None, None] * np.full(
        (210, 160, 3), [60, 30, 0], np.uint8
    )
    spec = {"id": "ALE/Pong-v5", "kwargs": {"game": "pong", "frameskip": 4}}
    space = spaces.Box(0, 255, (210, 160, 3), np.uint8)
    source = minari_dataset(
        tmp_path / "d", [screens], ACTIONS[:1], space, spaces.Discrete(6), spec, data_format=data_format
    )
    facts, (episode,) = imported(source, tmp_path)
    np.testing.assert_allclose(episode.observations, screens.astype(int), atol=3)
    assert "lossy" in facts["warnings"][0]
    atari = facts["env_spec"]["atari"]
    assert (atari["raw"], atari["frameskip"], atari["repeat_action_probability"]) == (True, 4, 0.25)
    if data_format == "hdf5":
        policy = peerpl.train_bc(
            tmp_path / "imported.h5", tmp_path / "p", peerpl.BCConfig(steps=1, batch_size=2), runtime=QUIET
        )
        assert peerpl.evaluate(
            policy, peerpl.EvaluateConfig(episodes=1, max_steps=3), runtime=QUIET
        ).greedy.lengths == [3]


def test_stacks_that_start_with_copies_are_kept_whole_and_frames_are_skipped_once(tmp_path):
    frames = RNG.integers(255, size=(4, 84, 84), dtype=np.uint8)
    stacks = frames[np.maximum(np.arange(4)[:, None] + np.arange(-3, 1), 0)]
    wrappers = [
        {"name": "AtariPreprocessing", "kwargs": {"frame_skip": 4}},
        {"name": "FrameStackObservation"},
    ]
    spec = {"id": "ALE/Pong-v5", "kwargs": {"frameskip": 1}, "additional_wrappers": wrappers}
    space = spaces.Box(0, 255, (4, 84, 84), np.uint8)
    source = minari_dataset(
        tmp_path / "d", [stacks], ACTIONS[:1], space, spaces.Discrete(6), spec, jpeg_encoding=False
    )
    facts, (episode,) = imported(source, tmp_path)
    np.testing.assert_array_equal(episode.observations, stacks)
    assert (facts["env_spec"]["atari"]["frameskip"], facts["warnings"]) == (4, [])


def test_d3rlpy_v1_is_cut_at_episode_terminals_alone(tmp_path):
    terminals = LAST | np.roll(LAST, -1)
    terminals[-2:] = False
    flags = {
        "terminals": terminals.astype("f4"),
        "episode_terminals": LAST.astype("f4"),
        "discrete_action": True,
        "version": "1.0",
    }
    _, episodes = imported(hdf5(tmp_path / "d", {**FLAT, **flags}), tmp_path)
    assert_same(episodes, final=False, endings=["terminated"] * 11 + ["truncated"])
    facts, _ = imported(hdf5(tmp_path / "d", {**FLAT, **flags, "discrete_action": False}), tmp_path)
    assert facts["env_spec"]["action_space"]["type"] == "box"


def test_d3rlpy_up_to_1_0_has_its_rewards_a_row_late(tmp_path):
    last = np.concatenate([np.arange(steps + 1) == steps for steps in LENGTHS])
    arrays = {
        "observations": np.concatenate(SEEN),
        "actions": np.concatenate([np.append(own, 0) for own in ACTIONS]),
        "rewards": np.concatenate([np.append(0, own) for own in REWARDS]),
        "terminals": last,
        "discrete_action": True,
    }
    assert_same(imported(hdf5(tmp_path / "d", arrays), tmp_path)[1], final=True)
    source = hdf5(tmp_path / "d", {**arrays, "episode_terminals": last})
    assert_same(imported(source, tmp_path)[1], final=True, endings=["terminated"] * 12)


def test_d3rlpy_v2(tmp_path):
    arrays = {
        "columns": [b"observations", b"actions", b"rewards", b"terminated"],
        "num_episodes": len(LENGTHS),
    }
    for i in range(len(LENGTHS)):
        arrays |= {f"observations_{i}": SEEN[i][:-1], f"terminated_{i}": i == 1}
        arrays |= {f"actions_{i}": ACTIONS[i][:, None].astype("i4"), f"rewards_{i}": REWARDS[i][:, None]}
    _, episodes = imported(hdf5(tmp_path / "d", arrays), tmp_path)
    assert_same(episodes, final=False, endings=["truncated", "terminated", *["truncated"] * 10])


def test_d4rl_keeps_one_step_and_open_episodes(tmp_path):
    timeouts = np.arange(len(LAST)) == 2
    terminals = LAST & ~timeouts
    terminals[-1] = False
    arrays = {
        "terminals": terminals[:, None],
        "timeouts": timeouts,
        "next_observations": NEXT,
        "metadata/w": np.ones(7),
    }
    _, episodes = imported(
        hdf5(tmp_path / "d", {**FLAT, **arrays, "rewards": FLAT["rewards"][:, None]}), tmp_path
    )
    assert_same(episodes, final=True, endings=["truncated", *["terminated"] * 10, None])


def test_robomimic(tmp_path):
    arrays = {"mask/valid": np.array([b"demo_10", b"demo_2"])}
    for i, seen in enumerate(SEEN):
        demo = {"actions": np.repeat(ACTIONS[i][:, None], 2, axis=1) * 1.0, "dones": np.ones(LENGTHS[i])}
        for group, rows in (("obs", seen[:-1]), ("next_obs", seen[1:])):
            demo |= {f"{group}/object": rows[:, :3], f"{group}/robot/grip": rows[:, 3:]}
            demo[f"{group}/camera"] = np.zeros((len(rows), 40, 40, 3), np.uint8)
        arrays |= {f"data/demo_{i}/{name}": values for name, values in demo.items()}
    source = hdf5(tmp_path / "d", arrays, env_args=json.dumps({"env_name": "Lift"}))
    facts, episodes = imported(source, tmp_path)
    assert (facts["env"], facts["mean_return"], facts["env_spec"]["action_space"]["type"]) == (
        "Lift",
        None,
        "box",
    )
    assert [len(episode) for episode in episodes] == LENGTHS
    _, episodes = imported(source, tmp_path, observations="robot/grip,object", subset="valid")
    np.testing.assert_array_equal(episodes[1].observations, SEEN[10][:, [3, 0, 1, 2]])
    assert imported(source, tmp_path, observations="camera")[1][0].observations.shape == (4, 40, 40, 3)
    parts = imported(source, tmp_path, observations="camera,object")[0]["env_spec"]["observation_space"][
        "parts"
    ]
    assert {part["key"]: part["shape"] for part in parts} == {"camera": [40, 40, 3], "object": [3]}
    with pytest.raises(PeerPLError, match="holds no demonstrations"):
        imported(hdf5(tmp_path / "e", {}, env_args="{}"), tmp_path)


def test_imitations_arrow_folder(tmp_path):
    with warnings.catch_warnings(action="ignore"):
        serialize.save(tmp_path / "final.npz", TRAJECTORIES)
    assert_same(imported(tmp_path / "final.npz", tmp_path)[1], final=True)


def test_imitations_npz_without_touching_its_pickle(tmp_path):
    arrays = {
        "obs": np.concatenate(SEEN),
        "acts": FLAT["actions"],
        "rews": FLAT["rewards"],
        "terminal": np.ones(12, bool),
    }
    source = npz(
        tmp_path, **arrays, indices=np.cumsum(LENGTHS)[:-1], infos=np.array([Explosive()] * len(LAST))
    )
    assert_same(imported(source, tmp_path)[1], final=True)
    (only,) = imported(npz(tmp_path, obs=SEEN[0], acts=ACTIONS[0], indices=np.array([])), tmp_path)[1]
    assert (len(only), len(only.observations), only.rewards) == (3, 4, None)


def test_stable_baselines_2_squeezes_actions_by_their_space(tmp_path):
    arrays = {"obs": FLAT["observations"], "rewards": FLAT["rewards"], "episode_starts": np.roll(LAST, 1)}
    assert_same(imported(npz(tmp_path, **arrays, actions=FLAT["actions"][:, None]), tmp_path)[1], final=False)
    source = npz(tmp_path, **{**arrays, "obs": arrays["obs"][:, :3]}, actions=FLAT["actions"][:, None] * 1.0)
    assert imported(source, tmp_path, env="Pendulum-v1")[1][0].actions.shape == (3, 1)


def test_stable_baselines_2_atari_keeps_all_four_frames_in_order(tmp_path):
    frames = np.concatenate(
        [np.zeros((3, 84, 84), np.uint8), RNG.integers(255, size=(5, 84, 84), dtype=np.uint8)]
    )
    stacks = np.stack([frames[step : step + 4] for step in range(5)])
    (tmp_path / "images").mkdir()
    for step, stack in enumerate(stacks):
        cv2.imwrite(str(tmp_path / f"images/{step}.png"), stack.transpose(1, 2, 0))
    paths = [f"../logs/images/{step}.png" for step in range(5)]
    source = npz(tmp_path, obs=paths, actions=np.full((5, 1), 5), episode_starts=np.arange(5) == 0)
    (episode,) = imported(source, tmp_path, env="Pong")[1]
    np.testing.assert_array_equal(episode.observations, stacks)
    assert episode.stored.shape == (5, 84, 84)
    (tmp_path / "images/3.png").unlink()
    with pytest.raises(PeerPLError, match=r"3\.png, which is not beside it"):
        imported(source, tmp_path)


@pytest.mark.parametrize(
    ("extra", "final"),
    [
        ({"dones": LAST}, False),
        ({"episode_ids": np.repeat(np.arange(12) * 7 % 12, LENGTHS)}, False),
        ({"episode_lengths": LENGTHS}, False),
        ({"episode_ends": np.cumsum(LENGTHS)}, False),
        ({"timestep": np.concatenate([np.arange(steps) for steps in LENGTHS])}, False),
        ({"episode_ends": np.flatnonzero(LAST)}, False),
        ({"episode_ends": LAST}, False),
        ({"next_obs": NEXT}, True),
        ({"dones": LAST, "observations": np.asfortranarray(np.concatenate(SEEN))}, True),
    ],
)
def test_plain_npz_and_arrays_in_memory(tmp_path, extra, final):
    assert_same(imported(npz(tmp_path, **{**FLAT, **extra}), tmp_path)[1], final=final)
    assert_same(imported({**FLAT, **extra}, tmp_path)[1], final=final)


def test_a_column_for_each_number_and_any_name_for_the_actions(tmp_path):
    columns = {f"obs_{index}": column for index, column in enumerate(FLAT["observations"].T)}
    table = {**columns, "u": FLAT["actions"], "rewards": FLAT["rewards"]}
    facts, episodes = imported({**table, "episode_lengths": LENGTHS}, tmp_path, actions="u")
    assert_same(episodes, final=False)
    assert facts["env_spec"]["observation_space"]["type"] == "box"
    frame = pandas.DataFrame(
        {"obs": list(FLAT["observations"]), "act_0": 0.5, "act_1": FLAT["rewards"], "done": LAST}
    )
    assert imported(frame, tmp_path)[1][1].actions.tolist() == [[0.5, REWARDS[1][0]]]


def test_trajectories_in_memory(tmp_path):
    assert_same(imported(iter(TRAJECTORIES), tmp_path, env="CartPole-v1")[1], final=True)


def test_a_table_without_boundaries_is_one_episode_unless_a_length_is_given(tmp_path):
    facts, _ = imported(FLAT, tmp_path)
    assert (facts["episodes"], facts["steps"]) == (1, 26)
    assert any("one episode" in decision for decision in facts["decisions"])
    assert [len(episode) for episode in imported(FLAT, tmp_path, episode_length=10)[1]] == [10, 10, 6]


def test_a_shift_pairs_each_observation_with_the_next_action_and_counts_what_it_loses(tmp_path):
    facts, episodes = imported({**FLAT, "observations": NEXT, "done": LAST}, tmp_path, shift=True)
    np.testing.assert_array_equal(episodes[1].observations, SEEN[2][1:])
    np.testing.assert_array_equal(episodes[1].actions, ACTIONS[2][1:])
    assert list(facts["left_out"].values()) == [12, 1]


def test_inferred_spaces_train_and_play_where_they_fit(tmp_path):
    imported({"obs": np.ones((9, 6)), "actions": np.arange(9) % 2}, tmp_path)
    policy = peerpl.train_bc(
        tmp_path / "imported.h5", tmp_path / "p", peerpl.BCConfig(steps=2), runtime=QUIET
    )
    with pytest.raises(PeerPLError, match="name one with --env"):
        peerpl.evaluate(policy, runtime=QUIET)
    with pytest.raises(PeerPLError, match=r"observation space is Box\(\(6,\)"):
        peerpl.evaluate(policy, peerpl.EvaluateConfig(env="CartPole-v1"), runtime=QUIET)
    config = peerpl.EvaluateConfig(env="Acrobot-v1", episodes=1, max_steps=5)  # which has a third action
    assert peerpl.evaluate(policy, config, runtime=QUIET).greedy.mean == -5


@pytest.mark.parametrize(
    ("changes", "settings", "cause"),
    [
        ({"actions": FLAT["actions"] + 1}, {"env": "CartPole-v1"}, r"row \d+ .* has 2 in its actions"),
        ({"actions": FLAT["actions"] + 0.5}, {"env": "CartPole-v1"}, r"has [01].5 in its actions"),
        ({}, {"env": "Acrobot-v1"}, r"shape \(4,\), and Acrobot-v1 has"),
        ({"rewards": np.where(np.arange(26) == 7, np.nan, 1)}, {}, "row 7 .* NaN .* --rewards none"),
        ({"rewards": np.ones(25)}, {}, r"26 actions, but the shape of the rewards is \(25,\)"),
        ({"observations": NEXT[:20]}, {}, "20 observations for 26 actions"),
        ({"state": NEXT}, {}, "could hold the observations; .* --observations"),
        ({"done": LAST * 2}, {}, "row 2 .* has 2 as its done flag"),
        ({"episode_lengths": [5, 5]}, {}, "does not divide"),
        ({"observations": np.array([Explosive()] * 26)}, {}, "never unpickles"),
        ({"observations": np.ones((26, 5, 4)), "actions": np.ones((26, 5))}, {}, "batch of episodes"),
        ({"observations": np.ones((26, 20)), "actions": np.ones((26, 20))}, {"rewards": "none"}, "batch of"),
        ({"terminated": np.arange(26) > 20}, {}, "stays set from row 21 .* 4 of the 5 episodes"),
        ({"next_obs": NEXT + 1}, {}, "may be shuffled"),
        ({}, {"actions": "acton"}, "did you mean actions"),
        ({}, {"delimiter": ";"}, "--delimiter does not apply"),
        ({}, {"episodes_by": "id"}, "--episode-id"),
    ],
)
def test_faults_are_named_and_an_earlier_output_stays(tmp_path, changes, settings, cause):
    source = npz(tmp_path, **{**FLAT, **changes})
    before = source.read_bytes()
    (tmp_path / "imported.h5").write_bytes(earlier := (FORMATS / "cartpole-v1.h5").read_bytes())
    with pytest.raises(PeerPLError, match=cause):
        imported(source, tmp_path, **settings)
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {
        source.name: before,
        "imported.h5": earlier,
    }


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (pickle.dumps(Explosive()), "a pickle, which PeerPL never loads. If you trust it"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 1\n", "git lfs pull"),
        (b"PK\x03\x04 cut short", "zip archive, perhaps a damaged one"),
        (b"\x89HDF\r\n\x1a\n cut short", "damaged"),
        (bytes(range(256)), "no format that PeerPL reads"),
    ],
)
def test_other_files_are_refused_by_name(tmp_path, content, cause):
    (tmp_path / "d.npz").write_bytes(content)
    with pytest.raises(PeerPLError, match=cause):
        imported(tmp_path / "d.npz", tmp_path)


def test_hdf5_data_must_lie_in_the_file(tmp_path):
    with h5py.File(hdf5(tmp_path / "d", {"actions": FLAT["actions"]}), "r+") as file:
        file.create_dataset("observations", (26, 4), "f4", external=[("other.bin", 0, 416)])
    with pytest.raises(PeerPLError, match="another file"):
        imported(tmp_path / "d", tmp_path)


def test_the_command_says_what_it_decided_and_never_writes_over_its_source(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    source = npz(Path(), **FLAT, dones=LAST, spare=NEXT)
    printed = cli("import", source, "--out", "d.h5").out
    assert {"  not read: spare", "  episodes: cut after each end flag", "  actions: Discrete(2)"} <= set(
        printed.splitlines()
    )
    facts = json.loads(cli("inspect d.h5 --json").out)
    assert (facts["env"], facts["episodes"], facts["steps"]) == (None, 12, 26)
    assert "also an input" in cli("import", source, "--out", source).err
