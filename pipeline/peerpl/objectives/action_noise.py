"""Noise on actions. Each dimension of an action, binned if it is continuous, is corrupted by itself."""

from collections.abc import Sequence
from typing import Annotated, Literal, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from peerpl.errors import PeerPLError
from peerpl.objectives.confusion import (
    Matrix,
    biased_confusion,
    check_matrix,
    check_rates,
    symmetric_confusion,
)
from peerpl.runtime.records import Fraction, Integer, Number, Settings


class ActionNoise(Settings):
    """At most one noise model. Actions are numbered from 0 here, wherever their space starts."""

    noise: Annotated[Number, Field(ge=0, lt=1)] | None = Field(
        None, description="Symmetric noise: the chance that an action is replaced by a different one."
    )
    noise_rates: dict[Annotated[Integer, Field(ge=0)], Fraction] | None = Field(
        None,
        description="Biased noise: the chance that each action overwrites the clean one, "
        "as 0,0.55 or {1: 0.55}.",
    )
    noise_matrix: tuple[tuple[Fraction, ...], ...] | None = Field(
        None, description="A confusion matrix with a row per clean action, as [[0.9,0.1],[0.3,0.7]]."
    )
    noise_on: Literal["label", "action"] = Field(
        "label", description="Corrupt the stored label only, or the action that is executed too."
    )

    @field_validator("noise_rates", mode="before")
    @classmethod
    def _list_is_by_action(cls, value: object) -> object:
        return dict(enumerate(value)) if isinstance(value, list | tuple) else value

    @model_validator(mode="after")
    def _is_one_distribution(self) -> Self:
        if sum(model is not None for model in (self.noise, self.noise_rates, self.noise_matrix)) > 1:
            raise ValueError("give only one of noise, noise_rates and noise_matrix")
        check_rates(sum((self.noise_rates or {}).values()))
        check_matrix(self.noise_matrix or ())
        return self

    @property
    def is_noisy(self) -> bool:
        return bool(self.noise or self.noise_rates or self.noise_matrix is not None)

    def confusions(self, sizes: Sequence[int]) -> list[Matrix]:
        """A matrix for each action dimension, given its number of labels. There are none without noise."""
        return [matrix for size in sizes if (matrix := self.confusion(size)) is not None]

    def confusion(self, actions: int) -> Matrix | None:
        if self.noise_matrix is not None:
            if (size := len(self.noise_matrix)) != actions:
                raise PeerPLError(f"noise_matrix is {size}x{size}, but the environment has {actions} actions")
            return np.array(self.noise_matrix)
        if self.noise_rates:
            if (last := max(self.noise_rates)) >= actions:
                raise PeerPLError(f"noise_rates names action {last}, but the actions are 0 to {actions - 1}")
            return biased_confusion(np.array([self.noise_rates.get(a, 0.0) for a in range(actions)]))
        if self.noise:
            if actions == 1:
                raise PeerPLError("noise needs an environment with at least two actions")
            return symmetric_confusion(self.noise, actions)
        return None
