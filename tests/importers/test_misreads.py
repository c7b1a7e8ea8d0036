"""Logs that look sound and are not, beside sound ones that look like them."""

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from builders import imported
from peerpl import PeerPLError
from peerpl.envs.spec import EnvSpec

RNG = np.random.default_rng(0)
SEEN = RNG.normal(size=(300, 2))
SIGN = (SEEN[:, 0] > 0).astype(int)


def spec(facts):
    return EnvSpec.model_validate(facts["env_spec"])


class Shop(gymnasium.Env):
    observation_space = spaces.Dict({"stock": spaces.Box(0, 9, (1,)), "forecast": spaces.Box(0, 9, (2,))})
    action_space = spaces.Discrete(3, start=1)


@pytest.fixture
def shop(monkeypatch):
    monkeypatch.setitem(gymnasium.registry, "Shop-v0", gymnasium.envs.registration.EnvSpec("Shop-v0", Shop))
    return "Shop-v0"


def from_csv(folder, text, **settings):
    (folder / "d.csv").write_text(text)
    return imported(folder / "d.csv", folder, **settings)


@pytest.mark.parametrize(
    "text",
    [
        "stock,forecast_1,forecast_0,timestamp,action\n3,2,1,77,1",
        "obs.Stock,obs.forecast[0],obs.forecast[1],action\n3,1,2,1",
        "stock,forecast,action\n3,[1 2],1",
        "obs_0,obs_1,obs_2,action\n1,2,3,1",
    ],
)
def test_columns_go_into_a_dictionary_by_name(tmp_path, shop, text):
    facts, (episode,) = from_csv(tmp_path, text, env=shop)
    parts = spec(facts).observation_space.split(episode.observations[0])
    assert {key: own.tolist() for key, own in parts.items()} == {"forecast": [1, 2], "stock": [3]}


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        ("stock,tomorrow,later", "no column is named 'forecast'"),
        ("stock,forecast,later", "'forecast' holds 2 numbers, and 1 columns"),
        ("shelf,tomorrow,later", "none of shelf, tomorrow, later is named after a key"),
    ],
)
def test_a_partial_match_is_refused(tmp_path, shop, header, cause):
    with pytest.raises(PeerPLError, match=cause):
        from_csv(tmp_path, f"{header},action\n3,1,2,1", env=shop)


def test_columns_of_other_names_go_in_the_order_that_is_shown(tmp_path, shop):
    text, listed = "shelf,tomorrow,later,action\n3,1,2,1", "tomorrow,later,shelf"
    facts, (episode,) = from_csv(tmp_path, text, env=shop, observations=listed)
    assert episode.observations[0].tolist() == [1, 2, 3]
    (shown,) = [one for one in facts.decisions if "by position" in one]
    assert shown.index("forecast") < shown.index("stock")


def test_names_are_kept(tmp_path, shop):
    text = "episode,stock,forecast_0,forecast_1,action\nmonday,3,1,2,Buy\nmonday,3,1,2,none\nfriday,3,1,2,buy"
    facts, episodes = from_csv(tmp_path, text, env=shop, action_names="none,sell,buy")
    assert [(episode.name, episode.actions.tolist()) for episode in episodes] == [
        ("monday", [3, 1]),
        ("friday", [3]),
    ]
    names = spec(facts).names
    assert names.observations == ("forecast_0", "forecast_1", "stock")
    assert (names.choices, names.ordered) == (("none", "sell", "buy"), True)


def test_the_order_of_words_is_never_guessed(tmp_path):
    table = {"obs": np.zeros((3, 4)), "action": ["right", "left", "right"]}
    facts, (episode,) = imported(table, tmp_path)
    names = spec(facts).names
    assert (names.choices, names.ordered, episode.actions.tolist()) == (("left", "right"), False, [1, 0, 1])
    assert imported(table, tmp_path, action_names="right,left,up")[1][0].actions.tolist() == [0, 1, 0]
    for settings, cause in [
        ({"env": "CartPole-v1"}, "words left, right.* --action-names"),
        ({"action_names": "left,up"}, "row 0 .* 'right' under 'action', which is not among"),
        ({"env": "CartPole-v1", "action_names": "left,right,up"}, r"3 names .* Discrete\(2\)"),
    ]:
        with pytest.raises(PeerPLError, match=cause):
            imported(table, tmp_path, **settings)


