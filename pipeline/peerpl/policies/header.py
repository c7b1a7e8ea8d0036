"""The JSON header of a checkpoint."""

import itertools
import math
from typing import Annotated, Any, Literal, Self

import numpy as np
from pydantic import ConfigDict, Field, NonNegativeInt, model_validator

from peerpl.config.clone import one_of
from peerpl.config.methods import HEADS
from peerpl.config.presets import Chunk, History
from peerpl.demos.summary import DemosSummary
from peerpl.envs.actions import ActionCoding, Bins
from peerpl.envs.field_types import field_inputs, field_weights
from peerpl.envs.spaces import Array, BoxSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import Exploration
from peerpl.objectives.robust_scale import Fences
from peerpl.policies.shapes import CAMERA_FEATURES, KEYPOINTS, Backbone, frame_shapes
from peerpl.runtime.env_kwargs import Discreet
from peerpl.runtime.records import Layers, Positive, Record
from peerpl.version import __version__

FORMAT_VERSION = 4
METADATA_KEY = "peerpl"  # the only one, as safetensors writes several in no fixed order
MAX_PARAMETERS = 250_000_000
LEARNT = ("learnt_from", "learnt_in_float32", "learnt_at", "learnt_order")  # which episodes it was trained on
MAX_DIGESTS = MAX_RANGES = 20_000
MAX_STANDARDISED = 1_000_000  # coordinates, whose statistics must fit a safetensors header

# Filters, kernel and stride of each convolution, and the width of the layer after them (Mnih et al., 2015).
NATURE_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
NATURE_FEATURES = 512

Curve = list[dict[str, float | None]]
Mode = Literal["sampled", "greedy"]
_Packed = Annotated[str, Field(pattern=r"^([0-9a-f]{8})*$")]


class Standardisation(Record):
    """The network sees (x - mean) / std for each coordinate x of the flattened observation.

    A coordinate that had wild values is first clipped to its `limits`. Those leave such values far out, where
    the network can tell them apart, but where they cannot swamp the other inputs.
    """

    mean: tuple[float, ...]
    std: tuple[Positive, ...]
    limits: dict[NonNegativeInt, tuple[float, float]] = {}

    @classmethod
    def of(
        cls, mean: Array, std: Array, dtype: str, *, constant: float = 1, fences: Fences | None = None
    ) -> "Standardisation":
        """A coordinate that never varies, as far as its type can tell, gets the deviation `constant`."""
        if len(mean) > MAX_STANDARDISED:
            raise PeerPLError(
                f"at most {MAX_STANDARDISED:,} coordinates are standardised; add --no-standardise"
            )
        rounding = 2e-7 if np.can_cast(dtype, "float32") else 1e-14
        varies = std > np.maximum(rounding * np.abs(mean), 1e-12)
        std, limits = np.where(varies, std, constant), fences.limits() if fences else {}
        return cls(mean=tuple(mean.tolist()), std=tuple(std.tolist()), limits=limits)

    def ends(self) -> Array:
        """(2, coordinates): the limits, with float32's own where there are none."""
        ends: Array = np.full((2, len(self.mean)), np.finfo(np.float32).max, float) * [[-1], [1]]
        for column, own in self.limits.items():
            ends[:, column] = own
        return ends


class ChunkScale(Record):
    """A flow head draws (a - slope * feature - mean) / std for each standardised action a of a chunk.

    Each dimension has a slope and the column of its feature, and at each step of the chunk a mean and a std.
    """

    columns: tuple[NonNegativeInt, ...]
    slopes: tuple[float, ...]
    mean: tuple[float, ...]
    std: tuple[Positive, ...]

    def fits(self, chunk: int, dimensions: int) -> bool:
        sizes = map(len, (self.columns, self.slopes, self.mean, self.std))
        return list(sizes) == [dimensions] * 2 + [chunk * dimensions] * 2


