"""Who demonstrated: a column, a key, an attribute, masks or a source for each person."""

import json

import h5py
import numpy as np
import pandas as pd
import pytest

from builders import imported
from peerpl import PeerPLError

PEOPLE = ["ann", "zoë", "ann"]
TABLE = {"obs": np.random.default_rng(0).normal(size=(12, 2)), "action": np.arange(12) % 2}
EPISODES = [{key: values[start : start + 4] for key, values in TABLE.items()} for start in (0, 4, 8)]


def frame(**columns):
    return pd.DataFrame({"obs_0": TABLE["obs"][:, 0], "action": TABLE["action"], **columns})


def csv(path):
    """As people type it."""
    frame(
        episode=np.arange(12) // 4, who=[name for one in PEOPLE for name in (one, "", one.upper(), "")]
    ).to_csv(path)


def npz(path):
    np.savez(path, **TABLE, episode_lengths=[4, 4, 4], who=PEOPLE)


def batch(path):
    np.savez(
        path,
        obs=TABLE["obs"].reshape(3, 4, 2),
        action=TABLE["action"].reshape(3, 4),
        reward=np.ones((3, 4)),
        episode_lengths=[4] * 3,
        who=PEOPLE,
    )


def groups(place):
    def write(path):
        with h5py.File(path, "w") as file:
            for index, episode in enumerate(EPISODES):
                file.create_group(f"run_{index}").update(episode)
                place(file[f"run_{index}"])["who"] = PEOPLE[index]

    return write


def records(path):
    lines = [
        {"obs": one["obs"].tolist(), "action": one["action"].tolist(), "who": who}
        for one, who in zip(EPISODES, PEOPLE, strict=True)
    ]
    path.write_text("\n".join(map(json.dumps, lines)))


def shifts(path):
    """Nothing else marks episodes."""
    frame(who=np.repeat(PEOPLE, 4)).to_parquet(path)


@pytest.mark.parametrize(
    "write", [csv, npz, batch, groups(lambda g: g), groups(lambda g: g.attrs), records, shifts]
)
def test_a_column_a_key_or_an_attribute(tmp_path, write):
    write(source := tmp_path / "d.npz")
    facts, episodes = imported(source, tmp_path, demonstrator="who")
    assert [(one.demonstrator, len(one)) for one in episodes] == [(name, 4) for name in PEOPLE]
    assert facts["demonstrators"] == {"ann": 2, "zoë": 1}
    with pytest.raises(PeerPLError, match="--demonstrator names 'whom'"):
        imported(source, tmp_path, demonstrator="whom")


def test_from_python_and_under_a_usual_name(tmp_path):
    episodes = [
        {**one, "actions": one["action"], "who": who} for one, who in zip(EPISODES, PEOPLE, strict=True)
    ]
    assert [one.demonstrator for one in imported(episodes, tmp_path, demonstrator="who")[1]] == PEOPLE
    with pytest.raises(PeerPLError, match="names nobody"):
        imported(episodes, tmp_path, demonstrator="whom")
    table = frame(episode=np.arange(12) // 6, operator=np.repeat([7, 8, 9], 4))
    facts, episodes = imported(table, tmp_path)
    assert ([one.demonstrator for one in episodes], len(facts["warnings"])) == (["7", "9"], 1)
    assert imported(table, tmp_path, demonstrator="none")[0]["demonstrators"] == {}


def test_sources_are_people_only_if_the_user_says_so(tmp_path):
    rng = np.random.default_rng(0)
    for name in ("ann/1", "ann/2", "bo/1", "bo/2", "bo/3"):
        (path := tmp_path / f"d/{name}.npz").parent.mkdir(exist_ok=True, parents=True)
        np.savez(path, obs=rng.normal(size=(4, 2)), action=np.arange(4) % 2)

    def found(*sources, **settings):
        return imported([tmp_path / one for one in sources], tmp_path, **settings)[0]["demonstrators"]

    for sources in (["d"], ["d/ann", "d/bo"]):
        assert (found(*sources), found(*sources, demonstrator="source")) == ({}, {"ann": 2, "bo": 3})
    assert found("d/ann/1.npz", "d/bo/1.npz", demonstrator="source") == {"ann": 1, "bo": 1}


def test_robomimics_masks(tmp_path):
    masks = {
        "better_operator_1": [0, 2],
        "better_operator_1_train": [0],
        "worse_operator_1": [1],
        "better": [0, 2],
        "worse": [1],
        "train": [0, 1],
    }
    with h5py.File(source := tmp_path / "d", "w") as file:
        for index, one in enumerate(EPISODES):
            file.create_group(f"data/demo_{index}").update({"obs/arm": one["obs"], "actions": one["obs"]})
        file.update(
            {f"mask/{mask}": np.array([f"demo_{at}" for at in own], "S") for mask, own in masks.items()}
        )
    operators = {"better_operator_1": 2, "worse_operator_1": 1}
    for wanted, found in (
        (None, operators),
        ("*operator*", operators),
        ("better,worse", {"better": 2, "worse": 1}),
        ("none", {}),
    ):
        assert imported(source, tmp_path, demonstrator=wanted)[0]["demonstrators"] == found
    with pytest.raises(PeerPLError, match="demo_0 is in both better and train"):
        imported(source, tmp_path, demonstrator="better,train")
