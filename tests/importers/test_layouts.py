"""The shapes in which people keep the same episodes."""

import csv
import json
import random

import h5py
import numpy as np
import pandas
import pyarrow
import pyarrow.feather
import pyarrow.parquet
import pytest

import peerpl
from builders import QUIET, imported
from peerpl import PeerPLError
from peerpl.importers import importing
from peerpl.importers.columns import arrays


def records(table):
    cells = zip(*(np.asarray(column).tolist() for column in table.values()), strict=True)
    return [dict(zip(table, row, strict=True)) for row in cells]


def arrow(table):
    return pyarrow.Table.from_pylist(records(table))


def write(path, table, kind, delimiter=","):
    if kind == "csv":
        with path.open("w", newline="") as file:
            csv.writer(file, delimiter=delimiter).writerows(
                [table, *(row.values() for row in records(table))]
            )
    elif kind == "jsonl":
        path.write_text("".join(json.dumps(row) + "\n" for row in records(table)))
    elif kind == "parquet":
        pyarrow.parquet.write_table(arrow(table), path, row_group_size=20)
    elif kind == "arrow":
        pyarrow.feather.write_feather(arrow(table), path, chunksize=20)
    elif kind == "npz":
        with path.open("wb") as file:
            np.savez(file, **table)
    elif kind == "npy":
        path.mkdir()
        for key, column in table.items():
            np.save(path / f"{key}.npy", column)
    else:
        with h5py.File(path, "w") as file:
            file.update(table)
    return path


def rows_of(table, rows):
    return {key: column[rows] for key, column in table.items()}


