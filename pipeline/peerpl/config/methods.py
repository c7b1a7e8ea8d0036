"""The offline methods, and the pieces that they are made of: a weight on each step, a loss and a head.

An entry gives its code as `module:name`, so this file needs no torch. Any weigher, loss or head that is
entered here can also be named in `compare --methods`.
"""

from collections.abc import Callable, Collection, Mapping
from typing import Any, Literal, NamedTuple

Need = Literal[
    "returns",
    "rewards",
    "decisions",
    "episodes",
    "numbers",
    "one action",
    "few inputs",
    "simulator",
    "held-out episodes",
]
Targets = Literal["labels", "values", "velocities"]
Values = Mapping[str, Any]


class LossEntry(NamedTuple):
    """A function of (members, batch, ...) outputs and targets.

    It gives a loss for each member, alone or as the field `loss` of a named tuple. It may also take `sizes`,
    and more, if it is of labels: `offline.learners.losses` passes those.
    """

    label: str
    code: str
    targets: Targets


class HeadEntry(NamedTuple):
    """A subclass of `policies.heads.Head`, the kind of loss that it takes, and its usual one.

    `mixed` is its class for actions that mix choices and numbers, if it has another for those.
    """

    label: str
    code: str
    targets: Targets
    loss: str
    mixed: str | None = None


class WeigherEntry(NamedTuple):
    """A class as in `offline.weighers`. A label may hold the run's settings, in braces.

    Attributes:
        grid: the settings that `compare` tries, if there is more to that than naming it in `weights`.
        also_under: the methods beside BC that `compare` tries it with, if they are asked for.
        cost: about how many plain clones take as long. The other entries have the same.
    """

    label: str
    code: str
    needs: tuple[Need, ...] = ()
    grid: Callable[[Any], list[Values]] | None = None
    also_under: tuple[str, ...] = ()
    cost: float = 0


class ScorerEntry(NamedTuple):
    """A class as in `selection.scorers`. The label names what its figures are, and `note` their limits.

    One that `learns` does so once for a comparison, from the training steps. One that `only_ranks` goes by
    the episodes that the policies learnt from, and so can show no gain. `defaults` replace `compare`'s.
    """

    label: str
    code: str
    needs: tuple[Need, ...] = ()
    modes: tuple[Literal["sampled", "greedy"], ...] = ("greedy",)
    note: str = ""
    learns: bool = False
    only_ranks: bool = False
    cost: float = 0
    defaults: Mapping[str, int] = {}

    @property
    def plays(self) -> bool:
        return "simulator" in self.needs


class Method(NamedTuple):
    """
    Attributes:
        settings: those that it fixes, or that are its own, with their defaults.
        grid: the settings that `compare` tries, given its own.
        control: the method that is the same but for the peer term, which `compare` measures it against.
        needs_labels: whether its loss takes continuous actions only in bins.
        learner: a subclass of `offline.learners.learner.PolicyLearner`.
        labels: for cloning, a function from a store and its training steps to other actions than the log's.
        trainer: takes and gives what `offline.learning.learn` does, which runs the learner.
        trains_once: whether it costs so much that a comparison's seeds all score one run of it.
        swings: whether its return does as it trains, so that episodes should choose its checkpoint.
        has_own_head: whether it takes none but that of its `defaults`.
        stacks: whether its learner takes several members at once.
        defaults: for an environment, where they are not the usual ones.
    """

    label: str
    settings: Values = {}
    grid: Callable[[Any], list[Values]] = lambda _: [{}]
    control: str | None = None
    needs: tuple[Need, ...] = ()
    needs_labels: bool = False
    learner: str = "peerpl.offline.learners.cloning:Cloning"
    labels: str | None = None
    trainer: str = "peerpl.offline.learning:learn"
    trains_once: bool = False
    swings: bool = True
    stacks: bool = True
    has_own_head: bool = False
    cost: float = 1
    defaults: Callable[[Any], Values] = lambda _: {}

    @property
    def has_pull(self) -> bool:
        """Whether cloning is only one term of its loss, which takes any weights."""
        return "alpha" in self.settings


