import base64
import json
import re
import shutil
from xml.etree import ElementTree

import pytest
import scipy.stats

import peerpl
from builders import QUIET
from peerpl import PeerPLError


def write_study(folder, returns, selection):
    """A study's files, from {xi: [return of each seed]}. Greedy returns are the sampled ones negated."""
    runs = []
    for is_selection, by_xi in ((False, returns), (True, selection)):
        points = [(xi, *seeded) for xi in by_xi for seeded in enumerate(by_xi[xi], start=100 * is_selection)]
        for xi, seed, value in points:
            name = f"runs/{xi}-{seed}.json"
            mode = {"ci95": None, "returns": [0], "lengths": [1], "capped": 0, "distinct": 1, "entropy": 0.5}
            demos = {"sha256": "d" * 64, "episodes": 1, "steps": 1, "mean_return": 7, "provenance": {}}
            config = {"xi": xi, "xi_schedule": "constant", "seed": seed}
            scores = {
                "kind": "scores",
                "env": "Any-v0",
                "sampled": {**mode, "top_probability": 1, "mean": value},
                "greedy": {**mode, "top_probability": 1, "mean": -value},
                "config": {},
                "policy_sha256": name,
                "training": {"stage": "train-bc", "config": config, "steps": 1, "demos": demos},
            }
            (folder / "runs").mkdir(exist_ok=True)
            (folder / name).write_text(json.dumps(scores))
            runs.append(
                {"name": name, "values": {}, "selection": is_selection, "status": "done", "files": [name]}
            )
    (folder / "study.json").write_text(json.dumps({"stage": "train-bc", "runs": runs}))


def test_xi_is_chosen_on_the_selection_seeds_and_reported_on_the_others(tmp_path):
    write_study(
        tmp_path, {0: [10, 20, 30], 0.5: [39, 60, 81], 1: [500, 500, 500]}, {0: [1], 0.5: [9], 1: [5]}
    )
    text = peerpl.report(tmp_path, metrics=tmp_path / "m.json", records=tmp_path / "r.json")
    assert json.loads((tmp_path / "m.json").read_text()) == {
        "demonstrations dddddddd": {
            "recorded": 7,
            "sampled": {"bc": 20, "best": 60, "best_xi": 0.5},
            "greedy": {"bc": -20, "best": -20, "best_xi": 0},
        }
    }
    low, high = scipy.stats.ttest_rel([39, 60, 81], [10, 20, 30]).confidence_interval()
    assert (
        f"a clear gain (+40.0 against BC, 3.0 times its return; 95% interval {low:+.1f} to {high:+.1f})"
        in text
    )
    assert "greedy actions, the selection seeds choose BC." in text
    first = json.loads((tmp_path / "r.json").read_text())[0]
    assert (first["ci95_low"], first["ci95_high"]) == pytest.approx(
        scipy.stats.ttest_1samp([10, 20, 30], 0).confidence_interval()
    )


@pytest.mark.parametrize(
    ("bc", "peer", "verdict"),
    [([10, 20], [25, 15], "no clear gain"), ([10, 20], [5, 15.1], "a clear loss"), ([10], [99], "one seed")],
)
def test_verdicts_claim_no_more_than_the_seeds_show(tmp_path, bc, peer, verdict):
    write_study(tmp_path, {0: bc, 1: peer}, {0: [0], 1: [1]})
    assert verdict in peerpl.report(tmp_path)


def test_selection_runs_stay_out_of_the_figures_from_inside_a_study_too(tmp_path):
    write_study(tmp_path, {0: [1, 2], 1: [8, 9]}, {0: [50], 1: [60]})
    assert peerpl.report(tmp_path / "runs") == peerpl.report(tmp_path)


def test_experts_that_stop_at_different_steps_share_a_row(tmp_path):
    stops = set()
    for seed in range(3):
        config = peerpl.ExpertConfig(env="CartPole-v1", target_return=1, rollout_steps=1, epochs=1, seed=seed)
        stops.add(
            peerpl.inspect(peerpl.train_expert(tmp_path / f"{seed}.any", config, runtime=QUIET))["training"][
                "steps"
            ]
        )
    assert len(stops) > 1
    assert re.search(r"PPO target_return=1 +3 ", peerpl.report(tmp_path))


