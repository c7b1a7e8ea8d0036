"""The `compare` stage: select a policy on some seeds, and measure it against the baselines on others."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from peerpl.config.compare import CompareConfig
from peerpl.demos.reader import DemosReader
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError
from peerpl.evaluation.robust import contrast, summarise
from peerpl.execution.runner import Runner
from peerpl.policies.checkpoint import copy_in_mode
from peerpl.reports.compare_document import compare_document, verdicts
from peerpl.reports.document import as_html
from peerpl.runtime.files import StrPath, write_bytes, write_json
from peerpl.runtime.inputs import watch
from peerpl.runtime.outputs import claim_folder, lies_in
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime
from peerpl.selection.candidates import candidates_for
from peerpl.studies.selection import Choice, Trial, Trials, best_of, playground, winner

FILES: dict[str, OutputKind] = {
    "best.safetensors": "checkpoint",
    "report.html": "comparison page",
    "metrics.json": "comparison metrics",
}
_PEER_PAIRS = (("peer", "bc"), ("top-peer", "top-bc"))


@dataclass(frozen=True)
class _Reported:
    """The finalists' trials on the reported seeds. Offline, a score is an agreement instead of a return."""

    trials: dict[str, list[Trial]]
    offline: bool

    def scores(self, choice: Choice) -> list[float]:
        best = [trial.result.best(choice.criterion) for trial in self.trials[choice.candidate.name]]
        return [one.reported[choice.mode] for one in best]

    def at_its_best(self, choice: Choice) -> list[float]:
        """In whichever action mode scored more, so that an unlucky choice of mode earns no one credit."""
        criteria = ("offline",) if self.offline else ("greedy", "sampled")
        return max((self.scores(choice._replace(criterion=criterion)) for criterion in criteria), key=sum)

    def describe(self, choice: Choice) -> dict[str, Any]:
        config = choice.candidate.config
        return {
            "name": choice.candidate.name,
            "family": choice.candidate.family,
            "settings": {name: getattr(config, name) for name in ("method", "xi", "q", "top")},
            "mode": choice.mode,
            **summarise(self.scores(choice)),
        }

    def finalist(self, choice: Choice, baseline: Choice) -> dict[str, Any]:
        modes = () if self.offline else ("sampled", "greedy")
        return {
            **self.describe(choice),
            **{mode: summarise(self.scores(choice._replace(criterion=mode))) for mode in modes},
            "against_greedy_bc": contrast(self.scores(choice), self.scores(baseline)),
        }


def _metrics(trials: Trials, choices: list[Choice]) -> tuple[dict[str, Any], Path]:
    """Trains the finalists, and returns the figures and the checkpoint to hand over."""
    offline = trials.env is None
    families = dict.fromkeys(choice.candidate.family for choice in choices)
    finalists = {family: given(best_of(choices, offline=offline, family=family)) for family in families}
    selected, heuristic = given(winner(choices, offline=offline)), winner(choices, offline=True)
    entrants = {one.candidate.name: one.candidate for one in (*finalists.values(), heuristic) if one}
    reported = _Reported(trials.run(list(entrants.values()), trials.config.seeds, reported=True), offline)
    finalists = {family: one for family, one in finalists.items() if one.candidate.name in reported.trials}
    if "bc" not in finalists or selected.candidate.name not in reported.trials:
        raise trials.failure()
    baseline = finalists["bc"]._replace(criterion="offline" if offline else "greedy")
    runs = reported.trials[selected.candidate.name]
    # Each seed holds out other episodes, so the highest agreement would only mark the easiest split.
    best = runs[0] if offline else max(runs, key=lambda trial: trial.score(selected.criterion))
    checkpoint = best.result.best(selected.criterion)

    regret = None
    if heuristic and not offline and heuristic.candidate.name in reported.trials:
        lost = contrast(reported.scores(selected), reported.scores(heuristic))
        regret = {**reported.describe(heuristic), "regret": lost["gain"], "regret_ci95": lost["ci95"]}
    tried: dict[str, dict[str, float]] = {}
    for choice in choices:
        tried.setdefault(choice.candidate.name, {})[choice.criterion] = choice.score
    return {
        "selection": "offline" if offline else "rollouts",
        "selected": reported.finalist(selected, baseline),
        "best": {
            "seed": best.seed,
            "step": checkpoint.step,
            "mode": selected.mode,
            "return": None if offline else checkpoint.reported[selected.mode],
        },
        "greedy_bc": reported.describe(baseline),
        "peer_term": {
            ours: contrast(reported.scores(finalists[ours]), reported.at_its_best(finalists[theirs]))
            for ours, theirs in _PEER_PAIRS
            if ours in finalists and theirs in finalists
        },
        "finalists": {family: reported.finalist(choice, baseline) for family, choice in finalists.items()},
        "offline_choice": regret,
        "candidates": tried,
    }, best.checkpoint(selected.criterion)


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
    config, runtime, out = config or CompareConfig(), runtime or Runtime(), Path(out)
    import_modules(runtime.modules())
    check_unchanged = watch([Path(demos)])
    with DemosReader(demos) as reader:
        env, summary, returns = playground(reader, config), reader.summary(), reader.returns()
        if config.sqil:
            reader.env.require_discrete()
        if lies_in(reader.path, out / "trials"):
            raise PeerPLError(f"the input {demos} lies among this comparison's outputs; choose another --out")
        ranked = len(set(returns or ())) > 1
        candidates = candidates_for(config, ranked=ranked)
        most = len(candidates) * config.selection_seeds
        with (
            claim_folder(out, FILES, [demos], force=runtime.force),
            Runner(runtime, workers, ray_address, most=most) as runner,
        ):
            trials = Trials(reader, env, out / "trials", config, runner, runtime)
            figures, checkpoint = _metrics(trials, trials.choices(candidates))
            metrics = {
                "env": env.id if env else reader.env.id,
                "demonstrations": summary.model_dump(mode="json", exclude={"provenance"}),
                **figures,
                "ranked": ranked,
                "few_starts": env is not None and env.has_few_starts,
                "failed": trials.failures,
                "config": config.resolved(images=reader.env.has_images).model_dump(mode="json"),
            }
            metrics = {"verdict": " ".join(verdicts(metrics)), **metrics}
            check_unchanged()
            copy_in_mode(checkpoint, out / "best.safetensors", metrics["best"]["mode"])
            write_bytes(out / "report.html", as_html(compare_document(metrics)))
            write_json(out / "metrics.json", metrics)
    return metrics
