"""A learner, a weigher, a loss, a head and a scorer each take one registration."""

import numpy as np
import onnxruntime
import pytest

import peerpl
import toy_pieces
from builders import QUIET, reach, scripted_demos, stopping_at

SMALL = peerpl.CompareConfig(
    steps=150, hidden=(16,), seeds=2, selection_seeds=1, episodes=3, selection_episodes=3
)
SEEN = {"goal": np.float32([[0.8, -0.6], [-0.1, 0.4]]), "arm/heat": np.full((2, 1), 1000.0)}


@pytest.fixture(autouse=True)
def _registered(monkeypatch, done):
    toy_pieces.register(monkeypatch)


@pytest.fixture(scope="module")
def timid(tmp_path_factory):
    """Reach-v0, where 70% of the actions are the lowest that there is."""
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("timid") / "d.h5"
    return scripted_demos(path, "Reach-v0", lambda seen: reach(seen) if rng.random() < 0.3 else [-1, 0], 60)


@pytest.mark.parametrize(
    ("piece", "label"), [("paid", "BC on paid steps"), ("upper", "BC at the top decile")]
)
def test_a_weigher_or_a_loss_wins_under_its_own_name(timid, tmp_path, piece, label):
    metrics = peerpl.compare(timid, tmp_path, SMALL.replace(methods=[piece], head="point"), runtime=QUIET)
    assert (metrics["selected"]["name"], metrics["greedy_bc"]["name"]) == (label, "BC")
    assert metrics["selected"]["mean"] > -5 > -20 > metrics["greedy_bc"]["mean"]
    assert f"The selected method, {label} with" in (tmp_path / "report.html").read_text()
    peerpl.evaluate(tmp_path / "best.safetensors", out=tmp_path / "alone/scores.json", runtime=QUIET)
    assert f"{label} " in peerpl.report(tmp_path / "alone")


def test_a_head_is_compared_and_exported(timid, tmp_path):
    metrics = peerpl.compare(timid, tmp_path, SMALL.replace(methods=["whole"]), runtime=QUIET)
    assert {family: one["name"] for family, one in metrics["finalists"].items()}[
        "whole"
    ] == "BC in whole numbers"
    assert "BC in whole numbers, greedy" in (tmp_path / "report.html").read_text()
    config = peerpl.BCConfig(head="whole", weights=["paid"], steps=150)
    policy = peerpl.train_bc(timid, tmp_path / "p", config, runtime=QUIET)
    session = onnxruntime.InferenceSession(peerpl.export(policy, tmp_path / "p.onnx", to="onnx"))
    (actions,) = session.run(["action"], {f"observation/{key}": value for key, value in SEEN.items()})
    assert actions.tolist() == peerpl.load_policy(policy).predict(SEEN)[0].tolist() == [[1, 1], [0, 3]]


def test_a_learner_with_two_optimisers_is_compared_resumed_and_exported(tmp_path):
    rng = np.random.default_rng(0)
    demos = scripted_demos(tmp_path / "d", "Reach-v0", lambda _: np.float32(rng.uniform([-1, 0], [1, 4])), 60)
    metrics = peerpl.compare(
        demos, tmp_path / "out", SMALL.replace(methods=["climb"], head="point"), runtime=QUIET
    )
    assert metrics["selected"]["name"] == "Climbing"
    assert metrics["selected"]["mean"] > metrics["greedy_bc"]["mean"] / 2
    short = peerpl.BCConfig(method="climb", steps=9)
    with stopping_at(5), pytest.raises(KeyboardInterrupt):
        peerpl.train_bc(demos, tmp_path / "a", short, runtime=QUIET.replace(save_every=0))
    assert (
        len({peerpl.train_bc(demos, tmp_path / one, short, runtime=QUIET).read_bytes() for one in "ab"}) == 1
    )
    best = tmp_path / "out/best.safetensors"
    session = onnxruntime.InferenceSession(peerpl.export(best, tmp_path / "p.onnx", to="onnx"))
    (actions,) = session.run(["action"], {f"observation/{key}": value for key, value in SEEN.items()})
    assert actions == pytest.approx(peerpl.load_policy(best).predict(SEEN)[0], abs=1e-5)


def test_a_scorer_selects_and_names_the_figures(timid, tmp_path):
    config = SMALL.replace(methods=["upper"], head="point", scorer="boldness", seeds=3)
    metrics = peerpl.compare(timid, tmp_path, config, runtime=QUIET)
    assert metrics["selection"] == "boldness"
    assert "A clear gain over greedy BC in boldness." in metrics["verdict"]
    assert [metrics[one]["mean"] for one in ("selected", "greedy_bc")] == pytest.approx([1, -0.5], abs=0.2)
