"""How well `compare`, its verdicts and the other commands do."""

from statistics import mean

from result_tables.common import MODES, REWARDS, interval, plus_minus, read, shown, table

TASKS = {"cartpole": "CartPole", "acrobot": "Acrobot", "pendulum": "Pendulum", "hopper": "Hopper"}
DEMONSTRATORS = {
    "biased": "Biased noise",
    "undertrained": "Under-trained",
    "symmetric": "Symmetric noise",
    "random": "Random actions",
    "mixed": "Mixed",
}
VERDICTS = {
    "gain read without one": "`gain` is read where the policy gains nothing",
    "covered, doubly robust": "The interval covers the truth: doubly robust",
    "covered, models": "The same for models, where they give a figure",
    "large gain read": "`gain` is read where the policy gains a fifth of the task's range or more",
    "keep for a large loss": "`keep` is advised where it loses that much",
    "switch for a loss": "`switch` is advised for a policy that is worse than the log",
    "unknown, log with a gain": "`unknown` is read, where the log offers a gain",
    "unknown, log without": "The same where it offers none",
}
KINDS = {
    "banners": "Decisions with propensities, and rare clicks",
    "triage": "Decisions without propensities",
    "dose": "Decisions with a number for an action",
    "fares": "Decisions among prices, with skewed rewards (new)",
    "shelf": "Short episodes",
    "cruise": "Long episodes",
    "cold_store": "A series with overrides",
    "dock": "Sparse success",
    "press": "Episodes that end in a breakdown",
    "pond": "Short episodes with a number for an action (new)",
}
LOGS = {
    "halfcheetah": "HalfCheetah, by the zoo's A2C",
    "hopper": "Hopper, by the zoo's A2C",
    "hopper-random": "Hopper, by our PPO with 30% random actions",
}
CURATED = {
    "clean": "Unspoiled",
    "spoiled": "Spoiled",
    "curated": "After `curate`",
    "weights": "With `--weights demonstrator`",
    "random subset": "A random subset, as large as `curate`'s",
    "shortest first": "As many of the shortest episodes",
    "peer ratio": "With `--weights peer --xi 0.5`",
}


def gain(found):
    text = plus_minus(found, "+.0f", "gain")
    return f"**{text}**" if found["reading"] in ("gain", "loss") else text


@shown
def headline():
    settings, rows = read("weak")["settings"], []
    for kind, label in DEMONSTRATORS.items():
        found = {name: settings.get(f"{task}-{kind}") for task, name in TASKS.items()}
        cells = [
            f"{one['demonstrator']:.0f} to {one['selected']['mean']:.0f}" if one else ""
            for one in found.values()
        ]
        clear = [
            ", ".join(name for name, one in found.items() if one and one["peer_term"]["reading"] == reading)
            for reading in ("gain", "loss")
        ]
        rows.append([label, *cells, *clear])
    return table(["Demonstrator", *TASKS.values(), "The peer term helps on", "It harms on"], rows)


@shown
def weak_totals():
    totals, count = read("weak")["totals"], len(read("weak", "d3rlpy"))
    return (
        "Of the {count} logs of CartPole, Acrobot and Pendulum, the selected policy beats the log's mean in "
        "{above_the_demonstrator}.\nIt is clearly above greedy BC in {clearly_above_greedy_bc}, and clearly "
        "below it in {clearly_below_greedy_bc}.\nIts interval lies above one default run of the offline RL "
        "library d3rlpy in {clearly_above_d3rlpy}, and below it in {clearly_below_d3rlpy}.\nThe choice "
        "without a simulator keeps {offline_share:.0%} of the gain over greedy BC, and is clearly below "
        "greedy BC in {offline_clearly_below}."
    ).format(count=count, **{key: "none" if "clearly" in key and not n else n for key, n in totals.items()})


@shown
def weak():
    rivals, rows = read("weak", "d3rlpy"), []
    for name, one in read("weak")["settings"].items():
        task, kind = name.split("-")
        selected = one["selected"]["name"] + ", sampled" * (one["selected"]["mode"] == "sampled")
        returns = [plus_minus(one[key]) for key in ("greedy_bc", "selected", "offline")]
        rival = f"{rivals[name]['mean']:.0f}" if name in rivals else ""
        labels = [TASKS[task], DEMONSTRATORS[kind], selected]
        rows.append([*labels, f"{one['demonstrator']:.0f}", *returns, rival, gain(one["peer_term"])])
    figures = ["The log", "Greedy BC", "`compare`", "No simulator", "d3rlpy", "Peer term"]
    return table(["Task", "Demonstrator", "Selected", *figures], rows, 3)


@shown
def peer_reward():
    found = read("weak", "peer_reward")
    return table([TASKS[name.split("-")[0]] for name in found], [map(gain, found.values())], 0)


@shown
def clean():
    rows = [
        [TASKS[task], *(f"{x:.0f}" for x in (one["random"], one["demonstrator"], one["clone"]["mean"]))]
        for task, one in read("weak", "clean").items()
    ]
    return table(["Task", "A random policy", "The demonstrator", "Its clone"], rows)


@shown
def verdicts():
    found = read("truth")
    groups = [found[key] for key in ("all", "compare", "known policies", "unseen")]
    rows = [
        [text, *("{count} of {of}".format(**one[key]) for one in groups)] for key, text in VERDICTS.items()
    ]
    head = ["Cases in which", "All", f"`compare`, on {found['logs']} logs", "Known policies", "The new kinds"]
    return table(head, rows)


