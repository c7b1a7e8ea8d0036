"""Judge known policies by logs alone, and set each verdict against the truth. A finished case is kept."""

import json
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from cases import log_of, logging, value
from tasks import TUNED_ON, UNSEEN

import peerpl
from peerpl.config.yaml_files import read_settings
from peerpl.runtime.files import write_json
from summaries import finish

params, QUIET = read_settings(Path("params.yaml")), peerpl.Runtime(quiet=True)
TASKS = TUNED_ON | UNSEEN
CASES = {  # whether the action is inert, the logger's rule, and the policy to judge
    "good": (False, "usual", "good"),
    "bad": (False, "usual", "bad"),
    "inert": (True, "usual", "good"),
    "below a good logger": (False, "good", "usual"),
}


@cache
def truth(kind, case):
    """The true gain, and the task's range: from a random policy to the best one known."""
    inert, rule, judged = CASES[case]
    task, live = TASKS[kind](inert), TASKS[kind]()
    best, worst = (
        value(live, act)
        for act in (lambda x, _: (live.good(x), None), lambda x, rng: (live.random(x, rng), None))
    )
    ours = value(task, lambda seen, _: (getattr(task, judged)(seen), None))
    return 0.0 if inert else ours - value(task, logging(task, getattr(task, rule))), best - worst


def judged(kind, case, seed):
    if not (out := Path("out", f"{kind} {case} {seed}.json")).exists():
        inert, rule, policy = CASES[case]
        task = TASKS[kind](inert)
        with TemporaryDirectory() as folder:
            log = log_of(task, getattr(task, rule), [seed, list(CASES).index(case)])
            peerpl.import_demos(log, demos := Path(folder, "log.h5"), runtime=QUIET)
            act = getattr(task, policy)
            found = peerpl.evaluate_on_demos(
                lambda seen: act(np.asarray(seen)[None])[0], demos, runtime=QUIET
            )
        steps = int(found["against_log"]["unit"].split()[0].replace(",", "")) if task.is_series else 1
        gain, scale = np.multiply(steps, truth(kind, case)).tolist()
        out.parent.mkdir(parents=True, exist_ok=True)
        write_json(out, {**found["against_log"], "advice": found["advice"], "truth": gain, "range": scale})
    one = json.loads(out.read_text())
    failed = [check["name"] for check in one["checks"] if not check["passed"]]
    ends = np.round(one["ci95"] or [], 3)
    print(
        f"{kind}, {case}, {seed}: {one['truth']:.3f} of {one['range']:.3f}",
        ends,
        one["advice"],
        failed,
        flush=True,
    )
    return one


def shares(cases):
    def share(among, holds):
        own = [holds(one) for one in cases if among(one)]
        return {"cases": len(own), "share": round(float(np.mean(own)), 3) if own else None}

    def covers(one):
        return one["ci95"][0] <= one["truth"] <= one["ci95"][1]

    def reads(reading):
        return lambda one: one["reading"] == reading

    return {
        "gain read without one": share(lambda one: one["truth"] <= 0, reads("gain")),
        "covered, doubly robust": share(lambda one: one["ci95"] and one["estimator"] != "model", covers),
        "covered, models": share(lambda one: one["ci95"] and one["estimator"] == "model", covers),
        "large gain read": share(lambda one: one["truth"] >= one["range"] / 5, reads("gain")),
        "keep for a large loss": share(
            lambda one: one["truth"] <= -one["range"] / 5, lambda one: one["advice"] == "keep"
        ),
        "switch for a loss": share(lambda one: one["truth"] < 0, lambda one: one["advice"] == "switch"),
        "unknown with a gain": share(lambda one: one["truth"] > 0, reads("unknown")),
        "unknown without": share(lambda one: one["truth"] <= 0, reads("unknown")),
    }


found = {kind: [] for kind in TASKS}
for seed in params["seeds"]:
    for kind in TASKS:
        found[kind] += [judged(kind, case, seed) for case in CASES]
finish(
    {
        name: shares([one for kind in group for one in found[kind]])
        for name, group in {"all": TASKS, "unseen": UNSEEN}.items()
    }
)
