"""Choose each environment's xi by both views' training return, and write the studies that use it."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean

from peerpl.config.yaml_files import read_settings
from peerpl.runtime.files import write_json
from summaries import load

returns = defaultdict(lambda: defaultdict(list))
for result in load("out/select"):
    returns[result.values["env"]][result.values["xi"]] += [result.metrics[view]["return"] for view in "ab"]

selection = {}
Path("out/studies").mkdir(exist_ok=True)
for env, by_xi in returns.items():
    means = {xi: round(fmean(values), 3) for xi, values in by_xi.items()}
    best = max(means, key=means.get)
    selection[env] = {"xi": best, "return": {f"xi={xi:g}": mean for xi, mean in means.items()}}
    study = read_settings(Path("params.yaml"), "compare")
    write_json(Path(f"out/studies/{env}.json"), {**study, "settings": {"env": env, "xi": best}})
write_json(Path("selection.json"), selection)
