"""The `compare` stage: select a policy on some seeds, and measure it against the baselines on others."""

from collections.abc import Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, NamedTuple

from peerpl.config.compare import CompareConfig
from peerpl.config.methods import BASELINE, SCORERS, Need
from peerpl.demos.reader import DemosReader
from peerpl.demos.splits import split_file
from peerpl.demos.store import Store, read_store
from peerpl.envs.registry import environment_for
from peerpl.envs.spec import EnvSpec
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError, UnplayableError
from peerpl.evaluation.over_seeds import contrast, summarise
from peerpl.evaluation.statistics import selected_row
from peerpl.execution.runner import Runner
from peerpl.policies.header import Mode
from peerpl.reports.compare_document import compare_document, verdicts
from peerpl.reports.comparison import Best, Comparison, Entrant, Finalist, OfflineChoice
from peerpl.reports.document import as_html
from peerpl.runtime.files import StrPath, write_bytes, write_json
from peerpl.runtime.inputs import watch
from peerpl.runtime.outputs import claim_folder, lies_in
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import Candidate, candidates_for
from peerpl.selection.trials import Trial, Trials

FILES: dict[str, OutputKind] = {
    "best.safetensors": "checkpoint",
    "report.html": "comparison page",
    "metrics.json": "comparison metrics",
}
_PLAYING, _OFFLINE = "rollouts", "agreement"


class Choice(NamedTuple):
    """A candidate in one mode, and one scorer's score of it on each selection seed."""

    candidate: Candidate
    scorer: str
    mode: Mode
    scores: list[float]


def _best(choices: Sequence[Choice]) -> Choice:
    return max(choices, key=lambda one: fmean(one.scores))


def _greedy_bc(choices: Sequence[Choice]) -> Choice:
    return _best([one for one in choices if (one.candidate.family, one.mode) == (BASELINE, "greedy")])


def winner(choices: Sequence[Choice]) -> Choice:
    """Of one scorer's choices. The standard error is pooled over those in the mode of the best."""
    baseline, mode = _greedy_bc(choices), _best(choices).mode
    rivals = [one for one in choices if one.mode == mode and one is not baseline]
    row = selected_row(baseline.scores, [one.scores for one in rivals])
    return baseline if row is None else rivals[row]


def _choices(candidates: Sequence[Candidate], tried: dict[str, list[Trial]], scorer: str) -> list[Choice]:
    """In the order in which they win ties."""
    return [
        Choice(
            one,
            scorer,
            mode,
            [trial.result.picks[scorer][mode].selection or 0.0 for trial in tried[one.name]],
        )
        for one in candidates
        if one.name in tried
        for mode in tried[one.name][0].result.picks.get(scorer, ())
    ]


class _Reported(NamedTuple):
    """The finalists' trials on the reported seeds."""

    trials: dict[str, list[Trial]]

    def scores(self, choice: Choice, mode: Mode | None = None) -> list[float]:
        picks = (trial.result.picks[choice.scorer] for trial in self.trials[choice.candidate.name])
        return [own[mode or choice.mode].reported or 0.0 for own in picks]

    def at_its_best(self, choice: Choice) -> list[float]:
        """In whichever action mode scored more, so that an unlucky choice of mode earns no one credit."""
        return max((self.scores(choice, mode) for mode in SCORERS[choice.scorer].modes), key=sum)

    def entrant(self, choice: Choice) -> Entrant:
        candidate = choice.candidate
        settings = candidate.config.model_dump(
            mode="json", include={"method", "xi", "q", "top", "weights", "head", "loss"}
        )
        summary = dict(summarise(self.scores(choice)))
        return Entrant(
            name=candidate.name, family=candidate.family, settings=settings, mode=choice.mode, **summary
        )

    def finalist(self, choice: Choice, baseline: Choice) -> Finalist:
        by_mode = {mode: summarise(self.scores(choice, mode)) for mode in SCORERS[choice.scorer].modes}
        against = contrast(self.scores(choice), self.scores(baseline))
        return Finalist(**dict(self.entrant(choice)), **by_mode, against_greedy_bc=against)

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
        best = Best(seed=trial.seed, step=pick.step, mode=selected.mode, **played)
        return best, trial.folder / f"{selected.mode}.safetensors"


