"""docs/serving.md runs as it is printed, with less training."""

import csv
import json
import re
import shlex
from pathlib import Path

import gymnasium
import numpy as np

from builders import REPO

PAGE = (REPO / "docs/serving.md").read_text()
SHORTER = "--steps 150 --lr 0.03 --hidden 8 --methods peer --xis 1 --seeds 1 --selection-seeds 1"


def write_log(path, shop, seeds):
    env = gymnasium.make("Shop-v0", disable_env_checker=True)
    with Path(path).open("w") as file:
        log = csv.writer(file)
        log.writerow(["episode", "stock", "weekend", "action", "reward"])
        for seed in seeds:
            seen, _ = env.reset(seed=seed)
            for _ in range(28):
                after, reward, *_ = env.step(action := shop.rule(seen))
                log.writerow([seed, seen["stock"], seen["weekend"], ["wait", "order"][action], reward])
                seen = after


def test_from_a_csv_log_to_a_gated_update_and_an_onnx_model(tmp_path, monkeypatch, cli, done):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    module, serving = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)
    Path("shop.py").write_text(module)
    import shop

    np.random.seed(0)
    write_log("week1.csv", shop, range(20))
    write_log("week2.csv", shop, range(20, 40))
    for line in re.findall(r"^peerpl (.*)", PAGE, re.MULTILINE):
        outcome = cli("", *shlex.split(line), *(SHORTER.split() if line.startswith("compare") else ()))
        assert outcome.status == 0, outcome.out + outcome.err
    exec(serving, names := {})
    assert names["decision"] == "order"
    assert list(names["policy"].unfamiliar({"stock": 99, "weekend": 0})) == ["stock"]

    page, against = (
        Path("first/report.html").read_text(),
        json.loads(Path("first/metrics.json").read_text())["against"],
    )
    parts = [
        "A clear gain over the baseline, shop:rule",
        "560 steps) in week1.h5",
        ">order<",
        "Where stock is",
    ]
    places = [page.index(part) for part in [*parts, "Its worst episodes", "missed, sum", "xi"]]
    assert places == sorted(places)
    band = against["differences"]["fields"][0]
    assert (band["field"], band["other"], band["policy"], band["high"] < 6) == (
        "stock",
        "wait",
        "order",
        True,
    )
    missed = [np.mean(against[side]["measures"]["missed"]["sum"]) for side in ("policy", "baseline")]
    assert missed[0] < missed[1]
    alone = json.loads(Path("second/metrics.json").read_text())
    assert np.isclose(np.mean(alone["best"]["returns"]), alone["best"]["return"])
    assert "Where it differs from the log" in Path("second/report.html").read_text()
