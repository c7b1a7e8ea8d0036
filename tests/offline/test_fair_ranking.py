"""Episodes are weak for how they were played: not for their luck, their conditions or their task."""

from dataclasses import replace

import gymnasium
import numpy as np
import pytest

from builders import QUIET
from crews import PLANE, homing
from peerpl.demos.episode import Episode
from peerpl.demos.store import open_store
from peerpl.demos.writer import write_demos
from peerpl.envs.spaces import DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.objectives.standings import beyond_chance, is_clearly_lower
from peerpl.offline.demonstrators import ranking_of

SWITCH = EnvSpec(id=None, observation_space=PLANE, action_space=DiscreteSpace(n=2))
MILD, COLD = (21, 21), (19.5, 0)  # inside and outside


@pytest.fixture
def ranked(tmp_path):
    def rank(episodes, env=SWITCH):
        write_demos(tmp_path / "d", episodes, env, {})
        with open_store(tmp_path / "d", QUIET) as store:
            return ranking_of(store, np.arange(store.reader.steps), QUIET)

    return rank


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def weak(ranking):
    return np.flatnonzero(ranking.is_weak).tolist()


def test_a_motor_that_burns_out_has_not_reached_a_goal(ranked):
    def driven(limit, speed):
        speeds, pushes = [speed], []
        while len(pushes) < 40 and speeds[-1] < 0.9:
            pushes.append(int(speeds[-1] < limit))
            speeds.append(speeds[-1] + (0.04 if pushes[-1] else -0.06))
        seen, ending = (
            np.float32([speeds, np.zeros_like(speeds)]).T,
            "terminated" if limit > 1 else "truncated",
        )
        return Episode(stored=seen, actions=np.array(pushes), rewards=np.array(speeds[1:]), ending=ending)

    starts = np.random.default_rng(0).uniform(0.4, 0.5, 18)
    assert weak(ranked([driven(0.6 if n > 5 else 2, one) for n, one in enumerate(starts)])) == list(range(6))


def heated(rng, outside, who=None, *, broken=False):
    """A day of a thermostat that pays for its heat, and for each hour in the cold."""
    inside, outside, seen, actions = rng.normal(20, 0.5), rng.normal(outside), [], []
    for _ in range(30):
        seen.append([inside, outside])
        actions.append(int(inside < (16 if broken else 20)))
        inside += 0.05 * (outside - inside) + 1.7 * actions[-1] + rng.normal(0, 0.1)
    rewards = -np.array(actions) - 2.0 * (np.array(seen)[:, 0] < 18)
    return Episode(stored=np.float32(seen), actions=np.array(actions), rewards=rewards, demonstrator=who)


@pytest.mark.parametrize("has_rewards", [True, False])
def test_a_hard_month_is_no_worse_demonstrator(ranked, rng, has_rewards):
    days = [heated(rng, outside, who) for outside, who in [(0, "january"), (25, "july")] * 8]
    assert weak(ranked(days if has_rewards else [replace(one, rewards=None) for one in days])) == []


def test_a_broken_rule_is_found_beside_a_hard_month(ranked, rng):
    days = [heated(rng, 0, broken=True) for _ in range(3)] + [heated(rng, one) for one in (0, 25) * 10]
    assert weak(ranked(days)) == [0, 1, 2]


def test_a_rule_that_rests_on_a_mild_day_stays_and_a_dead_one_goes(ranked, rng):
    mild, dead = (Episode(stored=np.float32([seen] * 30), actions=np.zeros(30, int)) for seen in (MILD, COLD))
    days = [replace(heated(rng, 0), rewards=None) for _ in range(10)]
    assert weak(ranked([dead, mild, mild, *days])) == [0]


def test_gusts_that_blow_a_rule_off_course_are_not_its_fault(ranked):
    rng = np.random.default_rng(2)

    def steered(wind):
        seen, actions = [rng.normal(size=2)], []
        for _ in range(30):
            actions.append((-0.9 * seen[-1]).clip(-1, 1))
            seen.append(seen[-1] + actions[-1] + [rng.normal(0, wind), 0])
        seen = np.float32(seen)
        return Episode(stored=seen, actions=np.float32(actions), rewards=-(seen[1:, 0] ** 2.0))

    env = EnvSpec(id=None, observation_space=PLANE, action_space=PLANE)
    assert weak(ranked([steered(3 if n < 4 else 0.2) for n in range(24)], env)) == []


