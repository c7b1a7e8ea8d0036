"""Settings of a comparison, and of each of the trials that it is made of."""

from collections.abc import Collection
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field

from peerpl.config.bc import BCConfig
from peerpl.config.clone import CloneSettings, one_of
from peerpl.config.evaluate import (
    MEASURE_HELP,
    SCORE_HELP,
    EvaluateConfig,
    InfoKeys,
    Score,
    deciding_episodes,
)
from peerpl.config.methods import (
    BASELINE,
    BLENDS,
    HEADS,
    HUMAN,
    LOSSES,
    METHODS,
    PRESETS,
    SCORERS,
    USUAL,
    WEIGHERS,
    Case,
    Values,
    worth_trying,
)
from peerpl.config.play import MAX_EPISODES, Episodes
from peerpl.envs.spaces import BoxSpace, is_mixed
from peerpl.envs.spec import EnvSpec
from peerpl.objectives.schedules import XIS, Xi
from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import Count, Integer, Number, Positive, Resolved, Seed, Settings, unset

MAX_SEEDS = 1000
Seeds = Annotated[Integer, Field(ge=1, le=MAX_SEEDS)]
MethodName = Annotated[str, one_of(METHODS, WEIGHERS, BLENDS, PRESETS, LOSSES, HEADS)]
TRIAL_NAME = "trial.json"
_GRID = Field(min_length=1, max_length=50)
_USUAL = {"seeds": 5, "selection_seeds": 4, "xis": XIS, "betas": (1, 3, 10)}
_WITH_PRESET = {"seeds": 3, "selection_seeds": 2, "xis": (0.75,), "betas": (3,)}  # a clone takes minutes
_ON_A_TRUNK = {"seeds": 3, "selection_seeds": 2, "xis": (0.5, 1), "betas": (1, 3)}  # and so does playing
# Of one reported run in one mode: its episodes, or fewer if they take more steps, but at least so many.
_EPISODES, _EPISODES_OF_OUTCOMES = 20, 80  # one that only succeeds or fails tells less
_STEPS_AND_FEWEST, _STEPS_AND_FEWEST_ON_A_TRUNK = (10_000, 10), (20_000, 2)


