import csv
import io

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from builders import imported
from peerpl import PeerPLError

CLEAN = "episode,obs_0,obs_1,action,reward\n0,0.5,1,1,0.25\n0,1.5,2,0,1\n1,-2.5,3,1,2\n"


def read(folder, text, encoding="utf-8", **flags):
    (folder / "d.csv").write_bytes(text.encode(encoding))
    return imported(folder / "d.csv", folder, **flags)


def contents(episodes):
    return [
        (e.observations.tolist(), e.actions.tolist(), None if e.rewards is None else e.rewards.tolist())
        for e in episodes
    ]


EXPECTED = [([[0.5, 1], [1.5, 2]], [1, 0], [0.25, 1]), ([[-2.5, 3]], [1], [2])]


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        (CLEAN, {}),
        ("sep=;\n" + CLEAN.replace(",", ";").replace(".", ","), {}),
        ('Run 3, action log of "May\nepisodes,2\n\n' + CLEAN, {}),
        (CLEAN.replace(",", " , ").replace("\n", ",,\r"), {}),
        (CLEAN.replace(",", "   "), {}),
        (CLEAN + "Total,-0.5,6,2,3.25\n", {}),
        ("```csv\n# exported today\n" + CLEAN + "```\n", {}),
        (CLEAN.replace("reward", "Reward (points)"), {}),
        (CLEAN.replace("episode,obs_0,obs_1,action,", "episode,my_obs_0,my_obs_1,my_action,my_"), {}),
        (
            'episode, obs, action, reward\n0, "[0.5, 1]", 1, 0.25\n0, "[1.5, 2]", 0, 1\n1, "[-2.5, 3]", 1, 2',
            {},
        ),
        ("\n".join(CLEAN.split()[:1] + CLEAN.split()[:0:-1]), {"reverse": True}),
        (
            "0,1,2,3,4\n" + CLEAN.partition("\n")[2],
            {"observations": "2,3", "actions": 4, "rewards": 5, "episode_id": 1},
        ),
        ("# " + CLEAN.replace(",", " "), {}),
        (CLEAN.replace("\n", "\n-,m,1/s,,points\n", 1), {}),
        ("state_x,state_y,action_push,reward,done\n.5,1,1,.25,no\n1.5,2,0,1,Y\n-2.5,3,1,2,n", {}),
        (CLEAN.replace("\n1,", "\n" + CLEAN.split()[0] + "\n1,"), {}),
        (
            ",Action,Obs[10],Obs[2],Done,Reward\n0,1.0,1,.5,FALSE,.25\n1,0.0,2,1.5,TRUE,1\n2,1.0,3,-2.5,False,2",
            {},
        ),
        (
            't,state,a,r\n0,"[5.e-01\n 1.e+00]",1,.25\n1,"tensor([1.5, 2.])",[0],1\n'
            '0,"(np.float32(-2.5), 3)",1,2',
            {},
        ),
        ("ep;obs;action;reward\nx;[0,5 1,];1;0,25\nx;[1.5,2];0;1\ny;[-2,5 3];1;2", {}),
        (
            "x,y,push,score,run\n.5,1,1,.25,7\n1.5,2,0,1,7\n-2.5,3,1,2,8",
            {"observations": "x..y", "actions": "Push", "rewards": "score", "episode_id": "run"},
        ),
        (CLEAN.partition("\n")[2], {"observations": "2,3", "actions": 4, "rewards": 5, "episode_id": 1}),
        (
            "episode,obs_0,obs_1,action,reward\n0,0.5,1,1,0.25\n1,-2.5,3,1,2\n0,1.5,2,0,1\n",
            {"episodes_by": "id"},
        ),
    ],
)
def test_forms_of_one_table(tmp_path, text, flags):
    assert contents(read(tmp_path, text, **flags)[1]) == EXPECTED


def test_a_row_without_an_action_holds_the_final_observation(tmp_path):
    _, episodes = read(tmp_path, "obs,action,reward,terminated\n.1,1,5,0\n.2,0,6,1\n.3,,,\n.4,1,7,0\n.5\n")
    assert contents(episodes) == [([[0.1], [0.2], [0.3]], [1, 0], [5, 6]), ([[0.4], [0.5]], [1], [7])]
    assert [episode.ending for episode in episodes] == ["terminated", None]


def test_a_reward_on_the_closing_row_counts(tmp_path):
    facts, (episode,) = read(tmp_path, "obs,action,reward\n.1,0,0\n.2,1,1\n.3,,10\n")
    assert (episode.rewards.tolist(), len(facts["warnings"])) == ([0, 11], 1)


