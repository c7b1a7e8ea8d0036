"""Figure A2 (top) and Figure A3 (bottom) as figure.png, and their end points as metrics.json."""

from summaries import finish, load, panels, pick

results = load("out/baseline", "out/sweep", "out/decay")
noises = sorted({result.values["noise"] for result in results})
largest = max(result.values.get("xi", 0) for result in results)
figure, grid = panels(2, len(noises))
metrics = {}
for noise, (top, bottom) in zip(noises, grid.T, strict=True):
    here = [result for result in results if result.values["noise"] == noise]
    for index, result in enumerate(here):
        xi, decays = result.values.get("xi"), "xi_schedule" in result.values
        name = "decay" if decays else "noisy" if xi is None else f"xi={xi:g}"
        metrics.setdefault(f"e={noise}", {})[name] = {
            "r_avg": result.summary("r_avg"),
            "n_epi": result.summary("n_epi"),
            "n_epi_minus_control": result.minus(pick(here, xi=0), "n_epi"),
        }
        if not decays:
            result.plot(top, name, color=f"C{index}")
        if xi in (None, largest):
            result.plot(bottom, name, color=f"C{index}")
    top.set_title(f"e = {noise}")
figure.supxlabel("Step")
figure.supylabel("Return, last five episodes")
finish(metrics, figure)