@pytest.mark.parametrize(("steps", "prize", "is_dropped"), [(1, 9, False), (10, 9, False), (10, -2, True)])
def test_a_gambles_wins_and_losses_share_one_fate(ranked, rng, steps, prize, is_dropped):
    """The safe choice pays 1. The gamble loses 3, but pays its prize one time in three."""

    def played(gambles, pay):
        seen, rewards = np.float32(rng.normal(size=(steps, 2))), np.r_[np.zeros(steps - 1), pay]
        return Episode(stored=seen, actions=np.full(steps, gambles), rewards=rewards)

    episodes = [played(1, pay) for pay in (-3, -3, prize) * 4] + [played(0, 1) for _ in range(48)]
    assert weak(ranked(episodes)) == list(range(12 * is_dropped))


def test_one_policy_on_slippery_ice_loses_no_episode_and_no_step(ranked):
    lake, rule, episodes = (
        gymnasium.make("FrozenLake-v1"),
        np.array([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1]),
        [],
    )
    for seed in range(20):
        seen, ended, cut = [lake.reset(seed=seed)[0]], False, False
        while not (ended or cut):
            state, reward, ended, cut, _ = lake.step(int(rule[seen[-1]]))
            seen.append(state)
        rewards, ending = np.r_[np.zeros(len(seen) - 2), reward], "terminated" if ended else "truncated"
        episodes.append(
            Episode(stored=np.array(seen), actions=rule[seen[:-1]], rewards=rewards, ending=ending)
        )
    found = ranked(
        episodes, EnvSpec(id=None, observation_space=DiscreteSpace(n=16), action_space=DiscreteSpace(n=4))
    )
    assert (set(found.returns), weak(found), found.idle) == ({0, 1}, [], {})


def test_random_play_is_weak_although_it_soon_leaves_the_good_ones_states(ranked, rng):
    cart = gymnasium.make("CartPole-v1", max_episode_steps=100)

    def played(seed, who):
        seen, actions, ended = [cart.reset(seed=seed)[0]], [], False
        while not ended:
            actions.append(int(rng.integers(2) if who == "random" else seen[-1] @ [0.1, 0.3, 3, 1] > 0))
            state, _, fell, cut, _ = cart.step(actions[-1])
            seen, ended = [*seen, state], fell or cut
        return Episode(
            stored=np.array(seen), actions=np.array(actions), rewards=np.ones(len(actions)), demonstrator=who
        )

    env = SWITCH.model_copy(update={"observation_space": PLANE.model_copy(update={"shape": (4,)})})
    assert weak(ranked([played(n, "random" if n < 6 else "good") for n in range(12)], env)) == list(range(6))


def test_an_expert_among_novices_stays_and_a_careless_one_goes(ranked, rng):
    def played(edge, slips, pay):
        seen = np.float32(rng.uniform(-1, 1, (40, 2)))
        actions = (seen[:, 0] > edge) ^ (rng.random(40) < slips)
        return Episode(stored=seen, actions=np.int64(actions), rewards=np.full(40, pay / 40))

    novices = [played(0.5, 0, pay) for pay in np.linspace(0, 10, 20)]
    assert weak(ranked([played(0.5, 0.5, 1), played(0.5, 0.5, 2), played(-0.5, 0, 9), *novices])) == [0, 1]


def test_chance_is_allowed_for_however_short_the_episode():
    pool = np.r_[np.ones(10), np.zeros(990)]
    # Throughout one step, that is 1 in 100, which 10 episodes may well show. Throughout three, it is not.
    assert beyond_chance(np.ones(10), np.r_[3, np.ones(9)], pool).tolist() == [True] + [False] * 9
    spread = np.tile([-1.0, 1.0], 50)
    assert [is_clearly_lower(np.full(count, -2.0), spread, 1) for count in (1, 4)] == [False, True]
    assert not is_clearly_lower(np.full(4, -2.0), spread, 2.5)


def reaching(angle, steps, **facts):
    seen, actions = homing(angle)
    return Episode(stored=seen[:steps], actions=actions[:steps], **facts)


@pytest.mark.parametrize(
    ("facts", "found"), [({}, list(range(8))), ({"success": True}, []), ({"task": "halfway"}, [])]
)
def test_a_shorter_task_and_a_success_are_not_unfinished(ranked, facts, found):
    episodes = [reaching(n / 8, 14, **facts) for n in range(8)] + [reaching(n / 24, 30) for n in range(24)]
    robot = EnvSpec(id=None, observation_space=PLANE, action_space=PLANE, teleoperated=True)
    assert weak(ranked(episodes, robot)) == found


def test_returns_and_actions_are_judged_within_a_task(ranked, rng):
    def played(task, side, pay):
        seen = np.float32(rng.uniform(-1, 1, (20, 2)))
        return Episode(
            stored=seen, actions=np.int64(side * seen[:, 0] > 0), rewards=np.full(20, pay), task=task
        )

    episodes = [played("left", 1, 0.0), *(played("left", -1, 1.0) for _ in range(9))]
    assert weak(ranked(episodes + [played("right", 1, 9.0) for _ in range(24)])) == [0]
