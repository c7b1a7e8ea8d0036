"""Every export of a policy is checked by the library that it is for."""

import base64
import json
import platform
import re
import shutil
import sys
import zipfile

import gymnasium
import numpy as np
import onnxruntime
import pytest
import torch
from stable_baselines3 import PPO

import peerpl
import peerpl_serve
import space_envs  # noqa: F401 (registers the environments)
from builders import FORMATS, QUIET, REPO, edited_checkpoint, write_policy
from peerpl import PeerPLError
from peerpl.envs.gym_spaces import gym_space
from peerpl.envs.registry import resolve
from served import assert_served_alike

PRIVATE = {"api_token": "hunter2", "map_file": "/home/ada/map.txt"}
RANGES = [[0, 2], [1.7e9, 1.7e9 + 100]]
EPSILON = {"exploration": {"type": "epsilon-greedy", "epsilon": 0.3}}


def observations(env_id, count=200):
    """As our files hold them, and as the exports take them."""
    space = resolve(env_id, {}).observation_space
    if space.type == "discrete":
        return (seen := space.start + np.arange(count) % space.n), seen
    parts = getattr(space, "parts", [space])
    limits, whole = [p.limits() for p in parts], [np.full(p.shape, "int" in p.dtype).ravel() for p in parts]
    low, high = (np.concatenate([end.ravel() for end in ends]) for ends in zip(*limits, strict=True))
    flat = np.random.default_rng(0).uniform(low, high + np.concatenate(whole), (count, len(low)))
    if space.type == "dict":
        return space.join(keyed := space.split(flat)), keyed
    return (seen := flat.reshape(-1, *space.shape).astype(space.dtype)), seen


def checkpoint(folder, env_id, mode="sampled", architecture=(), env=(), **header):
    """A standardised policy whose probabilities are far from both uniform and certain."""
    spec, rng = resolve(env_id, {}), np.random.default_rng(0)
    architecture = dict(architecture)
    if not spec.has_images and spec.observation_space.type != "discrete":
        seen = observations(env_id)[0].reshape(200, -1)
        architecture["standardisation"] = {"mean": seen.mean(0).tolist(), "std": seen.std(0).tolist()}
        if header.get("view_mask") and env_id in (
            "Reach-v0",
            "Mixed-v0",
        ):  # as if every column had wild values
            architecture["standardisation"]["limits"] = dict(
                enumerate(np.quantile(seen, [0.3, 0.8], axis=0).T.tolist())
            )

    def edit(stored, weights):
        stored.update(mode=mode, weights_sha256=None, **header)
        stored["env"].update(env)
        stored["architecture"].update(architecture)
        for name, weight in weights.items():
            weights[name] = rng.normal(0, 1.5 / np.sqrt(weight[0].size + 4), weight.shape).astype("float32")

    path = folder / f"{env_id}.safetensors"
    if spec.action_space.type == "box":
        config = peerpl.ExpertConfig(env=env_id, steps=8, rollout_steps=8, num_envs=1, epochs=1, bins=5)
        peerpl.train_expert(path, config, runtime=QUIET)
    else:
        write_policy(path, env_id)
    return edited_checkpoint(path, path, edit)


def greedy(policy, seen):
    return policy.predict(seen, deterministic=True)[0]


def onnx_outputs(path, seen):
    feed = (
        {f"observation/{k}": v for k, v in seen.items()} if isinstance(seen, dict) else {"observation": seen}
    )
    return onnxruntime.InferenceSession(path).run(["action", "probabilities"], feed)


def sb3_probabilities(model, seen):
    with torch.no_grad():
        theirs = model.policy.get_distribution(model.policy.obs_to_tensor(seen)[0]).distribution
    if isinstance(theirs, torch.distributions.Bernoulli):
        return torch.stack([1 - theirs.probs, theirs.probs], dim=2)
    return torch.stack([one.probs for one in theirs], dim=1) if isinstance(theirs, list) else theirs.probs


def to_sb3(path, env=None, **options):
    out = peerpl.export(path, path.with_suffix(".zip"), to="sb3", **options)
    return PPO.load(
        out,
        env and gymnasium.make(env, disable_env_checker=True),
        n_steps=8,
        batch_size=8,
        n_epochs=1,
        device="cpu",
    )


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    """A greedy policy with names, private arguments and a time near 1.7e9, and its ONNX export."""
    env = {"kwargs": PRIVATE, "names": {"observations": ["gear", "time"], "choices": ["a", "b", "c"]}}
    path = checkpoint(tmp_path_factory.mktemp("clock"), "Clock-v0", "greedy", env=env, ranges=RANGES)
    return path, peerpl.export(path, path.with_suffix(".onnx"), to="onnx")


