"""What a policy sees and predicts at once, and the preset that suits demonstrations by people."""

from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from peerpl.config.methods import HUMAN
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.records import Integer, Number, Resolved, unset
from peerpl.runtime.settings import Precision

History = Annotated[Integer, Field(ge=1, le=32)]
Chunk = Annotated[Integer, Field(ge=1, le=256)]
_SHIFT = 0.04
_EPOCHS, _FLOW_EPOCHS, _LEAST_STEPS, _MOST_STEPS = 30, 60, 3000, 30_000


class PolicySettings(Precision):
    """The settings that let a policy follow a person, who pauses and does one job in several ways."""

    preset: Literal["human", "none"] | None = Field(
        None,
        description="human sets the head, history, chunk, network and training for demonstrations by people. "
        "train-bc uses it for files from LeRobot, zarr and ALOHA, unless it is given none.",
    )
    history: Resolved[History] = unset(
        "Observations that the policy sees at once: 1, or without images 2 with the preset."
    )
    chunk: Chunk | None = unset(
        "Actions that it predicts at once: 1, or with the preset as many as stay correlated in the file."
    )
    replan: Chunk | None = unset("Actions of a chunk that are played before the next; by default a quarter.")
    encoder: Annotated[str, Field(min_length=1, max_length=4096)] | None = unset(
        "Of images: a pretrained model on Hugging Face, such as facebook/dinov2-small, or its folder; or "
        "keypoints (the default for cameras, and with the preset), or nature-cnn."
    )
    freeze: bool | None = unset(
        "Keep a pretrained encoder's weights, and compute its features once (the default)."
    )
    image_shift: Annotated[Number, Field(ge=0, le=0.25)] | None = unset(
        "Shift training images at random by up to this share of a side: 0.04; if frozen or nature-cnn, 0."
    )

    @property
    def is_human(self) -> bool:
        return self.preset == HUMAN

    @property
    def pretrained(self) -> str | None:
        return None if self.encoder in (None, "keypoints", "nature-cnn") else self.encoder

    def with_encoder(self, env: EnvSpec) -> Self:
        """A copy with the settings for images filled in."""
        if not env.has_images:
            if self.encoder or self.image_shift or self.freeze:
                raise PeerPLError(f"an encoder and shifts are for images, not for {env.observation_space}")
            return self
        is_video = env.observation_space.dtype == "uint8" and not env.atari
        usual = "keypoints" if env.cameras or (is_video and self.is_human) else "nature-cnn"
        config = self.replace(encoder=self.encoder or usual)
        freeze = bool(config.pretrained) if self.freeze is None else self.freeze
        if freeze and not config.pretrained:
            raise PeerPLError("--freeze is for a pretrained --encoder")
        if freeze and self.image_shift:
            raise PeerPLError("a frozen encoder sees each image once, so --image-shift needs --no-freeze")
        shift = _SHIFT if is_video and not freeze and config.encoder != "nature-cnn" else 0.0
        return config.replace(
            freeze=freeze, image_shift=shift if self.image_shift is None else self.image_shift
        )

    @model_validator(mode="after")
    def _plays_within_a_chunk(self) -> Self:
        if self.replan and self.replan > (self.chunk or (self.replan if self.is_human else 1)):
            raise ValueError(f"replan is {self.replan}, so it needs a chunk of at least as many actions")
        return self


def thorough_defaults(config: PolicySettings, steps_per_epoch: int, *, is_flow: bool) -> dict[str, Any]:
    """A flow head sees other noise each time that it meets a step, so it needs more epochs. So do shifts."""
    epochs = (_FLOW_EPOCHS if is_flow else _EPOCHS) * (2 if config.image_shift else 1)
    return {
        "hidden": (256,) * (4 if is_flow else 2),
        "steps": min(max(epochs * steps_per_epoch, _LEAST_STEPS), _MOST_STEPS),
        "lr": 1e-4 if config.pretrained and not config.freeze else 2e-3,
        "lr_schedule": "cosine",
    }