@shown
def true_gains():
    gains = [read("truth")[key] for key in ("gain of compare", "gain of the best known")]
    rows = [[label, *(f"{one[kind]:.2f}" for one in gains)] for kind, label in KINDS.items()]
    return table(["Kind of task", "`compare`'s policy", "The best one known"], rows)


def with_each(runs, key, spec=",.0f"):
    each = f" ({'; '.join(f'{one[key]:{spec}}' for one in runs)})" if len(runs) > 1 else ""
    return f"{mean(one[key] for one in runs):{spec}}{each}"


def means(runs, keys, spec=",.0f"):
    return [f"{mean(one[key] for one in runs):{spec}}" for key in keys]


@shown
def locomotion():
    rows = [
        [label, *means(runs, ("log", "greedy_bc")), with_each(runs, "method"), with_each(runs, "policy")]
        for name, label in LOGS.items()
        for runs in [read("beyond")[name]]
    ]
    return table(["Log", "Its return", "Greedy BC", "The selected method", "The policy handed over"], rows)


@shown
def locomotion_rivals():
    rows = [
        [label, *means([one], ("cpu_seconds", "policy"))]
        + [
            "{policy:,.0f} ({steps:,} steps)".format(**one["rivals"][rival])
            for rival in ("TD3PlusBC", "ReBRAC")
        ]
        for name, label in LOGS.items()
        for one in read("beyond")[name]
        if one["rivals"]
    ]
    return table(["Log", "CPU seconds", "`compare`", "TD3+BC", "ReBRAC"], rows)


@shown
def decisions():
    rows = []
    for name, runs in read("beyond").items():
        if name in KINDS:
            theirs = [one["rivals"]["VowpalWabbit"] for one in runs]
            values = [with_each(own, "policy", ".3f") for own in (runs, theirs)]
            known = means(runs, ("log", "best_known"), ".3f")
            rows.append([KINDS[name].removesuffix(" (new)"), *means(runs, ["cpu_seconds"]), *known, *values])
    return table(["Log", "CPU seconds", "The log", "The best known", "`compare`", "Vowpal Wabbit"], rows)


@shown
def practice():
    found, rows = read("practice"), []
    for name, ours in found["practise"].items():
        theirs = found["sac"][name]
        rates = [f"{found['steps'] / mean(one['cpu_seconds'] for one in own):.0f}" for own in (ours, theirs)]
        sac = with_each(theirs, "return")
        rows.append(
            [LOGS[name], *means(ours, ["start"]), with_each(ours, "return"), sac, " and ".join(rates)]
        )
    return table(["Log", "The start", "After practice", "SAC", "Steps a CPU second, ours and SAC's"], rows)


@shown
def noisy_practice():
    found = read("practice")["noisy"]
    rewards = [name for name in REWARDS if name in found]
    return table(
        list(map(str.capitalize, rewards)), [[with_each(found[one], "return") for one in rewards]], 0
    )


@shown
def pusht():
    rows = []
    for name, label in {"state": "The state", "camera": "A 96x96 camera and the pusher's position"}.items():
        found = read("pusht", name)
        seeds = ", ".join(f"{run['sampled']['score']:.2f}" for run in found["runs"])
        seconds = mean(run["training_cpu_seconds"] for run in found["runs"])
        scores = [f"{found[mode]:.2f}" for mode in MODES]
        rows.append([label, f"{found['settings']['steps']:,}", *scores, seeds, f"{seconds:.0f}"])
    return table(
        ["Observation", "Gradient steps", "Sampled", "Greedy", "Sampled, by seed", "CPU seconds"], rows
    )


@shown
def curation():
    found, rows = read("curation"), []
    for key, label in CURATED.items():
        one = found["scores"][key]
        against = "" if key == "spoiled" else interval(one["against_spoiled"], "+.2f")
        rows.append([label, f"{one['mean']:.2f}", against])
    dropped = ", ".join(f"{one['dropped']} of {one['of']} ({kind})" for kind, one in found["dropped"].items())
    scores = table(["Training data", "Score", "Against the spoiled file"], rows)
    return f"{scores}\n\nOf each kind of episode, `curate` dropped {dropped}."


@shown
def operators():
    found, labels = read("curation", "operators"), {"bc": "BC", "weights": "`--weights demonstrator`"}
    rows = [[label, *(f"{x:.0f}" for x in found[key])] for key, label in labels.items()]
    return table(["Greedy return, over 50 episodes", "File 1", "File 2", "File 3"], rows)


@shown
def audit():
    found = read("audit")
    noises = [name.removeprefix("weak, ") for name in found if name.startswith("weak")]
    rows = [
        [noise, *("{:.3f}, {:.3f}".format(*found[f"{who}, {noise}"]["rates"]) for who in ("weak", "good"))]
        for noise in noises
    ]
    return table(["Injected", "Weak expert", "Good expert"], rows)


@shown
def dagger():
    methods = ["BC", "PeerBC", "DAgger", "Peer-DAgger"]

    def cell(found):
        return f"{found['mean']:.0f} ({min(found['per_seed']):.0f} to {max(found['per_seed']):.0f})"

    rows = [
        [name.split()[1], f"{one['teacher']:.0f}", *(cell(one[method]) for method in methods)]
        for name, one in read("dagger").items()
    ]
    return table(["Bias", "Teacher", *methods], rows)


@shown
def precision():
    rows = [
        [
            f"`{stage}`",
            *(f"{one[key]['mean']:.3f}" for key in ("fp32", "bf16")),
            interval(one["gain"], "+.3f"),
        ]
        for stage, one in read("precision").items()
    ]
    return table(["Stage", "float32", "bfloat16", "Difference"], rows)