def test_the_environment_counts_only_the_columns_that_could_be_observed(tmp_path):
    text = "timestamp,operator,position,speed,action\n1700000000,ann,-.5,.01,2\n"
    assert spec(from_csv(tmp_path, text, env="MountainCar-v0")[0]).names.observations == ("position", "speed")
    text = "state,speed,action\n0,.01,2\n"
    assert spec(from_csv(tmp_path, text, env="MountainCar-v0")[0]).names.observations == ("state", "speed")


def test_columns_that_would_fit_the_bounds_in_another_order_are_refused(tmp_path, cart):
    x, v, angle, spin = cart.table["obs"].T
    table = {"x": x, "v": v, "spin": spin, "angle": angle, "action": cart.table["action"], "done": cart.last}
    with pytest.raises(PeerPLError, match=r"'spin' is often outside .* --observations"):
        imported(table, tmp_path, env=cart.env)


@pytest.mark.parametrize("filler", [0, np.nan])
def test_a_filler_that_opens_each_episode(tmp_path, short_swing, filler):
    seen, actions, rewards = zip(*short_swing.episodes, strict=True)
    table = {
        "obs": np.concatenate(seen),
        "action": np.concatenate([np.vstack([[filler], own]) for own in actions]),
        "reward": np.concatenate([np.append(filler, own) for own in rewards]),
        "episode": np.repeat(range(4), 13),
    }
    with pytest.raises(PeerPLError, match="add --shift"):
        imported(table, tmp_path)
    facts, episodes = imported(table, tmp_path, shift=True)
    short_swing.check(episodes, final=True)
    assert facts["left_out"] == {}


@pytest.mark.parametrize("name", ["cart", "swing"])
def test_the_environment_shows_observations_from_after_their_actions(tmp_path, request, name):
    log = request.getfixturevalue(name)
    table = {**log.table, "obs": log.next, "done": log.last}
    with pytest.raises(PeerPLError, match=r"next row's action.* --shift.* --no-shift"):
        imported(table, tmp_path, env=log.env)
    assert imported(table, tmp_path, env=log.env, shift=False)[0]["steps"] == len(log.last)
    log.check(imported({**log.table, "done": log.last}, tmp_path, env=log.env)[1])


@pytest.mark.parametrize("noise", [0, 0.2])
def test_a_policy_that_follows_a_noisy_observation_is_no_lag(tmp_path, noise):
    seen = RNG.uniform(-1, 1, size=(200, 3))
    actions = seen[:, :1] + noise * RNG.normal(size=(200, 1))
    assert imported({"obs": seen, "action": actions}, tmp_path, env="Pendulum-v1")[0]["steps"] == 200


@pytest.mark.parametrize("rewards", [True, False])
def test_the_false_step_of_an_autoreset(tmp_path, cart, rewards):
    seen, actions, earned = zip(*cart.episodes, strict=True)
    table = {
        "obs": np.concatenate(seen),
        "action": np.concatenate([np.append(own, 1) for own in actions]),
        "reward": np.concatenate([np.append(own, 0) for own in earned]),
        "terminated": np.concatenate([np.arange(len(own) + 1) == len(own) - 1 for own in actions]),
    }
    if rewards:
        facts, episodes = imported(table, tmp_path)
        cart.check(episodes, final=True)
        assert facts["left_out"] == {"rows that only reset the environment": 6}
        return
    with pytest.raises(PeerPLError, match="--autoreset"):
        imported(table, tmp_path, rewards="none")
    assert imported(table, tmp_path, rewards="none", autoreset=True)[0]["steps"] == len(cart.last)


def test_an_observation_from_after_the_reset_is_not_the_final_one(tmp_path, cart):
    table = {**cart.table, "next_obs": np.roll(cart.table["obs"], -1, axis=0), "done": cart.last}
    cart.check(imported(table, tmp_path)[1], final=False)


def test_an_unfilled_buffer(tmp_path, cart):
    table = {**cart.table, "done": cart.last, "episode": cart.ids}
    padded = {key: np.concatenate([own, np.zeros_like(own[:40])]) for key, own in table.items()}
    facts, episodes = imported(padded, tmp_path)
    cart.check(episodes)
    assert facts["left_out"] == {"rows of padding": 40}
    with pytest.raises(PeerPLError, match=r"40 rows from row \d+ .* all zero.* --padding"):
        imported(padded, tmp_path, done="none")
    cart.check(imported(padded, tmp_path, done="none", padding=True)[1])