@pytest.mark.parametrize(("env", "mask"), [("Reach-v0", [1]), ("Lamp-v0", "odd")])
def test_onnx_acts_as_a_greedy_policy_does_and_replaces_an_earlier_export(clock, tmp_path, env, mask):
    path, seen = checkpoint(tmp_path, env, "greedy", view_mask=mask), observations(env, 9)[1]
    policy, earlier = peerpl.load_policy(path), shutil.copy(clock[1], tmp_path)
    action, probabilities = onnx_outputs(peerpl.export(path, earlier, to="onnx"), seen)
    np.testing.assert_allclose(probabilities, policy.probabilities(seen), atol=1e-5)
    np.testing.assert_array_equal(action, greedy(policy, seen), strict=True)
    assert_served_alike(path, earlier, [seen])


@pytest.mark.parametrize(("env", "architecture"), [("Dials-v0", {}), ("Match-v0", EPSILON)])
def test_onnx_samples_as_a_sampled_policy_does(tmp_path, env, architecture):
    path, seen = checkpoint(tmp_path, env, architecture=architecture), observations(env, 1)[1]
    policy, out = peerpl.load_policy(path), peerpl.export(path, tmp_path / "p.onnx", to="onnx")
    expected = policy.probabilities(seen)[0]
    actions, probabilities = onnx_outputs(out, seen.repeat(40_000, axis=0))
    np.testing.assert_allclose(probabilities[0], expected, atol=1e-5)
    labels = actions - policy.env.action_space.start
    shares = (labels[..., None] == np.arange(expected.shape[-1])).mean(axis=0)
    np.testing.assert_allclose(shares, expected, atol=0.015)
    session = onnxruntime.InferenceSession(out)
    assert len({session.run(["action"], {"observation": seen})[0].tobytes() for _ in range(200)}) > 1
    assert_served_alike(path, out, observations(env, 20)[1])


def test_a_time_keeps_its_precision_in_onnx_and_is_refused_by_sb3(clock, tmp_path):
    policy, (seen, keyed) = peerpl.load_policy(clock[0]), observations("Clock-v0")
    action, probabilities = onnx_outputs(clock[1], keyed)
    np.testing.assert_allclose(probabilities, policy.probabilities(seen), atol=1e-5)
    np.testing.assert_array_equal(action, greedy(policy, seen))
    assert_served_alike(*clock, [seen.tolist()], action_masks=[1, 0, 1])  # which it was not trained with
    served = peerpl_serve.load(clock[1])
    np.testing.assert_allclose(served.probabilities(seen), policy.probabilities(seen), atol=1e-5, strict=True)
    assert served.named([2, 0]) == [{"action": "c"}, {"action": "a"}]
    with pytest.raises(PeerPLError, match=r"column 'time' .* float32.* ONNX"):
        peerpl.export(clock[0], tmp_path / "p.zip", to="sb3")


def assert_nothing_private(content):
    for detail in (*PRIVATE.values(), str(REPO), sys.prefix, "site-packages", platform.release(), " at 0x"):
        assert detail.encode() not in content


def test_onnx_has_the_names_and_the_mode_and_nothing_private(clock):
    metadata = onnxruntime.InferenceSession(clock[1]).get_modelmeta().custom_metadata_map
    names = json.loads(metadata["peerpl_env"])["names"]
    assert (names["observations"], names["choices"]) == (["gear", "time"], ["a", "b", "c"])
    assert metadata["peerpl_mode"] == "greedy"
    assert json.loads(metadata["peerpl_ranges"]) == {"gear": RANGES[0], "time": RANGES[1]}
    assert_nothing_private(clock[1].read_bytes())


def test_a_zip_has_the_names_and_nothing_private(tmp_path):
    path = checkpoint(tmp_path, "Lamp-v0", env={"kwargs": PRIVATE, "names": {"choices": ["r", "g", "b"]}})
    out, again = (peerpl.export(path, tmp_path / name, to="sb3") for name in ("a.zip", "b.zip"))
    assert out.read_bytes() == again.read_bytes()
    with zipfile.ZipFile(out) as archive:
        assert json.loads(archive.read("peerpl.json"))["env"]["names"]["choices"] == ["r", "g", "b"]
        assert {member.date_time for member in archive.infolist()} == {(1980, 1, 1, 0, 0, 0)}
        pickles = re.findall(rb'":serialized:": "(.*?)"', archive.read("data"))
        assert len(pickles) == 4
        for content in (*map(archive.read, archive.namelist()), *map(base64.b64decode, pickles)):
            assert_nothing_private(content)


