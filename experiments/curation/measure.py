"""Clone each file, and score each episode's highest reward in the policy's own mode."""

import json
from collections import Counter
from contextlib import closing
from pathlib import Path

import gym_pusht  # noqa: F401 (registers the environment)
import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.evaluation.rollouts import Simulators
from peerpl.evaluation.scoring import returns_of
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.runtime.compute import computing
from peerpl.runtime.files import write_json
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.inputs import sha256
from summaries import estimate, finish

params, files = read_settings(Path("params.yaml")), Path("out/files")
ROWS = {
    "clean": ("clean", {}),
    "spoiled": ("spoiled", {}),
    "curated": ("curated", {}),
    "weights": ("spoiled", {"weights": ["demonstrator"]}),
    "random subset": ("random-{seed}", {}),
    "shortest first": ("shortest", {}),
    "peer ratio": ("spoiled", {"weights": ["peer"], "xi": params["xi"]}),
}


def score(file, settings, seed):
    """A finished run is not repeated."""
    demos = files / f"{file.format(seed=seed)}.h5"
    clone = peerpl.BCConfig(**{"xi": 0, **params["clone"], **settings}, seed=seed)
    play = peerpl.EvaluateConfig(episodes=params["episodes"], score="max", seed=seed)
    out = Path("out/runs", work_key(clone.with_secrets(), play.with_secrets(), sha256(demos)) + ".json")
    if not out.exists():
        actor = Actor.of(load_checkpoint(peerpl.train_bc(demos, out.with_suffix(".safetensors"), clone)))
        with computing(peerpl.Runtime(), actor.env), closing(Simulators(actor.env, 1)) as simulators:
            write_json(out, returns_of(simulators, [actor], [seed], play.resolved(actor.env), actor.mode)[0])
    print(file, settings, seed, np.mean(scores := json.loads(out.read_text())), flush=True)
    return scores


def listed(name):
    return json.loads((files / f"{name}.json").read_text())


by_seed = [[score(*row, seed) for row in ROWS.values()] for seed in range(params["seeds"])]
table = np.swapaxes(by_seed, 0, 1)  # (rows, seeds, starts); all rows meet the same starts
lost, kinds = table[0].mean() - table[1].mean(), listed("kinds")
scores = {
    name: {
        "per_seed": own.mean(1).round(3).tolist(),
        **estimate(own.ravel()),
        "against_spoiled": estimate((own - table[1]).ravel()),
        "recovered": round((own.mean() - table[1].mean()) / lost, 2),
    }
    for name, own in zip(ROWS, table, strict=True)
}
dropped = Counter(kinds[one["episode"]] for one in listed("curated.curation")["dropped"])
clean = listed("clean-curated.curation")
finish(
    {
        "scores": scores,
        "dropped": {kind: {"dropped": dropped[kind], "of": count} for kind, count in Counter(kinds).items()},
        "clean_file": {key: clean[key] for key in ("episodes", "kept_episodes", "steps", "kept_steps")},
    }
)
