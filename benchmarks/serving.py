"""`peerpl_serve` in a fresh environment: what it installs, how soon it loads, and whether it acts alike.

Each policy plays an episode of made-up records in both modes, from one seed. They arrive as JSON, and so as
Python's own numbers, lists and text. It needs pip's index, and exits with 1 if any action differs.
"""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import transformers

import peerpl
from peerpl.exports.trial_run import TrialRun
from peerpl.policies.checkpoint import load_checkpoint
from peerpl_serve.onnx_inputs import Feeder
from recording import add_out, record

REPO = Path(__file__).resolve().parents[1]
QUIET, ROWS, STEPS, TOLERANCE = peerpl.Runtime(quiet=True), 240, 12, 1e-4
PLAY = """
import json, sys, time, warnings
start = time.perf_counter()
import {package}
policy = {package}.{function}(sys.argv[1], seed=0)
cold = time.perf_counter() - start
start = time.perf_counter()
{package}.{function}(sys.argv[1])
warm = time.perf_counter() - start
warnings.simplefilter("ignore")
actions, steps = [], json.load(sys.stdin)
for deterministic in (True, False):
    state = None
    for at, (seen, masks) in enumerate(steps):
        action, state = policy.predict(seen, state, at == 0, deterministic, masks)
        actions.append(action.tolist())
print(json.dumps({{"cold": cold, "warm": warm, "actions": actions, "type": str(action.dtype)}}))
"""


