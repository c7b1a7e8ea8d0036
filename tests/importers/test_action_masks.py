import csv
import dataclasses
import json

import gymnasium
import jsonpickle
import minari
import numpy as np
import pyarrow
import pytest
from imitation.data import types
from minari.data_collector.episode_buffer import EpisodeBuffer
from minari.dataset.minari_storage import MinariStorage

import peerpl
from builders import QUIET
from masked_envs import DOORS, first_open
from peerpl import PeerPLError

EPISODES, STEPS = 6, 10
WORDS = ["up", "go", "go back", "down"]


def play():
    """(episodes, steps) arrays, with a final state and mask."""
    rows = []
    with gymnasium.make("Doors-v0") as env:
        for seed in range(EPISODES):
            state, info = env.reset(seed=seed)
            for _ in range(STEPS + 1):
                rows.append((state, info["action_mask"].copy(), first_open(state, info["action_mask"])))
                state, *_, info = env.step(rows[-1][2])
    states, masks, actions = (np.array(column) for column in zip(*rows, strict=True))
    lead = EPISODES, STEPS + 1
    return states.reshape(lead), masks.reshape(*lead, DOORS), actions.reshape(lead)[:, :-1]


STATES, MASKS, ACTIONS = play()
BEFORE, AFTER = (masks.reshape(-1, DOORS) for masks in (MASKS[:, :-1], MASKS[:, 1:]))
FROM_INFOS = BEFORE | (np.arange(len(BEFORE)) % STEPS == 0)[:, None]
TABLE = {
    "episode": np.repeat(range(EPISODES), STEPS),
    "state": STATES[:, :-1].ravel(),
    "action": ACTIONS.ravel(),
}
IN_WORDS = {"action": np.array(WORDS)[TABLE["action"]]}


def numbered(masks, stem="action_mask_"):
    return {f"{stem}{at}": column for at, column in enumerate(masks.T * 1)}


def named(*order):
    return {f"can_{WORDS[at].replace(' ', '_')}": BEFORE[:, at] for at in order}


def changed(row, value):
    masks = BEFORE.astype(object) * 1
    masks[row] = value
    return numbered(masks)


@pytest.fixture
def read(tmp_path):
    def read(source, **settings):
        out, config = tmp_path / "d.h5", peerpl.ImportConfig(**settings)
        facts = peerpl.import_demos(source, out, config, runtime=QUIET)
        with peerpl.open_demos(out) as demos:
            masks = [one.action_masks for one in demos if one.action_masks is not None]
            return np.concatenate(masks) if masks else None, demos.env, facts

    return read


@pytest.fixture
def log(tmp_path):
    def log(columns):
        with (path := tmp_path / "log.csv").open("w", newline="") as file:
            table = {**TABLE, **columns}
            csv.writer(file).writerows([list(table), *zip(*table.values(), strict=True)])
        return path

    return log


@pytest.mark.parametrize(
    ("columns", "settings"),
    [
        (dict(reversed(numbered(BEFORE).items())), {}),
        (numbered(BEFORE, "info.action_mask."), {"env": "Doors-v0"}),
        (numbered(BEFORE, "obs_action_mask_") | {"obs_state": TABLE["state"]}, {"observations": "state"}),
        ({f"Action Mask {at}": np.where(own, "yes", "no") for at, own in enumerate(BEFORE.T)}, {}),
        ({"action_masks": list(map(str, BEFORE))}, {}),
        ({"action_mask": list(map(repr, BEFORE.astype(np.int8)))}, {}),
        ({"legal": [",".join(map(str, own)) for own in BEFORE * 1]}, {"action_mask": "legal"}),
        (named(0, 1, 2, 3), {"action_mask": "can_*"}),
        (named(2, 3, 0, 1), {"action_mask": "can_*", "action_names": WORDS}),
        (IN_WORDS | named(2, 3, 0, 1), {"action_mask": "can_*", "action_names": WORDS, "env": "Doors-v0"}),
        (IN_WORDS | numbered(BEFORE), {"action_names": WORDS}),
        (numbered(~BEFORE), {"mask_marks": "illegal"}),
    ],
)
def test_masks_are_read_however_they_are_written(read, log, columns, settings):
    masks, env, facts = read(log(columns), **settings)
    np.testing.assert_array_equal(masks, BEFORE)
    assert (env.masked, env.observation_space.shape, facts["illegal_actions"]) == (True, (), 0)


