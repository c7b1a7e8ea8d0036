"""Runs the plug-in under a real LeRobot, and holds the actions of its commands to the checkpoint's.

LeRobot cannot share PeerPL's environment, so this is no part of CI. Run it with PeerPL's Python, and name an
environment that has LeRobot, into which it installs the plug-in:

    .venv/bin/python tests/serving/under_lerobot/check.py /path/to/environment [another ...]
"""

import contextlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import peerpl

HERE = Path(__file__).resolve().parent
sys.path.append(str(HERE.parents[1] / "support"))
from robot_data import TOP, frames, lerobot  # noqa: E402

STEPS = 11  # no multiple of a chunk, so that an episode ends with actions still queued
QUIET = peerpl.Runtime(quiet=True)
POLICIES = {
    "camera": ({"resize": "36x48"}, {"head": "flow", "chunk": 4, "replan": 3, "history": 1}),
    "state": ({"cameras": "none"}, {"head": "point", "chunk": 1, "history": 2}),
}
ROBOT = "--robot.discover_packages_path=replay --robot.type=replay --play_sounds=false"
COMMANDS = {
    "lerobot-eval": "--env.discover_packages_path=replay --env.type=replay --eval.n_episodes=2 "
    "--eval.batch_size=1 --eval.use_async_envs=false --output_dir={out}",
    "lerobot-rollout": f"{ROBOT} --strategy.type=base --task=replay --fps=10 --duration=3",
    "lerobot-record": f"{ROBOT} --dataset.repo_id=local/eval_replay --dataset.root={{out}} --dataset.fps=10 "
    "--dataset.single_task=replay --dataset.num_episodes=1 --dataset.episode_time_s=3 --dataset.vcodec=h264 "
    "--dataset.push_to_hub=false",
}


def run(*command):
    variables = {**os.environ, "PYTHONPATH": str(HERE), "HF_HUB_OFFLINE": "1", "HF_HOME": f"{Path.cwd()}/hf"}
    done = subprocess.run(command, env=variables, capture_output=True, text=True, stdin=subprocess.DEVNULL)
    if done.returncode:
        sys.exit(f"{command} failed:\n{done.stdout[-2000:]}{done.stderr[-4000:]}")
    return done.stdout.strip()


def name_the_joints(info, *_):
    for feature in ("observation.state", "action"):
        info["features"][feature]["names"] = ["pan.pos", "lift.pos"]


def trained(name, seen):
    """Writes NAME.onnx, and gives the checkpoint's actions over one episode."""
    importing, training = POLICIES[name]
    peerpl.import_demos("dataset", f"{name}.h5", peerpl.ImportConfig(**importing), runtime=QUIET)
    config = peerpl.BCConfig(steps=60, hidden=(16,), batch_size=8, lr=0.01, xi=0, **training)
    checkpoint = peerpl.train_bc(f"{name}.h5", f"{name}.safetensors", config, runtime=QUIET)
    peerpl.export(checkpoint, f"{name}.onnx", to="onnx")
    policy, state, actions = peerpl.load_policy(checkpoint), None, []
    for observation in seen:
        action, state = policy.predict(observation, state, episode_start=not actions, deterministic=True)
        actions.append(action)
    assert np.ptp(actions, axis=0)[0] > 1, "a policy that always does the same would prove nothing"
    return np.array(actions)


def check(programs, expected):
    run(programs / "python", "-m", "pip", "install", HERE.parents[2] / "serving/lerobot_plugin")
    version = run(programs / "python", "-c", "import lerobot; print(lerobot.__version__)")
    on_a_robot = "lerobot-rollout" if (programs / "lerobot-rollout").exists() else "lerobot-record"
    for name, actions in expected.items():
        run(programs / "python", "-m", "lerobot_policy_peerpl", f"{name}.onnx", name)
        for command, wanted in (("lerobot-eval", np.tile(actions, (2, 1))), (on_a_robot, actions)):
            Path("done.txt").write_text("")
            flags = COMMANDS[command].format(out=Path(tempfile.mkdtemp(dir=".")) / "out").split()
            run(programs / command, f"--policy.path={name}", "--policy.deterministic=true", *flags)
            found = np.loadtxt("done.txt")[: len(wanted)]
            np.testing.assert_allclose(found, wanted, atol=1e-3)
            gap = np.abs(found - wanted).max()
            print(f"LeRobot {version}, {command}, {name}: {len(found)} actions within {gap:.0e}", flush=True)


def main(environments):
    numbers = 9 * np.arange(STEPS) + 20
    states, shown = np.float32([numbers / 100, np.sin(numbers)]).T, frames(numbers)
    np.savez("seen.npz", states=states, frames=shown)
    lerobot(Path("dataset"), lengths=[24] * 8, edit=name_the_joints)
    seen = [{"observation.state": state, TOP: frame} for state, frame in zip(states, shown, strict=True)]
    expected = {name: trained(name, seen) for name in POLICIES}
    for environment in environments:
        check(environment / "bin", expected)


if __name__ == "__main__":
    given = [Path(one).resolve() for one in sys.argv[1:]] or sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        main(given)
