import imageio_ffmpeg
import numpy as np
import pytest
import scipy.stats
from PIL import Image, ImageSequence

import peerpl
import toy_envs
from builders import QUIET, write_policy
from peerpl import EvaluateConfig
from peerpl.evaluation.video import write_video


def evaluate(policy, video=None, **settings):
    return peerpl.evaluate(policy, EvaluateConfig(**settings), video=video, runtime=QUIET)


def test_figures_of_a_known_policy(tmp_path):
    scores = evaluate(write_policy(tmp_path / "p", "CartPole-v1", [0.25, 0.75]), episodes=30)
    sampled = scores.sampled
    assert sampled.entropy == pytest.approx(scipy.stats.entropy([0.25, 0.75]))
    assert sampled.top_probability == pytest.approx(0.75)
    assert sampled.mean == pytest.approx(np.mean(sampled.returns))
    assert sampled.ci95 == pytest.approx(
        scipy.stats.t.interval(0.95, 29, sampled.mean, scipy.stats.sem(sampled.returns))
    )
    assert sampled.returns == sampled.lengths
    assert max(scores.greedy.returns) <= 11 < sampled.mean  # always pushing right falls at once


def test_an_episode_can_score_its_highest_reward(tmp_path):
    policy = write_policy(tmp_path / "p", "Match-v0", [0.5, 0.5, 0])
    total, best = (evaluate(policy, max_steps=3, score=score).sampled for score in ("sum", "max"))
    assert best.returns == [min(one, 1) for one in total.returns]
    assert 0 < best.mean < min(1, total.mean)


def test_success_at_any_step_counts_if_the_environment_reports_it(tmp_path, monkeypatch):
    policy, step = write_policy(tmp_path / "p", "Match-v0", [0.5, 0.5, 0]), toy_envs.Match.step
    with pytest.raises(peerpl.PeerPLError, match="never gave is_success"):
        evaluate(policy, score="success")

    def reporting(env, action):
        result = step(env, action)
        return *result[:4], {"is_success": np.bool_(result[1])}

    monkeypatch.setattr(toy_envs.Match, "step", reporting)
    success, best = (evaluate(policy, max_steps=3, score=score).sampled for score in ("success", "max"))
    assert success.returns == best.returns


def test_an_episode_depends_on_the_seed_and_its_number_alone(expert):
    few, many = evaluate(expert, episodes=4, num_envs=1), evaluate(expert, episodes=9, num_envs=4)
    assert few.sampled.returns == many.sampled.returns[:4]
    assert few.greedy.returns == many.greedy.returns[:4]
    assert evaluate(expert, episodes=4, seed=1).sampled.returns != few.sampled.returns


def test_evaluation_does_not_replay_the_recorded_episodes(expert, demos):
    with peerpl.open_demos(demos) as file:
        assert evaluate(expert, episodes=10).sampled.returns != file.returns()


def test_an_endless_task_is_capped(tmp_path, monkeypatch):
    monkeypatch.setattr("peerpl.evaluation.running.DEFAULT_STEP_CAP", 40)
    policy = write_policy(tmp_path / "p", "Endless-v0")
    scores = evaluate(policy, episodes=3, max_steps=15)
    assert (scores.sampled.capped, scores.greedy.lengths) == (3, [15] * 3)
    alone = evaluate(policy, episodes=1)
    assert (alone.greedy.lengths, alone.greedy.ci95) == ([40], None)


def test_env_kwargs_reach_the_environment(expert):
    assert evaluate(expert, episodes=2, env_kwargs={"max_episode_steps": 3}).greedy.returns == [3, 3]


@pytest.mark.slow
def test_replays_of_one_greedy_atari_episode_are_not_evidence(tmp_path):
    policy = write_policy(tmp_path / "p", "Pong", [0, 0, 0.6, 0.4, 0, 0], noop_max=0)
    scores = evaluate(policy, episodes=3, max_steps=25, num_envs=1)
    assert (scores.greedy.distinct, scores.greedy.ci95) == (1, None)
    assert (scores.sampled.distinct, scores.sampled.ci95) == (3, (0, 0))
    assert evaluate(policy, episodes=2, max_steps=25, num_envs=1, sticky=True).greedy.ci95 == (0, 0)


def test_videos_show_the_first_greedy_episode(expert, tmp_path):
    scores = evaluate(expert, tmp_path / "v.mp4", episodes=1, max_steps=12)
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "v.mp4")[0] == scores.greedy.lengths[0] == 12
    evaluate(expert, tmp_path / "v.gif", episodes=1, max_steps=12)
    with Image.open(tmp_path / "v.gif") as gif:
        assert gif.size == (600, 400)
        assert gif.n_frames > 3


def test_a_long_gif_shows_the_whole_episode_with_fewer_frames(tmp_path, monkeypatch):
    monkeypatch.setattr("peerpl.evaluation.video.MAX_GIF_FRAMES", 4)
    write_video(tmp_path / "a.gif", (np.full((2, 2, 3), 16 * step, np.uint8) for step in range(14)), 10)
    with Image.open(tmp_path / "a.gif") as gif:
        shown = [
            (one.convert("L").getpixel((0, 0)), one.info["duration"]) for one in ImageSequence.Iterator(gif)
        ]
    assert shown == [(16 * step, 400) for step in (0, 4, 8, 12)]
