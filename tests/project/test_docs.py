"""The examples in the README and the docs run as they are printed."""

import dataclasses
import json
import re
import shlex
from pathlib import Path

import click
import gymnasium
import numpy as np
import pytest
import torch
from imitation.algorithms.bc import BC
from imitation.util import logger

import peerpl
from builders import REPO
from peerpl_cli.group import group

PAGES = [REPO / "README.md", REPO / "CHANGELOG.md", *sorted((REPO / "docs").glob("*.md"))]
SHORTER = {
    "compare": "--methods peer --xis 0.5 --steps 50 --seeds 1 --selection-seeds 1 --episodes 1 "
    "--selection-episodes 1 --workers 1",
    "train-expert": "--steps 64 --rollout-steps 8",
    "record": "--episodes 5",
    "train-bc": "--steps 5",
    "evaluate": "--episodes 2",
    "train-rl": "--steps 50",
}


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", (REPO / page).read_text(), re.DOTALL)


def commands(block):
    return [shlex.split(line, comments=True) for line in re.findall(r"^peerpl (.*)", block, re.MULTILINE)]


def run_the_readmes_block(cli, first, without=()):
    """Runs, at small sizes, the first block that starts with the command `first`."""
    lines = next(one for one in map(commands, blocks("README.md", "sh")) if one and one[0][0] == first)
    for line in lines:
        outcome = cli("", *(word for word in line if word not in without), *SHORTER.get(line[0], "").split())
        assert outcome.status == 0, outcome.err


def write_the_readmes_csv():
    """Its own rows, and then 20 episodes of a CartPole controller that is random on 30% of its steps."""
    env, rng, lines = gymnasium.make("CartPole-v1"), np.random.default_rng(0), blocks("README.md", "csv")
    for episode in range(2, 22):
        seen, ended, steps = env.reset(seed=episode)[0], False, 0
        while not ended and steps < 30:
            action = rng.integers(2) if rng.random() < 0.3 else int(seen[2] + seen[3] > 0)
            lines.append(",".join(map(str, [episode, *seen, action, 1])) + "\n")
            (seen, _, ended, _, _), steps = env.step(action), steps + 1
    Path("logs.csv").write_text("".join(lines))


@pytest.mark.usefixtures("done")
@pytest.mark.parametrize(("has_simulator", "selection"), [(True, "rollouts"), (False, "model")])
def test_the_readme_leads_from_a_csv_file_to_a_policy(tmp_path, monkeypatch, cli, has_simulator, selection):
    monkeypatch.chdir(tmp_path)
    write_the_readmes_csv()
    run_the_readmes_block(cli, "import", without=() if has_simulator else ("--env", "CartPole-v1"))
    assert json.loads(Path("result/metrics.json").read_text())["selection"] == selection
    assert "greedy BC" in Path("result/report.html").read_text()
    names = {}
    exec(blocks("README.md", "python")[0], names)
    assert names["action"] == 1  # towards the side that the pole is falling to
    assert names["policy"].predict([0, 0, -0.05, -0.5], deterministic=True)[0] == 0


def test_the_readmes_commands_for_the_paper(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    run_the_readmes_block(cli, "train-expert")
    scores = json.loads(Path("run/scores.json").read_text())
    assert peerpl.inspect("run/demos.h5")["episodes"] == 5
    assert len(scores["greedy"]["returns"]) == len(scores["sampled"]["returns"]) == 2
    assert "CartPole-v1" in Path("run/report.html").read_text()


def test_the_readmes_command_for_noisy_rewards(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    run_the_readmes_block(cli, "train-rl")
    assert '"surrogate"' in Path("rl/metrics.json").read_text()  # it corrects for the noise, as the text says


def test_the_examples_of_ordinary_tables(tmp_path, monkeypatch, cli):
    monkeypatch.chdir(tmp_path)
    lines = commands("".join(blocks("docs/tables.md", "sh")))
    for line, text in zip(lines, blocks("docs/tables.md", "csv"), strict=True):
        Path(line[1]).write_text(text)
        assert cli("", *line).status == 0
    with peerpl.open_demos("offers.h5") as offers, peerpl.open_demos("plant.h5") as plant:
        assert offers.returns() == [30, 0, 18]
        assert [one.interventions.tolist() for one in plant] == [[False, True, False], [False, False]]
    Path("schema.yaml").write_text(blocks("docs/schema.md", "yaml")[0])
    log = "region,age,offer,rebate,propensity,bought,margin\nwest,,bundle,0.1,0.5,1,30"
    Path("week_2.csv").write_text(log)
    assert cli("", *commands(blocks("docs/schema.md", "sh")[0])[1]).status == 0
    assert peerpl.inspect("week_2.h5")["mean_return"] == 30


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_printed_commands_and_their_flags_exist(page):
    for name, *arguments in commands("".join(blocks(page, "sh")).replace("\\\n", "")):
        command = group.get_command(click.Context(group), name)
        flags = {flag for one in command.params for flag in (*one.opts, *one.secondary_opts)}
        assert {word.partition("=")[0] for word in arguments if word.startswith("--")} <= flags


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


def test_the_example_for_plain_h5py(demos, monkeypatch):
    monkeypatch.chdir(demos.parent)
    exec(blocks("docs/formats.md", "python")[0], names := {})
    with peerpl.open_demos(demos) as episodes:
        np.testing.assert_equal(names["observations"], [one.observations for one in episodes])


def test_the_import_example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    exec(blocks("docs/importing.md", "python")[0], names)
    assert (names["found"]["episodes"], names["found"]["steps"]) == (2, 40)
