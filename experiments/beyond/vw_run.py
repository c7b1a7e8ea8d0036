"""Vowpal Wabbit's contextual bandit on a log of decisions: python vw_run.py TASK ROWS SEED SECONDS.

It tries settings until its CPU seconds are spent, each judged on a held-out fifth of the log by
self-normalised importance sampling. The best then learns from the whole log.
"""

import itertools
import json
import sys
import time

import numpy as np
from vowpalwabbit import Workspace

from truth.cases import log_of, logging, value
from truth.tasks import TUNED_ON, UNSEEN

task, seed, seconds = (TUNED_ON | UNSEEN)[sys.argv[1]](), int(sys.argv[3]), float(sys.argv[4])
task.episodes = int(sys.argv[2])
log = log_of(task, logging(task, task.usual), seed)
states = np.column_stack([own for name, own in log.items() if name.startswith("obs_")])
edges = np.quantile(states, np.arange(1, 8) / 8, axis=0).T


def features(seen):
    """Each number standardised in the namespace n, and its eighth of the log in b, for what is not linear."""
    numbers = (seen - states.mean(axis=0)) / states.std(axis=0)
    bins = np.column_stack([own.searchsorted(column) for own, column in zip(edges, seen.T, strict=True)])
    pattern = " ".join(["|n", *(f"{at}:%.3f" for at in range(len(edges))), "|b"])
    pattern += "".join(f" x{at}=%d" for at in range(len(edges)))
    return [pattern % tuple(row) for row in np.hstack([numbers, bins]).tolist()]


def trained(options, lines):
    model = Workspace(f"--cb {task.choices} --quiet {options}")
    for line in lines:
        model.learn(line)
    return lambda rows: np.array([model.predict(row) - 1 for row in rows])


rows, held = features(states), task.episodes // 5
costs = log["reward"].mean() - log["reward"]
labels = zip(log["action"] + 1, costs, log["propensity"], rows, strict=True)
lines = [f"{action}:{cost}:{chance} {row}" for action, cost, chance, row in labels]
grid = itertools.product(
    ("mtr", "dr"), ("-l 0.1", "-l 0.02", "-l 0.5", "--coin"), ("", "-q nn", "--ignore b")
)
scores, end = {}, time.process_time() + seconds
for options in (f"--cb_type {' '.join(one)}" for one in grid):
    if time.process_time() < end:
        weights = (trained(options, lines[held:])(rows[:held]) == log["action"][:held]) / log["propensity"][
            :held
        ]
        scores[options] = weights @ log["reward"][:held] / weights.sum()
policy = trained(best := max(scores, key=scores.get), lines)
found = value(task, lambda seen, _: (policy(features(seen)), None))
print(json.dumps({"policy": float(found), "settings": best, "tried": len(scores)}))
