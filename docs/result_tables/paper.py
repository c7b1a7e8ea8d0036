"""The paper's experiments, beside its own figures from experiments/published.json."""

from statistics import mean

from result_tables.common import EXPERIMENTS, MODES, REWARDS, interval, plus_minus, read, shown, table

GAMES = [
    name
    for name in ("Pong", "Boxing", "Enduro", "Freeway")
    if (EXPERIMENTS / name.lower() / "metrics.json").exists()
]
CLONES = {"xi=0": "BC", "xi=0.5": "PeerBC, xi = 0.5"}


def published(key):
    return read(".", "published")[key]


def deviation(found):
    return f"{found['mean']:.0f} ± {found['std']:.0f}"


@shown
def bound():
    found = read("weak", "bound")
    rows = [
        [xi, *(f"{one['mean']:.3f} ({one['bound']:.3f})" for one in sizes.values())]
        for xi, sizes in found.items()
    ]
    return table(["N", *(f"{int(size):,}" for size in found["xi=0"])], rows)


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
            rows.append([label, clone, *(f"{lift:+z.0%}" for lift in (*ours, theirs))])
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


@shown
def cotraining_pong():
    rows = [
        [
            f"`{method}`" * (view == "a"),
            view,
            *(f"{found[key]:.1f}" for key in ("before_exchange", "last")),
            *(interval(found[mode]) for mode in MODES),
            f"{found['entropy']:.2f}",
        ]
        for method, views in read("cotrain", "pong").items()
        for view, found in views.items()
    ]
    head = ["Method", "View", "Before the exchange", "At the end", "Sampled", "Greedy", "Entropy"]
    return table(head, rows, 2)
