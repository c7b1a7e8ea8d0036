"""Reading the committed metrics, and laying figures out."""

import json
from pathlib import Path

REPO = Path(__file__).parents[2]
EXPERIMENTS = REPO / "experiments"
TABLES = {}
MODES = ("sampled", "greedy")
REWARDS = {
    "true": "True",
    "noisy": "Noisy",
    "surrogate": "Surrogate",
    "peer": "Peer, two steps",
    "control": "Control: two steps, no peer term",
    "one-step": "Peer, one step (A4)",
    "target": "Peer, in the target",
}


def shown(function):
    TABLES[function.__name__] = function
    return function


def read(folder, name="metrics"):
    return json.loads((EXPERIMENTS / folder / f"{name}.json").read_text())


def table(head, rows, labels=1):
    """The columns after the first `labels` hold figures, and are aligned to the right."""
    rule = ["---"] * labels + ["--:"] * (len(head) - labels)
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in [head, rule, *rows])


def interval(found, spec=".1f"):
    low, high = found["ci95"]
    return f"{found['mean']:{spec}} ({low:{spec}} to {high:{spec}})"


def plus_minus(found, spec=".0f", key="mean"):
    """With half the 95% interval, if there is one."""
    half = f" ± {(found['ci95'][1] - found['ci95'][0]) / 2:.0f}" if found["ci95"] else ""
    return f"{found[key]:{spec}}{half}"
