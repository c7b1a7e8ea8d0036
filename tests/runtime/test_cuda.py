"""Training, recording and playing on a GPU, with the CPU as the reference."""

import json

import numpy as np
import pytest
import torch

import peerpl
from builders import IMAGES, QUIET, reach, scripted_demos, stopping_at
from masked_envs import first_open
from peerpl import BCConfig, PeerPLError
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.runtime.compute import computing

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
GPU = QUIET.replace(device="cuda")
SHORT = {"steps": 5, "batch_size": 16, "precision": "fp32", "xi": 0}


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("files"), np.random.default_rng(0)

    def lamp(seen):
        return int(rng.integers(3) if rng.random() < 0.3 else seen[0, 0].argmax())

    def filmed():
        seen = {"top": rng.integers(0, 255, (20, 40, 48, 3), "uint8"), "joints": rng.random((20, 2))}
        return {"observations": seen, "actions": np.float32(seen["joints"])}

    peerpl.import_demos([filmed() for _ in range(4)], folder / "cameras.h5", runtime=QUIET)
    peerpl.record(
        first_open, folder / "masks.h5", peerpl.RecordConfig(env="Doors-v0", episodes=20), runtime=QUIET
    )
    scripted_demos(folder / "images.h5", "Lamp-v0", lamp)
    scripted_demos(
        folder / "vectors.h5", "Reach-v0", lambda seen: reach(seen) * np.float32(rng.uniform(0.7, 1))
    )
    return folder


def distance(one, other):
    ours, theirs = (
        torch.nn.utils.parameters_to_vector(
            w.contiguous() for w in load_checkpoint(path).network.parameters()
        )
        for path in (one, other)
    )
    return ((ours - theirs).norm() / theirs.norm()).item()


def greedy_return(policy, runtime=QUIET):
    return peerpl.evaluate(policy, peerpl.EvaluateConfig(episodes=4), runtime=runtime).greedy.mean


@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        ("images", {"xi": 0.5}),
        ("masks", {"xi": 0.5}),
        ("cameras", {}),
        ("vectors", {"head": "point", "history": 2}),
        ("vectors", {"head": "bins", "xi": 0.5}),
        ("vectors", {"head": "flow", "chunk": 2}),
    ],
)
def test_a_clone_learns_and_scores_as_on_the_cpu(files, tmp_path, kind, settings):
    demos, config = files / f"{kind}.h5", BCConfig(**SHORT | settings)
    ours, theirs = (peerpl.train_bc(demos, tmp_path / on.device, config, runtime=on) for on in (GPU, QUIET))
    untrained = peerpl.train_bc(demos, tmp_path / "untrained", config.replace(lr=1e-12), runtime=QUIET)
    assert distance(ours, theirs) < 0.1 * distance(untrained, theirs)
    if kind != "cameras":
        assert greedy_return(ours, GPU) == pytest.approx(greedy_return(ours), abs=1e-3)


@pytest.mark.parametrize("kind", ["images", "cameras"])
def test_an_interrupted_clone_ends_as_an_unbroken_one(files, tmp_path, kind):
    demos, config = files / f"{kind}.h5", BCConfig(steps=20, batch_size=16, xi=0)
    whole = peerpl.train_bc(demos, tmp_path / "whole", config, runtime=GPU)
    with stopping_at(7), pytest.raises(KeyboardInterrupt):
        peerpl.train_bc(demos, tmp_path / "again", config, runtime=GPU.replace(save_every=0))
    assert peerpl.train_bc(demos, tmp_path / "again", config, runtime=GPU).read_bytes() == whole.read_bytes()


def test_an_expert_learns_and_is_recorded_as_on_the_cpu(tmp_path):
    config = peerpl.ExpertConfig(env="Lamp-v0", steps=2048, rollout_steps=16, gamma=0)
    expert = peerpl.train_expert(tmp_path / "expert", config, runtime=GPU)
    assert greedy_return(expert) == 10
    actions = []
    for on in (GPU, QUIET):
        path = peerpl.record(expert, tmp_path / on.device, peerpl.RecordConfig(episodes=3), runtime=on)
        with peerpl.open_demos(path) as demos:
            actions.append([episode.actions.tolist() for episode in demos])
    assert actions[0] == actions[1]
    seen = np.full((40, 44, 3), [0, 255, 0], "uint8")
    assert peerpl.load_policy(expert, device="cuda").predict(seen, deterministic=True)[0] == 1


@pytest.mark.parametrize("algo", ["dqn", "dueling-dqn", "reinforce", "ppo"])
def test_peer_rl_learns(tmp_path, algo):
    settings = {"steps": 600} if "dqn" in algo else {"steps": 3000}
    if algo == "ppo":
        settings |= {"ppo": {"rollout_steps": 32, "epochs": 2}}
    config = peerpl.RLConfig(
        env="Match-v0", algo=algo, levels=(0, 1), noise=0.1, xi=0.2, gamma=0.1, lr=0.01, **settings
    )
    peerpl.train_rl(tmp_path, config, runtime=GPU)
    assert greedy_return(next(tmp_path.glob("*.safetensors"))) == 20


def test_sqil_and_cotraining_learn(files, tmp_path):
    config = BCConfig(method="sqil", steps=150, batch_size=32)
    assert greedy_return(peerpl.train_bc(files / "images.h5", tmp_path / "sqil", config, runtime=GPU)) == 10
    config = peerpl.CotrainConfig(steps=512, rollout_steps=16, gamma=0, pretrain={"steps": 30})
    peerpl.cotrain(tmp_path / "pair", config, demos=files / "images.h5", runtime=GPU)
    assert [greedy_return(tmp_path / f"pair/{view}.safetensors") for view in "ab"] == [10, 10]


@pytest.mark.parametrize("kind", ["images", "vectors"])
def test_compare_selects_a_policy_better_than_the_demonstrator(files, tmp_path, kind):
    config = peerpl.CompareConfig(seeds=2, selection_seeds=1, episodes=4, steps=200)
    peerpl.compare(files / f"{kind}.h5", tmp_path, config, workers=1, runtime=GPU)
    metrics = json.loads((tmp_path / "metrics.json").read_text())
    assert metrics["selected"]["mean"] > metrics["demonstrations"]["mean_return"]


def test_a_full_gpu_names_the_flag_to_lower():
    with pytest.raises(PeerPLError, match="GPU is out of memory"), computing(GPU, IMAGES):
        torch.empty(2**40, device="cuda")