def _contest(trials: Trials, candidates: list[Candidate]) -> tuple[dict[str, Any], Path]:
    """Select, and train the finalists. Gives their part of a `Comparison`, and the best checkpoint."""
    tried = trials.run(candidates)
    choices, *second_opinions = (_choices(candidates, tried, scorer) for scorer in trials.scorers)
    if not any(one.candidate.family == BASELINE for one in choices):
        raise trials.failure()
    selected, baseline = winner(choices), _greedy_bc(choices)
    offline = next((winner(others) for others in second_opinions if others), None)
    families = dict.fromkeys(one.candidate.family for one in choices)
    finalists = {
        family: _best([one for one in choices if one.candidate.family == family]) for family in families
    }
    entrants = {one.candidate.name for one in (*finalists.values(), baseline, offline) if one}
    reported = _Reported(trials.run([one for one in candidates if one.name in entrants], selected.candidate))
    if not reported.trials.keys() >= {selected.candidate.name, baseline.candidate.name}:
        raise trials.failure()
    finalists = {family: one for family, one in finalists.items() if one.candidate.name in reported.trials}
    table: dict[str, dict[str, float]] = {}
    for one in (one for scored in (choices, *second_opinions) for one in scored):
        column = one.mode if len(SCORERS[one.scorer].modes) > 1 else one.scorer
        table.setdefault(one.candidate.name, {})[column] = fmean(one.scores)
    best, checkpoint = reported.best(selected)
    return {
        "selected": reported.finalist(selected, baseline),
        "best": best,
        "greedy_bc": reported.entrant(baseline),
        "peer_term": {
            family: contrast(reported.scores(one), reported.at_its_best(finalists[one.candidate.control]))
            for family, one in finalists.items()
            if one.candidate.control in finalists
        },
        "finalists": {family: reported.finalist(one, baseline) for family, one in finalists.items()},
        "offline_choice": reported.regret(offline, selected)
        if offline and offline.candidate.name in reported.trials
        else None,
        "candidates": table,
    }, checkpoint


def _scorer_and_environment(reader: DemosReader, config: CompareConfig) -> tuple[str, EnvSpec | None]:
    is_placed = config.env or config.env_kwargs or config.sticky or config.max_steps
    scorer = config.scorer or (_PLAYING if (is_placed or reader.env.id) and not config.offline else _OFFLINE)
    if "simulator" not in SCORERS[scorer].needs:
        if is_placed:
            raise PeerPLError("--offline plays no episodes, so it takes no settings of the environment")
        return scorer, None
    if config.offline:
        raise PeerPLError(f"--offline plays no episodes, which the scorer {scorer} needs")
    try:
        return scorer, environment_for(
            reader.env, config.env, config.env_kwargs, config.sticky, str(reader.path)
        )
    except UnplayableError as error:
        raise PeerPLError(f"{error}. To select without playing, add --offline") from None


def _check_split(store: Store, config: CompareConfig) -> None:
    split = split_file(store, config.validation, config.seed, reporting=True)
    if store.lengths[split.reporting].sum() < config.seeds:
        raise PeerPLError("too few steps are held out for each seed to have its own; lower --seeds")


def write_comparison(
    demos: Path,
    out: Path,
    config: CompareConfig,
    workers: int | None,
    ray_address: str | None,
    runtime: Runtime,
) -> Comparison:
    """`compare`, with a typed result."""
    modules, check_unchanged = import_modules(runtime.modules()), watch([demos])
    with DemosReader(demos) as reader:
        scorer, env = _scorer_and_environment(reader, config)
        if lies_in(demos, out / "trials"):
            raise PeerPLError(f"the input {demos} lies among this comparison's outputs; choose another --out")
        returns, config = reader.returns(), config.on(runtime)
        ranked = len(set(returns or ())) > 1
        has: dict[Need, bool] = {"rewards": ranked, "simulator": env is not None}
        candidates, notes = candidates_for(
            config, reader.env, reader.steps, {need for need in has if has[need]}
        )
        config = config.for_data(reader.env, reader.steps)
        if "held-out episodes" in SCORERS[scorer].needs:
            _check_split(read_store(reader, runtime, for_training=False), config)
        with (
            claim_folder(out, FILES, [demos], force=runtime.force),
            Runner(runtime, workers, ray_address, most=len(candidates) * config.selection_seeds) as runner,
        ):
            scorers = (scorer, _OFFLINE) if env else (scorer,)
            trials = Trials(reader, scorers, out / "trials", config, runner, modules)
            figures, checkpoint = _contest(trials, candidates)
            comparison = Comparison(
                env=(env or reader.env).id,
                demonstrations=reader.summary(returns).model_dump(exclude={"provenance"}),
                selection=scorer,
                **figures,
                ranked=ranked,
                few_starts=env is not None and env.has_few_starts,
                left_out=notes,
                failed=trials.failures,
                config=config,
            )
            comparison = comparison.model_copy(update={"verdict": " ".join(verdicts(comparison))})
            check_unchanged()
            write_bytes(out / "best.safetensors", checkpoint.read_bytes())
            write_bytes(out / "report.html", as_html(compare_document(comparison)))
            write_json(out / "metrics.json", comparison.model_dump(mode="json"))
    return comparison


def compare(
    demos: StrPath,
    out: StrPath,
    config: CompareConfig | None = None,
    *,
    workers: int | None = None,
    ray_address: str | None = None,
    runtime: Runtime | None = None,
) -> dict[str, Any]:
    """Write best.safetensors, metrics.json and report.html in the folder `out`, and return the metrics.

    The same call keeps the trials that have ended. `workers` and `ray_address` are as in `study`.
    """
    settings, runtime = config or CompareConfig(), runtime or Runtime()
    return write_comparison(Path(demos), Path(out), settings, workers, ray_address, runtime).model_dump(
        mode="json"
    )
