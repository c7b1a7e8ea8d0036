"""The sections of a report: each demonstrator beside its learners, and what the comparison shows."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from peerpl.demos.summary import DemosSummary
from peerpl.evaluation.race import Race
from peerpl.evaluation.scores import MODES
from peerpl.reports.collect import Findings, FoundPolicy
from peerpl.reports.rows import Estimate, Row, build_rows
from peerpl.reports.wording import number, span
from peerpl.runtime.counts import counted

_STAGE_SECTIONS = {
    "train-expert": ("experts", "PPO"),
    "controller": ("controllers", "Your own code"),
    "train-rl": ("peerrl", "Learning from noisy rewards"),
    "cotrain": ("cotrain", "Co-training"),
}


@dataclass(frozen=True)
class Gain:
    """The setting that the selection seeds chose in one action mode, against BC on the reported seeds."""

    mode: str
    chosen: Row
    baseline: Row
    gain: Estimate
    ratio: float | None

    @property
    def verdict(self) -> str:
        opening = f"With {self.mode} actions, the selection seeds choose {self.chosen.label}"
        if self.chosen is self.baseline:
            return f"{opening}."
        gain = f"{number(self.gain.mean, '+')} against BC" + (
            f", {self.ratio:.1f} times its return" if self.ratio else ""
        )
        if self.gain.ci95 is None:
            return f"{opening}: {gain}, from one seed, which gives no interval."
        low, high = self.gain.ci95
        reading = "a clear gain" if low > 0 else "a clear loss" if high < 0 else "no clear gain"
        return f"{opening}: {reading} ({gain}; 95% interval {span((low, high), '+')})."


@dataclass
class Section:
    """`recorded` is the return of the recorded episodes, in the mode that they were played in."""

    name: str
    description: str
    learners: list[Row]
    demonstrator: list[Row] = field(default_factory=list)
    recorded: dict[str, Estimate] = field(default_factory=dict)

    @property
    def comparisons(self) -> list[Gain]:
        return [comparison for mode in MODES if (comparison := _compare(self.learners, mode))]


def _compare(rows: list[Row], mode: str) -> Gain | None:
    """BC is tuned over the same grid as its rivals, and is compared with the chosen one seed by seed."""
    tried = {
        place: scores
        for place, row in enumerate(rows)
        if (scores := row.per_seed(mode, selection=True)) and row.per_seed(mode)
    }
    plain = [place for place in tried if rows[place].is_plain_bc]
    if not plain or not (shared := sorted(set.intersection(*map(set, tried.values())))):
        return None
    race = Race({place: [scores[seed] for seed in shared] for place, scores in tried.items()}, plain)
    chosen, baseline = rows[race.winner()], rows[race.baseline]
    ours, theirs = chosen.per_seed(mode), baseline.per_seed(mode)
    if not (seeds := sorted(ours.keys() & theirs.keys())):
        return None
    means = fmean(ours[seed] for seed in seeds), fmean(theirs[seed] for seed in seeds)
    gain = Estimate.of([ours[seed] - theirs[seed] for seed in seeds])
    return Gain(mode, chosen, baseline, gain, means[0] / means[1] if min(means) > 0 else None)


def build_sections(findings: Findings) -> list[Section]:
    """A section for each demonstration file, then one for each other stage and environment."""
    clones: dict[str, list[FoundPolicy]] = {digest: [] for digest in findings.demos}
    others: dict[tuple[str, str], list[FoundPolicy]] = defaultdict(list)
    for policy in findings.policies.values():
        if policy.training.stage == "train-bc" and policy.training.demos:
            clones.setdefault(policy.training.demos.sha256, []).append(policy)
        else:
            others[policy.training.stage, policy.env].append(policy)
    sections = [_demos_section(findings, digest, policies) for digest, policies in clones.items()]
    for (stage, env), policies in others.items():
        name, method = _STAGE_SECTIONS.get(stage, (stage, stage))
        sections.append(Section(name, f"{method} on {env}.", build_rows(policies)))
    seen: Counter[str] = Counter()
    for section in sections:
        seen[section.name] += 1
        if seen[section.name] > 1:
            section.name += f" ({seen[section.name]})"
    return sections


def _demos_section(findings: Findings, digest: str, policies: list[FoundPolicy]) -> Section:
    found = findings.demos.get(digest)
    summary = found.summary if found else policies[0].training.demos
    assert summary is not None
    config = summary.provenance.get("config")
    config = config if isinstance(config, dict) else {}
    mode = "greedy" if config.get("greedy") else "sampled"
    section = Section(
        name=found.name if found else f"demonstrations {digest[:8]}",
        description=_describe(found.env if found else policies[0].env, summary, mode, config),
        learners=build_rows(policies),
    )
    are_returns = not any(row.settings.get("evaluate.score") for row in section.learners)
    if summary.mean_return is not None and are_returns:
        section.recorded[mode] = Estimate(summary.mean_return, None)
    source = findings.policies.get(str(summary.provenance.get("policy_sha256")))
    if source and source.scores:
        section.demonstrator = build_rows([source])
    return section


def _describe(env: str, summary: DemosSummary, mode: str, config: dict[str, Any]) -> str:
    if summary.provenance.get("stage") == "import":
        return f"{counted(summary.episodes, 'imported episode')} ({summary.steps:,} steps) of {env}."
    models = [f"{key} {config[key]}" for key in ("noise", "noise_rates", "noise_matrix") if config.get(key)]
    noise = f"{models[0]} on the {config.get('noise_on')}" if models else "no injected noise"
    size = f"{counted(summary.episodes, 'episode')} ({summary.steps:,} steps)"
    return f"{size} of {env}, {mode} actions, {noise}."