@pytest.mark.parametrize("header", ["s0,s1,a,s0',s1'", "state_x,state_y,action,state_x_next,state_y_next"])
def test_the_next_observation_is_never_part_of_this_one(tmp_path, header):
    assert read(tmp_path, f"{header}\n.1,.2,1,.3,.4\n")[1][0].observations.tolist() == [
        [0.1, 0.2],
        [0.3, 0.4],
    ]


def test_an_opening_row_loses_nothing_in_a_shift(tmp_path):
    facts, episodes = read(tmp_path, "obs,action,reward\n.1,,\n.2,1,5\n.3,0,6\n.4,,\n.5,1,7\n", shift=True)
    assert contents(episodes) == [([[0.1], [0.2], [0.3]], [1, 0], [5, 6]), ([[0.4], [0.5]], [1], [7])]
    assert facts["warnings"] == []


def test_episodes_break_where_the_next_observation_is_not_the_following_one(tmp_path):
    _, episodes = read(tmp_path, "state,action,next_state\n.1,1,.2\n.2,0,.3\n.7,1,.8\n.8,1,.9\n")
    assert contents(episodes) == [
        ([[0.1], [0.2], [0.3]], [1, 0], None),
        ([[0.7], [0.8], [0.9]], [1, 1], None),
    ]


def test_the_remaining_columns_are_the_observation_only_if_the_environment_has_that_many(tmp_path):
    text = "position,speed,action\n-.5,.25,2\n"
    assert read(tmp_path, text, env="MountainCar-v0")[1][0].observations.tolist() == [[-0.5, 0.25]]
    with pytest.raises(PeerPLError, match=r"--observations\. These are left: position, speed"):
        read(tmp_path, text)


def test_the_decimal_flag_settles_grouped_thousands(tmp_path):
    text = "obs;action;reward\n1;0;1,234\n"
    assert [read(tmp_path, text, decimal=mark)[0]["mean_return"] for mark in ".,"] == [1234, 1.234]
    assert read(tmp_path, "obs;action;reward\n0,5;0;1.234,5\n0,5;0;2.000\n")[0]["mean_return"] == 3234.5


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("obs;action;reward\n1;0;7\n1;0;1,234\n", "row 3 has '1,234'.* --decimal"),
        ("obs;action\n0,5;0\n\n1.234;0\n", "row 4 has '1.234'.* --decimal"),
        ("obs;action\n1.234;0\n0,5;0\n", "row 3 has '0,5'.* --decimal"),
        ("Title\n\nobs,action\n0.5,1\n\n0.5,left\n", "row 6 has 'left' under 'action'.* --actions"),
        ("obs,action\n0.5,1\n0,5,1\n", "row 3 has 3 cells under 2 names.* --delimiter"),
        ("obs_0,obs_1,action\n0.5,1,1\n\n\n0.5,inf,1\n", "row 5 has an infinite.* observations"),
        ("obs,action,reward\n0.5,1,1\n0.5,1,\n", "row 3 has a missing.* --rewards none"),
        ("obs,action\n[1 2],1\n[1 2 3],1\n", "row 3 has .* 3 numbers where the rows before it have 2"),
        ("obs,action\n[1 ... 2],1\n", "row 2 .* cut short"),
        ("ep,obs,action\n0,.5,1\n1,.5,1\n0,.5,1\n", "row 4 goes back.* --episodes-by id"),
        ("ep,obs,action\n0,.5,1\n,.5,1\n", "row 3 has no episode id"),
        ("ep,obs,action\n0,.5,1\n0,.5,\n0,.5,1\n", "row 3 has a missing.* under 'action'.* --drop-missing"),
        ("ep,obs,action\n0,.5,\n0,.5,1\n", "row 2 has no action.* --shift"),
        ("ep,step,obs,action\n0,1,.5,1\n0,1,.5,1\n", "not rise at row 3.* --step none"),
        ("obs,action,action\n.5,1,0\n", "two columns are named 'action'"),
        ("obs,push\n.5,1\n", "no column looks like actions.* --actions"),
        ("0.5,1\n0.7,0\n", "no header above row 1.* --observations"),
        ("lane,step,obs_0,action\n0,0,.5,1\n1,0,.5,1\n", "not rise at row 3.* --env-index"),
        (
            "obs,action,done\n.1,1,0\n.2,,0\n.3,1,1\n",
            "row 3 has no action, and no end flag.* --episodes-by flags",
        ),
        ("s1,a,r,s2\n.1,1,0,.2\n", "'s1' and 's2' could be.* --next-observations"),
        ("obs,action\n(0.5),1\n", "row 2 .* negative"),
        ("obs,action\n0.5,1\n0.5,F\n", "row 3 has 'F'"),
        ("obs;action\n1.250;0\n980;1\n", "row 2 has '1.250'.* --decimal"),
        ("n obs action\n0.5 1\n", "header has 3 names"),
        ("obs,action\n", "holds no steps"),
        ("Dear reader,\nthis is no table\n", "no table of numbers"),
        ('obs,action\n[1.5 2.],"3,1"\n', "row 2 has '3,1'.* two .*--decimal \\."),
        ('obs,action\n"2,1",1\n"0,4",0\n', "row 2 has '2,1'.* two whole numbers.* --decimal"),
        ("obs,action,reward\n.1,0,.5\n.3,1,1 250.5\n", "row 3 has '1 250.5' under 'reward'"),
        ("obs,action,reward\n.1,0,5\n.3,1,1 250\n", "row 3 has '1 250' under 'reward'"),
        ("obs,action,reward\n.1,[.2, .3],1\n", "row 2 has 4 cells under 3 names. Put quotes"),
        ("obs,action\n3.4028235e+38,1\n", "row 2 has 3.4028235e.38, which is finite but too large"),
        ("state,x,speed,action\n0,.1,.2,1\n", "'state' could be .* beside x, speed; .* --observations"),
        ("obs,action,action_grip\n.1,.2,1\n", "both 'action' and 'action_grip'.* --actions"),
        ("obs,action\n12.5 kg,1\n13.0 kg,0\n", "row 2 has '12.5 kg' under 'obs'.* --categories"),
        ("obs,action\n12,1\n?,0\n", r"row 3 has '\?' under 'obs'.* --missing"),
        ("ep,obs,action,done\n1,.1,1,1\n1,.2,0,0\n0,.3,1,1\n0,.4,1,0\n", "reverse order.* --episode-start"),
        ("obs,action,next_obs\n.1,1,.1\n.2,0,.2\n.3,1,.3\n", "next observation repeats the current one"),
        ("obs,action\n.1,1\n.2,\n.3,0\n.4,\n.5,1\n", r"row 3 has no action.* no end flags \(2 actions blank"),
        (
            "t,obs,action,done\n0,.1,1,0\n1,.2,1,1\n2,.3,1,0\n3,.3,1,0\n0,.4,1,0\n",
            "row 3 has an end flag.*by step",
        ),
        ('obs,action,note\n.1,1,"slow\n.2,0,ok\n.3,1,ok\n', "row 2 opens a quote"),
    ],
)
def test_an_unclear_file_is_refused_with_the_row_and_the_flag(tmp_path, text, cause):
    with pytest.raises(PeerPLError, match=cause):
        read(tmp_path, text)