def logs(folder: Path) -> dict[str, tuple[object, dict, dict]]:
    """Each kind's source, and the settings that import and train it."""
    rng = np.random.default_rng(0)
    state, moves = rng.normal(size=(2, ROWS, 2)).astype("float32")
    frames, choices = rng.integers(256, size=(ROWS, 48, 64, 3), dtype="uint8"), rng.integers(3, size=ROWS)

    def episodes(observations: object, actions: np.ndarray, **others: np.ndarray) -> list[dict]:
        def cut(whole: object, rows: slice) -> object:
            return (
                {key: cut(one, rows) for key, one in whole.items()}
                if isinstance(whole, dict)
                else whole[rows]
            )

        whole = {"observations": observations, "actions": actions, **others}
        return [cut(whole, slice(start, start + 40)) for start in range(0, ROWS, 40)]

    table = pd.DataFrame({"town": rng.choice(["Köln", "Oslo", None], ROWS), "shop_id": 7 * choices})
    table["age"], table["member"] = np.where(choices, state[:, 0], np.nan), state[:, 1] > 0
    table["price"], table["power"] = rng.choice([1.99, 4.99], ROWS), moves[:, 0]
    decisions = {"observations": "town,shop_id,age,member", "episode_length": 1}
    filmed = episodes(
        {"top": frames, "joints": state}, moves, task=np.resize(["lift"] * 40 + ["push"] * 40, ROWS)
    )
    legal = np.eye(3, dtype=bool)[choices] | (rng.random((ROWS, 3)) < 0.5)
    small = {"hidden_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1, "patch_size": 8}
    transformers.Dinov2Model(transformers.Dinov2Config(**small)).save_pretrained(folder / "backbone")
    return {
        "categories, levels": (table, {**decisions, "actions": "price"}, {}),
        "categories, mixed action": (table, {**decisions, "actions": "price,power"}, {}),
        "no observation": (table, {**decisions, "observations": "none", "actions": "price"}, {}),
        "states, masks, chunks": (episodes(choices[::-1], choices, action_masks=legal), {}, {"chunk": 3}),
        "history": (episodes(state, moves), {}, {"history": 3}),
        "flow, history, chunks": (episodes(state, moves), {}, {"preset": "human", "chunk": 8, "replan": 5}),
        "camera, tasks": (filmed, {"resize": "36x48"}, {"history": 2, "chunk": 2}),
        "pretrained encoder": (filmed, {}, {"encoder": str(folder / "backbone")}),
    }


def checkpoints(folder: Path) -> dict[str, Path]:
    """Those, and one of each earlier format."""
    found = {path.stem: path for path in sorted(REPO.glob("tests/formats/*.safetensors"))}
    for name, (source, importing, training) in logs(folder).items():
        peerpl.import_demos(source, folder / "demos.h5", peerpl.ImportConfig(**importing), runtime=QUIET)
        config = peerpl.BCConfig(steps=20, xi=0, hidden=(32,), batch_size=16, lr=0.01, **training)
        found[name] = peerpl.train_bc(
            folder / "demos.h5", folder / f"{name}.safetensors", config, runtime=QUIET
        )
    return found


def episode_for(checkpoint: Path) -> str:
    header, _ = loaded = load_checkpoint(checkpoint)
    trial, spec = TrialRun(loaded, TOLERANCE, masked=header.env.masked), header.env.served()
    rows = trial.rows.reshape(-1, *spec.shape)[:STEPS]
    columns = {name.removeprefix("observation/"): own for name, own in Feeder(spec)(rows).items()}
    for part in spec.layout.parts if spec.layout else ():
        if part.resized_from:
            columns[part.key] = np.resize(columns[part.key], (len(rows), *part.resized_from))
    records = [
        {name: own[at : at + 1].tolist()[0] for name, own in columns.items()} for at in range(len(rows))
    ]
    masks = np.resize(trial.masks, (STEPS, trial.masks.shape[1])).tolist() if spec.masked else [None] * STEPS
    return json.dumps([*zip((one.get("observation", one) for one in records), masks, strict=False)])


def output_of(*command: object, given: str = "") -> str:
    return subprocess.run(
        [*map(str, command)], input=given, stdout=subprocess.PIPE, text=True, check=True
    ).stdout


def main(folder: Path, base: str, out: Path | None) -> bool:
    output_of(base, "-m", "venv", "--without-pip", folder / "fresh")
    python = folder / "fresh/bin/python"
    pip = sys.executable, "-m", "pip", "--python", python
    output_of("env", "-u", "PYTHONPATH", *pip, "install", REPO / "serving")
    names = [
        one["name"] for one in json.loads(output_of("env", "-u", "PYTHONPATH", *pip, "list", "--format=json"))
    ]
    size = sum(one.stat().st_size for one in (folder / "fresh/lib").rglob("*")) / 1e6
    print(f"{len(names)} packages, {size:.0f} MB: {', '.join(names)}\n")
    print("| Policy | Import and load, s | `load_policy` | Ratio | Load again, ms | `load_policy` | Gap |")
    print("|---|--:|--:|--:|--:|--:|--:|")
    are_alike, policies = True, {}
    for name, checkpoint in checkpoints(folder).items():
        model, steps = peerpl.export(checkpoint, folder / "policy.onnx", to="onnx"), episode_for(checkpoint)
        served = [python, "-I", "-c", PLAY.format(package="peerpl_serve", function="load"), model]
        whole = [sys.executable, "-c", PLAY.format(package="peerpl", function="load_policy"), checkpoint]
        ours, theirs = (json.loads(output_of(*command, given=steps)) for command in (served, whole))
        gap = np.abs(np.subtract(ours["actions"], theirs["actions"])).max()
        are_alike &= gap <= TOLERANCE and ours["type"] == theirs["type"]
        policies[name] = {"gap": float(gap)} | {key: [ours[key], theirs[key]] for key in ("cold", "warm")}
        print(
            f"| {name} | {ours['cold']:.2f} | {theirs['cold']:.2f} | {ours['cold'] / theirs['cold']:.2f} "
            f"| {1000 * ours['warm']:.0f} | {1000 * theirs['warm']:.0f} | {gap:.0g} |",
            flush=True,
        )
    record(out, {"packages": names, "megabytes": size, "policies": policies})
    return are_alike


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python", default=sys.executable, help="The one that the environment is made from.")
    add_out(parser)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        sys.exit(not main(Path(temporary), arguments.python, arguments.out))
