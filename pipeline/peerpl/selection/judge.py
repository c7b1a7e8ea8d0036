"""Step 4 of a comparison: measure what was selected on what played no part in that, and give the verdict."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.methods import BASELINE, SCORERS
from peerpl.demos.series import Blocks, in_blocks
from peerpl.demos.tasks import logged_by_task, means_by_task
from peerpl.errors import PeerPLError
from peerpl.evaluation.against import Entry, set_against
from peerpl.evaluation.controllers import PolicySource
from peerpl.evaluation.evaluate import entry_of
from peerpl.evaluation.over_seeds import Contrast, contrast, summarise
from peerpl.evaluation.players import load_player
from peerpl.evaluation.scores import Against, Measure
from peerpl.evaluation.scoring import never_seen
from peerpl.evaluation.shadowing import differences_from_log
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.reports.compare_document import verdicts
from peerpl.reports.comparison import Best, Comparison, Demonstrated, EntrantSummary, OfflineChoice
from peerpl.runtime.files import StrPath
from peerpl.runtime.progress import warn
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import Entrant
from peerpl.selection.plan import Plan
from peerpl.selection.select import Selection
from peerpl.selection.train import Runs, Trials

BEST = "best.safetensors"
_SHORTLIST = 3
_SETTINGS = {"method", "xi", "q", "top", "weights", "beta", "gamma", "expectile", "preset", "head", "loss"}


class _Reported(NamedTuple):
    """The runs on the reported seeds, and their figures by the plan's `scorer`."""

    runs: Runs
    scorer: str
    baseline: Entrant

    def scores(self, entrant: Entrant) -> list[float]:
        return [run.reported or 0.0 for run in self.runs[entrant]]

    def by_mode(self, entrant: Entrant) -> dict[str, list[float]]:
        modes = SCORERS[self.scorer].modes
        return {mode: self.scores(Entrant(entrant.candidate, self.scorer, mode)) for mode in modes}

    def earned(self, entrant: Entrant, control: Entrant) -> Contrast:
        """Over the control's better action mode, so that an unlucky choice of mode earns no one credit."""
        return contrast(self.scores(entrant), max(self.by_mode(control).values(), key=sum))

    def summary(self, entrant: Entrant) -> EntrantSummary:
        candidate, runs, scores = entrant.candidate, self.runs[entrant], self.scores(entrant)
        own = summarise(scores)
        by_mode = {mode: summarise(one) for mode, one in self.by_mode(entrant).items()}
        tasks = [pair for run in runs for pair in run.by_task.items()]
        return EntrantSummary(
            mean=own.mean,
            ci95=own.ci95,
            iqm=own.iqm,
            iqm_ci95=own.iqm_ci95,
            per_seed=own.per_seed,
            name=candidate.label,
            family=candidate.family,
            settings=candidate.config.model_dump(mode="json", include=_SETTINGS),
            mode=runs[0].mode,
            by_task=means_by_task([task for task, _ in tasks], [score for _, score in tasks]),
            sampled=by_mode.get("sampled"),
            greedy=by_mode.get("greedy"),
            against_greedy_bc=contrast(scores, self.scores(self.baseline)),
            control=candidate.control,
        )

    def regret(self, offline: Entrant, selected: Entrant) -> OfflineChoice:
        lost = contrast(self.scores(selected), self.scores(offline))
        return OfflineChoice.of(self.summary(offline), lost)


def _retrain(plan: Plan, trials: Trials, selection: Selection) -> _Reported:
    """Each finalist, in every action mode."""
    winner, baseline = selection.winner, selection.baseline
    entrants = [*selection.finalists.values(), winner, baseline, *filter(None, [selection.offline])]
    modes = SCORERS[plan.scorer].modes
    entrants += [Entrant(one.candidate, plan.scorer, mode) for one in entrants for mode in modes]
    runs = trials.on_reported_seeds(entrants, [winner.candidate, *([] if plan.env else [baseline.candidate])])
    if winner not in runs or baseline not in runs:
        raise trials.work.failure()
    return _Reported(runs, plan.scorer, baseline)


def play_in_full(plan: Plan, policy: PolicySource, vecnormalize: StrPath | None, runtime: Runtime) -> Entry:
    """The policy in service, or the one to set against it. Nothing is selected on these episodes' starts."""
    if plan.env is None:
        raise PeerPLError("--baseline is judged by playing it, so it needs an environment, and no --offline")
    shared = plan.config.model_dump(include={"max_steps", "score", "measure", "seed"})
    settings = EvaluateConfig(**shared, episodes=plan.config.final_episodes)
    return entry_of(load_player(policy, plan.env, vecnormalize, runtime), settings, runtime)


