"""Write the result tables of the README and docs/results.md from the experiments' committed metrics.

What a function here returns goes between the lines `<!-- NAME -->` and `<!-- /NAME -->` of a page, where NAME
is the function's name. published.json has the paper's own figures.
"""

import json
import re
from pathlib import Path
from statistics import mean

HERE = Path(__file__).parent
PAGES = [HERE.parent / "README.md", HERE.parent / "docs/results.md"]
MARKED = re.compile(r"^(<!-- (\w+) -->)$.*?^(<!-- /\2 -->)$", re.MULTILINE | re.DOTALL)
TABLES = {}

GAMES = [
    name
    for name in ("Pong", "Boxing", "Enduro", "Freeway")
    if (HERE / name.lower() / "metrics.json").exists()
]
MODES = ("sampled", "greedy")
CLONES = {"xi=0": "BC", "xi=0.5": "PeerBC, xi = 0.5"}
TASKS = {"cartpole": "CartPole", "acrobot": "Acrobot", "pendulum": "Pendulum", "hopper": "Hopper"}
DEMONSTRATORS = {
    "biased": "Biased noise",
    "undertrained": "Under-trained",
    "symmetric": "Symmetric noise",
    "random": "Random actions",
    "mixed": "Mixed",
}
REWARDS = {
    "true": "True",
    "noisy": "Noisy",
    "surrogate": "Surrogate",
    "peer": "Peer, two steps",
    "control": "Control: two steps, no peer term",
    "one-step": "Peer, one step (A4)",
    "target": "Peer, in the target",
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


def shown(function):
    TABLES[function.__name__] = function
    return function


def read(folder, name="metrics"):
    return json.loads((HERE / folder / f"{name}.json").read_text())


def published(key):
    return read(".", "published")[key]


def table(head, rows, labels=1):
    """The columns after the first `labels` hold figures, and are aligned to the right."""
    rule = ["---"] * labels + ["--:"] * (len(head) - labels)
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in [head, rule, *rows])


def interval(found, spec=".1f"):
    low, high = found["ci95"]
    return f"{found['mean']:{spec}} ({low:{spec}} to {high:{spec}})"


def plus_minus(found, spec=".0f", key="mean"):
    """With half the 95% interval, if there is one."""
    half = f" ± {(found['ci95'][1] - found['ci95'][0]) / 2:.0f}" if found["ci95"] else ""
    return f"{found[key]:{spec}}{half}"


def deviation(found):
    return f"{found['mean']:.0f} ± {found['std']:.0f}"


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
        "{above_the_demonstrator}.\nIt is clearly above greedy BC in {clearly_above_greedy_bc} and below it "
        "in {clearly_below_greedy_bc}, and clearly above the offline RL library d3rlpy in "
        "{clearly_above_d3rlpy} and below it in {clearly_below_d3rlpy}.\nThe choice without a simulator "
        "keeps {offline_share:.0%} of the gain over greedy BC, and is clearly below greedy BC in "
        "{offline_clearly_below}."
    ).format(count=count, **totals)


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
def bound():
    found = read("weak", "bound")
    rows = [
        [xi, *(f"{one['mean']:.3f} ({one['bound']:.3f})" for one in sizes.values())]
        for xi, sizes in found.items()
    ]
    return table(["N", *(f"{int(size):,}" for size in found["xi=0"])], rows)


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


def game(name):
    (found,) = read(name.lower()).values()
    return found


def published_lift(name, xi):
    paper = published("atari")[name]
    return paper[xi][0] / paper["expert"][0] - 1


@shown
def atari():
    rows = []
    for name in GAMES:
        expert, clones, paper = game(name)["expert"], game(name)["clones"], published("atari")[name]
        for key, label in ({"expert": "The expert"} | CLONES).items():
            one = clones.get(key, expert)
            returns = [interval(one[mode]) for mode in MODES]
            rows.append([name * (one is expert), label, *returns, f"{one['entropy']:.2f}", paper[key][0]])
        for key, label, other in (("over_bc", "BC", "xi=0"), ("over_expert", "the sampled expert", "expert")):
            gains = [interval(clones["xi=0.5"][mode][key], "+.1f") for mode in MODES]
            rows.append(
                ["", f"PeerBC minus {label}", *gains, "", f"{paper['xi=0.5'][0] - paper[other][0]:+.1f}"]
            )
    return table(["Game", "Policy", "Sampled", "Greedy", "Entropy", "Published, sampled"], rows, 2)


@shown
def lifts():
    found, rows = read("atari", "lift"), []
    for label, own in [*found["games"].items(), ("Their mean", found["mean"])]:
        for xi, clone in CLONES.items():
            ours, names = own[xi].values(), [label] if label in GAMES else GAMES
            theirs = mean(published_lift(name, xi) for name in names)
            rows.append([label, clone, *(f"{lift:+.0%}" for lift in (*ours, theirs))])
    return table(["Game", "Policy", "Sampled", "Greedy", "Published, sampled"], rows, 2)


