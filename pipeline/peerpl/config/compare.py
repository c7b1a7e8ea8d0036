"""Settings of a comparison, and of each of the trials that it is made of."""

from typing import Annotated

from pydantic import Field

from peerpl.config.bc import BCConfig, CloneSettings, one_of
from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.methods import HEADS, LOSSES, METHODS, SCORERS, WEIGHERS
from peerpl.config.play import Episodes
from peerpl.objectives.schedules import XIS, Xi
from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import Count, Integer, Number, Resolved, Seed, Settings, by_kind

MAX_SEEDS = 1000
Seeds = Annotated[Integer, Field(ge=1, le=MAX_SEEDS)]
TRIAL_NAME = "trial.json"


class CompareConfig(CloneSettings):
    """Settings of `compare`."""

    methods: tuple[Annotated[str, one_of(METHODS, WEIGHERS, LOSSES, HEADS)], ...] | None = Field(
        None,
        description="Those to try beside bc: peer, gce, top (on the best episodes), squared, or sqil, which "
        "takes far longer. By default peer,gce,top, as far as the file allows.",
    )
    seeds: Seeds = Field(5, description="Training seeds behind each reported figure.")
    selection_seeds: Seeds = Field(2, description="Other training seeds, on which every candidate is tried.")
    xis: Annotated[tuple[Annotated[Xi, Field(gt=0)], ...], Field(min_length=1, max_length=50)] = Field(
        XIS, description="PeerBC's grid. GCE gets as many values of q, evenly spaced up to 1."
    )
    top: Annotated[Number, Field(gt=0, lt=1)] = Field(
        0.25, description="The share of episodes that top keeps."
    )
    sqil_steps: Count | None = Field(None, description="SQIL's gradient steps; by default as in train-bc.")
    checkpoints: Resolved[Annotated[Integer, Field(ge=1, le=100)]] = by_kind(
        "Evenly spaced checkpoints of each run to choose from.", vector=1, image=3
    )
    offline: bool = Field(False, description="Play nothing, even if the file names an environment.")
    scorer: Annotated[str, one_of(SCORERS)] | None = Field(
        None, description="By default rollouts, or agreement with held-out actions where nothing is played."
    )
    episodes: Episodes = Field(20, description="Reported episodes, for each seed and action mode.")
    selection_episodes: Episodes = Field(10, description="Episodes that score a checkpoint for selection.")
    env: str | None = Field(None, description="Play in this environment instead of the file's own.")
    env_kwargs: EnvKwargs = Field({}, description="Environment arguments to change, as YAML or JSON.")
    max_steps: Count | None = Field(None, description="Cut episodes off here, as in evaluate.")
    sticky: bool = Field(False, description="Atari: repeat the previous action on a quarter of the frames.")
    seed: Seed = Field(0, description="The first reported seed. Selection seeds start 1,000 after it.")


class TrialConfig(Settings):
    """One run of one candidate.

    Attributes:
        train: resolved settings.
        split_seed: splits the episodes, in one way for all the trials of a comparison.
        scorers: each picks a checkpoint in each of its modes. The first alone gives reported figures.
        selection: the episodes that they pick on, if they play.
        reported: likewise for the reported figures; None on a selection seed.
        part: which of how many reported seeds this is.
        is_selected: whether its policy may be handed over, and so must be written.
    """

    train: BCConfig
    split_seed: int
    checkpoints: int
    scorers: tuple[str, ...]
    selection: EvaluateConfig
    reported: EvaluateConfig | None = None
    part: tuple[int, int] = (0, 1)
    is_selected: bool = False

    def files(self) -> dict[str, OutputKind]:
        modes = SCORERS[self.scorers[0]].modes if self.is_selected else ()
        checkpoints: dict[str, OutputKind] = {f"{mode}.safetensors": "checkpoint" for mode in modes}
        return {**checkpoints, TRIAL_NAME: "trial"}