def _play_again(
    plan: Plan, policy: Path, in_service: Entry | None, runtime: Runtime
) -> tuple[Against | None, dict[str, Measure]]:
    """Against the policy in service, or else for its own measures, if any were asked for."""
    if not (in_service or plan.config.measure):
        return None, {}
    entries = [play_in_full(plan, policy, None, runtime), *filter(None, [in_service])]
    unseen = never_seen(*(one.played for one in entries))
    for message in unseen.values():  # an error would cost the policy
        warn(f"{message}. The report leaves it out.")
    keys = [key for key in plan.config.measure if key not in unseen]
    ours, *theirs = (one._replace(played=one.played._replace(info_keys=keys)) for one in entries)
    if not theirs:
        return None, ours.side().measures
    against = set_against(ours, theirs[0], runtime)
    return against.model_copy(update={"policy": against.policy.model_copy(update={"name": BEST})}), {}


def _demonstrated(plan: Plan) -> Demonstrated:
    summary = plan.reader.summary(plan.reader.returns())
    return Demonstrated(
        name=plan.reader.path.name,
        sha256=summary.sha256,
        episodes=summary.episodes,
        steps=summary.steps,
        mean_return=summary.mean_return,
        by_task=logged_by_task(plan.reader),
    )


def _selection_table(selection: Selection) -> dict[str, dict[str, float]]:
    table: dict[str, dict[str, float]] = defaultdict(dict)
    for (candidate, scorer, mode), scores in selection.scores.items():
        table[candidate.label][mode if len(SCORERS[scorer].modes) > 1 else scorer] = fmean(scores)
    return table


def judge(
    plan: Plan, trials: Trials, selection: Selection, in_service: Entry | None, runtime: Runtime
) -> tuple[Comparison, Path]:
    """Gives the findings, and the policy to hand over."""
    reported, winner, baseline = _retrain(plan, trials, selection), selection.winner, selection.baseline
    # With no rollout to go by, the reported figures are the only check of the choice. They can only undo it.
    is_overruled = not plan.env and sum(reported.scores(winner)) < sum(reported.scores(baseline))
    selected, offline, log = baseline if is_overruled else winner, selection.offline, plan.reader
    best = max(reported.runs[selected], key=lambda run: run.selection or 0.0)
    policy = trials.policy_of(selected, best)
    against, measures = _play_again(plan, policy, in_service, runtime)
    finalists = {family: one for family, one in selection.finalists.items() if one in reported.runs}
    ranked = [selected, *sorted(finalists.values(), key=lambda one: -sum(reported.scores(one)))]
    differences = None if against else differences_from_log(Actor.of(load_checkpoint(policy)), log, runtime)
    tried = {one: len(scores) for one, scores in selection.scores.items() if one.scorer == plan.scorer}
    comparison = Comparison(
        env=(plan.env or log.env).id,
        demonstrations=_demonstrated(plan),
        against=against,
        differences=differences,
        measures=measures,
        selection=plan.scorer,
        selected=reported.summary(selected),
        overruled=winner.candidate.label if is_overruled else None,
        best=Best(
            seed=best.seed,
            step=best.step,
            mode=best.mode,
            reported_return=best.reported if plan.env else None,
            returns=best.returns,
        ),
        greedy_bc=reported.summary(baseline),
        peer_term={
            family: reported.earned(one, finalists[one.candidate.control])
            for family, one in finalists.items()
            if one.candidate.control in finalists
        },
        weights={
            weigher: reported.earned(one, finalists.get(BASELINE, baseline))
            for family, one in finalists.items()
            if (weigher := family.removesuffix(f"-{BASELINE}")) != family
        },
        finalists={family: reported.summary(one) for family, one in finalists.items()},
        shortlist=[] if plan.env else list(dict.fromkeys(one.candidate.label for one in ranked))[:_SHORTLIST],
        offline_choice=reported.regret(offline, selected) if offline in reported.runs else None,
        candidates=_selection_table(selection),
        seeds_tried={one.candidate.label: tried[one] for one in sorted(tried, key=tried.__getitem__)},
        ranked=plan.ranked,
        block_steps=parts.size if isinstance(parts := in_blocks(log), Blocks) else None,
        few_starts=plan.env is not None and plan.env.has_few_starts,
        left_out=[*plan.left_out, *trials.left_out],
        failed=trials.work.failures,
        config=plan.config.for_data(log.env, log.steps),
    )
    return comparison.model_copy(update={"verdict": " ".join(verdicts(comparison))}), policy
