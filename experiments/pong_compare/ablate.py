"""The finalists of `compare`, beside the expert and BC with and without sharpened logits.

A perfect clone that the peer term only sharpened would score as the sharpened expert does.
"""

import json
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.evaluation.scores import MODES
from peerpl.policies.checkpoint import load_checkpoint, save_checkpoint
from summaries import estimate, finish, welch_interval

FRESH_SEED = 100
params = read_settings(Path("params.yaml"), "ablation")
with peerpl.open_demos("out/demos.h5") as demos:
    recorded = np.array(demos.returns())


def row(returns: list[float]) -> dict:
    """Of episodes' returns, or of seeds' means. The gain is over the expert's recorded episodes."""
    gain = {"mean": round(np.mean(returns) - recorded.mean(), 3), "ci95": welch_interval(returns, recorded)}
    return {**estimate(returns), "over_expert": gain}


def play(policy: Path, mode: str, episodes: int, scale: float = 1) -> dict:
    header, network = load_checkpoint(policy)
    for weight in network.actor[-1].parameters():
        weight.data *= scale
    config = peerpl.EvaluateConfig(mode=mode, episodes=episodes, seed=FRESH_SEED, num_envs=20)
    with TemporaryDirectory() as folder:
        save_checkpoint(scaled := Path(folder, "policy.safetensors"), header, network)
        scores = getattr(peerpl.evaluate(scaled, config), mode)
    return {**row(scores.returns), "entropy": round(scores.entropy, 3)}


def ablated(policy: Path) -> dict:
    return {
        "sharpened": play(policy, "sampled", params["episodes"]["sampled"], params["scale"]),
        "greedy": play(policy, "greedy", params["episodes"]["greedy"]),
    }


compared = json.loads(Path("out/compare/metrics.json").read_text())
(bc,) = Path("out/compare/trials").glob("trunk*/clone.safetensors")
finish(
    {
        "compare": {
            "verdict": compared["verdict"],
            "episodes": compared["config"]["episodes"],
            "earned": compared["peer_term"] | compared["weights"],
            "finalists": {
                one["name"]: {mode: row(one[mode]["per_seed"]) for mode in MODES}
                for one in compared["finalists"].values()
            },
        },
        "expert": {"sampled": estimate(recorded), **ablated(Path("out/expert.safetensors"))},
        "bc": {"sampled": play(bc, "sampled", params["episodes"]["sampled"]), **ablated(bc)},
    }
)
