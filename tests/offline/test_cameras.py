"""Cameras beside a state, with our own encoder and with a pretrained one."""

import json
import shutil

import numpy as np
import onnxruntime
import pytest
import torch
import transformers

import peerpl
from builders import QUIET, edited_checkpoint, stopping_at
from peerpl import BCConfig, PeerPLError
from peerpl.policies.cameras import shift_
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.pretrained import PretrainedEncoder
from served import assert_served_alike

SMALL = {"xi": 0, "hidden": (32,), "batch_size": 16, "precision": "fp32", "validation": 0}


def scenes(count, seed):
    """The action is where one camera shows a bar, how bright the other is, and the state."""
    rng = np.random.default_rng(seed)
    actions = rng.uniform(-1, 1, (count, 3)).astype("float32")
    top, wrist = np.zeros((count, 40, 48, 3), "uint8"), np.zeros((count, 36, 36, 1), "uint8")
    for frame, place in zip(top, actions[:, 0], strict=True):
        frame[:, int(20 + 16 * place) :][:, :8] = 255
    wrist[:] = 128 + 100 * actions[:, 1, None, None, None]
    return {"top": top, "joints": 1000 + actions[:, 2:], "wrist": wrist}, actions


def train(demos, out, runtime=QUIET, init=None, **settings):
    return peerpl.train_bc(demos, out, BCConfig(**{**SMALL, **settings}), init=init, runtime=runtime)


def error_of(policy):
    seen, actions = scenes(30, 1)
    return np.abs(peerpl.load_policy(policy).predict(seen)[0] - actions).mean(axis=0).max()


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    path = tmp_path_factory.mktemp("filmed") / "d.h5"
    episodes = [dict(zip(("observations", "actions"), scenes(115, seed), strict=True)) for seed in (2, 3)]
    peerpl.import_demos(episodes, path, runtime=QUIET)
    return path


@pytest.fixture(scope="module")
def backbone(tmp_path_factory):
    torch.manual_seed(0)
    config = transformers.Dinov2Config(
        hidden_size=8, num_hidden_layers=1, num_attention_heads=1, patch_size=8, image_size=32
    )
    transformers.Dinov2Model(config).save_pretrained(folder := tmp_path_factory.mktemp("backbone"))
    return folder


def test_two_cameras_and_a_state_are_learnt_and_exported(filmed, tmp_path):
    policy = train(filmed, tmp_path / "p", steps=200, lr=3e-3, batch_size=8)
    assert error_of(policy) < 0.15  # a constant's is 0.5

    def as_before_version_4(header, _):
        header["training"]["config"]["shift"] = header["training"]["config"].pop("image_shift")

    for one in (policy, edited_checkpoint(policy, tmp_path / "old", as_before_version_4)):
        assert peerpl.inspect(one)["training"]["config"]["image_shift"] == 0.04
    session, seen = (
        onnxruntime.InferenceSession(peerpl.export(policy, tmp_path / "o", to="onnx")),
        scenes(3, 1)[0],
    )
    (found,) = session.run(None, {f"observation/{key}": value for key, value in seen.items()})
    np.testing.assert_allclose(found, peerpl.load_policy(policy).predict(seen)[0], atol=1e-4)
    assert_served_alike(policy, tmp_path / "o", [seen, seen | {"top": seen["top"].repeat(2, 1).repeat(2, 2)}])
    with pytest.raises(PeerPLError, match="export this policy to ONNX"):
        peerpl.export(policy, tmp_path / "z", to="sb3")


def test_a_shift_moves_a_history_as_one_and_repeats_the_edges():
    frames = torch.arange(100).view(10, 10, 1).repeat(200, 2, 1, 1, 1)
    shift_(frames, 0.1, torch.Generator().manual_seed(0))
    near = [(torch.arange(10) + step).clamp(0, 9) for step in (-1, 0, 1)]
    expected = {
        tuple((10 * rows[:, None] + columns).ravel().tolist() * 2) for rows in near for columns in near
    }
    assert {tuple(one.ravel().tolist()) for one in frames} == expected


def test_a_frozen_backbone_sees_each_step_once_and_is_kept_whole(filmed, backbone, tmp_path, monkeypatch):
    seen, rows = [], PretrainedEncoder.rows
    monkeypatch.setattr(
        PretrainedEncoder, "rows", lambda *given: seen.append(len(given[2][0])) or rows(*given)
    )
    settings = {"encoder": str(shutil.copytree(backbone, tmp_path / "model")), "steps": 300, "lr": 3e-3}
    policy = train(filmed, tmp_path / "p", **settings)
    assert sum(seen) == 230 + 2  # and what follows each episode
    with stopping_at(2), pytest.raises(KeyboardInterrupt):
        train(filmed, tmp_path / "again", QUIET.replace(save_every=0), **settings)
    assert train(filmed, tmp_path / "again", **settings).read_bytes() == policy.read_bytes()
    assert sum(seen) == 2 * 232 + 8  # the last piece, which is short, is computed again
    shutil.rmtree(tmp_path / "model")
    assert error_of(policy) < 0.15
    original = transformers.Dinov2Model.from_pretrained(backbone).state_dict()
    torch.testing.assert_close(load_checkpoint(policy).network.encoder.backbone.state_dict(), original)

    thawed = train(filmed, tmp_path / "thawed", init=policy, freeze=False, steps=1)
    change = load_checkpoint(thawed).network.encoder.backbone.layernorm.bias - original["layernorm.bias"]
    assert change.abs().max().item() == pytest.approx(3e-5, rel=0.01)  # Adam's first step is the rate

    for settings, fault in [
        ({"num_hidden_layers": 201}, "at most 200 layers"),
        ({"mlp_ratio": 1000}, "do not give"),
    ]:

        def edit(header, _, settings=settings):
            header["architecture"]["backbone"]["settings"].update(settings)

        with pytest.raises(PeerPLError, match=fault):
            peerpl.load_policy(edited_checkpoint(policy, tmp_path / "edited", edit))


def test_a_backbone_with_code_or_pickles_is_refused(filmed, backbone, tmp_path):
    (folder := shutil.copytree(backbone, tmp_path / "model")).joinpath("model.safetensors").unlink()
    torch.save({}, folder / "pytorch_model.bin")
    with pytest.raises(PeerPLError, match=r"cannot read the weights.*model\.safetensors"):
        train(filmed, tmp_path / "p", encoder=str(folder))
    (folder / "config.json").write_text(
        json.dumps({"model_type": "own", "auto_map": {"AutoModel": "own.Model"}})
    )
    with pytest.raises(PeerPLError, match="is of the kind own; PeerPL takes"):
        train(filmed, tmp_path / "p", encoder=str(folder))


@pytest.mark.usefixtures("done")
def test_a_comparison_of_cameras_shares_a_trunk(tmp_path, backbone, capsys):
    episodes = [dict(zip(("observations", "actions"), scenes(20, seed), strict=True)) for seed in range(5)]
    peerpl.import_demos(episodes, tmp_path / "d.h5", runtime=QUIET)
    config = peerpl.CompareConfig(
        steps=20, batch_size=16, hidden=(8,), encoder=str(backbone), history=2, seeds=1, selection_seeds=1
    )
    found = peerpl.compare(tmp_path / "d.h5", tmp_path / "out", config, runtime=peerpl.Runtime(threads=1))
    assert "should take about" in capsys.readouterr().err
    assert (list(found["finalists"]), found["failed"]) == (["bc", "ratio"], {})
    assert len(list(tmp_path.glob("out/trials/trunk*"))) == 1