NUMBERS = st.floats(-1e30, 1e30)
STEPS = st.tuples(st.tuples(NUMBERS, NUMBERS), st.integers(0, 3), NUMBERS)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    episodes=st.lists(st.lists(STEPS, min_size=1, max_size=4), min_size=1, max_size=3),
    delimiter=st.sampled_from(",;\t|"),
    decimal=st.sampled_from(".,"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    newline=st.sampled_from(["\n", "\r\n"]),
    title=st.sampled_from(["", "Données; action, 2026"]),
    case=st.sampled_from([str.lower, str.upper, str.title]),
    blank=st.sampled_from([None, [], [""] * 5]),
    order=st.permutations(range(5)),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_any_way_of_saving_a_table_reads_as_the_clean_one(
    tmp_path_factory, episodes, delimiter, decimal, encoding, newline, title, case, blank, order, quoting
):
    text = io.StringIO(title and title + newline)
    text.seek(0, io.SEEK_END)
    writer = csv.writer(text, delimiter=delimiter, lineterminator=newline, quoting=quoting)
    writer.writerow(np.array([case(name) for name in CLEAN.split()[0].split(",")])[order])
    for number, steps in enumerate(episodes):
        for seen, action, reward in steps:
            cells = [repr(value).replace(".", decimal) for value in (number, *seen, float(action), reward)]
            writer.writerows([np.array(cells)[order], *([] if blank is None else [blank])])
    expected = [
        ([list(s[0]) for s in steps], [s[1] for s in steps], [s[2] for s in steps]) for steps in episodes
    ]
    assert contents(read(tmp_path_factory.mktemp("csv"), text.getvalue(), encoding)[1]) == expected


@settings(max_examples=60, deadline=None, derandomize=True)
@given(st.integers(0, len(CLEAN)), st.integers(0, 4), st.text(',;."\n\r []()e-019nax\0é', max_size=6))
def test_a_damaged_table_is_read_whole_or_refused_for_a_named_cause(tmp_path_factory, start, length, patch):
    text, failure = CLEAN[:start] + patch + CLEAN[start + length :], ""
    try:
        facts, episodes = read(tmp_path_factory.mktemp("csv"), text)
    except PeerPLError as error:
        failure = str(error)
    else:
        assert sum(map(len, episodes)) == facts["steps"] > 0
    assert "not laid out" not in failure


def test_a_pair_in_a_cell_is_two_numbers_once_the_mark_is_named(tmp_path):
    text = 'obs,action\n"2,1","3,0"\n"0,4","1,2"\n'
    assert contents(read(tmp_path, text, decimal=".")[1]) == [([[2, 1], [0, 4]], [[3, 0], [1, 2]], None)]
    assert contents(read(tmp_path, text, decimal=",")[1]) == [([[2.1], [0.4]], [[3], [1.2]], None)]


def test_without_a_header_spaces_in_a_cell_are_not_the_delimiter(tmp_path):
    text = "".join(f'pics/{row}.png,"[{row}, 1, 0]",0.5,0\n' for row in range(3))
    (episode,) = read(tmp_path, text, observations=2, actions=3)[1]
    assert episode.observations.tolist() == [[0, 1, 0], [1, 1, 0], [2, 1, 0]]
    with pytest.raises(PeerPLError, match=r"row 1, it lists the image pics/0\.png"):
        read(tmp_path, text, observations=1, actions=2)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("a.png, 0,25, 3,5\nb.png, -0,75, 2,5\n", "row 1 has '0,25'.* decimal commas"),
        ("a.png,0,25,3,5\nb.png,0,2,5\nb.png,1,5,2,5\n", "row 2 has 4 cells under 5 columns"),
    ],
)
def test_decimal_commas_between_commas_are_refused(tmp_path, text, cause):
    with pytest.raises(PeerPLError, match=cause):
        read(tmp_path, text, observations=3, actions=2)


