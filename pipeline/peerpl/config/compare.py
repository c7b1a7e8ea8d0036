"""Settings of a comparison, and of each of the trials that it is made of."""

from typing import Annotated

from pydantic import Field

from peerpl.config.bc import XIS, BCConfig, CloneSettings, Share
from peerpl.config.evaluate import EvaluateConfig
from peerpl.config.play import Episodes
from peerpl.objectives.schedules import Xi
from peerpl.runtime.env_kwargs import EnvKwargs
from peerpl.runtime.own_files import OutputKind
from peerpl.runtime.records import Count, Integer, Seed, Settings, given

MAX_SEEDS = 1000
Seeds = Annotated[Integer, Field(ge=1, le=MAX_SEEDS)]


class CompareConfig(CloneSettings):
    """Settings of `compare`."""

    seeds: Seeds = Field(5, description="Training seeds behind each reported figure.")
    selection_seeds: Seeds = Field(2, description="Other training seeds, on which every candidate is tried.")
    xis: Annotated[tuple[Annotated[Xi, Field(gt=0)], ...], Field(min_length=1, max_length=50)] = Field(
        XIS, description="PeerBC's grid. GCE gets as many values of q, evenly spaced up to 1."
    )
    top: Share = Field(
        0.25, description="The share of best episodes for the filtered candidates; 1 for none."
    )
    gce: bool = Field(True, description="Try generalised cross-entropy.")
    sqil: bool = Field(False, description="Also try SQIL, which uses the simulator and takes far longer.")
    sqil_steps: Count | None = Field(None, description="SQIL's gradient steps; by default as in train-bc.")
    checkpoints: Annotated[Integer, Field(ge=1, le=100)] = Field(
        3, description="Evenly spaced checkpoints of each run to choose from."
    )
    offline: bool = Field(False, description="Play nothing, and select by agreement with held-out actions.")
    episodes: Episodes = Field(20, description="Reported episodes, for each seed and action mode.")
    selection_episodes: Episodes = Field(10, description="Episodes that score a checkpoint for selection.")
    env: str | None = Field(None, description="Play in this environment instead of the file's own.")
    env_kwargs: EnvKwargs = Field({}, description="Environment arguments to change, as YAML or JSON.")
    max_steps: Count | None = Field(None, description="Cut episodes off here, as in evaluate.")
    sticky: bool = Field(False, description="Atari: repeat the previous action on a quarter of the frames.")
    seed: Seed = Field(0, description="The first reported seed. Selection seeds start 1,000 after it.")


def checkpoint_name(step: int) -> str:
    return f"step-{step}.safetensors"


class TrialConfig(Settings):
    """One run of one candidate.

    Attributes:
        train: resolved settings.
        selection: the rollouts that score each checkpoint, unless the trial is offline.
        reported: the rollouts that score the best checkpoint by each criterion, if this seed is reported.
        reporting_seed: offline, chooses the episodes that no trial learns from or selects on.
        reported_part: which of how many parts of those this trial reports on, if any.
    """

    train: BCConfig
    checkpoints: int
    selection: EvaluateConfig | None = None
    reported: EvaluateConfig | None = None
    reporting_seed: int | None = None
    reported_part: tuple[int, int] | None = None

    def kept(self) -> dict[int, str]:
        """The file of each checkpoint, by its step."""
        steps = given(self.train.steps)
        marks = (-(-steps * number // self.checkpoints) for number in range(1, self.checkpoints + 1))
        return {step: checkpoint_name(step) for step in marks}

    def files(self) -> dict[str, OutputKind]:
        checkpoints: dict[str, OutputKind] = dict.fromkeys(self.kept().values(), "checkpoint")
        return {**checkpoints, "trial.json": "trial"}
