"""The description of a grid of runs."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, field_validator, model_validator

from peerpl.config.evaluate import EvaluateConfig
from peerpl.runtime.records import Seed, Settings, normalise_keys


class StudyConfig(Settings):
    """Settings of `study`: one run of `stage` for each input and each combination in `grid`."""

    stage: str
    input: tuple[Path, ...] = ()
    settings: dict[str, Any] = {}
    grid: dict[str, Annotated[list[Any], Field(min_length=1)]] = {}
    evaluate: EvaluateConfig | None = Field(default_factory=EvaluateConfig)
    selection_seeds: tuple[Seed, ...] = ()

    @field_validator("input", mode="before")
    @classmethod
    def _one_or_many(cls, value: object) -> object:
        return (value,) if isinstance(value, str | Path) else value

    @field_validator("settings", "grid", "evaluate", mode="before")
    @classmethod
    def _spelling(cls, value: object) -> object:
        return normalise_keys(value) if isinstance(value, dict) else value

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if both := sorted(self.settings.keys() & self.grid.keys()):
            raise ValueError(f"'{both[0]}' is in both settings and grid")
        if self.selection_seeds and self.evaluate is None:
            raise ValueError("selection_seeds needs scores: remove 'evaluate: null'")
        return self