def random_layout(log, folder, choose):
    kind = choose.choice(["csv", "csv", "jsonl", "parquet", "arrow", "npz", "npy", "h5"])
    has_axes = kind in ("npz", "npy", "h5")
    shapes = ["flat", "interleaved", "files", *(["episodes-steps", "steps-envs"] * has_axes)]
    shape = choose.choice([*shapes, *["groups"] * (kind == "h5")])
    affix = choose.choice(["{}", "{}", "expert_{}", "{}_demo"])
    names = [["obs", "observations", "State"], ["action", "acts", "Actions"], ["reward", "rews", "Rewards"]]
    seen, *others = (affix.format(choose.choice(own)) for own in names)
    table = dict(zip([seen, *others], log.table.values(), strict=True))
    if affix == "{}" and choose.random() < 0.5:
        table |= {f"{seen}_{at}": column for at, column in enumerate(table.pop(seen).T)}
    ends = [
        {"done": log.last},
        {"not_done": 1.0 - log.last},
        {"terminal": 2 * log.last},
        {"terminated": log.last & False, "truncated": log.last},
        {"is_first": log.steps == 0},
        {"episode_id": log.ids + 7},
        {"step": log.steps},
    ]
    table |= choose.choice(ends + [{}] * 3 * (shape in ("files", "groups", "episodes-steps")))
    table = dict(choose.sample(list(table.items()), len(table)))
    episodes, half = len(log.lengths), len(log.ids) // 2
    if shape == "interleaved":
        table = rows_of(
            {**table, "env_id": np.arange(2 * half) // half}, np.arange(2 * half).reshape(2, -1).T.ravel()
        )
    elif shape == "episodes-steps":
        table = {key: own.reshape(episodes, -1, *own.shape[1:]) for key, own in table.items()}
    elif shape == "steps-envs":
        table = {key: own.reshape(2, half, *own.shape[1:]).swapaxes(0, 1) for key, own in table.items()}
    elif shape == "groups":
        table = {
            f"run_{5 * i}/{key}": own[log.ids == i] for i in range(episodes) for key, own in table.items()
        }
    delimiter = choose.choice(",;\t|")
    if shape != "files":
        return write(folder / "log", table, kind, delimiter)
    (folder / "logs").mkdir()
    for index in range(episodes):
        write(folder / "logs" / f"ep{5 * index}.{kind}", rows_of(table, log.ids == index), kind, delimiter)
    return folder / "logs"


@pytest.mark.parametrize("seed", range(60))
def test_any_layout_gives_the_same_episodes(tmp_path, monkeypatch, short_swing, seed):
    choose = random.Random(seed)
    monkeypatch.setattr(arrays, "BLOCK_VALUES", choose.choice([7, 2**16]))
    source = random_layout(short_swing, tmp_path, choose)
    facts, episodes = imported(source, tmp_path, env=choose.choice([None, short_swing.env]))
    short_swing.check(episodes)
    assert (facts["warnings"], facts["left_out"]) == ([], {})


@pytest.mark.parametrize("actions", [None, "*/actions", "actions"])
def test_a_group_for_each_episode_with_its_final_observation(tmp_path, cart, actions):
    keys = ("obs", "actions", "rewards")
    table = {
        f"traj_{i}/{key}": own
        for i, one in enumerate(cart.episodes)
        for key, own in zip(keys, one, strict=True)
    }
    _, episodes = imported(write(tmp_path / "d", table, "h5"), tmp_path, actions=actions)
    cart.check(episodes, final=True)
    assert episodes[5].name == "traj_5"


@pytest.mark.parametrize("key", ["{key}_{i}", "ep{i}_{key}", "{key}/episode_{i}"])
def test_keys_that_number_their_episodes(tmp_path, cart, key):
    pairs = (
        (i, name, own)
        for i, one in enumerate(cart.episodes)
        for name, own in zip(cart.table, one, strict=True)
    )
    cart.check(imported({key.format(key=name, i=i): own for i, name, own in pairs}, tmp_path)[1], final=True)


def test_a_file_for_each_episode_with_cameras_beside_its_vectors(tmp_path, cart):
    (tmp_path / "logs").mkdir()
    (tmp_path / "logs/README.txt").write_text("notes")
    for index, (seen, actions, rewards) in enumerate(cart.episodes):
        table = {"observations/pos": seen[:-1, :2], "observations/vel": seen[:-1, 2:], "action": actions}
        table |= {"reward": rewards, "observations/images/top": np.zeros((len(actions), 40, 40, 3), np.uint8)}
        write(tmp_path / f"logs/episode_{index}.hdf5", table, "h5")
    facts, episodes = imported(tmp_path / "logs", tmp_path)
    cart.check(episodes)
    assert [part["key"] for part in facts["env_spec"]["observation_space"]["parts"]] == ["pos", "vel"]
    assert "files not read: README.txt" in facts["decisions"]
    assert str(tmp_path).encode() not in (tmp_path / "imported.h5").read_bytes()


@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_lerobots_columns(tmp_path, swing, kind):
    table = dict(zip(["observation.state", "action", "next.reward"], swing.table.values(), strict=True))
    table |= {"episode_index": swing.ids, "frame_index": swing.steps, "next.done": swing.last}
    swing.check(imported(write(tmp_path / "d", table, kind), tmp_path, env=swing.env)[1])


@pytest.mark.parametrize("form", ["lines", "document", "steps", "nested", "parquet"])
def test_a_record_for_each_episode(tmp_path, cart, form):
    listed = [{key: own.tolist() for key, own in zip(cart.table, one, strict=True)} for one in cart.episodes]
    steps = [records(rows_of(cart.table, cart.ids == index)) for index in range(6)]
    texts = {
        "lines": "\n".join(map(json.dumps, listed)),
        "document": json.dumps(listed, indent=1),
        "steps": "\n".join(map(json.dumps, steps)),
        "nested": json.dumps({"task": "cart", "episodes": [{"steps": own} for own in steps]}),
    }
    if form == "parquet":
        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(listed), tmp_path / "d")
    else:
        (tmp_path / "d").write_text(texts[form])
    cart.check(imported(tmp_path / "d", tmp_path)[1])


def test_a_record_for_each_step_of_parallel_environments(tmp_path, swing):
    table = {key: own.reshape(3, 200, *own.shape[1:]).swapaxes(0, 1) for key, own in swing.table.items()}
    swing.check(imported(write(tmp_path / "d", table, "jsonl"), tmp_path)[1])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"obs": 0.5, "action": 1}\n\n{"obs": 0.5, "act', "line 3 is not valid JSON"),
        ('{"obs": [1, 2], "action": 1}\n{"action": 0}\n', "line 2 has a missing .* observations"),
        ('{"obs": [1, 2], "action": 1}\n{"obs": [1], "action": 0}\n', "line 2 has .* 1 numbers where"),
        ("PAR1" + "\0" * 40, "without its footer"),
    ],
)
def test_faults_in_records_are_placed(tmp_path, text, cause):
    (tmp_path / "d").write_text(text)
    with pytest.raises(PeerPLError, match=cause):
        imported(tmp_path / "d", tmp_path)