@pytest.mark.parametrize(
    ("columns", "settings", "cause"),
    [
        (numbered(~BEFORE), {}, "mark the illegal actions; add --mask-marks illegal"),
        (numbered(AFTER), {}, "from after its row's action; add --mask-marks next"),
        (numbered(BEFORE[:, ::-1]), {}, "in the order of the actions"),
        (numbered(BEFORE[:, :3]), {}, r"has 3 flags, and Discrete\(4\) needs 4"),
        (numbered(BEFORE) | {"action_mask_4": BEFORE[:, 0]}, {"env": "Doors-v0"}, "has 5 flags"),
        (changed(3, ""), {}, "row 5 has a missing or NaN value in its action mask"),
        (changed(3, 0), {}, "mask at row 5 allows no action"),
        (changed(3, 2), {}, "row 5 has 2 in its action mask"),
        ({"action_mask": [np.flatnonzero(own).tolist() for own in BEFORE]}, {}, "where the rows before it"),
        (IN_WORDS | numbered(BEFORE), {}, "in the mask's order with --action-names"),
        (IN_WORDS | named(0, 2, 3), {"action_mask": "can_*"}, "not one for each of down, go, go back, up"),
        (numbered(BEFORE), {"action_mask": "action_mask_*", "action_type": "continuous"}, "are continuous"),
        ({}, {"mask_marks": "next"}, "it has no action masks"),
    ],
)
def test_a_doubtful_mask_is_refused_with_the_cause(read, log, tmp_path, columns, settings, cause):
    with pytest.raises(PeerPLError, match=cause):
        read(log(columns), **settings)
    assert not (tmp_path / "d.h5").exists()


def test_a_late_mask_goes_with_the_next_action(read, log):
    np.testing.assert_array_equal(read(log(numbered(AFTER)), mask_marks="next")[0], FROM_INFOS)
    source = log(numbered(AFTER) | {"state": STATES[:, 1:].ravel()})
    np.testing.assert_array_equal(
        read(source, mask_marks="next", shift=True)[0], MASKS[:, 1:-1].reshape(-1, DOORS)
    )


@pytest.mark.parametrize("cell", ["", 0])
def test_rows_without_a_mask_can_be_dropped(read, log, cell):
    masks, _, facts = read(log(changed(3, cell)), drop_missing="rows")
    np.testing.assert_array_equal(masks, np.delete(BEFORE, 3, axis=0))
    assert facts["left_out"] == {"rows with a missing value": 1}


def test_masks_show_the_actions_that_a_log_never_takes(read, log):
    masks, env, _ = read(log(numbered(BEFORE) | {"action_mask_4": BEFORE[:, 0]}))
    assert masks.shape[1] == env.action_space.n == 5
    masks, env, _ = read(log(IN_WORDS | named(0, 1, 2, 3) | {"can_fly": BEFORE[:, 0]}), action_mask="can_*")
    assert env.names.choices == ("down", "fly", "go", "go back", "up")
    np.testing.assert_array_equal(masks, BEFORE[:, [3, 0, 1, 2, 0]])


def test_forbidden_actions_are_counted_and_kept(read, log, tmp_path):
    _, _, facts = read(log(changed(3, ~BEFORE[3] * 1)), env="Doors-v0")
    assert facts["illegal_actions"] == peerpl.inspect(tmp_path / "d.h5")["illegal_actions"] == 1
    assert "forbid 1 of its 60 actions, first at row 5" in facts["warnings"][0]
    assert read(log(numbered(BEFORE[:, ::-1])), mask_marks="legal")[2]["illegal_actions"] > 6


def test_masks_that_are_not_wanted_are_left_out(read, log):
    for settings in ({"action_mask": "none"}, {"action_type": "continuous"}):
        masks, env, _ = read(log(numbered(BEFORE)), **settings)
        assert (masks, env.masked) == (None, False)


def test_masks_are_observed_only_where_the_environment_does(read, log):
    keyed = {"env": "Doors-v0", "env_kwargs": {"told": "key"}}
    nested = {"obs": {"state": TABLE["state"], "action_mask": BEFORE}, "action": TABLE["action"]}
    for source, settings, size in [
        (log(numbered(BEFORE)), keyed, 5),
        (log(numbered(BEFORE)), {**keyed, "action_mask": "action_mask_*"}, 5),
        (nested, {"episode_length": STEPS}, 5),
        (nested, {"episode_length": STEPS, "env": "Doors-v0"}, 1),
    ]:
        masks, env, _ = read(source, **settings)
        np.testing.assert_array_equal(masks, BEFORE)
        assert np.prod(env.observation_space.shape) == size


