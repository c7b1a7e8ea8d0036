"""Grouping policies that differ only in their seed into the rows of a table."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any, NamedTuple

from peerpl.config.methods import BASELINE, PEER, is_baseline, label_of, method_of
from peerpl.config.rl import ALGORITHM_SETTINGS
from peerpl.errors import printable
from peerpl.evaluation.scores import ModeScores, Scores
from peerpl.evaluation.statistics import interval
from peerpl.objectives.reward_noise import RewardNoise
from peerpl.objectives.schedules import XiSchedule
from peerpl.policies.header import Curve, Training
from peerpl.reports.collect import FoundPolicy

# Settings of an evaluation that change which episodes are drawn, but not what is estimated.
_SAME_MEASURE = ("seed", "episodes", "num_envs", "for_selection", "mode", "measure")
_IN_A_METHODS_LABEL = ("beta", "gamma", "expectile", "preset", "q", "top", "weights", "head", "loss")


class Estimate(NamedTuple):
    mean: float
    ci95: tuple[float, float] | None

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        return cls(mean := fmean(values), interval(values, centre=mean))


BySeed = dict[Any, list[Scores]]


@dataclass
class Row:
    """One way of training, scored in one way, over its training seeds."""

    settings: dict[str, Any]
    label: str = ""
    reported: BySeed = field(default_factory=dict)
    selection: BySeed = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)

    @property
    def xi(self) -> float | None:
        xi = self.settings.get("xi")
        return float(xi) if isinstance(xi, int | float) else None

    @property
    def is_plain_bc(self) -> bool:
        return self.settings["stage"] == "train-bc" and is_baseline(self.settings)

    @property
    def is_rival(self) -> bool:
        """Whether it is a method of train-bc that has no xi."""
        return self.settings["stage"] == "train-bc" and method_of(self.settings) not in (BASELINE, PEER)

    def per_seed(self, mode: str, figure: str = "mean", *, selection: bool = False) -> dict[Any, float]:
        """A figure of each training seed that has scores."""
        by_seed = self.selection if selection else self.reported
        return {
            seed: fmean(values)
            for seed, scores in by_seed.items()
            if (values := [v for one in _in_mode(scores, mode) if (v := getattr(one, figure)) is not None])
        }

    def estimate(self, mode: str) -> Estimate | None:
        """The mean return, with an interval over training seeds. One seed has none."""
        means = list(self.per_seed(mode).values())
        return Estimate.of(means) if means else None

    def sampled_figure(self, figure: str) -> float | None:
        values = self.per_seed("sampled", figure).values()
        return fmean(values) if values else None

    def scores(self, mode: str) -> list[ModeScores]:
        return [one for scores in self.reported.values() for one in _in_mode(scores, mode)]


def _in_mode(scores: Iterable[Scores], mode: str) -> list[ModeScores]:
    return [own for one in scores if (own := getattr(one, mode))]


def _described(policies: Iterable[FoundPolicy]) -> Iterator[tuple[FoundPolicy, dict[str, Any], str]]:
    """Each policy, its settings and its seed. Where those do not tell policies apart, their digests do."""
    alike: dict[str, list[tuple[FoundPolicy, dict[str, Any], str]]] = defaultdict(list)
    for policy in policies:
        training = policy.training
        trained = {**training.config, "stage": training.stage}
        if training.stage in ("train-rl", "cotrain"):
            trained = _without_unused(trained, training)
        seed = json.dumps(trained.pop("seed", None))
        alike[json.dumps(trained, sort_keys=True)].append((policy, trained, seed))
    for group in alike.values():
        # Runs that differ only in a setting that they ignore are one policy.
        are_seeds = len({(str(policy.training.config), policy.selection) for policy, *_ in group}) == len(
            group
        )
        for policy, trained, seed in group:
            yield policy, trained if are_seeds else {**trained, "model": policy.sha256[:8]}, seed


def build_rows(policies: Iterable[FoundPolicy]) -> list[Row]:
    """Rows labelled by their method, and by whichever settings tell them apart."""
    rows: dict[str, Row] = {}
    for policy, trained, seed in _described(policies):
        by_measure: dict[str, list[Scores]] = defaultdict(list)
        for scores in policy.scores:
            by_measure[json.dumps(_measure(scores.config), sort_keys=True)].append(scores)
        for measure, scored in (by_measure or {"{}": []}).items():
            settings = {**trained, **json.loads(measure)}
            row = rows.setdefault(json.dumps(settings, sort_keys=True), Row(settings))
            (row.selection if policy.selection else row.reported).setdefault(seed, []).extend(scored)
            if policy.curve and not policy.selection:
                row.curves.append(policy.curve)
    varying = varying_keys([row.settings for row in rows.values()])
    for row in rows.values():
        row.label = _label(row, varying)
    return sorted(rows.values(), key=lambda row: [_order(row.settings.get(key)) for key in varying])


def _without_unused(settings: dict[str, Any], training: Training) -> dict[str, Any]:
    """A run's settings and inputs, less those that its algorithm, reward or method ignores."""
    unused = {"estimate_noise", "vote_cell"} if settings.get("reward") != "surrogate" else set()
    if settings.get("reward") == "true":
        unused |= {"inject", *RewardNoise.model_fields}
    if settings.get("method") == "single":
        unused.add("exchange_start")
    if training.stage == "train-rl":
        unused |= {name for name in ALGORITHM_SETTINGS if settings.get(name) is None}
    if "peer" not in (settings.get("reward"), settings.get("method")):
        unused |= {"peer_form", "peer_start", *XiSchedule.model_fields}
    inputs = {
        "demos": training.demos and training.demos.sha256[:8],
        "init": (training.init_sha256 or "")[:8] or None,
    }
    return {key: value for key, value in {**settings, **inputs}.items() if key not in unused}


