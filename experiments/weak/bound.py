"""How often a clone of N noisy steps departs from the clean expert, beside the bound of Theorem A3."""

import math
from pathlib import Path

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from summaries import estimate, finish, panels

params, out = read_settings(Path("params.yaml"), "bound"), Path("out/bound")
(up, down), sizes, seeds = params["flips"], params["sizes"], range(params["seeds"])


def steps(name: str, seed: int, least: int) -> tuple[np.ndarray, ...]:
    """The observations, noisy actions and clean actions of the good expert under noise."""
    noise = {"noise_matrix": [[1 - up, up], [down, 1 - down]], "noise_on": "action"}
    config = peerpl.RecordConfig(episodes=least // 50, greedy=True, seed=seed, **noise)
    with peerpl.open_demos(peerpl.record("out/demos/cartpole/good.safetensors", out / name, config)) as demos:
        columns = zip(*((e.observations[:-1], e.actions, e.clean_actions) for e in demos), strict=True)
        return tuple(map(np.concatenate, columns))


seen, noisy, _ = steps("pool.h5", 0, 3 * max(sizes))
unseen, _, clean = steps("test.h5", 1, 10_000)
files = {}
for size in sizes:
    for seed in seeds:  # each seed has its own sample, since the bound is over samples
        rows = np.random.default_rng([size, seed]).choice(len(seen), size, replace=False)
        files[size, seed] = out / f"n{size}s{seed}.h5"
        peerpl.import_demos({"observations": seen[rows], "actions": noisy[rows]}, files[size, seed])
config = peerpl.StudyConfig(
    stage="train-bc", input=list(files.values()), grid={"xi": params["xis"]}, evaluate=None
)
errors = {}
for run in peerpl.study(out / "study", config).runs:
    actions, _ = peerpl.load_policy(out / "study" / run.files[0]).predict(unseen, deterministic=True)
    errors[run.values["input"].partition("-")[0], run.values["xi"]] = (actions != clean).mean()

metrics = {}
figure, axes = panels(1, len(params["xis"]))
for panel, xi in zip(axes[0], params["xis"], strict=True):
    bounds = [
        (1 + xi) / (1 - up - down) * math.sqrt(2 * math.log(2 / params["delta"]) / size) for size in sizes
    ]
    measured = [estimate([errors[files[size, seed].stem, xi] for seed in seeds]) for size in sizes]
    metrics[f"xi={xi:g}"] = {
        str(size): {**error, "bound": round(bound, 3)}
        for size, error, bound in zip(sizes, measured, bounds, strict=True)
    }
    panel.loglog(sizes, bounds, "--", color="0.3", label="Theorem A3")
    panel.loglog(sizes, [error["mean"] for error in measured], "o-", label="Measured")
    panel.set(title=f"xi = {xi:g}", xlabel="N")
axes[0, 0].set_ylabel("Error rate")
finish(metrics, figure, "bound")
