"""The clones' gains as shares of their expert's return, in each game that has run, and their mean."""

import json
from pathlib import Path
from statistics import fmean

from peerpl.config.yaml_files import read_settings
from peerpl.evaluation.scores import MODES
from summaries import finish

CLONES, lifts = ("xi=0", "xi=0.5"), {}
for game in read_settings(Path("params.yaml"))["games"]:
    if (path := Path("..", game.lower(), "metrics.json")).exists():
        (found,) = json.loads(path.read_text()).values()
        lifts[game] = {
            xi: {mode: found["clones"][xi][mode]["over_expert"]["lift"] for mode in MODES} for xi in CLONES
        }
mean = {
    xi: {mode: round(fmean(one[xi][mode] for one in lifts.values()), 4) for mode in MODES} for xi in CLONES
}
finish({"games": lifts, "mean": mean}, name="lift")