def test_the_first_state_and_action_are_not_padding(tmp_path):
    table = {"state": [0, 1, 2, 0, 0, 0], "action": [1, 1, 1, 0, 0, 0], "done": [0, 0, 1, 0, 0, 0]}
    assert imported(table, tmp_path)[0]["steps"] == 6


@pytest.mark.parametrize("marks", [{"terminals": np.zeros(600)}, {"episode": np.zeros(600)}, {}])
def test_episodes_end_at_the_step_limit_without_a_flag(tmp_path, swing, marks):
    facts, episodes = imported({**swing.table, **marks}, tmp_path, env=swing.env)
    swing.check(episodes)
    assert facts["endings"]["truncated"] == 3


def test_a_log_that_runs_on_past_the_step_limit_is_not_cut(tmp_path, swing):
    settings = {"env": swing.env, "env_kwargs": {"max_episode_steps": 70}}
    facts, episodes = imported({**swing.table, "episode": swing.ids}, tmp_path, **settings)
    swing.check(episodes)
    assert "200 steps, and rollouts will stop at 70" in facts["warnings"][0]
    with pytest.raises(PeerPLError, match="nothing marks its episodes"):
        imported(swing.table, tmp_path, **settings)


def test_end_flags_cut_inside_an_id_unless_they_stay_set(tmp_path, cart):
    _, episodes = imported({**cart.table, "episode": cart.ids // 3, "terminated": cart.last}, tmp_path)
    cart.check(episodes)
    assert [episode.name for episode in episodes[2:4]] == ["0#3", "1#1"]
    cart.check(imported({**cart.table, "episode": cart.ids, "terminated": cart.steps > 5}, tmp_path)[1])


def test_environments_that_take_turns_with_no_column_to_say_so(tmp_path, swing):
    order = np.arange(600).reshape(3, 200).T.ravel()
    table = {key: own[order] for key, own in {**swing.table, "done": swing.last}.items()}
    with pytest.raises(PeerPLError, match="add --parallel-envs 3"):
        imported(table, tmp_path)
    swing.check(imported(table, tmp_path, parallel_envs=3)[1])


@pytest.mark.parametrize("seed", range(6))
def test_a_flag_that_alternates_is_no_sign_that_environments_take_turns(tmp_path, seed):
    rng, rows = np.random.default_rng(seed), np.arange(48)
    seen = np.c_[rng.normal(size=48), rows % 2].astype(np.float32)
    table = {"observations": seen, "actions": rng.integers(3, size=48), "done": rows % 4 == 3}
    _, episodes = imported(table, tmp_path)
    assert np.array_equal([episode.observations for episode in episodes], seen.reshape(12, 4, 2))


def test_interleaved_episodes_are_gathered_where_their_steps_go_on(tmp_path, cart):
    table, order = (
        {**cart.table, "episode": cart.ids, "step": cart.steps},
        np.argsort(cart.steps, kind="stable"),
    )
    cart.check(imported({key: own[order] for key, own in table.items()}, tmp_path)[1])


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        (
            {"action_0": SEEN[:, 0], "action_gripper": SIGN, "action_1": SEEN[:, 1]},
            "Mixed(number, number, [0, 1])",
        ),
        ({"action": 1500 + (100 * SEEN[:, 1]).astype(int)}, "Box((1,), float32)"),
        ({"action": (256 + 50 * SEEN).round()}, "Box((2,), float64)"),
        ({"action": np.array([65, 87])[SIGN]}, "Discrete(2, levels=[65, 87])"),
        ({"action": np.arange(300) * 37 % 100}, "Discrete(100)"),
        ({"action": np.eye(3)[np.arange(300) % 3]}, "Discrete(3)"),
        ({"action": (SEEN > 0).astype(int)}, "MultiDiscrete([2, 2])"),
    ],
)
def test_what_kind_the_actions_are(tmp_path, table, expected):
    assert str(spec(imported({"obs": SEEN, **table}, tmp_path)[0]).action_space) == expected


def test_a_named_coordinate_beside_numbered_ones(tmp_path):
    facts, _ = from_csv(
        tmp_path, "obs_grip,obs_0,obs_1,action_distance,action_angle,action_prob\n1,2,3,.4,.5,.6"
    )
    names = spec(facts).names
    assert (names.observations, names.actions) == (
        ("obs_0", "obs_1", "obs_grip"),
        ("action_distance", "action_angle"),
    )
    with pytest.raises(PeerPLError, match="both 'obs_0' and 'obs_time'"):
        from_csv(tmp_path, "obs_time,obs_0,obs_1,action\n1,2,3,1")


