"""The manual's examples run, its links lead somewhere, and what is generated is up to date."""

import dataclasses
import re
import runpy

import click
import gymnasium
import numpy as np
import pytest
import torch
from imitation.algorithms.bc import BC
from imitation.util import logger

import peerpl
from builders import REPO
from pages import PAGES, blocks, commands
from peerpl_cli.group import group

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(REPO)))


def test_the_reference_is_what_make_docs_writes():
    generator = runpy.run_path(REPO / "docs/make_reference.py")
    assert generator["PAGE"].read_text() == generator["reference"]()


def test_the_result_tables_are_what_make_tables_writes(monkeypatch):
    monkeypatch.syspath_prepend(REPO / "docs")
    generator = runpy.run_path(REPO / "docs/make_tables.py")
    texts = [page.read_text() for page in generator["PAGES"]]
    assert [generator["filled"](text) for text in texts] == texts
    assert {found[1] for found in generator["MARKED"].findall("".join(texts))} == set(generator["TABLES"])


@each_page
def test_the_printed_commands_and_their_flags_exist(page):
    printed = [line[1:] for line in commands(*blocks(page, "sh", "bash")) if line[0] == "peerpl"]
    for name, *arguments in printed:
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


def test_every_public_name_exists_and_is_documented():
    pages = (REPO / "docs/api.md").read_text() + (REPO / "docs/reference.md").read_text()
    for name in set(peerpl.__all__) - {"__version__"}:
        assert getattr(peerpl, name).__name__ == name
        assert f"`{name}" in pages


@each_page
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
