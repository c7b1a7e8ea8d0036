"""What a policy sees and predicts at once, and the preset that suits demonstrations by people."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from peerpl.envs.spec import EnvSpec
from peerpl.runtime.records import Integer, Resolved, unset
from peerpl.runtime.settings import Precision

History = Annotated[Integer, Field(ge=1, le=32)]
Chunk = Annotated[Integer, Field(ge=1, le=256)]
_EPOCHS, _FLOW_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 30, 150, 2000, 30_000


class PolicySettings(Precision):
    """The settings that let a policy follow a person, who pauses and does one job in several ways."""

    preset: Literal["human", "none"] | None = Field(
        None,
        description="human sets the head, history, chunk, network and training for demonstrations by people. "
        "train-bc uses it for files from LeRobot, zarr and ALOHA, unless it is given none.",
    )
    history: Resolved[History] = unset("Observations that the policy sees at once: 1, or 2 with the preset.")
    chunk: Chunk | None = unset(
        "Actions that it predicts at once: 1, or with the preset as many as stay correlated in the file."
    )
    replan: Chunk | None = unset("Actions of a chunk that are played before the next; by default half.")

    @model_validator(mode="after")
    def _plays_within_a_chunk(self) -> Self:
        if self.replan and self.replan > (self.chunk or (self.replan if self.preset == "human" else 1)):
            raise ValueError(f"replan is {self.replan}, so it needs a chunk of at least as many actions")
        return self


def thorough_defaults(env: EnvSpec, steps_per_epoch: int, *, is_flow: bool) -> dict[str, Any]:
    """A flow head sees other noise each time that it meets a step, so it needs many more epochs."""
    epochs = _FLOW_EPOCHS if is_flow else _EPOCHS
    return {
        "hidden": (256,) * (4 if is_flow else 2),
        "steps": min(max(epochs * steps_per_epoch, _LEAST_STEPS), _MOST_STEPS),
        "lr": 1e-3,
        "lr_schedule": "cosine",
    }
