"""Each guide runs from top to bottom and prints what it shows. PEERPL_FULL_GUIDES=1 trains in full."""

import json
import os
import re
import runpy
import shutil
import sys
from pathlib import Path

import gymnasium
import numpy as np
import pytest

from builders import REPO
from pages import blocks, commands, fenced
from served import assert_served_alike

IS_FULL = bool(os.environ.get("PEERPL_FULL_GUIDES"))
SCRIPTS = list((REPO / "examples").glob("*.py"))
ONE_SEED = "--seeds 1 --selection-seeds 1 --hidden 8 --lr 0.03"


def shape(text):
    """Its words, without the figures and the layout, which depend on the training."""
    return " ".join(re.sub(r"[-+>]?\d[\d,.]*", "0", text).split())


@pytest.fixture
def follow(tmp_path, monkeypatch, cli, capsys, done):
    """Follows a guide in a copy of examples/, and returns the names that its Python left."""
    for path in [*SCRIPTS, REPO / "examples/shop.csv"]:
        shutil.copy(path, tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)

    def run(program, *arguments, shorter):
        if program == "python":
            runpy.run_path(arguments[0], run_name="__main__")
        if program != "peerpl":
            return ""
        outcome = cli("", *arguments, *([] if IS_FULL else shorter.get(arguments[0], "").split()))
        assert outcome.status == 0, outcome.out + outcome.err
        return outcome.out

    def follow(guide, shorter, varies=()):
        """A shown passage that has any of `varies` in it needs the full training."""
        names, printed = {}, ""
        for language, text in fenced(f"docs/guides/{guide}.md"):
            if language == "sh":
                printed = "".join(run(*line, shorter=shorter) for line in commands(text))
            elif language == "python":
                exec(text, names)
                printed = capsys.readouterr().out
            elif language == "text":
                if IS_FULL:
                    with capsys.disabled():
                        print(printed)
                for passage in text.split("...\n"):
                    if IS_FULL or not any(words in passage for words in varies):
                        assert shape(passage) in shape(printed)
        return names

    yield follow
    gymnasium.registry.pop("Shop-v0", None)
    for script in SCRIPTS:
        sys.modules.pop(script.stem, None)


def metrics(folder):
    return json.loads(Path(folder, "metrics.json").read_text())


def test_a_log_with_a_simulator_and_the_readme(follow):
    shorter = {
        "compare": f"{ONE_SEED} --steps 150 --methods peer --xis 1 --final-episodes 100",
        "train-rl": "--steps 20",
    }
    names = follow("simulator", shorter, varies=["over greedy BC"])
    assert list(names["policy"].unfamiliar({"stock": 99, "weekend": 0})) == ["stock"]
    page, against = Path("result/report.html").read_text(), metrics("result")["against"]
    parts = ["A clear gain over the baseline, shop:rule", "1,120 steps) in shop.h5", ">order<"]
    places = [page.index(part) for part in [*parts, "Where stock is", "Its worst episodes", "missed, sum"]]
    assert places == sorted(places)
    band = against["differences"]["fields"][0]
    assert (band["field"], band["other"], band["policy"]) == ("stock", "wait", "order")
    missed = [np.mean(against[side]["measures"]["missed"]["sum"]) for side in ("policy", "baseline")]
    assert missed[0] < missed[1]
    assert Path("practised/seed-0.safetensors").exists()

    guide = "docs/guides/simulator.md"
    assert all(line in commands(*blocks(guide, "sh")) for line in commands(blocks("README.md", "sh")[1]))
    assert blocks("README.md", "text")[0] in "".join(blocks(guide, "text"))
    exec(blocks("README.md", "python")[0], names)
    assert names["policy"].named(names["action"]) == {"action": "order"}

    del gymnasium.registry["Shop-v0"]
    runpy.run_path("shop.py", run_name="__main__")
    assert Path("shop.csv").read_text() == (REPO / "examples/shop.csv").read_text()


def test_separate_decisions(follow, cli):
    follow("decisions", {"compare": f"{ONE_SEED} --steps 100"}, varies=["age "])
    assert metrics("offers_result")["against_log"]["estimator"] == "doubly-robust"
    Path("schema.yaml").write_text(blocks("docs/importing.md", "yaml")[0])
    assert "3,000 steps" in cli("import week2.csv --schema schema.yaml --out again.h5").out


def test_a_plant(follow):
    shorter = {"compare": f"{ONE_SEED} --steps 50 --methods model"}
    follow("plant", shorter, varies=["A clear gain"])
    found = metrics("store_result")["against_log"]
    assert (found["estimator"], found["is_measured"], len(found["measures"])) == ("model", False, 2)


@pytest.mark.slow
def test_people_and_robots(follow, monkeypatch):
    if not IS_FULL:
        monkeypatch.setattr("peerpl.policies.flow._EULER_STEPS", 2)  # the export traces each
    names = follow("robots", {"train-bc": "--steps 5 --batch-size 8 --hidden 16"}, varies=["Reached"])
    policy = names["policy"]
    assert (policy.chunk > 1, policy.fps, list(policy.named(names["action"]))) == (True, 10, ["x", "y"])
    seen = [{"observation.state": [x, 0.3]} for x in np.linspace(-1, 1, 9)]
    assert_served_alike("arm.safetensors", "arm.onnx", seen)


def test_noisy_rewards(follow):
    names = follow("noisy-rewards", {"train-rl": "--steps 200 --seeds 2"})
    assert [metrics(one)["config"]["reward"] for one in ("uncorrected", "corrected")] == [
        "noisy",
        "surrogate",
    ]
    assert abs(names["reward"]) == 1


def test_the_paper(follow):
    shorter = {
        "train-expert": "--steps 64 --rollout-steps 8",
        "record": "--episodes 5",
        "train-bc": "--steps 5",
        "evaluate": "--episodes 2",
        "train-rl": "--steps 50 --seeds 2",
        "cotrain": "--steps 256 --rollout-steps 16 --batch-size 128",
    }
    follow("paper", shorter)
    assert "CartPole-v1" in Path("paper/report.html").read_text()
    forms = [metrics(f"paper/{one}")["config"]["peer_form"] for one in ("peerrl", "control")]
    assert forms == ["two-step", "control"]