def test_nothing_is_called_best_without_selection_seeds(tmp_path):
    write_study(tmp_path, {0: [1, 2], 1: [8, 9]}, {})
    text = peerpl.report(tmp_path, metrics=tmp_path / "m.json")
    assert json.loads((tmp_path / "m.json").read_text()) == {
        "demonstrations dddddddd": {
            "recorded": 7,
            "BC": {"sampled": 1.5, "greedy": -1.5},
            "PeerBC xi=1": {"sampled": 8.5, "greedy": -8.5},
        }
    }
    assert re.search(r"PeerBC xi=1 +2 +8\.50 ", text)


@pytest.fixture
def results(folder):
    for xi in (0, 0.5):
        policy = peerpl.train_bc(
            "demos.h5", f"{xi}.safetensors", peerpl.BCConfig(xi=xi, steps=5), runtime=QUIET
        )
        peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=2), out=f"{xi}.json", runtime=QUIET)
    peerpl.evaluate("expert.safetensors", peerpl.EvaluateConfig(episodes=2), out="e.json", runtime=QUIET)
    return folder


def test_the_page_is_self_contained_repeatable_and_whole(results):
    peerpl.report(".", "a.html")
    peerpl.report(".", "b.html")
    page = (results / "a.html").read_text()
    assert page == (results / "b.html").read_text()
    assert not re.search(r"<script|<link|href=|https?:", page)
    for label in ("Demonstrator (PPO steps=4096)", "Recorded episodes", "BC", "PeerBC xi=0.5"):
        assert f'<th scope="row">{label}</th>' in page
    sources = re.findall(r'src="data:image/svg\+xml;base64,([^"]+)"', page)
    assert len(sources) == page.count("src=") == 3
    words = [set(ElementTree.fromstring(base64.b64decode(source)).itertext()) for source in sources]
    assert {"Sampled actions", "Greedy actions", "Demonstrator", "xi"} <= words[0]
    assert {"Cross-entropy", "Peer term", "Validation accuracy"} <= words[1]
    assert {"Training return", "Policy entropy (nats)"} <= words[2]


def test_users_text_stays_text(results):
    hostile = "<script>$\\nope$\x1b[2J{{7*7}}"
    shutil.move("demos.h5", f"{hostile}.h5")
    scores = json.loads((results / "0.json").read_text())
    scores["config"]["env"] = hostile
    (results / "0.json").write_text(json.dumps(scores))
    text = peerpl.report(".", "r.html")
    page = (results / "r.html").read_text()
    assert "\x1b" not in text
    assert "<script" not in page
    assert "&lt;script&gt;" in page
    assert "{{7*7}}" in page
    for source in re.findall(r'base64,([^"]+)"', page):
        assert not ElementTree.fromstring(base64.b64decode(source)).findall(".//{*}script")


def test_what_is_left_out_is_said(results):
    (results / "broken.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    (results / "other.json").write_text("[1]")
    (results / "0.json").unlink()
    text = peerpl.report(".")
    assert "Left out: broken.h5 is" in text
    assert re.search(r"BC +1 +not evaluated", text)
    with pytest.raises(PeerPLError, match=r"other\.json is not"):
        peerpl.report("other.json")


def test_an_empty_folder(tmp_path):
    with pytest.raises(PeerPLError, match="found no checkpoints"):
        peerpl.report(tmp_path)


def test_equal_scores_on_many_seeds_can_be_drawn(tmp_path):
    write_study(tmp_path, {0: [0.1 * 7] * 20, 1: [-173.3] * 20}, {})
    assert re.search(r"xi=1 +20 +-173.3 \+/- 0.0 ", peerpl.report(tmp_path, tmp_path / "r.html"))


def test_different_models_with_the_same_settings_have_a_row_each(tmp_path):
    write_study(tmp_path, {0: [500]}, {})
    scores = json.loads((tmp_path / "runs/0-0.json").read_text())
    scores["training"] = {"stage": "stable-baselines3", "config": {}, "steps": 1}
    for name, mean in (("a", 500), ("b", 19)):
        scores["sampled"]["mean"] = mean
        (tmp_path / f"{name}.json").write_text(json.dumps({**scores, "policy_sha256": name * 64}))
    text = peerpl.report([tmp_path / "a.json", tmp_path / "b.json"])
    assert re.findall(r"model=(\w+) +1 +(\S+)", text) == [("a" * 8, "500.0"), ("b" * 8, "19.0")]


def test_notes_name_no_folder_above_what_was_searched(tmp_path):
    (folder := tmp_path / "my home/results").mkdir(parents=True)
    write_study(folder, {0: [1]}, {})
    (folder / "broken.h5").write_bytes(b"\x89HDF\r\n\x1a\n")
    peerpl.report(folder, tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text()
    assert "Left out: results/broken.h5 is" in page
    assert "home" not in page
