"""Table A2 as metrics.json, and Figure A1 as figure.png."""

from summaries import finish, load, panels, pick

results = load("out/table", "out/forms")
algos, noises = (sorted({result.values[key] for result in results}) for key in ("algo", "noise"))
figure, grid = panels(len(algos), len(noises))
metrics = {}
for algo, row in zip(algos, grid, strict=True):
    for noise, axes in zip(noises, row, strict=True):
        here = [
            result for result in results if result.values.items() >= {"algo": algo, "noise": noise}.items()
        ]
        noisy, control = pick(here, reward="noisy"), pick(here, peer_form="control")
        for result in here:
            name = result.values.get("reward") or result.values["peer_form"]
            metrics.setdefault(algo, {}).setdefault(f"e={noise}", {})[name] = {
                "r_avg": result.summary("r_avg"),
                "n_epi": result.summary("n_epi"),
                "n_epi_minus_noisy": result.minus(noisy, "n_epi"),
                "n_epi_minus_control": result.minus(control, "n_epi"),
            }
            if name not in ("target", "one-step"):
                result.plot(axes, name, linestyle="--" if result is control else "-")
        axes.set_title(f"{algo}, e = {noise}")
figure.supxlabel("Step")
figure.supylabel("Return, last five episodes")
finish(metrics, figure)