@pytest.mark.parametrize("marks", ["lengths", "mask", "done", "nan", "repeats"])
def test_a_padded_batch(tmp_path, cart, marks):
    valid = np.arange(max(cart.lengths) + 3) < np.array(cart.lengths)[:, None]
    table = {}
    for key, own in {**cart.table, "done": cart.last}.items():
        table[key] = np.full((*valid.shape, *own.shape[1:]), {"nan": np.nan, "done": 0}.get(marks, 1), float)
        table[key][valid] = own
        if marks == "repeats":
            table[key][~valid] = np.repeat(own[cart.last], (~valid).sum(axis=1), axis=0)
    if marks not in ("done", "repeats"):
        del table["done"]
    table |= {"lengths": {"lengths": cart.lengths}, "mask": {"mask": valid}}.get(marks, {})
    facts, episodes = imported(table, tmp_path)
    cart.check(episodes)
    assert facts["left_out"] == {"rows of padding": (~valid).sum()}


def test_episodes_that_are_alike_are_not_taken_for_time(tmp_path, short_swing):
    seen, actions, _ = short_swing.episodes[0]
    noise = np.random.default_rng(0).normal(scale=1e-3, size=(30, 12, 3))
    facts, _ = imported({"obs": seen[:-1] + noise, "acs": np.tile(actions, (30, 1, 1))}, tmp_path)
    assert (facts["episodes"], facts["steps"]) == (30, 360)


@pytest.mark.parametrize(
    ("layout", "counts"), [("episodes-steps", (7, 35)), ("steps-envs", (5, 35)), ("steps", (1, 7))]
)
def test_axes_that_nothing_tells_apart_need_the_flag(tmp_path, layout, counts):
    table = {"obs": np.random.default_rng(0).normal(size=(7, 5, 20)), "actions": np.ones((7, 5))}
    with pytest.raises(PeerPLError, match="which axis is time; add --layout"):
        imported(table, tmp_path)
    facts, _ = imported(table, tmp_path, layout=layout)
    assert (facts["episodes"], facts["steps"]) == counts


@pytest.mark.parametrize("kind", ["npz", "jsonl", "parquet"])
def test_as_many_joints_as_actions_are_still_one_step(tmp_path, kind):
    joints = np.random.default_rng(0).normal(size=(90, 20)).cumsum(axis=0)
    (episode,) = imported(write(tmp_path / "d", {"state": joints, "action": -joints}, kind), tmp_path)[1]
    np.testing.assert_array_equal(episode.observations, joints)


def test_only_a_shared_affix_is_stripped(tmp_path, cart):
    seen, actions, rewards = cart.table.values()
    others = {"prev_action": 1 - actions, "action_mask": seen > 0, "episode_reward": rewards + 9}
    cart.check(imported({**others, **cart.table, "done": cart.last}, tmp_path, action_mask="none")[1])
    with pytest.raises(PeerPLError, match="no key looks like actions"):
        imported({"obs": seen, **others}, tmp_path)
    for key in ("{role}_{part}", "{part}_{role}"):
        halves = {
            key.format(role=role, part=part): own for role, own in cart.table.items() for part in ("a1", "b")
        }
        with pytest.raises(PeerPLError, match="several sets, such as a1, b"):
            imported(halves, tmp_path)


def test_tables_from_python(tmp_path, cart):
    table = {**cart.table, "episode": cart.ids}
    frame = pandas.DataFrame(records(table))
    nullable = frame.astype({"action": "Int64", "reward": "Float64"})
    for source in (
        arrow(table),
        frame.set_index("episode"),
        nullable,
        [own for _, own in frame.groupby("episode")],
    ):
        cart.check(imported(source, tmp_path)[1])