def test_arrays_may_have_a_mask_for_each_final_observation(read):
    ends = np.arange(1, EPISODES + 1) * STEPS
    flat = {"obs": STATES.ravel(), "actions": ACTIONS.ravel(), "episode_ends": ends}
    for source in [
        {**flat, "action_masks": MASKS.reshape(-1, DOORS)},
        {**flat, "action_masks": BEFORE},
        {"obs": STATES, "actions": ACTIONS, "action_masks": MASKS},
        {"obs": STATES.T, "actions": ACTIONS.T, "action_masks": MASKS.swapaxes(0, 1)},
        [{"obs": s, "acts": a, "action_masks": m} for s, a, m in zip(STATES, ACTIONS, MASKS, strict=True)],
    ]:
        np.testing.assert_array_equal(read(source, env="Doors-v0")[0], BEFORE)


@pytest.mark.parametrize("kind", [np.int8, np.float32, bool, list])
def test_imitations_infos_are_from_after_each_step(read, tmp_path, kind):
    given = np.ndarray.tolist if kind is list else lambda mask: mask.astype(kind)
    infos = [[{"action_mask": given(mask)} for mask in masks[1:]] for masks in MASKS]
    trajectories = [types.Trajectory(*own, True) for own in zip(STATES, ACTIONS, infos, strict=True)]
    np.testing.assert_array_equal(read(trajectories)[0], FROM_INFOS)
    saved = [list(map(jsonpickle.encode, own)) for own in infos]
    table = pyarrow.table({"obs": STATES.tolist(), "acts": ACTIONS.tolist(), "infos": saved})
    (folder := tmp_path / "saved").mkdir()
    (folder / "state.json").write_text(json.dumps({"_data_files": [{"filename": "0.arrow"}]}))
    with pyarrow.ipc.new_stream(str(folder / "0.arrow"), table.schema) as stream:
        stream.write_table(table)
    np.testing.assert_array_equal(read(folder)[0], FROM_INFOS)


@pytest.mark.parametrize("storage", ["hdf5", "arrow"])
def test_minaris_infos_start_at_the_reset(read, tmp_path, storage):
    space, flags = gymnasium.spaces.Discrete(DOORS), np.arange(STEPS) == STEPS - 1
    (tmp_path / "theirs-v0").mkdir()
    MinariStorage.new(tmp_path / "theirs-v0/data", space, space, None, storage).update_episodes(
        EpisodeBuffer(
            at, None, None, STATES[at], ACTIONS[at], flags * 1.0, flags, flags, {"action_mask": own}
        )
        for at, own in enumerate(MASKS)
    )
    np.testing.assert_array_equal(read(tmp_path / "theirs-v0")[0], BEFORE)


def test_masks_survive_every_way_out_and_back(read, tmp_path):
    episodes = [
        {"obs": s, "acts": a, "action_masks": m} for s, a, m in zip(STATES, ACTIONS, MASKS, strict=True)
    ]
    peerpl.import_demos(episodes, demos := tmp_path / "first.h5", runtime=QUIET)
    dataset = minari.MinariDataset(peerpl.export(demos, tmp_path / "ours-v0", to="minari") / "data")
    np.testing.assert_array_equal(dataset[0].infos["action_mask"][:-1], MASKS[0, :-1])
    trajectories = peerpl.to_trajectories(demos)
    for source in (tmp_path / "ours-v0", list(dataset), trajectories):
        np.testing.assert_array_equal(read(source)[0], BEFORE)
    np.testing.assert_array_equal(read(list(map(dataclasses.replace, trajectories)))[0], FROM_INFOS)
    peerpl.curate(demos, tmp_path / "kept.h5", runtime=QUIET)
    with peerpl.open_demos(tmp_path / "kept.h5") as kept:
        assert (len(kept), kept.env.masked) == (EPISODES, True)
        for one in kept:
            np.testing.assert_array_equal(
                one.action_masks, MASKS[STATES.tolist().index(list(one.stored)), :-1]
            )


def test_a_log_without_masks_gives_a_clone_that_plays_masked(read, log, tmp_path):
    masks, env, _ = read(log({}), env="Doors-v0")
    assert (masks, env.masked) == (None, True)
    config = peerpl.BCConfig(xi=0, steps=2)
    policy = peerpl.train_bc(tmp_path / "d.h5", tmp_path / "p.safetensors", config, runtime=QUIET)
    assert peerpl.inspect(policy)["masked"]
    assert peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=2), runtime=QUIET).greedy.lengths == [
        10,
        10,
    ]
