"""For each noise rate, the calls per pair and phase after which the values are within the tolerance.

The peer reward's values are the true ones scaled by 1 - e- - e+ and shifted (Lemma A1), so both are undone
before they are compared. Every learner is compared with exact value iteration over the same phases.
"""

from pathlib import Path

import numpy as np
import torch

from peerpl import RLConfig, Runtime
from peerpl.config.yaml_files import read_settings
from peerpl.online.rl.phased_vi import PhasedValueIteration
from peerpl.online.rl.problem import load_problem
from peerpl.runtime.compute import Compute
from summaries import finish, panels

PARAMS = read_settings(Path("params.yaml"))
GAMMA, PHASES = PARAMS["gamma"], PARAMS["phases"]


def error_at(calls: int, reward: str, noise: float) -> float:
    """The value error that `confidence` of the seeds stay within."""
    shared = {key: PARAMS[key] for key in ("env_kwargs", "gamma", "phases", "seeds")}
    config = RLConfig(env="RandomMDP-v0", algo="phased-vi", reward=reward, xi=1, noise=noise, **shared)
    problem, (config,) = load_problem([config], Runtime())
    mdp, exact = problem.mdp, np.zeros(len(problem.mdp.chances))
    for _ in range(PHASES):
        exact = mdp.action_values(exact, GAMMA).max(axis=1)
    errors = []
    for member in config.replace(steps=calls * problem.env.pairs * PHASES).members():
        learner = PhasedValueIteration(problem, [member], Compute(torch.device("cpu"), 1))
        for _ in range(PHASES):
            learner.advance()
        values = learner.q.max(axis=1)
        if reward == "peer":
            values = values / (1 - 2 * noise) + mdp.rewards.mean() * (1 - GAMMA**PHASES) / (1 - GAMMA)
        errors.append(np.abs(values - exact).max())
    return float(np.quantile(errors, PARAMS["confidence"]))


def calls_needed(reward: str, noise: float) -> int:
    """Double the calls until the error is within the tolerance, and interpolate on logarithmic axes."""
    calls, before, error = 4, np.inf, error_at(4, reward, noise)
    while error > PARAMS["tolerance"]:
        calls, before, error = 2 * calls, error, error_at(2 * calls, reward, noise)
    return round(calls / 2 ** (np.log(PARAMS["tolerance"] / error) / np.log(before / error)))


figure, ((axes,),) = panels(1, 1)
figure.set_size_inches(5.5, 3.6)
factors = [1 / (1 - 2 * noise) ** 2 for noise in PARAMS["noise"]]
metrics = {}
for reward in ("peer", "surrogate"):
    needed = [calls_needed(reward, noise) for noise in PARAMS["noise"]]
    slope, intercept = np.polyfit(factors, needed, 1)
    metrics[reward] = {
        "calls": {f"e={noise}": calls for noise, calls in zip(PARAMS["noise"], needed, strict=True)},
        "slope": round(slope, 1),
        "intercept": round(intercept, 1),
        "r_squared": round(np.corrcoef(factors, needed)[0, 1] ** 2, 4),
    }
    (points,) = axes.plot(factors, needed, "o", label=reward)
    axes.plot(factors, np.polyval([slope, intercept], factors), color=points.get_color(), alpha=0.5)
axes.set(xlabel="1 / (1 - e- - e+)²", ylabel="Calls per pair and phase")
finish(metrics, figure)
