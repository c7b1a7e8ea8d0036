"""The examples in the README and the docs run as they are printed."""

import dataclasses
import json
import re
import shlex
from types import SimpleNamespace

import gymnasium
import numpy as np
import pytest
import torch
from imitation.algorithms.bc import BC
from imitation.util import logger
from stable_baselines3 import PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.evaluation import evaluate_policy

import peerpl
from builders import REPO

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "docs").glob("*.md"))]
SHORTER = {
    "inspect": "--steps 5",
    "compare": "--steps 5 --seeds 1 --selection-seeds 1 --episodes 1 --selection-episodes 1 --workers 1",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPO / page).read_text(), re.DOTALL)


@pytest.mark.slow
def test_the_readmes_commands(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    seen = np.random.default_rng(0).normal(size=(100, 4))
    rows = np.column_stack([np.arange(100) // 20, seen, seen[:, 2] > 0])
    np.savetxt("logs.csv", rows, delimiter=",", header="episode,obs_0,obs_1,obs_2,obs_3,action")
    for line in re.findall(r"^peerpl (.*)", "".join(blocks("README.md", "sh")), re.MULTILINE):
        arguments = shlex.split(line)
        outcome = cli("", *arguments, *SHORTER.get(arguments[0], "").split())
        assert outcome.status == 0, outcome.err
    scores, policy = (
        json.loads((tmp_path / "run/scores.json").read_text()),
        peerpl.load_policy("run/policy.safetensors", seed=0),
    )
    low, high = scores[scores["mode"]]["ci95"]
    plain = SimpleNamespace(predict=lambda seen, **_: policy.predict(seen))
    played = evaluate_policy(plain, make_vec_env("CartPole-v1", 20, seed=0), 60)[0]
    assert played == pytest.approx((low + high) / 2, abs=high - low + 1)
    assert played > 2 * peerpl.inspect("run/demos.h5")["mean_return"]
    assert "greedy BC" in (tmp_path / "mine/result/report.html").read_text()
    assert PPO.load("mine/policy.zip", device="cpu").predict(seen)[0].shape == (100,)


def test_the_api_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("docs/api.md", "python")[0], names)
    assert len(names["scores"].greedy.returns) == 20
    assert set(names["actions"]) <= {0, 1}


def test_the_example_for_imitations_bc(biased, tmp_path):
    trajectories, env = peerpl.to_trajectories(biased), gymnasium.make("Match-v0")
    trajectories = [dataclasses.replace(one, obs=one.obs - 5, acts=one.acts + 1) for one in trajectories]
    torch.manual_seed(0)
    trainer = BC(
        observation_space=gymnasium.spaces.Discrete(env.observation_space.n),
        action_space=gymnasium.spaces.Discrete(env.action_space.n),
        demonstrations=trajectories,
        rng=np.random.default_rng(0),
        custom_logger=logger.configure(tmp_path, []),
    )
    exec(
        blocks("docs/api.md", "python")[1],
        {"peerpl": peerpl, "trainer": trainer, "trajectories": trajectories},
    )
    with torch.no_grad():
        learnt = trainer.policy.get_distribution(torch.arange(3)).distribution.probs
    assert learnt[0].tolist() == pytest.approx([0.25 / 0.55, 0, 0.3 / 0.55], abs=0.1)  # BC's is (0.3, 0, 0.7)


def test_the_wrappers_example():
    names = {}
    exec(blocks("docs/peerrl.md", "python")[0], names)
    assert (abs(names["reward"]), names["info"]) == (1, {"true_reward": 1})


@pytest.mark.parametrize("name", sorted(set(peerpl.__all__) - {"__version__"}))
def test_every_public_name_exists_and_is_documented(name):
    assert getattr(peerpl, name).__name__ == name
    assert f"`{name}" in (REPO / "docs/api.md").read_text()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings]


def test_the_import_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("docs/importing.md", "python")[0], names)
    assert (names["found"]["episodes"], names["found"]["steps"]) == (2, 40)
