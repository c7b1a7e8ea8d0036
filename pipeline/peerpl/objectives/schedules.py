"""How the weight of the peer term changes over a run. Every peer method takes its xi from here."""

from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from peerpl.runtime.records import Fraction, Number, Settings

Xi = Annotated[Number, Field(ge=0, le=10)]
XIS = (0.5, 0.75, 1.0)  # those that are tried beside 0

_DEFAULT_SPANS = {"warm-up": (0.0, 0.25), "window": (0.25, 0.75)}


class XiSchedule(Settings):
    """xi as a function of the share of the run that is done."""

    xi: Xi = Field(0.5, description="Weight of the peer term; 0 turns it off.")
    xi_schedule: Literal["constant", "linear", "triangular", "warm-up", "window"] = Field(
        "constant",
        description="Over the span, linear goes from xi to xi-final, triangular from 0 to xi and back, and "
        "warm-up from 0 to xi; window is xi inside the span and 0 outside.",
    )
    xi_final: Xi | None = Field(None, description="Where the linear schedule ends; 0 by default.")
    xi_span: tuple[Fraction, Fraction] | None = Field(
        None,
        description="Start and end of the schedule as shares of the run. "
        "By default 0,0.25 for warm-up, 0.25,0.75 for window and 0,1 otherwise.",
    )

    @model_validator(mode="after")
    def _nothing_is_ignored(self) -> Self:
        if self.xi_final is not None and self.xi_schedule != "linear":
            raise ValueError(
                f"xi_final belongs to the linear schedule, but xi_schedule is {self.xi_schedule}"
            )
        if self.xi_span is not None and self.xi_schedule == "constant":
            raise ValueError("xi_span needs an xi_schedule other than constant")
        if self.xi_span is not None and self.xi_span[0] >= self.xi_span[1]:
            raise ValueError(f"xi_span must start before it ends (got {list(self.xi_span)})")
        return self

    def xi_at(self, progress: float) -> float:
        """The weight when `progress` of the run, from 0 to 1, is done."""
        if self.xi_schedule == "constant":
            return self.xi
        start, end = self.xi_span or _DEFAULT_SPANS.get(self.xi_schedule, (0.0, 1.0))
        along = min(max((progress - start) / (end - start), 0.0), 1.0)
        match self.xi_schedule:
            case "linear":
                return self.xi + along * ((self.xi_final or 0.0) - self.xi)
            case "triangular":
                return self.xi * (1 - abs(2 * along - 1))
            case "warm-up":
                return self.xi * along
            case "window":
                return self.xi if start <= progress <= end else 0.0