class Case(NamedTuple):
    """What decides which methods are worth trying on a file.

    Attributes:
        has_labels: whether its actions may be binned.
        sets_history: whether the user or the preset has chosen how much past a policy sees.
        is_shaped: whether they have chosen a head, a history or chunks. A learner with a network of its own
            cannot take those.
        has: the needs that it meets, and its other traits, as `selection.needs` names them.
    """

    is_continuous: bool
    has_labels: bool
    has_images: bool
    on_trunk: bool
    sets_history: bool
    is_shaped: bool
    has: Collection[str]

    def is_all(self, *traits: str) -> bool:
        return all(one in self.has for one in traits)


def _xis(config: Any) -> list[Values]:
    return [{"xi": xi} for xi in sorted(set(config.xis))]


def _as_many_qs(config: Any) -> list[Values]:
    count = len(set(config.xis))
    return [{"q": round(number / count, 2)} for number in range(1, count + 1)]


# The second looks less far ahead, and expects better actions. It suits files in which good ones are rare.
CRITICS = ({"gamma": 0.99, "expectile": 0.7}, {"gamma": 0.97, "expectile": 0.8})


def _betas(config: Any) -> list[Values]:
    critics = CRITICS[:1] if config.is_human or config.shared_trunk else CRITICS
    return [
        {"weights": ("advantage",), **one, "beta": beta}
        for one in critics
        for beta in sorted(set(config.betas))
    ]


USUAL_ACTOR_CRITIC = {"pull_beta": 0.0, "value_scale": 3.0, "target_rate": 0.02, "lookahead": 3}
# The first three stray far from the log. Where its actions are mostly at their bounds they fail, as the
# critics know nothing of those between. The last stays nearer, and its critics are steadier.
_ACTOR_CRITICS: list[Values] = [
    {"alpha": 0.05},
    {"alpha": 0.03, "pull_beta": 1.0},
    {"alpha": 0.01},
    {"alpha": 0.16, "value_scale": 100.0, "target_rate": 0.01, "lookahead": 2},
]


def _actor_critic_sizes(env: Any) -> Values:
    steps, width = (4000, 64) if env.state_size <= 8 else (10_000, 128 if env.state_size <= 64 else 256)
    head = "bins" if hasattr(env.action_space, "n") else "point"
    return {"steps": steps, "hidden": (width, width), "lr": 2e-3, "head": head}


def _sqil_sizes(env: Any) -> Values:
    steps, lr = (250_000, 1e-4) if env.has_images else (25_000, 1e-3)
    return {"steps": steps, "lr": lr, "lr_schedule": "constant"}


