"""The JSON header of a checkpoint. Reading it needs no torch."""

import hashlib
import itertools
import json
import math
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import numpy as np
from safetensors import SafetensorError, safe_open

from peerpl.demos.summary import DemosSummary
from peerpl.envs.actions import ActionCoding, Bins
from peerpl.envs.spaces import Array, DiscreteSpace, fault_in
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask
from peerpl.errors import PeerPLError
from peerpl.objectives.exploration import Exploration
from peerpl.runtime.env_kwargs import Discreet
from peerpl.runtime.formats import check_version, require_kind
from peerpl.runtime.records import Layers, Positive, Record, parse
from peerpl.version import __version__

FORMAT_VERSION = 3
METADATA_KEY = "peerpl"  # the only one, as safetensors writes several in no fixed order
MAX_PARAMETERS = 250_000_000
MAX_STANDARDISED = 1_000_000  # coordinates, whose statistics must fit a safetensors header

# Filters, kernel and stride of each convolution, and the width of the layer after them (Mnih et al., 2015).
NATURE_CONVOLUTIONS = ((32, 8, 4), (64, 4, 2), (64, 3, 1))
NATURE_FEATURES = 512

Curve = list[dict[str, float | None]]
Mode = Literal["sampled", "greedy"]


class Standardisation(Record):
    """The network sees (x - mean) / std for each coordinate x of the flattened observation."""

    mean: tuple[float, ...]
    std: tuple[Positive, ...]

    @classmethod
    def of(cls, mean: Array, std: Array, dtype: str) -> "Standardisation":
        """A coordinate that is constant, as far as its type can tell, is centred but not scaled."""
        if len(mean) > MAX_STANDARDISED:
            raise PeerPLError(
                f"at most {MAX_STANDARDISED:,} coordinates are standardised; add --no-standardise"
            )
        rounding = 2e-7 if np.can_cast(dtype, "float32") else 1e-14
        varies = std > np.maximum(rounding * np.abs(mean), 1e-12)
        return cls(mean=tuple(mean.tolist()), std=tuple(np.where(varies, std, 1).tolist()))


class Architecture(Record):
    """An encoder, then separate layers of the `hidden` widths for the actor and for the critic.

    With `exploration`, the actor's outputs are action values, and are sampled from as they were in training.
    """

    encoder: Literal["flat", "nature-cnn"]
    hidden: Layers
    activation: Literal["tanh", "relu"] = "tanh"
    exploration: Exploration | None = None
    bins: Bins | None = None
    standardisation: Standardisation | None = None

    def coding(self, env: EnvSpec) -> ActionCoding:
        return ActionCoding(env.action_space, self.bins)

    def flat_inputs(self, env: EnvSpec) -> int:
        """The width of the first fully connected layer's input."""
        space = env.observation_space
        if self.encoder == "flat":
            return space.n if isinstance(space, DiscreteSpace) else math.prod(space.shape)
        if env.image_shape is None:
            raise PeerPLError(f"a CNN needs image observations, but {env.name} has {space}")
        _, *sides = env.image_shape
        for _, kernel, stride in NATURE_CONVOLUTIONS:
            sides = [(side - kernel) // stride + 1 for side in sides]
        return NATURE_CONVOLUTIONS[-1][0] * math.prod(sides)

    def least_parameters(self, env: EnvSpec) -> int:
        """The actor's weights in the layers whose size a file or a user chooses."""
        encoded = () if self.encoder == "flat" else (NATURE_FEATURES,)
        widths = (self.flat_inputs(env), *encoded, *self.hidden, sum(self.coding(env).sizes))
        return sum(a * b for a, b in itertools.pairwise(widths))


def architecture_for(env: EnvSpec, hidden: tuple[int, ...], bins: Bins | None = None) -> Architecture:
    architecture = Architecture(encoder="nature-cnn" if env.has_images else "flat", hidden=hidden, bins=bins)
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
    """All of a checkpoint but its weights. `mode` is how it acts unless it is told otherwise."""

    format_version: int = FORMAT_VERSION
    env: EnvSpec
    architecture: Architecture
    view_mask: ViewMask | None = None
    mode: Mode = "sampled"
    training: Training
    curve: Curve = []
    weights_sha256: str | None = None


def weights_digest(weights: Mapping[str, Array]) -> str:
    """Of the arrays' bytes in the order of their names. safetensors has no checksum of its own."""
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()


@contextmanager
def opened(path: Path) -> Iterator[tuple[Header, Any]]:
    """The header, and the open safetensors file, whose tensors come as NumPy arrays."""
    require_kind(path, "checkpoint")
    try:
        with safe_open(path, framework="numpy") as file:
            yield _parse_header(path, (file.metadata() or {}).get(METADATA_KEY)), file
    except (SafetensorError, OSError) as error:
        raise PeerPLError(f"{path} is truncated or damaged: {error}") from None


def _parse_header(path: Path, text: str | None) -> Header:
    if text is None:
        raise PeerPLError(f"{path} is a safetensors file, but not a policy checkpoint of PeerPL's")
    try:
        version = json.loads(text)["format_version"]
    except (ValueError, TypeError, KeyError, RecursionError):
        version = None
    check_version(path, version, FORMAT_VERSION)
    header = parse(Header, text, f"the header of {path}")
    if 4 * (count := header.architecture.least_parameters(header.env)) > path.stat().st_size:
        raise PeerPLError(f"{path} declares a network of {count:,} weights that the file does not hold")
    if scaling := header.architecture.standardisation:
        inputs = header.architecture.flat_inputs(header.env)
        if header.architecture.encoder != "flat" or not len(scaling.mean) == len(scaling.std) == inputs:
            raise PeerPLError(f"{path} is invalid: its standardisation does not fit its observations")
    return header


def read_header(path: Path) -> Header:
    with opened(path) as (header, _):
        return header


def read_weights(path: Path) -> tuple[Header, dict[str, Any]]:
    """The header and the finite float32 arrays of a checkpoint."""
    with opened(path) as (header, file):
        weights = {}
        for name in file.keys():  # noqa: SIM118 (not a dict)
            if (dtype := file.get_slice(name).get_dtype()) != "F32":
                raise PeerPLError(f"{path} is invalid: {name} has the type {dtype}, not F32")
            weights[name] = file.get_tensor(name)
            if fault := fault_in(weights[name]):
                raise PeerPLError(f"{path} is invalid: {name} holds {fault}")
    if header.weights_sha256 not in (None, weights_digest(weights)):
        raise PeerPLError(f"{path} is damaged: its weights fail their checksum")
    return header, weights