def _measure(config: Mapping[str, Any]) -> dict[str, Any]:
    config = {**config, "score": None if config.get("score") == "sum" else config.get("score")}
    return {f"evaluate.{key}": value or None for key, value in config.items() if key not in _SAME_MEASURE}


def varying_keys(settings: Sequence[Mapping[str, Any]]) -> list[str]:
    """The keys whose values are not all the same where they apply, with xi last."""
    keys = sorted({key for one in settings for key in one}, key=lambda key: (key == "xi", key))
    return [key for key in keys if len({repr(one[key]) for one in settings if key in one}) > 1]


def _order(value: Any) -> tuple[int, Any]:
    if isinstance(value, int | float):
        return 1, value
    return (0, "") if value is None else (2, str(value))


def setting_text(key: str, value: Any) -> str:
    return f"{key}={value:g}" if isinstance(value, float) else printable(f"{key}={value}")


def _label(row: Row, varying: Sequence[str]) -> str:
    settings = row.settings
    if settings["stage"] == "train-rl":
        method, shown = printable(f"{settings.get('algo')} {settings.get('reward')}"), ["xi"]
    elif settings["stage"] == "cotrain":
        method, shown = printable(str(settings.get("method"))), ["xi", "view"]
    elif settings["stage"] == "train-bc":
        method = printable(label_of(settings))
        shown = [] if settings.get("xi_schedule") == "constant" else ["xi_schedule"]
        varying = [key for key in varying if key not in _IN_A_METHODS_LABEL]
    elif settings["stage"] == "controller":
        return printable(str(settings.get("function")))
    else:
        method = "PPO" if settings["stage"] == "train-expert" else printable(settings["stage"])
        shown = ["target_return" if settings.get("target_return") is not None else "steps"]
    shown += [key for key in varying if key not in (*shown, "xi", "stage", "algo", "reward", "method")]
    return " ".join(
        [method, *(setting_text(key, settings[key]) for key in shown if settings.get(key) is not None)]
    )