BASELINE, PEER, HUMAN = "bc", "peer", "human"
RATIO = "ratio"  # what `compare` calls the weigher peer, whose name there is that of PeerBC's loss
METHODS = {
    BASELINE: Method("BC", {"xi": 0.0}),
    PEER: Method("PeerBC xi={xi:g}", grid=_xis, control=BASELINE, needs_labels=True),
    "gce": Method("GCE q={q:g}", {"xi": 0.0, "loss": "gce", "q": 0.7}, _as_many_qs, needs_labels=True),
    "reward-model": Method(
        "Reward model",
        {"xi": 0.0},
        needs=("rewards", "decisions"),
        labels="peerpl.offline.learners.reward_model:best_actions",
    ),
    "actor-critic": Method(
        "Actor-critic alpha={alpha:g}",
        {"xi": 0.0, "alpha": 0.3, **USUAL_ACTOR_CRITIC, "history": 1, "chunk": 1},
        grid=lambda _: _ACTOR_CRITICS,
        needs=("rewards", "episodes", "one action"),
        learner="peerpl.offline.learners.actor_critic:OnLog",
        trains_once=True,
        cost=8,
        has_own_head=True,
        defaults=_actor_critic_sizes,
    ),
    "model": Method(
        "Trained in models",
        {"xi": 0.0, "alpha": 0.03, "head": "point", "history": 1, "chunk": 1},
        needs=("rewards", "episodes", "numbers", "few inputs"),
        learner="peerpl.offline.learners.through_models:ThroughModels",
        trains_once=True,
        swings=False,  # it is a plain clone until near its end
        stacks=False,
        cost=25,
    ),
    "sqil": Method(
        "SQIL (uses the simulator)",
        {"xi": 0.0, "head": "bins"},
        grid=lambda config: [{"steps": config.sqil_steps}],
        needs=("simulator",),
        trainer="peerpl.online.sqil:train_sqil",
        defaults=_sqil_sizes,
    ),
}
LOSSES = {
    "cross-entropy": LossEntry("", "peerpl.objectives.peer_loss:peer_loss", "labels"),
    "gce": LossEntry("", "peerpl.objectives.peer_loss:generalised_cross_entropy", "labels"),
    "l1": LossEntry("", "peerpl.objectives.regression:absolute_error", "values"),
    "squared": LossEntry("with squared error", "peerpl.objectives.regression:squared_error", "values"),
    "flow-matching": LossEntry("", "peerpl.objectives.regression:squared_error", "velocities"),
}
HEADS = {
    "bins": HeadEntry("with bins", "peerpl.policies.heads:BinsHead", "labels", "cross-entropy"),
    "point": HeadEntry(
        "", "peerpl.policies.heads:PointHead", "values", "l1", "peerpl.policies.mixed:MixedHead"
    ),
    "flow": HeadEntry("with a flow head", "peerpl.policies.flow:FlowHead", "velocities", "flow-matching"),
}
WEIGHERS = {
    "top": WeigherEntry(
        "on the top {top:.0%}",
        "peerpl.offline.weighers:TopEpisodes",
        ("returns",),
        lambda config: [{"top": config.top}],
        also_under=(PEER,),
    ),
    "advantage": WeigherEntry(
        "by advantage beta={beta:g}",
        "peerpl.offline.learners.critic:Advantages",
        ("rewards",),
        _betas,
        cost=14,
    ),
    PEER: WeigherEntry("as weights", "peerpl.offline.ratio:PeerRatios", cost=3),
    "demonstrator": WeigherEntry(
        "weighted by demonstrator", "peerpl.offline.demonstrators:BetterDemonstrators", cost=4
    ),
}
PRESETS = (HUMAN,)
_TAKEOVERS = {"favour": "favouring takeovers", "leave-out": "without takeovers"}
# Names that only `compare` knows, for a method together with other pieces.
BLENDS = {
    RATIO: Method(
        "",
        grid=lambda config: [{"weights": (PEER,), "method": PEER, **xi} for xi in _xis(config)],
        control=BASELINE,
    ),
    "history": Method("", grid=lambda _: [{"method": BASELINE, "history": 3}]),
    "takeovers": Method("", grid=lambda _: [{"method": BASELINE, "takeovers": one} for one in _TAKEOVERS]),
}
PLANT = {"rewards", "series", "numbers", "few inputs"}  # the traits of a file that suits `model`
# What `compare` tries unless it is told, if the file has what they need.
USUAL: dict[str, Callable[[Case], bool]] = {
    PEER: lambda case: case.has_labels,
    "gce": lambda case: case.has_labels and not case.on_trunk,
    "top": lambda _: True,
    "advantage": lambda case: case.on_trunk or not case.has_images,  # or it needs a CNN of its own
    RATIO: lambda case: case.is_continuous,  # for a discrete action it has the same minimiser as the loss
    "demonstrator": lambda case: "demonstrators" in case.has,
    "reward-model": lambda case: case.is_all("rewards", "decisions"),
    # It is better than a clone at fooling a model, so only real episodes may choose it.
    "actor-critic": lambda case: (
        not case.is_shaped and case.is_all("rewards", "episodes", "numbers", "simulator")
    ),
    "model": lambda case: not case.is_shaped and case.is_all(*PLANT, "exploration"),
    "history": lambda case: not case.sets_history and "memory" in case.has,
    "takeovers": lambda case: case.is_all("rewards", "takeovers"),
}


def worth_trying(case: Case) -> Collection[str]:
    """Of the usual ones, unless the whole table is asked for.

    On decisions every other clone ties with BC. In a series none can change what the controller does, and
    models cannot rank them.
    """
    if USUAL["reward-model"](case):
        return ("reward-model",)
    is_modelled = case.is_all(*PLANT) and not (case.is_shaped or "simulator" in case.has)
    return ("model", "history", "takeovers") if is_modelled else USUAL