class Architecture(Record):
    """An encoder, then layers of the `hidden` widths for the actor, and as many again for any critic.

    With `exploration`, the actor's outputs are action values, and are sampled from as they were in training.
    It sees `history` observations, as the latest one's features and their changes over `change_scale`, and
    the sine and cosine of each feature that wraps around with one of the `periods`. It gives `chunk` actions,
    of which `replan` are played. A flow head has the `hidden` layers as its own.
    """

    encoder: Literal["flat", "nature-cnn", "keypoints", "pretrained"]
    hidden: Layers
    activation: Literal["tanh", "relu", "silu"] = "tanh"
    critic: bool = False
    head: Annotated[str, one_of(HEADS)] = "bins"
    exploration: Exploration | None = None
    bins: Bins | None = None
    standardisation: Standardisation | None = None
    action_scale: Standardisation | None = None
    history: History = 1
    change_scale: tuple[Positive, ...] = ()
    periods: dict[NonNegativeInt, Positive] = {}
    chunk: Chunk = 1
    replan: Chunk = 1
    chunk_scale: ChunkScale | None = None
    backbone: Backbone | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if (self.encoder == "pretrained") != bool(self.backbone):
            raise ValueError("a pretrained encoder has a backbone, and no other has")
        if self.replan > self.chunk:
            raise ValueError("replan is longer than the chunk")
        return self

    @property
    def is_flow(self) -> bool:
        return HEADS[self.head].targets == "velocities"

    @property
    def is_stackable(self) -> bool:
        """Whether all its weights are the actor's, so that several such networks can run as one."""
        return self.encoder == "flat" and not self.is_flow

    @property
    def has_memory(self) -> bool:
        return self.history > 1 or self.chunk > 1

    @property
    def has_cameras(self) -> bool:
        return self.encoder in ("keypoints", "pretrained")

    def coding(self, env: EnvSpec) -> ActionCoding:
        return ActionCoding(env.action_space, self.bins)

    def vector_inputs(self, env: EnvSpec) -> int:
        """How many of the features, which come first, are the observation's own numbers."""
        space = env.observation_space
        if self.encoder != "flat" or env.cameras:
            return env.state_size
        return space.n if isinstance(space, DiscreteSpace) else math.prod(space.shape)

    def features(self, env: EnvSpec) -> int:
        """The width of the encoder's output."""
        if self.encoder == "nature-cnn":
            return NATURE_FEATURES
        vectors = self.vector_inputs(env) + field_inputs(env.fields)
        if not self.has_cameras:
            return vectors
        return vectors + len(frame_shapes(env)) * (CAMERA_FEATURES if self.backbone else 3 * KEYPOINTS)

    def flat_inputs(self, env: EnvSpec) -> int:
        """The width of the first fully connected layer's input, without cameras."""
        if self.encoder == "flat":
            return self.vector_inputs(env)
        if env.image_shape is None:
            raise PeerPLError(
                f"the Nature CNN needs image observations alone, but {env.name} has {env.observation_space}"
            )
        _, *sides = env.image_shape
        for _, kernel, stride in NATURE_CONVOLUTIONS:
            sides = [(side - kernel) // stride + 1 for side in sides]
        return NATURE_CONVOLUTIONS[-1][0] * math.prod(sides)

    def least_parameters(self, env: EnvSpec) -> int:
        """The actor's weights in the layers whose size a file or a user chooses."""
        encoder = self.flat_inputs(env) * NATURE_FEATURES if self.encoder == "nature-cnn" else 0
        if self.backbone:
            encoder = (
                self.backbone.parameters + len(frame_shapes(env)) * self.backbone.pooled * CAMERA_FEATURES
            )
        encoder += field_weights(env.fields)
        is_open = isinstance(env.action_space, BoxSpace) and self.bins is None
        outputs = math.prod(env.action_space.shape) if is_open else sum(self.coding(env).sizes)
        features, outputs = self.history * self.features(env), self.chunk * outputs
        if self.is_flow:
            return encoder + sum(self.hidden[:1]) * (features + 2 * outputs + 2 * sum(self.hidden))
        return encoder + sum(a * b for a, b in itertools.pairwise((features, *self.hidden, outputs)))


def architecture_for(env: EnvSpec, hidden: tuple[int, ...], **others: Any) -> Architecture:
    usual = "keypoints" if env.cameras else "nature-cnn" if env.has_images else "flat"
    architecture = Architecture(**{"encoder": usual, "hidden": hidden, **others})
    if (count := architecture.least_parameters(env)) > MAX_PARAMETERS:
        raise PeerPLError(f"the network would have {count:,} weights; the limit is {MAX_PARAMETERS:,}")
    return architecture


class Training(Record):
    """How a policy was made."""

    stage: str
    config: Discreet
    steps: int
    demos: DemosSummary | None = None
    init_sha256: str | None = None
    peerpl_version: str = __version__


class Header(Record):
    """All of a checkpoint but its weights.

    Attributes:
        view_mask: the inputs that an agent of `cotrain` cannot see.
        mode: how it acts unless it is told otherwise.
        curve: the learning curves, with a record for each point.
        weights_sha256: of the weights' bytes, in the order of their names.
        learnt_from: the CRC-32 of each episode that a clone was trained on, as little-endian hex. Null past
            20,000 episodes.
        learnt_in_float32: those that episodes of float64 would have as float32.
        learnt_at: a bit for each episode or block of its own file, set if it was trained on, as hex with the
            first in the highest bit. Digests cannot tell equal decisions apart.
        learnt_order: a hash of the digests of all that file's episodes in their order, if some are short, by
            which the file is found within a longer one.
        ranges: the least and the greatest value of each field of the observations in its demonstrations.
        schema: the JSON of the schema that those were imported by.
    """

    model_config = ConfigDict(serialize_by_alias=True, validate_by_name=True)

    format_version: int = FORMAT_VERSION
    env: EnvSpec
    architecture: Architecture
    view_mask: ViewMask | None = None
    mode: Mode = "sampled"
    training: Training
    curve: Curve = []
    weights_sha256: str | None = None
    learnt_from: _Packed | None = None
    learnt_in_float32: _Packed | None = None
    learnt_at: Annotated[str, Field(pattern=r"^([0-9a-f]{2})*$")] | None = None
    learnt_order: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")] | None = None
    ranges: tuple[tuple[float, float], ...] = Field((), max_length=MAX_RANGES)
    log_schema: str | None = Field(None, alias="schema")  # pydantic's models have a method of that name

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if len(self.ranges) not in (0, self.env.state_size):
            raise ValueError(f"there are {len(self.ranges):,} ranges for {self.env.state_size:,} fields")
        return self

    def learnt_digests(self) -> Array | None:
        return None if self.learnt_from is None else unpacked_digests(self.learnt_from)


def unpacked_digests(*packed: str | None) -> Array:
    return np.frombuffer(bytes.fromhex("".join(filter(None, packed))), "<u4")


def packed_digests(digests: Array) -> str | None:
    """For `Header.learnt_from`, unless there are too many for a header."""
    return None if len(digests) > MAX_DIGESTS else np.unique(digests).astype("<u4").tobytes().hex()


def packed_flags(episodes: Array, count: int) -> str:
    """For `Header.learnt_at`."""
    return np.packbits(np.bincount(episodes, minlength=count) > 0).tobytes().hex()


def unpacked_flags(packed: str, count: int) -> Array:
    return np.unpackbits(np.frombuffer(bytes.fromhex(packed), np.uint8), count=count) > 0
