"""Noise on rewards, which take one of a few ascending levels."""

import itertools
from typing import Annotated, Self

import numpy as np
from pydantic import Field, model_validator

from peerpl.errors import PeerPLError
from peerpl.objectives.confusion import (
    Matrix,
    biased_confusion,
    check_matrix,
    check_rates,
    symmetric_confusion,
)
from peerpl.runtime.records import Fraction, Integer, Number, Settings

MAX_LEVELS = 256
_WORST_CONDITION = 1e8


class RewardNoise(Settings):
    """The reward levels, and at most one model of how they are confused."""

    noise: Fraction | None = Field(
        None, description="Symmetric noise: the chance that a reward is reported as another level."
    )
    e_minus: Fraction | None = Field(
        None, description="Two levels: the chance that the low one is reported high."
    )
    e_plus: Fraction | None = Field(
        None, description="Two levels: the chance that the high one is reported low."
    )
    noise_rates: tuple[Fraction, ...] | None = Field(
        None, description="Equation 23: for each level, the chance that it is reported whatever the truth."
    )
    noise_matrix: tuple[tuple[Fraction, ...], ...] | None = Field(
        None, description="A confusion matrix with a row per true level, as [[0.9,0.1],[0.3,0.7]]."
    )
    levels: Annotated[tuple[Number, ...], Field(min_length=2, max_length=MAX_LEVELS)] | None = Field(
        None,
        description="The rewards that can occur, ascending, as -1,1. "
        "Known for classic control, toy text and Atari, and otherwise taken from --demos.",
    )
    bins: Annotated[Integer, Field(ge=2, le=MAX_LEVELS)] | None = Field(
        None,
        description="Continuous rewards: round to this many even levels, from the first level to the last.",
    )

    @model_validator(mode="after")
    def _is_one_model(self) -> Self:
        binary = None if self.e_minus is None and self.e_plus is None else True
        if sum(model is not None for model in (self.noise, binary, self.noise_rates, self.noise_matrix)) > 1:
            raise ValueError("give only one of noise, e_minus with e_plus, noise_rates and noise_matrix")
        if self.levels and any(low >= high for low, high in itertools.pairwise(self.levels)):
            raise ValueError(f"levels must ascend (got {list(self.levels)})")
        check_rates(sum(self.noise_rates or ()))
        check_matrix(self.noise_matrix or ())
        return self

    @property
    def _models(self) -> tuple[object, ...]:
        return self.noise, self.e_minus, self.e_plus, self.noise_rates, self.noise_matrix

    @property
    def has_noise(self) -> bool:
        return any(self._models)

    @property
    def states_noise(self) -> bool:
        """Whether any noise was given, be it zero."""
        return any(model is not None for model in self._models)

    def confusion(self, levels: int) -> Matrix:
        """The matrix for this many levels. One from which the true reward cannot be told is an error."""
        name, matrix = self._matrix(levels)
        if len(matrix) != levels:
            raise PeerPLError(f"{name} is for {len(matrix)} reward levels, but there are {levels}")
        if levels == 2 and (signal := 1 - matrix[0, 1] - matrix[1, 0]) < 1e-9:
            raise PeerPLError(
                f"the noise needs 1 - e- - e+ > 0, or no signal is left (got {round(signal, 9):g})"
            )
        if self.noise and self.noise >= 1 - 1 / levels:
            raise PeerPLError(f"with {levels} reward levels, noise must be below {1 - 1 / levels:.4g}")
        if np.linalg.cond(matrix) > _WORST_CONDITION:
            raise PeerPLError(f"{name} is singular, so the true reward cannot be recovered")
        return matrix

    def _matrix(self, levels: int) -> tuple[str, Matrix]:
        if self.noise_matrix is not None:
            return "noise_matrix", np.array(self.noise_matrix)
        if self.noise_rates is not None:
            return "noise_rates", biased_confusion(np.array(self.noise_rates))
        if self.e_minus or self.e_plus:
            return "e_minus with e_plus", biased_confusion(
                np.array([self.e_plus or 0.0, self.e_minus or 0.0])
            )
        return "noise", symmetric_confusion(self.noise or 0.0, levels)