class CompareConfig(CloneSettings):
    """Settings of `compare`."""

    methods: tuple[MethodName, ...] | None = Field(
        None,
        description="Those to try beside bc: peer, gce, top, advantage, ratio, demonstrator, reward-model, "
        "actor-critic, model, history, takeovers, human, flow, squared or sqil. By default those that suit "
        "the file.",
    )
    minutes: Positive | None = Field(
        None, description="Shrink the plan beforehand, until it is expected to take no longer than this."
    )
    whole_table: bool = Field(
        False,
        description="Report the best setting of every method, and the choice without a simulator. Otherwise "
        "only the selected one, greedy BC and PeerBC get the reported seeds. --methods implies it.",
    )
    seeds: Resolved[Seeds] = unset(
        "Training seeds behind each reported figure: 5, and fewer with the preset, a trunk or no simulator."
    )
    selection_seeds: Resolved[Seeds] = unset(
        "Other training seeds: 4, or 2 with the preset, a trunk or a reward model. The best third of the "
        "candidates go on. A close choice by rollouts gets more, if much is at stake."
    )
    xis: Resolved[Annotated[tuple[Annotated[Xi, Field(gt=0)], ...], _GRID]] = unset(
        "The peer term's grid: 0.5,0.75,1, or 0.75 with the preset, or 0.5,1 on a trunk. GCE gets as many "
        "values of q, up to 1."
    )
    betas: Resolved[Annotated[tuple[Annotated[Number, Field(gt=0, le=100)], ...], _GRID]] = unset(
        "The advantage's grid: 1,3,10, or 3 with the preset, or 1,3 on a trunk."
    )
    top: Annotated[Number, Field(gt=0, lt=1)] = Field(
        0.25, description="The share of episodes that top keeps."
    )
    sqil_steps: Count | None = Field(None, description="SQIL's gradient steps; by default as in train-bc.")
    shared_trunk: bool = Field(
        True,
        description="On images, train one BC clone, the trunk, and for each run only the layers after its "
        "encoder. Otherwise each of about 50 runs is a whole clone, which needs a GPU.",
    )
    checkpoints: Resolved[Annotated[Integer, Field(ge=1, le=100)]] = unset(
        "Evenly spaced checkpoints of each run to choose from: 1, or 3 on images without a trunk."
    )
    offline: bool = Field(False, description="Play nothing, even if the file names an environment.")
    scorer: Annotated[str, one_of(SCORERS)] | None = Field(
        None,
        description="By default rollouts. Where nothing is played, model (returns in learned models) or "
        "for decisions reward-model, and without rewards agreement with held-out actions.",
    )
    score: Score = Field("sum", description=SCORE_HELP)
    measure: InfoKeys = Field((), description=MEASURE_HELP)
    episodes: Resolved[Episodes] = unset(
        "Reported episodes, for each seed and action mode: 20, or 80 if the only reward is "
        "an episode's outcome, and fewer if they are long."
    )
    selection_episodes: Resolved[Episodes] = unset(
        "Episodes that score a checkpoint for selection: half of the usual number of reported ones."
    )
    final_episodes: Resolved[Episodes] = unset(
        "Episodes of the selected policy and of --baseline: 400 (100 on images), or with --episodes, that "
        "many for each seed. Unless either is given, 100 do for a gain over the log that is beyond doubt."
    )
    env: str | None = Field(None, description="Play in this environment instead of the file's own.")
    env_kwargs: EnvKwargs = Field({}, description="Environment arguments to change, as YAML or JSON.")
    max_steps: Count | None = Field(None, description="Cut episodes off here, as in evaluate.")
    sticky: bool = Field(False, description="Atari: repeat the previous action on a quarter of the frames.")
    seed: Seed = Field(0, description="The first reported seed. Selection seeds start 1,000 after it.")

    @property
    def reports_all(self) -> bool:
        return self.whole_table or self.methods is not None

    def for_file(
        self, env: EnvSpec, episode_steps: float = 1, has: Collection[str] = (), *, scorer: str = "rollouts"
    ) -> Self:
        """With the seeds and the grids filled in, and with the preset where `train-bc` would use it."""
        preset = self.preset or (HUMAN if env.teleoperated else None)
        on_trunk = self.shared_trunk and env.has_images
        steps, fewest = _STEPS_AND_FEWEST_ON_A_TRUNK if on_trunk else _STEPS_AND_FEWEST
        most = _EPISODES_OF_OUTCOMES if "outcomes" in has and not env.has_images else _EPISODES
        episodes = min(most, max(fewest, round(steps / episode_steps)))
        usual = {
            **(_WITH_PRESET if preset == HUMAN else _ON_A_TRUNK if on_trunk else _USUAL),
            **SCORERS[scorer].defaults,
            "checkpoints": 3 if env.has_images and not on_trunk else 1,
            "episodes": episodes,
            "selection_episodes": -(-episodes // 2),
        }
        filled: dict[str, Any] = {name: getattr(self, name) or one for name, one in usual.items()}
        asked = self.episodes and min(self.episodes * filled["seeds"], MAX_EPISODES)
        filled["final_episodes"] = self.final_episodes or asked or deciding_episodes(env)
        return self.replace(preset=preset, shared_trunk=on_trunk, **filled)

    def run(self, settings: Values) -> BCConfig:
        """A run of `train-bc` with these settings, and with those that all candidates share."""
        return BCConfig(**{name: getattr(self, name) for name in CloneSettings.model_fields} | dict(settings))

    def for_data(self, env: EnvSpec, file_steps: int) -> Self:
        """For the record, with the defaults that plain BC has. Each candidate's follow its own head."""
        plain = self.run({"method": BASELINE}).for_data(env, file_steps)
        config = self.replace(hidden=plain.hidden, steps=plain.steps, lr=plain.lr)
        return super(CompareConfig, config).for_data(env, file_steps)

    def play(self, episodes: int, seed: int, *, for_selection: bool = False) -> EvaluateConfig:
        where = {name: getattr(self, name) for name in ("env", "env_kwargs", "max_steps", "sticky", "score")}
        return EvaluateConfig(**where, episodes=episodes, seed=seed, for_selection=for_selection)

    def usual_methods(self, env: EnvSpec, has: Collection[str]) -> list[str]:
        """For a file that `has` those needs and traits."""
        is_continuous = isinstance(env.action_space, BoxSpace)
        # Bins would undo the preset's flow head, need a second trunk, or part a number from its choice.
        shuns_bins = self.is_human or self.shared_trunk or is_mixed(env.action_space)
        case = Case(
            is_continuous=is_continuous,
            has_labels=not (is_continuous and shuns_bins),
            has_images=env.has_images,
            on_trunk=self.shared_trunk,
            sets_history=bool(self.is_human or self.history),
            is_shaped=bool(
                self.is_human or self.head or self.bins or max(self.history or 1, self.chunk or 1) > 1
            ),
            has=has,
        )
        tried = USUAL if self.whole_table else worth_trying(case)
        return [name for name, suits in USUAL.items() if name in tried and suits(case)]


class FitConfig(Settings):
    """What is learned once for all trials: a trunk, the weights of `trains`, or what `for_scorer` needs.

    Attributes:
        trains: resolved settings, by the candidates' ids.
        scorer: the comparison's own, which decides how the episodes are split.
        trunk: a key for the one that is among its inputs.
    """

    trains: dict[str, BCConfig]
    split_seed: int
    scorer: str
    for_scorer: str | None = None
    trunk: str | None = None

    @staticmethod
    def trunk_files(folder: Path) -> dict[str, Path]:
        """By the names under which later steps take them."""
        return {"features": folder / "features.bin", "trunk": folder / "clone.safetensors"}


class AloneConfig(Settings):
    """A run that leaves a checkpoint, and is not scored.

    Attributes:
        fold: the part of the file that it leaves out, to be judged by. None for the comparison's own split.
        step, mode: those of the checkpoint, if they are not its last and its usual one.
        selection: the episodes that choose the checkpoint.
    """

    train: BCConfig
    split_seed: int
    scorer: str
    fold: int | None = None
    checkpoints: int = 1
    step: int | None = None
    mode: Literal["sampled", "greedy"] | None = None
    selection: EvaluateConfig | None = None


class TrialConfig(Settings):
    """One run of one candidate.

    Attributes:
        train: resolved settings.
        split_seed: splits the episodes, in one way for all the trials of a comparison.
        candidate: its id, under which its weights are found.
        scorer: gives the reported figures.
        picks: each scorer that picks a checkpoint, with a mode in which it does.
        selection: the episodes that they pick on, if they play.
        reported: likewise for the reported figures; None on a selection seed.
        part: which of how many reported seeds this is.
        is_kept: whether its policy may be handed over, and so must be written.
        is_stopped: whether episodes first choose one of its checkpoints, which alone is then scored.
        trunk: a key for the one that it starts from.
        trained: a key for the run that it only scores.
    """

    train: BCConfig
    split_seed: int
    checkpoints: int
    candidate: str
    scorer: str
    picks: tuple[tuple[str, Literal["sampled", "greedy"]], ...]
    selection: EvaluateConfig
    reported: EvaluateConfig | None = None
    part: tuple[int, int] = (0, 1)
    is_kept: bool = False
    is_stopped: bool = False
    trunk: str | None = None
    trained: str | None = None

    def files(self) -> dict[str, OutputKind]:
        modes = [mode for scorer, mode in self.picks if scorer == self.scorer and self.is_kept]
        checkpoints: dict[str, OutputKind] = {f"{mode}.safetensors": "checkpoint" for mode in modes}
        return {**checkpoints, TRIAL_NAME: "trial"}