@pytest.mark.parametrize(
    ("env", "mask", "needs_peerpl"),
    [
        ("Vector-v0", [1], False),
        ("FrozenLake-v1", None, False),
        ("Lamp-v0", "odd", False),
        ("Grid-v0", None, False),
        ("Choices-v0", None, False),
        ("Mixed-v0", [2], True),
        ("Mixed-v0", None, False),
        ("Switches-v0", None, False),
        ("Dotted-v0", None, True),
        ("Reserved-v0", None, True),
        ("Maze-v0", None, True),
        ("Scalar-v0", None, True),
        ("Pendulum-v1", None, True),
    ],
)
def test_ppo_acts_as_the_policy_does_and_trains_on_in_its_environment(
    tmp_path, capsys, env, mask, needs_peerpl
):
    path, seen = checkpoint(tmp_path, env, view_mask=mask), observations(env, 9)[1]
    policy, model = peerpl.load_policy(path), to_sb3(path, env)
    np.testing.assert_allclose(sb3_probabilities(model, seen), policy.probabilities(seen), atol=1e-5)
    np.testing.assert_allclose(greedy(model, seen), greedy(policy, seen), atol=1e-6)
    assert any(type(one).__module__ == "peerpl.sb3" for one in model.policy.modules()) == needs_peerpl
    assert ("PeerPL must be installed" in capsys.readouterr().err) == needs_peerpl
    config = peerpl.EvaluateConfig(episodes=1, max_steps=10)
    ours, theirs = (peerpl.evaluate(one, config, runtime=QUIET) for one in (path, path.with_suffix(".zip")))
    assert theirs.sampled.entropy == pytest.approx(ours.sampled.entropy, abs=1e-4)
    assert (theirs.mode, theirs.greedy.returns) == ("sampled", ours.greedy.returns)
    before = model.policy.action_net.weight.clone()
    assert not torch.equal(before, model.learn(8).policy.action_net.weight)
    if env == "Pendulum-v1":
        assert set(model.rollout_buffer.actions.ravel()) <= {-2, -1, 0, 1, 2}


@pytest.mark.parametrize("env", ["Vector-v0", "Switches-v0", "Reach-v0"])
def test_a_plain_predict_is_greedy_unless_the_export_is_soft(tmp_path, cli, env):
    path, seen = checkpoint(tmp_path, env, "greedy"), observations(env)[1]
    policy, out = peerpl.load_policy(path), path.with_suffix(".zip")
    np.testing.assert_allclose(to_sb3(path).predict(seen)[0], greedy(policy, seen), atol=1e-6)
    (tmp_path / "vecnormalize.pkl").write_bytes(b"another model's")
    ours, theirs = (
        peerpl.evaluate(one, peerpl.EvaluateConfig(episodes=2), runtime=QUIET) for one in (path, out)
    )
    assert (theirs.mode, theirs.greedy.returns) == ("greedy", ours.greedy.returns)
    assert cli("export --to sb3 --soft --out", out, path).status == 0
    soft = sb3_probabilities(PPO.load(out, device="cpu"), seen)
    np.testing.assert_allclose(soft, policy.probabilities(seen), atol=1e-5)


def test_a_greedy_table_breaks_its_ties_as_the_policy_does(tmp_path):
    def tabulate(header, weights):
        header["architecture"].update(hidden=[], **EPSILON)
        weights.clear()
        table = np.random.default_rng(0).integers(2, size=(4, 16))
        weights.update({"actor.0.weight": np.float32(table), "actor.0.bias": np.zeros(4, "float32")})

    path = edited_checkpoint(checkpoint(tmp_path, "FrozenLake-v1", "greedy"), tmp_path / "table", tabulate)
    seen = observations("FrozenLake-v1")[1]
    np.testing.assert_array_equal(to_sb3(path).predict(seen)[0], greedy(peerpl.load_policy(path), seen))