# For the first of these traits that a file has, the families with the best record in experiments/weak and
# experiments/truth. The best blocks of a series are merely those of mild weather, and a critic learns little
# from rewards that only tell how an episode ended.
BY_RECORD = {
    "series": ("model", BASELINE),
    "outcomes": (f"top-{BASELINE}", BASELINE),
    "episodes": (f"advantage-{BASELINE}", f"top-{BASELINE}", BASELINE),
}
# The order in which `--minutes` gives families up. One with a good record always stays.
DROPPED_FIRST = (
    "gce",
    "top-peer",
    RATIO,
    "history",
    "takeovers",
    "actor-critic",
    "advantage-bc",
    "demonstrator-bc",
    PEER,
)

SCORERS = {
    "rollouts": ScorerEntry(
        "return", "peerpl.selection.scorers:Returns", ("simulator",), ("greedy", "sampled")
    ),
    "model": ScorerEntry(
        "estimated return",
        "peerpl.selection.model_returns:ModelReturns",
        ("returns",),
        note="No episode was played. The methods' scores come from models that were learned from the file. "
        "They only rank the methods, and are low for a policy that goes where the file is thin.",
        learns=True,
        only_ranks=True,
        cost=8,
        defaults={"seeds": 3},
    ),
    "reward-model": ScorerEntry(
        "estimated reward",
        "peerpl.selection.expected_reward:ExpectedReward",
        ("rewards", "decisions"),
        note="The methods' own scores come from a model, and only rank them. They play no part in the gain "
        "over the log.",
        only_ranks=True,
        cost=4,
        defaults={"seeds": 2, "selection_seeds": 2},
    ),
    "agreement": ScorerEntry(
        "held-out agreement",
        "peerpl.selection.scorers:Agreement",
        ("held-out episodes",),
        note="No episode was played. Scores are agreement with held-out actions minus chance agreement, "
        "a heuristic: it favours the most faithful clone, which need not be the best policy.",
        learns=True,
    ),
}


def method_of(settings: Values) -> str:
    """Of a run of `train-bc`. PeerBC without a peer term is BC."""
    method = str(settings.get("method", PEER))
    return BASELINE if method == PEER and not (settings.get("xi") or settings.get("xi_final")) else method


def weighers_of(settings: Values) -> list[str]:
    named = [str(name) for name in settings.get("weights") or ()]
    named = [name for name in named if name != PEER or settings.get("xi")]  # at xi = 0 it changes nothing
    return ["top", *named] if settings.get("top", 1) < 1 and "top" not in named else named


def is_baseline(settings: Values) -> bool:
    """Whether a run is plain BC, with whichever of the usual heads and losses."""
    usual = settings.get("head") in (None, "bins", "point")
    usual &= settings.get("loss") in (None, "cross-entropy", "l1", "squared")
    usual &= settings.get("history") in (None, 1) and settings.get("chunk") in (None, 1)
    return usual and method_of(settings) == BASELINE and not weighers_of(settings)


def label_of(settings: Values) -> str:
    """What a run is called. A piece that is not known here goes by its name."""

    def labelled(pieces: Mapping[str, Any], name: object, unknown: str) -> str:
        try:
            return "" if name is None else str(pieces[str(name)].label.format_map(settings))
        except (KeyError, ValueError, TypeError):
            return unknown.format(name)

    def unusual(usual: Values) -> list[str]:
        return [
            f"{name}={settings[name]:g}" for name in usual if settings.get(name) not in (None, usual[name])
        ]

    # Labels are a matter of course for discrete actions, and for a loss that needs them.
    is_plain = settings.get("head") == "bins" and not (
        settings.get("bins") and method_of(settings) == BASELINE
    )
    history, has_ratio = settings.get("history"), PEER in weighers_of(settings)
    parts = [
        labelled(METHODS, method_of(settings), "{}"),
        *unusual(USUAL_ACTOR_CRITIC),
        labelled(HEADS, None if is_plain else settings.get("head"), "with the head {}"),
        "(preset human)" if settings.get("preset") == HUMAN else "",
        f"with history {history}" if history not in (None, 1) and settings.get("preset") != HUMAN else "",
        _TAKEOVERS.get(str(settings.get("takeovers")), ""),
        labelled(LOSSES, settings.get("loss"), "with the loss {}"),
        "with xi={xi:g}".format_map(settings) if has_ratio and method_of(settings) != PEER else "",
        *(labelled(WEIGHERS, name, "weighted by {}") for name in weighers_of(settings)),
        *unusual(CRITICS[0]),
    ]
    return " ".join(filter(None, parts))
