"""Each algorithm's return at each xi, and its difference from the noisy baseline, as metrics.json."""

from summaries import finish, load, pick

metrics = {}
for study in ("q_learning", "reinforce", "ppo"):
    results = load(f"out/{study}")
    figure = "value_gap" if study == "q_learning" else "r_avg"
    metrics[study] = {
        f"xi={result.values['xi']:g}": {
            figure: result.summary(figure),
            "minus_noisy": result.minus(pick(results, xi=0), figure),
        }
        for result in results
    }
finish(metrics)