def test_an_epsilon_greedy_policy_stays_one(tmp_path):
    path, seen = checkpoint(tmp_path, "Vector-v0", architecture=EPSILON), observations("Vector-v0")[1]
    model = to_sb3(path, "Vector-v0")
    best = greedy(peerpl.load_policy(path), seen)
    np.testing.assert_allclose(sb3_probabilities(model, seen), 0.1 + 0.7 * np.eye(3)[best], atol=1e-6)
    scores = peerpl.evaluate(path.with_suffix(".zip"), peerpl.EvaluateConfig(episodes=1), runtime=QUIET)
    assert scores.sampled.top_probability == pytest.approx(0.8)
    with pytest.raises(TypeError, match="no gradient"):
        model.learn(8)
    with pytest.raises(PeerPLError, match="leave out --soft"):
        to_sb3(path, soft=True)


def test_a_checkpoint_that_does_not_say_which_parts_are_discrete_still_plays_and_exports(tmp_path):
    def forget(header, _):
        for part in header["env"]["observation_space"]["parts"]:
            if part.pop("declared"):
                part.update(low=None, high=None)

    new, seen = checkpoint(tmp_path, "Mixed-v0"), observations("Mixed-v0")[1]
    old, config = edited_checkpoint(new, tmp_path / "old", forget), peerpl.EvaluateConfig(episodes=1)
    assert len({peerpl.evaluate(one, config, runtime=QUIET).greedy.mean for one in (old, new)}) == 1
    np.testing.assert_array_equal(greedy(to_sb3(old), seen), greedy(peerpl.load_policy(new), seen))


@pytest.mark.parametrize("env", ["Mixed-v0", "Choices-v0", "Switches-v0", "Dials-v0", "Match-v0"])
def test_spaces_come_back_as_the_environment_declares_them(env):
    spec, theirs = resolve(env, {}), gymnasium.make(env)
    assert gym_space(spec.observation_space) == theirs.observation_space
    assert gym_space(spec.action_space) == theirs.action_space


@pytest.mark.parametrize(
    ("mode", "to", "fault", "what"),
    [
        ("sampled", "onnx", "peerpl.policies.heads.Head.noisy_plan", "actions"),
        ("sampled", "sb3", "peerpl.exports.sb3_model.fold_vectors", "(actions|probabilities)"),
        ("greedy", "sb3", "peerpl.exports.sb3_model.fold_outputs", "actions"),
    ],
)
def test_an_export_that_acts_otherwise_is_not_written(tmp_path, monkeypatch, mode, to, fault, what):
    """In turn, it does not sample, does not standardise, and is not greedy."""
    path = checkpoint(tmp_path, "Vector-v0", mode)
    monkeypatch.setattr(fault, lambda first, second, *_, **__: first.plan(second) if to == "onnx" else None)
    with pytest.raises(PeerPLError, match=f"the export's {what} differ from the checkpoint's"):
        peerpl.export(path, tmp_path / "out", to=to)
    assert not (tmp_path / "out").exists()


def test_what_cannot_be_exported_is_refused(tmp_path):
    path = checkpoint(tmp_path, "Match-v0")
    with pytest.raises(PeerPLError, match=r"start at 0.* ONNX"):
        peerpl.export(path, tmp_path / "out", to="sb3")
    with pytest.raises(PeerPLError, match="--soft is for --to sb3"):
        peerpl.export(path, tmp_path / "out", to="onnx", soft=True)
    with pytest.raises(PeerPLError, match="not a policy checkpoint"):
        peerpl.export(FORMATS / "cartpole-v1.h5", tmp_path / "out", to="sb3")
    assert not (tmp_path / "out").exists()


def test_a_zip_replaces_our_own_but_not_one_that_the_user_saved(tmp_path):
    path = checkpoint(tmp_path, "Vector-v0")
    out = peerpl.export(FORMATS / "cartpole-v1.safetensors", path.with_suffix(".zip"), to="sb3")
    model = to_sb3(path)
    assert model.action_space.n == 3
    model.save(out)
    theirs = out.read_bytes()
    with pytest.raises(PeerPLError, match=r"not PeerPL's own SB3 export.* --force"):
        to_sb3(path)
    assert out.read_bytes() == theirs
    assert peerpl.export(path, out, to="sb3", force=True).read_bytes() != theirs


def test_an_onnx_model_of_the_users_own_is_not_replaced(clock, tmp_path):
    path, out = FORMATS / "cartpole-v1.safetensors", tmp_path / "p.onnx"
    out.write_bytes(theirs := clock[1].read_bytes().replace(b"peerpl_env", b"their_note"))
    with pytest.raises(PeerPLError, match=r"not PeerPL's own ONNX export.* --force"):
        peerpl.export(path, out, to="onnx")
    assert out.read_bytes() == theirs