@shown
def screen():
    columns = {"BC": "xi=0"} | {f"PeerBC xi={xi}": f"xi={xi}" for xi in (0.2, 0.5, 1)}
    rows = []
    for name in GAMES:
        if found := game(name).get("screen"):
            for mode in MODES:
                returns = [f"{found[one][mode]:.1f}" for one in columns]
                rows.append([name * (mode == MODES[0]), mode.capitalize(), *returns])
            paper = published("atari")[name]
            rows.append(["", "Published, sampled", *(paper[xi][0] for xi in columns.values())])
    return table(["Game", "Play", *(xi.replace("=", " = ") for xi in columns.values())], rows, 2)


@shown
def published_atari():
    games = published("atari")

    def cell(value):
        return " ± ".join(map(str, value)) if isinstance(value, list) else f"{value:.3f}"

    rows = [
        [key.capitalize().replace("Xi=", "xi = "), *(cell(one[key]) for one in games.values())]
        for key in games["Pong"]
    ]
    return table(["", *(name + " (not run)" * (name not in GAMES) for name in games)], rows)


@shown
def second_pong():
    found = read("pong_compare")
    expert, trunk = found["expert"], found["bc"]
    policies = {
        "The expert": expert,
        "The expert, sharpened": {"sampled": expert["sharpened"]},
        "The trunk, a whole BC clone": trunk,
        "The trunk, sharpened": {"sampled": trunk["sharpened"]},
        **found["compare"]["finalists"],
    }
    rows = []
    for label, one in policies.items():
        over, greedy = one["sampled"].get("over_expert"), one.get("greedy")
        cells = [interval(over, "+.1f") if over else "", interval(greedy) if greedy else ""]
        rows.append([label, interval(one["sampled"]), *cells])
    return table(["Policy", "Sampled", "Its gain over the sampled expert", "Greedy"], rows)


def table_a2(figure):
    found, rows = read("table_a2"), []
    for network, by_noise in found.items():
        for reward, label in REWARDS.items():
            cells = [deviation(one[reward][figure]) for one in by_noise.values()]
            if paper := published("table_a2")[figure][network].get(reward):
                cells = [f"{ours} ({theirs})" for ours, theirs in zip(cells, paper, strict=True)]
            rows.append([f"`{network}`" * (reward == "true"), label, *cells])
    return table(["Network", "Reward", *found["dqn"]], rows, 2)


@shown
def episodes_used():
    return table_a2("n_epi")


@shown
def final_returns():
    return table_a2("r_avg")


@shown
def xi_sweep():
    found = read("xi_sweep")
    labels = {f"xi={xi}": xi for xi in (0, 0.1, 0.2, 0.3, 0.4)} | {"decay": "0.4 falling to 0.1"}
    rows = [
        [label, *(deviation(one[key]["n_epi"]) for one in found.values())] for key, label in labels.items()
    ]
    return table(["xi", *found], rows)


@shown
def other_algorithms():
    found, rows = read("other_algorithms"), []
    for key, label, figure, digits in (
        ("q_learning", "`q-learning`, RandomMDP-v0, 40 seeds: `value_gap` (lower is better)", "value_gap", 2),
        ("reinforce", "`reinforce`, CartPole-v0, 10 seeds: `r_avg`", "r_avg", 0),
        ("ppo", "`ppo`, CartPole-v0, 5 seeds: `r_avg`", "r_avg", 0),
    ):
        changes = [interval(found[key][xi]["minus_noisy"], f"+.{digits}f") for xi in ("xi=0.2", "xi=1")]
        rows.append([label, f"{found[key]['xi=0'][figure]['mean']:.{digits}f}", *changes])
    return table(["Algorithm", "Noisy", "Change at xi = 0.2", "Change at xi = 1"], rows)


@shown
def samples_needed():
    found = read("sample_complexity")
    rows = [
        [reward, *(f"{calls:,}" for calls in one["calls"].values()), f"{one['r_squared']:.3f}"]
        for reward, one in found.items()
    ]
    return table(["Reward", *found["peer"]["calls"], "R² against 1 / (1 - 2e)²"], rows)


@shown
def tie_breaking():
    outcomes, rows = ["correct", "tie", "incorrect"], []
    for one in read("table_a1"):
        pairs = zip(outcomes, published("table_a1")[one["name"]], strict=True)
        rows.append([one["name"], *(f"{one[key]:+.1f} ({theirs:+.1f})" for key, theirs in pairs)])
    return table(["Rewards", *map(str.capitalize, outcomes)], rows)


@shown
def cotraining():
    rows = []
    for task, found in read("cotrain").items():
        for method, paper in published("cotrain")[task].items():
            ours = [plus_minus(found[method][key]) for key in ("a", "b", "evaluated_greedy")]
            rows.append([task * (method == "single"), f"`{method}`", *ours, ", ".join(map(str, paper))])
    return table(["Task", "Method", "View a", "View b", "Greedy", "Published"], rows, 2)


@shown
def cotraining_gains():
    rows = [
        [
            task,
            f"`{rival}`",
            *(interval(found[f"{mode}peer_minus_{rival}"], "+.0f") for mode in ("", "greedy_")),
        ]
        for task, found in read("cotrain").items()
        for rival in ("single", "copier")
    ]
    return table(["Task", "`peer` minus", "Sampled", "Greedy"], rows, 2)


def filled(text):
    return MARKED.sub(lambda found: f"{found[1]}\n\n{TABLES[found[2]]()}\n\n{found[3]}", text)


if __name__ == "__main__":
    for page in PAGES:
        page.write_text(filled(page.read_text()))
