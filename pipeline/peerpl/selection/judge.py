"""Step 4 of a comparison: measure what was selected on what played no part in that, and give the verdict."""

from collections import defaultdict
from pathlib import Path
from statistics import fmean
from typing import NamedTuple, cast

from peerpl.config.methods import BASELINE, PEER, RATIO, SCORERS, USUAL_ACTOR_CRITIC
from peerpl.demos.series import Blocks, in_blocks
from peerpl.demos.store import read_store
from peerpl.demos.tasks import logged_by_task, means_by_task
from peerpl.evaluation.against import Entry
from peerpl.evaluation.over_seeds import Contrast, contrast, summarise
from peerpl.evaluation.scores import Against
from peerpl.evaluation.shadowing import differences_from_log
from peerpl.evaluation.statistics import means_differ
from peerpl.evidence.conduct import conduct_of
from peerpl.evidence.conduct_records import Conduct
from peerpl.evidence.subjects import Subject
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.reports.compare_document import verdicts
from peerpl.reports.comparison import Best, Comparison, Demonstrated, EntrantSummary, OfflineChoice
from peerpl.runtime.compute import computing
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import Entrant
from peerpl.selection.gains import InService, estimated_gains, played_gains
from peerpl.selection.plan import Plan
from peerpl.selection.select import Selection
from peerpl.selection.train import Runs, Trials
from peerpl.selection.workers.trial import EntrantRun

_SHORTLIST = 3
_NO_CLAIM = {"ci95": None, "bootstrap_ci95": None, "probability_ci95": None, "reading": "unclear"}
_SETTINGS = {"method", "xi", "q", "top", "weights", "beta", "gamma", "expectile", "preset", "head", "loss"}
_SETTINGS |= {"alpha", *USUAL_ACTOR_CRITIC, "history", "takeovers"}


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

    def gain(self, ours: list[float], theirs: list[float]) -> Contrast:
        """Models that learnt from the clones' own episodes can rank them, and can show no gain."""
        found = contrast(ours, theirs)
        return found.model_copy(update=_NO_CLAIM) if SCORERS[self.scorer].only_ranks else found

    def earned(self, entrant: Entrant, control: Entrant) -> Contrast:
        """Over the control's better action mode, so that an unlucky choice of mode earns no one credit."""
        return self.gain(self.scores(entrant), max(self.by_mode(control).values(), key=sum))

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
            against_greedy_bc=self.gain(scores, self.scores(self.baseline)),
            control=candidate.control,
        )

    def regret(self, offline: Entrant, selected: Entrant) -> OfflineChoice:
        lost = contrast(self.scores(selected), self.scores(offline))
        return OfflineChoice.of(self.summary(offline), lost)


def _retrain(plan: Plan, trials: Trials, selection: Selection) -> _Reported:
    """What the verdict speaks of, in every action mode. Models cannot credit the peer term."""
    winner, baseline, finalists = selection.winner, selection.baseline, selection.finalists
    families = [] if SCORERS[plan.scorer].only_ranks else [BASELINE, PEER if PEER in finalists else RATIO]
    entrants = [one for family, one in finalists.items() if family in families or plan.config.reports_all]
    entrants += [winner, baseline, *filter(None, [selection.offline])]
    modes = SCORERS[plan.scorer].modes
    entrants += [Entrant(one.candidate, plan.scorer, mode) for one in entrants for mode in modes]
    runs = trials.on_reported_seeds(entrants, [winner.candidate, *([] if plan.env else [baseline.candidate])])
    if winner not in runs or baseline not in runs:
        raise trials.work.failure()
    return _Reported(runs, plan.scorer, baseline)


def _handed_over(
    plan: Plan, trials: Trials, selected: Entrant, runs: list[EntrantRun]
) -> tuple[EntrantRun, Path]:
    """The best seed's. Where seeds differ, so do its checkpoints, and an earlier one may be better."""
    best, train = max(runs, key=lambda run: run.selection or 0.0), selected.candidate.config
    is_cheap = plan.plays_cheaply and not (train.may_play or selected.candidate.id in trials.trained)
    if is_cheap and means_differ([run.returns for run in runs]):
        run = trials.stopped(selected, runs.index(best))
        if run and given(run.selection) > given(best.selection):
            return run, trials.policy_of(selected, run, is_stopped=True)
    return best, trials.policy_of(selected, best)


def _conduct(plan: Plan, policy: Path, runtime: Runtime) -> Conduct | None:
    if plan.reader.env.has_images:
        return None
    with computing(runtime.replace(device="cpu"), plan.reader.env):
        return conduct_of(Actor.of(load_checkpoint(policy)), read_store(plan.reader, runtime))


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
    plan: Plan, trials: Trials, selection: Selection, in_service: InService | None, runtime: Runtime
) -> tuple[Comparison, Path]:
    """Gives the findings, and the policy to hand over."""
    reported, winner, baseline = _retrain(plan, trials, selection), selection.winner, selection.baseline
    # With no rollout to go by, the reported figures are the only check of the choice. They can only undo it.
    is_behind = sum(reported.scores(winner)) < sum(reported.scores(baseline))
    is_overruled = is_behind and not (plan.env or selection.is_by_record)
    selected, offline, log = baseline if is_overruled else winner, selection.offline, plan.reader
    best, policy = _handed_over(plan, trials, selected, reported.runs[selected])
    if plan.env:
        gains = played_gains(plan, policy, best, cast(Entry | None, in_service), runtime)
    else:
        gains = estimated_gains(trials, selected, best, cast(Subject | None, in_service), runtime)
    finalists = {family: one for family, one in selection.finalists.items() if one in reported.runs}
    standings = {one: (len(own), fmean(own)) for one, own in selection.scores.items()}
    ranked = [selected, *sorted(selection.finalists.values(), key=standings.__getitem__, reverse=True)]
    differences = (
        None
        if isinstance(gains.against, Against)
        else differences_from_log(Actor.of(load_checkpoint(policy)), log, runtime)
    )
    tried = {one: len(scores) for one, scores in selection.scores.items() if one.scorer == plan.scorer}
    comparison = Comparison(
        env=(plan.env or log.env).id,
        demonstrations=_demonstrated(plan),
        advice=(gains.against or gains.against_log).advice,
        against_log=gains.against_log,
        against=gains.against,
        conduct=_conduct(plan, policy, runtime),
        differences=differences,
        measures=gains.measures,
        selection=plan.scorer,
        selected=reported.summary(selected),
        overruled=winner.candidate.label if is_overruled else None,
        by_record=selection.is_by_record,
        best=Best(
            seed=best.seed,
            step=best.step,
            is_stopped=best not in reported.runs[selected],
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
        ranked="returns" in plan.has,
        block_steps=parts.size if isinstance(parts := in_blocks(log), Blocks) else None,
        few_starts=plan.env is not None and plan.env.has_few_starts,
        left_out=[*plan.left_out, *trials.left_out],
        failed=trials.work.failures,
        config=plan.config.for_data(log.env, log.steps),
    )
    return comparison.model_copy(update={"verdict": " ".join(verdicts(comparison))}), policy
