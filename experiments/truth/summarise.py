"""How often each kind of verdict was right."""

import json
from pathlib import Path

from tasks import UNSEEN

from summaries import finish


def counts(cases):
    def count(among, holds):
        own = [bool(holds(one)) for one in cases if among(one)]
        return {"of": len(own), "count": sum(own)}

    def covers(one):
        return one["ci95"][0] <= one["truth"] <= one["ci95"][1]

    def reads(reading):
        return lambda one: one["reading"] == reading

    def advises(advice):
        return lambda one: one["advice"] == advice

    return {
        "gain read without one": count(lambda one: one["truth"] <= 0, reads("gain")),
        "covered, doubly robust": count(lambda one: one["ci95"] and one["estimator"] != "model", covers),
        "covered, models": count(lambda one: one["ci95"] and one["estimator"] == "model", covers),
        "large gain read": count(lambda one: one["truth"] >= one["range"] / 5, reads("gain")),
        "keep for a large loss": count(lambda one: one["truth"] <= -one["range"] / 5, advises("keep")),
        "switch for a loss": count(lambda one: one["truth"] < 0, advises("switch")),
        "unknown, log with a gain": count(lambda one: one["logger"] == "usual", reads("unknown")),
        "unknown, log without": count(lambda one: one["logger"] != "usual", reads("unknown")),
    }


def reached(cases):
    """By kind: the mean true gain of the policies that were handed over, as a share of the task's range."""
    shares = {}
    for one in cases:
        shares.setdefault(one["kind"], []).append(one["truth"] / one["range"])
    return {kind: round(sum(own) / len(own), 2) for kind, own in shares.items()}


cases = [one for path in sorted(Path("out").glob("*/*.json")) for one in json.loads(path.read_text())]
compared = [one for one in cases if one["policy"] == "compare"]
finish(
    {
        "logs": len(compared),
        "all": counts(cases),
        "compare": counts(compared),
        "known policies": counts([one for one in cases if one["policy"] != "compare"]),
        "unseen": counts([one for one in cases if one["kind"] in UNSEEN]),
        "gain of compare": reached([one for one in compared if one["logger"] == "usual"]),
        "gain of the best known": reached(
            [one for one in cases if (one["policy"], one["logger"]) == ("good", "usual")]
        ),
    }
)
