"""Give one kind of task's logs to `compare` and `evaluate --demos`, and set each verdict against the truth.

A finished log is kept, so the same command goes on after an interruption.
"""

import sys
import time
import warnings
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cases import log_of, logging, playing, value
from tasks import TUNED_ON, UNSEEN

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.runtime.files import write_json
from peerpl_serve import UnfamiliarInputWarning

params, kind, QUIET = read_settings(Path("params.yaml")), sys.argv[1], peerpl.Runtime(quiet=True)
Task = (TUNED_ON | UNSEEN)[kind]
# The loggers take turns. Each has the known policies that are judged by its log too.
TURNS = [
    ("usual", ["good", "bad"]),
    ("usual", []),
    ("inert", ["good"]),
    ("usual", ["good", "bad"]),
    ("usual", []),
    ("best", []),
]


def logger_of(name):
    task = Task(inert=name == "inert")
    return task, logging(task, task.good if name == "best" else task.usual, explores=name != "best")


@cache
def logged_value(name):
    return value(*logger_of(name))


@cache
def task_range():
    """From a random policy to the best one known."""
    task = Task()
    return logged_value("best") - value(task, lambda seen, rng: (task.random(seen, rng), None))


def with_truth(found, logger, act):
    steps = int(found["against_log"]["unit"].split()[0].replace(",", "")) if Task.is_series else 1
    gain = 0 if logger == "inert" else value(Task(), act) - logged_value(logger)
    facts = {"advice": found["advice"], "truth": float(steps * gain), "range": float(steps * task_range())}
    return {**found["against_log"], **facts, "kind": kind, "logger": logger}


def cases_of(seed, folder):
    logger, known = TURNS[seed % len(TURNS)]
    task, act = logger_of(logger)
    in_step = peerpl.ImportConfig(shift=False)  # or import may ask, as an action without noise leads the next
    peerpl.import_demos(log_of(task, act, seed), demos := folder / "log.h5", in_step, runtime=QUIET)
    found = peerpl.compare(demos, folder / "out", workers=1, runtime=QUIET)
    handed_over = playing(peerpl.load_policy(folder / "out/best.safetensors"))
    yield with_truth(found, logger, handed_over) | {"policy": "compare", "method": found["selected"]["name"]}
    for name in known:
        rule = getattr(task, name)
        found = peerpl.evaluate_on_demos(lambda x, f=rule: f(np.asarray(x)[None])[0], demos, runtime=QUIET)
        yield with_truth(found, logger, logging(task, rule, explores=False)) | {"policy": name}


warnings.simplefilter("ignore", UnfamiliarInputWarning)  # a long play passes the log's extremes
for seed in range(params["first_seed"], params["first_seed"] + params["logs"][kind]):
    if not (out := Path("out", kind, f"{seed}.json")).exists():
        with TemporaryDirectory() as folder:
            start, cases = time.monotonic(), list(cases_of(seed, Path(folder)))
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, cases)
        print(f"{kind}, seed {seed}: {time.monotonic() - start:.0f} s", flush=True)
