"""A comparison's trials: train a population, and score its members while they are in memory."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import ExitStack, closing
from typing import Any

from peerpl.config.bc import BCConfig
from peerpl.config.compare import TRIAL_NAME, TrialConfig
from peerpl.config.methods import METHODS, SCORERS
from peerpl.demos.store import open_store
from peerpl.envs.registry import environment_for
from peerpl.errors import DivergedError, PeerPLError
from peerpl.evaluation.scoring import Lengths
from peerpl.offline.members import members_for
from peerpl.offline.pairs import TrainingData
from peerpl.policies.actor import Actor
from peerpl.policies.checkpoint import Checkpoint, load_checkpoint, save_checkpoint
from peerpl.policies.header import Mode
from peerpl.policies.init import Init
from peerpl.runtime.calls import Call, load
from peerpl.runtime.compute import computing
from peerpl.runtime.files import write_json, writing
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.records import Record
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.settings import Runtime
from peerpl.selection.scorers import Score, Scorer, Setting
from peerpl.selection.workers.fitted import read_fitted, split_for, weighted
from peerpl.selection.workers.stopping import best_checkpoint


class EntrantRun(Record):
    """An entrant on one seed: the checkpoint that its scorer picked, how it is to act, and its two scores."""

    seed: int
    step: int
    mode: Mode
    selection: float | None = None
    reported: float | None = None
    returns: list[float] = []  # of the reported episodes, if they were played
    lengths: Lengths = Lengths()  # of the same, or else of those that selected
    by_task: dict[str, float] = {}  # the reported score


class TrialResult(Record):
    """By scorer and mode. A scorer that had nothing to go by is left out."""

    picks: dict[str, dict[Mode, EntrantRun]]


class _Scoring:
    """Scores checkpoints of a population's members, and none of them twice."""

    def __init__(
        self, trials: Sequence[TrialConfig], runs: Sequence[list[Checkpoint]], scorers: dict[str, Scorer]
    ) -> None:
        self._trials, self._runs, self._scorers = trials, runs, scorers
        self._known: dict[tuple[str, Mode, bool, int, int], Score] = {}

    def _scores(self, scorer: str, mode: Mode, reported: bool, wanted: dict[int, int]) -> dict[int, Score]:
        """`wanted` has the number of a checkpoint for each member that needs a score."""
        mode = mode if self._runs[0][0].network.head.is_random else "greedy"
        keys = {member: (scorer, mode, reported, member, number) for member, number in wanted.items()}
        if new := [member for member, key in keys.items() if key not in self._known]:
            actors = [Actor.of(self._runs[member][wanted[member]]) for member in new]
            scores = self._scorers[scorer].score(
                actors, [self._trials[m] for m in new], mode, reported=reported
            )
            self._known.update(zip(map(keys.__getitem__, new), scores, strict=True))
        return {member: self._known[key] for member, key in keys.items()}

    def picks(self, scorer: str, mode: Mode) -> dict[int, EntrantRun]:
        """For the members that ask for it. Of equal checkpoints, the one that was trained longest."""
        trials = {m: one for m, one in enumerate(self._trials) if (scorer, mode) in one.picks}
        numbers = range(len(self._runs[0]))
        choosing = [m for m, one in trials.items() if len(numbers) > 1 or one.is_kept or not one.reported]
        scores = [self._scores(scorer, mode, False, dict.fromkeys(choosing, number)) for number in numbers]
        best = dict.fromkeys(trials, 0)
        best |= {m: max((scores[number][m].mean, number) for number in numbers)[1] for m in choosing}
        # A scorer that does not tell the modes apart leaves a policy in its head's usual one.
        acts = mode if len(SCORERS[scorer].modes) > 1 else self._runs[0][0].header.mode
        primary = self._trials[0].scorer
        reported_mode = acts if acts in SCORERS[primary].modes else mode
        reported = self._scores(
            primary, reported_mode, True, {m: best[m] for m in trials if trials[m].reported}
        )
        return {
            m: EntrantRun(
                seed=trials[m].train.seed,
                step=self._runs[m][number].header.training.steps,
                mode=acts,
                selection=scores[number][m].mean if m in choosing else None,
                reported=reported[m].mean if m in reported else None,
                returns=reported[m].episodes if m in reported else [],
                lengths=(reported if m in reported else scores[number])[m].lengths,
                by_task=reported[m].by_task if m in reported else {},
            )
            for m, number in best.items()
        }