def test_sources_in_several_formats_and_column_orders(tmp_path, cart, cli):
    named = dict(zip(["obs_x", "obs_v", "obs_angle", "obs_spin"], cart.table["obs"].T, strict=True))
    table = {**named, "action": cart.table["action"], "reward": cart.table["reward"], "done": cart.last}
    write(tmp_path / "part1.csv", rows_of(table, cart.ids < 2), "csv")
    write(tmp_path / "part2.csv", rows_of(dict(reversed(table.items())), cart.ids == 2), "csv", ";")
    last = write(tmp_path / "rest", rows_of(table, cart.ids > 2), "parquet")
    assert cli("import", tmp_path / "part*.csv", last, "--out", tmp_path / "d.h5").status == 0
    with peerpl.open_demos(tmp_path / "d.h5") as demos:
        cart.check(episodes := list(demos))
    assert [episode.name for episode in episodes[1:4]] == ["part1.csv#2", "part2.csv", "rest#1"]
    table["obs_speed"] = table.pop("obs_v")
    with pytest.raises(
        PeerPLError, match=r"part2\.csv of .* are obs_x, obs_angle, .* those before it obs_x, obs_v"
    ):
        imported([tmp_path / "part1.csv", write(tmp_path / "part2.csv", table, "csv")], tmp_path)


@pytest.mark.parametrize("ends", ["episode", "done"])
def test_overlapping_exports_keep_each_episode_once(tmp_path, cart, ends):
    table = {**cart.table, ends: cart.ids if ends == "episode" else cart.last}
    parts = [
        write(tmp_path / name, rows_of(table, rows), "csv")
        for name, rows in (("a", cart.ids < 4), ("b", cart.ids > 1))
    ]
    facts, episodes = imported(parts, tmp_path)
    cart.check(episodes)
    assert facts["left_out"] == {"repeated episodes": 2}
    assert imported(parts, tmp_path, keep_repeats=True)[0]["episodes"] == 8
    if ends == "episode":
        (tmp_path / "both").write_text("".join(part.read_text() for part in parts))
        cart.check(imported(tmp_path / "both", tmp_path)[1])


@pytest.mark.parametrize("overlap", [False, True])
def test_a_file_may_end_within_an_episode(tmp_path, cart, overlap):
    table, start = {**cart.table, "episode": cart.ids}, sum(cart.lengths[:3])
    first = write(tmp_path / "a", rows_of(table, slice(start + 4)), "csv")
    second = write(tmp_path / "b", rows_of(table, slice(start + 4 * (not overlap), None)), "csv")
    cart.check(imported([first, second], tmp_path)[1])


def test_honest_episodes_that_are_alike_are_all_kept(tmp_path):
    table = {"state": np.tile([0, 1, 2], 2), "action": np.ones(6, int), "done": np.tile([0, 0, 1], 2)}
    assert imported([write(tmp_path / name, table, "csv") for name in "ab"], tmp_path)[0]["episodes"] == 4


@pytest.mark.parametrize(("routes", "episodes"), [([2, 3], 3), ([2, 4], 4)])
def test_among_whole_numbers_a_repeat_needs_ids_that_hold_across_files(tmp_path, routes, episodes):
    def export(name, ids, ends):
        table = {"episode": np.repeat(ids, 2), "state": [0, ends[0], 0, ends[1]], "action": [1] * 4}
        return write(tmp_path / name, table, "csv")

    second = export("b", [1, 2], routes) if episodes == 3 else export("b", [1, 0], routes)
    assert imported([export("a", [0, 1], [1, 2]), second], tmp_path)[0]["episodes"] == episodes


@pytest.mark.parametrize("kind", ["csv", "npy"])
def test_no_source_may_change_meanwhile(tmp_path, monkeypatch, cart, kind):
    (tmp_path / "logs").mkdir()
    for index in range(2):
        write(tmp_path / f"logs/{index}.{kind}", rows_of(cart.table, cart.ids == index), kind)
    write_demos, changed = (
        importing.write_demos,
        max(filter(lambda path: path.is_file(), (tmp_path / "logs").rglob("*"))),
    )

    def append_first(*arguments, **others):
        changed.write_bytes(changed.read_bytes() + b"\n")
        return write_demos(*arguments, **others)

    monkeypatch.setattr(importing, "write_demos", append_first)
    with pytest.raises(PeerPLError, match=f"{changed.name} changed while it was in use"):
        peerpl.import_demos(tmp_path / "logs", tmp_path / "d.h5", runtime=QUIET)
    assert not (tmp_path / "d.h5").exists()


def test_too_many_keys_are_refused_in_plain_words(tmp_path):
    table = {f"obs/sensor{at}": np.zeros((2, 2)) for at in range(1001)}
    with pytest.raises(PeerPLError, match="1,001 keys, and a dictionary may have 1,000"):
        imported({**table, "action": [0, 1]}, tmp_path)