def test_a_vector_that_numpy_wrapped_is_one_cell(tmp_path):
    seen = np.random.default_rng(0).normal(size=(5, 12)).round(7)
    assert "\n" in str(seen[0])
    (episode,) = read(tmp_path, "state,action\n" + "".join(f'"{row}",1\n' for row in seen))[1]
    np.testing.assert_allclose(episode.observations, seen)


@pytest.mark.parametrize(("encoding", "names"), [(None, ["café", "cafè"]), ("cp1250", ["café", "cafč"])])
def test_ids_that_differ_in_an_accent_stay_apart(tmp_path, encoding, names):
    (tmp_path / "d.csv").write_bytes("episode,obs,action\ncafé,.1,0\ncafè,.2,1\n".encode("cp1252"))
    assert [episode.name for episode in imported(tmp_path / "d.csv", tmp_path, encoding=encoding)[1]] == names


def test_a_row_of_sums_is_left_out_whatever_its_label(tmp_path):
    rows = "".join(f"{row}.25,{row % 2},\n" for row in range(7))
    facts, _ = read(tmp_path, f"obs,action,note\n{rows}22.75,3,Summe\n")
    assert (facts["steps"], facts["left_out"]) == (7, {"rows of totals": 1})


def test_a_clock_keeps_its_precision(tmp_path):
    (episode,) = read(tmp_path, "obs,action\n1700000000.02,0\n1700000000.04,1\n")[1]
    assert episode.observations.tolist() == [[1700000000.02], [1700000000.04]]


def test_a_wide_table_keeps_its_order_and_a_wider_one_is_refused(tmp_path):
    def table(columns):
        names = ",".join(f"obs_{at}" for at in reversed(range(columns)))
        return f"{names},action\n{','.join(map(str, reversed(range(columns))))},1\n"

    np.testing.assert_array_equal(read(tmp_path, table(5000))[1][0].observations, [np.arange(5000)])
    with pytest.raises(PeerPLError, match="100,001 columns; the limit is 100,000"):
        read(tmp_path, table(100_000))


def cart_row(angle):
    return f"action,x,v,angle,spin\n0,0.1,9,0.2,9\n1,0.1,9,{angle},9\n"


@pytest.mark.parametrize("angle", [-12, 0.5])
def test_observations_outside_the_bounds_are_kept_with_a_warning(tmp_path, capsys, angle):
    *_, (episode,) = read(tmp_path, cart_row(angle), env="CartPole-v1", episodes_by="none")
    assert episode.observations[1, 2] == angle
    assert (
        f"coordinate 2 of the observations (from 0) reaches {angle}, outside CartPole-v1's bounds of "
        "-0.4189 to 0.4189."
    ) in capsys.readouterr().err


def test_a_bound_that_the_log_rounded_up_is_not_outside(tmp_path, capsys):
    read(tmp_path, cart_row(0.4189), env="CartPole-v1", episodes_by="none")
    assert "bounds" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("env", "cause"),
    [("Cartpole-v1", "did you mean CartPole-v1"), ("Acrobot-v1", "Acrobot-v1 observes 6 values, not 4")],
)
def test_a_wrong_environment_is_named_when_the_columns_depend_on_it(tmp_path, env, cause):
    with pytest.raises(PeerPLError, match=cause):
        read(tmp_path, cart_row(0), env=env)