def _write(call: Call[TrialConfig], run: list[Checkpoint], result: TrialResult) -> None:
    with writing(call.out):
        call.out.mkdir(parents=True, exist_ok=True)
    for mode, pick in result.picks[call.config.scorer].items() if call.config.is_kept else ():
        header, network = next(one for one in run if one.header.training.steps == pick.step)
        save_checkpoint(
            call.out / f"{mode}.safetensors", header.model_copy(update={"mode": pick.mode}), network
        )
    write_json(call.out / TRIAL_NAME, result.model_dump(mode="json"))


def trials_together(calls: Sequence[Call[TrialConfig]], runtime: Runtime) -> list[PeerPLError | None]:
    """Write each trial's `files` in its folder, or give its error. The comparison holds those folders."""
    first, trials = calls[0].config, [call.config for call in calls]
    inputs, play, method = calls[0].inputs, first.selection, METHODS[first.train.method]
    with ExitStack() as stack:
        store = stack.enter_context(open_store(inputs["demos"], runtime, features=inputs.get("features")))
        plays = SCORERS[first.scorer].plays
        env = environment_for(store.env, play.env, play.env_kwargs, play.sticky) if plays else None
        split = split_for(store, first.scorer, first.train.validation, first.split_seed)
        data = TrainingData.of(store, store.steps_of(split.train), first.train, runtime)
        key = work_key([trial.with_secrets() for trial in trials], store.reader.sha256)
        folder = stack.enter_context(resume_folder(calls[0].out, key))
        plain = members_for(
            store, [BCConfig(xi=0, seed=trial.train.seed) for trial in trials], split, runtime
        )
        members = [weighted(member, call) for member, call in zip(plain, calls, strict=True)]
        where: dict[str, object] = {"env": env} if first.train.uses_simulator else {}
        if first.trunk:
            where["init"] = Init.load(inputs["trunk"], None, online=False)
        if first.trained:
            runs: list[Any] = [[load_checkpoint(call.inputs["trained"])] for call in calls]
        else:
            runs = load(method.trainer)(
                store, members, runtime, folder, checkpoints=first.checkpoints, **where
            )
        sound = [
            (call, run) for call, run in zip(calls, runs, strict=True) if not isinstance(run, DivergedError)
        ]
        threads, scorers = stack.enter_context(computing(runtime, store.env)).threads, {}
        if first.is_stopped:
            sound = [(call, [best_checkpoint(run, play, first.picks[0][1], threads)]) for call, run in sound]
        fitted = {name: path for call in calls for name, path in call.inputs.items()}
        for name in dict.fromkeys(name for call, _ in sound for name, _ in call.config.picks):
            if split.held_out.size or "held-out episodes" not in SCORERS[name].needs:
                setting = Setting(data, split, env, threads, read_fitted(fitted.get(name)))
                scorers[name] = stack.enter_context(closing(load(SCORERS[name].code)(setting)))
        scoring = _Scoring([call.config for call, _ in sound], [run for _, run in sound], scorers)
        found: list[dict[str, dict[Mode, EntrantRun]]] = [defaultdict(dict) for _ in sound]
        for name, mode in ((one, mode) for one in scorers for mode in SCORERS[one].modes):
            for member, pick in scoring.picks(name, mode).items():
                found[member][name][mode] = pick
        for (call, run), picks in zip(sound, found, strict=True):
            _write(call, run, TrialResult(picks=picks))
    return [run if isinstance(run, DivergedError) else None for run in runs]