def test_one_hot_columns_name_the_choices(tmp_path):
    facts, (episode,) = from_csv(tmp_path, "obs,action_up,action_stay,action_down\n.1,0,0,1\n.2,1,0,0\n")
    assert (episode.actions.tolist(), spec(facts).names.choices[2]) == ([2, 0], "action_down")


def test_a_sensor_is_a_number_and_a_state_is_not(tmp_path):
    readings, route = RNG.integers(1024, size=300), np.tile([7, 300, 42, 499, 3], 60)
    for seen, settings, expected in [
        (readings, {}, "Box((1,), int64)"),
        (route, {}, "Discrete(500)"),
        (route, {"observation_type": "continuous"}, "Box((1,), int64)"),
    ]:
        facts, _ = imported({"obs": seen, "action": seen % 2}, tmp_path, **settings)
        assert str(spec(facts).observation_space) == expected


@pytest.mark.parametrize(("value", "rows"), [(3e5, [40]), (-999, range(40, 300, 4))])
def test_a_wild_cell_is_kept_and_named(tmp_path, value, rows):
    speed = 40 * SEEN[:, 1]
    speed[list(rows)] = value
    facts, (episode,) = imported({"obs_x": SEEN[:, 0], "obs_speed": speed, "action": SIGN}, tmp_path)
    (warning,) = facts["warnings"]
    assert warning.startswith(
        f"row 40 (counting from 0) has {value:g} in its observations, under 'obs_speed'"
    )
    assert (f"({len(rows)} such row" in warning, episode.observations[40, 1]) == (True, value)


def test_a_wild_action_stretches_no_bound_and_adds_no_choices(tmp_path):
    actions, is_wild = np.tanh(SEEN[:, 0]), np.arange(300) == 9
    facts, _ = imported({"obs": SEEN, "action": np.where(is_wild, 2000, actions)}, tmp_path)
    assert (spec(facts).action_space.high, len(facts["warnings"])) == (actions[~is_wild].max(), 1)
    with pytest.raises(PeerPLError, match=r"row 9 .* has 975 in its actions.* --action-type"):
        imported({"obs": SEEN, "action": np.where(is_wild, 975, SIGN)}, tmp_path)


def test_long_tails_and_rare_contacts_are_not_wild(tmp_path):
    rare = np.arange(300) % 100 == 7
    seen = np.column_stack([np.exp(2 * SEEN[:, 0]), rare, 250.0 * rare, np.arange(300) + 700])
    assert imported({"obs": seen, "action": SIGN}, tmp_path)[0]["warnings"] == []


def test_missing_values_are_counted_and_can_be_dropped(tmp_path):
    text = "ep,obs_x,obs_v,action\na,.1,1,0\na,.2,nan,1\na,.3,3,0\nb,.4,4,1\nc,.5,5,0\nc,.6,6,\nc,.7,7,1\n"
    with pytest.raises(
        PeerPLError, match=r"row 7 has a missing .* under 'action' \(1 such row .* their 1 episode"
    ):
        from_csv(tmp_path, text)
    facts, episodes = from_csv(tmp_path, text, drop_missing="rows")
    assert [episode.observations[:, 1].tolist() for episode in episodes] == [[1], [3], [4], [5, 6], [7]]
    assert facts["left_out"] == {"rows with a missing value": 2}
    facts, episodes = from_csv(tmp_path, text, drop_missing="episodes")
    assert ([episode.name for episode in episodes], list(facts["left_out"].values())) == (["b"], [2])


@pytest.mark.parametrize(
    ("flags", "ending"),
    [
        ({"terminals": [0, 1], "timeouts": [0, 0]}, "terminated"),
        ({"terminals": [0, 0], "timeouts": [0, 1]}, "truncated"),
        ({"termination": [False, True]}, "terminated"),
        ({"terminated": True}, "terminated"),
        ({"terminal": [0, 2]}, "truncated"),
        ({"dones": [0, 1], "truncation": [0, 0]}, "terminated"),
        ({"terminals": [0, 1]}, None),
        ({"terminal": True}, None),
    ],
)
def test_an_episode_from_python_ends_as_a_table_with_its_flags_would(tmp_path, flags, ending):
    episode = {"observations": [[0.5], [1.5]], "actions": [0, 1], **flags}
    assert imported([episode], tmp_path)[1][0].ending == ending
