"""Every method gets as many labels from one teacher. They differ in who drives, and in the peer term."""

from itertools import count
from pathlib import Path

import peerpl
from peerpl.config.yaml_files import read_settings
from summaries import estimate, finish

params, runtime = read_settings(Path("params.yaml")), peerpl.Runtime(quiet=True, threads=1)
ENV = "CartPole-v1"


def teacher(observation):
    """Before its bias, it never lets the pole fall."""
    return int(observation @ [0.1, 0.5, 10, 2] > 0)


def labelled(driver, bias, seeds):
    """The first so many labels, along the episodes of a clone, or of the biased teacher if there is none."""
    episodes, wanted = [], params["labels"]
    who = {"supervisor": teacher} if driver else {}
    while wanted > 0:
        settings = {
            "noise_rates": {1: bias},
            "noise_on": "label" if driver else "action",
            "seed": next(seeds),
        }
        config = peerpl.RecordConfig(env=ENV, episodes=8, greedy=True, **settings)
        with peerpl.open_demos(
            peerpl.record(driver or teacher, "out/round.h5", config, runtime=runtime, **who)
        ) as demos:
            for one in demos:
                if steps := max(0, min(wanted, len(one))):
                    episodes.append(
                        {"observations": one.observations[:steps], "actions": one.actions[:steps]}
                    )
                wanted -= steps
    return episodes


def cloned(episodes, xi, seed):
    peerpl.import_demos(episodes, "out/demos.h5", peerpl.ImportConfig(env=ENV), runtime=runtime)
    config = peerpl.BCConfig(xi=xi, steps=params["steps"], seed=seed)
    return peerpl.train_bc("out/demos.h5", "out/clone.safetensors", config, runtime=runtime)


def score(bias, xi, seed, *, clone_drives):
    seeds = count(1000 * seed)
    episodes = labelled(None, bias, seeds)
    for _ in range(params["rounds"]):
        episodes += labelled(cloned(episodes, xi, seed) if clone_drives else None, bias, seeds)
    config = peerpl.EvaluateConfig(episodes=params["episodes"], mode="greedy")
    return peerpl.evaluate(cloned(episodes, xi, seed), config, runtime=runtime).greedy.mean


metrics, xi = {}, params["xi"]
METHODS = {"BC": (0, False), "PeerBC": (xi, False), "DAgger": (0, True), "Peer-DAgger": (xi, True)}
for bias in params["biases"]:
    config = peerpl.RecordConfig(env=ENV, noise_rates={1: bias}, noise_on="action")
    own = peerpl.inspect(peerpl.record(teacher, "out/round.h5", config, runtime=runtime))["mean_return"]
    metrics[f"bias {bias:g}"] = row = {"teacher": own}
    for name, (xi, drives) in METHODS.items():
        scores = [score(bias, xi, seed, clone_drives=drives) for seed in range(params["seeds"])]
        row[name] = {**estimate(scores), "per_seed": scores}
finish(metrics)
