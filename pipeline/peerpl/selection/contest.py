"""From candidates to a selected policy, and the figures that are reported for it and its rivals."""

from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from peerpl.config.methods import BASELINE, SCORERS
from peerpl.demos.tasks import means_by_task
from peerpl.evaluation.over_seeds import contrast, summarise
from peerpl.policies.header import Mode
from peerpl.reports.comparison import Best, Entrant, Finalist, OfflineChoice
from peerpl.selection.candidates import Candidate
from peerpl.selection.halving import Choice, best_of, greedy_bc, picks_of, successive_halving, winner
from peerpl.selection.trials import Trial, Trials

_SHORTLIST = 3


class _Reported(NamedTuple):
    """The finalists' trials on the reported seeds."""

    trials: dict[str, list[Trial]]

    def scores(self, choice: Choice, mode: Mode | None = None) -> list[float]:
        picks = (trial.result.picks[choice.scorer] for trial in self.trials[choice.candidate.name])
        return [own[mode or choice.mode].reported or 0.0 for own in picks]

    def by_task(self, choice: Choice) -> dict[str, float]:
        """The mean over the seeds that met each task."""
        picks = (one.result.picks[choice.scorer][choice.mode] for one in self.trials[choice.candidate.name])
        pairs = [pair for pick in picks for pair in pick.by_task.items()]
        return means_by_task([task for task, _ in pairs], [score for _, score in pairs])

    def at_its_best(self, choice: Choice) -> list[float]:
        """In whichever action mode scored more, so that an unlucky choice of mode earns no one credit."""
        return max((self.scores(choice, mode) for mode in SCORERS[choice.scorer].modes), key=sum)

    def entrant(self, choice: Choice) -> Entrant:
        candidate = choice.candidate
        settings = candidate.config.model_dump(
            mode="json",
            include={
                "method",
                "xi",
                "q",
                "top",
                "weights",
                "beta",
                "gamma",
                "expectile",
                "preset",
                "head",
                "loss",
            },
        )
        summary = dict(summarise(self.scores(choice)))
        mode = self.trials[candidate.name][0].result.picks[choice.scorer][choice.mode].mode
        return Entrant(
            name=candidate.name,
            family=candidate.family,
            settings=settings,
            mode=mode,
            by_task=self.by_task(choice),
            **summary,
        )

    def finalist(self, choice: Choice, baseline: Choice) -> Finalist:
        by_mode = {mode: summarise(self.scores(choice, mode)) for mode in SCORERS[choice.scorer].modes}
        against = contrast(self.scores(choice), self.scores(baseline))
        control = choice.candidate.control
        return Finalist(**dict(self.entrant(choice)), **by_mode, against_greedy_bc=against, control=control)

    def regret(self, offline: Choice, selected: Choice) -> OfflineChoice:
        lost = contrast(self.scores(selected), self.scores(offline))
        return OfflineChoice(**dict(self.entrant(offline)), regret=lost.gain, regret_ci95=lost.ci95)

    def best(self, selected: Choice) -> tuple[Best, Path]:
        """The selected candidate's run that did best on the selection episodes."""
        picks = [
            (one.result.picks[selected.scorer][selected.mode], one)
            for one in self.trials[selected.candidate.name]
        ]
        pick, trial = max(picks, key=lambda pair: pair[0].selection or 0.0)
        played = {"return": pick.reported if "simulator" in SCORERS[selected.scorer].needs else None}
        best = Best(seed=trial.seed, step=pick.step, mode=pick.mode, returns=pick.returns, **played)
        return best, trial.folder / f"{selected.mode}.safetensors"


def contest(
    trials: Trials, candidates: list[Candidate], second_scorer: str | None
) -> tuple[dict[str, Any], Path]:
    """Select, and train the finalists. Gives their part of a `Comparison`, and the best checkpoint."""
    scorers = [trials.scorer, *filter(None, [second_scorer])]
    unready = trials.prepare(candidates, scorers)
    if trials.scorer in unready:
        raise trials.failure()
    choices, *others = successive_halving(
        trials,
        [one for one in candidates if one.name not in unready],
        [one for one in scorers if one not in unready],
    )
    if not any(one.candidate.family == BASELINE for one in choices):
        raise trials.failure()
    selected, baseline = winner(choices), greedy_bc(choices)
    offline = next((winner(own) for own in others if own), None)
    families = dict.fromkeys(one.candidate.family for one in choices)
    finalists = {
        family: best_of([one for one in choices if one.candidate.family == family]) for family in families
    }
    entrants = [one for one in (*finalists.values(), selected, baseline, offline) if one]
    is_played, modes = "simulator" in SCORERS[trials.scorer].needs, SCORERS[trials.scorer].modes
    wanted = [(one, {**picks, trials.scorer: modes}) for one, picks in picks_of(entrants, candidates)]
    kept = {selected.candidate.name, *([] if is_played else [baseline.candidate.name])}
    reported = _Reported(trials.run(wanted, range(trials.config.seeds), kept))
    if not reported.trials.keys() >= {selected.candidate.name, baseline.candidate.name}:
        raise trials.failure()
    # With no rollout to go by, the reported figures are the only check of the choice. They can only undo it.
    is_overruled = not is_played and sum(reported.scores(selected)) < sum(reported.scores(baseline))
    overruled, selected = (selected.candidate.name, baseline) if is_overruled else (None, selected)
    finalists = {family: one for family, one in finalists.items() if one.candidate.name in reported.trials}
    table: dict[str, dict[str, float]] = {}
    for one in (one for scored in (choices, *others) for one in scored):
        column = one.mode if len(SCORERS[one.scorer].modes) > 1 else one.scorer
        table.setdefault(one.candidate.name, {})[column] = fmean(one.scores)
    ranked = sorted(finalists.values(), key=lambda one: -sum(reported.scores(one)))
    best, checkpoint = reported.best(selected)
    return {
        "selected": reported.finalist(selected, baseline),
        "overruled": overruled,
        "best": best,
        "greedy_bc": reported.entrant(baseline),
        "peer_term": {
            family: contrast(reported.scores(one), reported.at_its_best(finalists[one.candidate.control]))
            for family, one in finalists.items()
            if one.candidate.control in finalists
        },
        "weights": {
            weigher: contrast(reported.scores(one), reported.at_its_best(finalists.get(BASELINE, baseline)))
            for family, one in finalists.items()
            if (weigher := family.removesuffix(f"-{BASELINE}")) != family
        },
        "finalists": {family: reported.finalist(one, baseline) for family, one in finalists.items()},
        "shortlist": []
        if is_played
        else list(dict.fromkeys(one.candidate.name for one in (selected, *ranked)))[:_SHORTLIST],
        "offline_choice": reported.regret(offline, selected)
        if offline and offline.candidate.name in reported.trials
        else None,
        "candidates": table,
        "seeds_tried": {
            one.candidate.name: len(one.scores) for one in sorted(choices, key=lambda one: len(one.scores))
        },
    }, checkpoint
