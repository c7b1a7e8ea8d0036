"""A policy as an ONNX model that takes observations as the environment gives them."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace
from peerpl.exports.portable import portable
from peerpl.objectives.exploration import Boltzmann, Exploration
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Header
from peerpl.policies.networks import Network
from peerpl.runtime.files import write_bytes
from peerpl.version import __version__

OUTPUTS = ("action", "probabilities")


def _probabilities(values: Tensor, exploration: Exploration) -> Tensor:
    if isinstance(exploration, Boltzmann):
        return (values / exploration.temperature).softmax(dim=1)
    best = (values == values.amax(dim=1, keepdim=True)).float()
    return (1 - exploration.epsilon) * best / best.sum(
        dim=1, keepdim=True
    ) + exploration.epsilon / best.shape[1]


def _sampled(probabilities: Tensor) -> Tensor:
    cumulative = probabilities.cumsum(dim=1)
    total = cumulative.amax(dim=1, keepdim=True)  # torch 2.6 cannot export a slice along the batch
    return (cumulative >= (1 - torch.rand_like(total)) * total).float().argmax(dim=1)


class _Acting(nn.Module):
    """What `Policy.predict` and `Policy.probabilities` compute, in operations that ONNX has."""

    def __init__(self, header: Header, network: Network) -> None:
        super().__init__()
        self.network, self._coding = network, network.head.coding
        self._space, self._greedy = header.env.observation_space, header.mode == "greedy"
        self._exploration = header.architecture.exploration or Boltzmann()
        # Runtimes lack many operations on small integers, and float32 would round a value such as a time.
        self._float = torch.float32 if np.can_cast(self._space.dtype, "float32") else torch.float64

    def _observations(self, inputs: tuple[Tensor, ...]) -> Tensor:
        if isinstance(self._space, DictSpace):
            sizes = (math.prod(part.shape) for part in self._space.parts)
            pieces = [x.to(self._float).reshape(-1, n) for x, n in zip(inputs, sizes, strict=True)]
            return torch.cat(pieces, dim=1)
        return inputs[0] if isinstance(self._space, DiscreteSpace) else inputs[0].to(self._float)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        coding = self._coding
        pieces = self.network.logits(self._observations(inputs)).split(list(coding.sizes), dim=1)
        probabilities = [_probabilities(piece, self._exploration) for piece in pieces]
        labels = [x.argmax(dim=1) for x in pieces] if self._greedy else list(map(_sampled, probabilities))
        actions = torch.tensor(coding.first) + torch.stack(labels, dim=1) * torch.tensor(coding.spacing)
        if isinstance(coding.space, BoxSpace) and not coding.space.dtype.startswith("float"):
            actions = actions.round()
        actions = actions.to(getattr(torch, coding.space.dtype)).reshape(-1, *coding.space.shape)
        padded = [functional.pad(x, (0, max(coding.sizes) - x.shape[1])) for x in probabilities]
        return actions, torch.stack(padded, dim=1) if coding.label_shape else padded[0]


@contextmanager
def _exporter_quiet() -> Iterator[None]:
    """It warns about its own internals, and about optional packages that we do not use."""
    logger = logging.getLogger("torch.onnx")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def write_onnx(checkpoint: Path, out: Path) -> None:
    header, network = load_checkpoint(checkpoint)
    space = header.env.observation_space
    parts = (
        {f"observation/{part.key}": part for part in space.parts}
        if isinstance(space, DictSpace)
        else {"observation": space}
    )
    start = space.start if isinstance(space, DiscreteSpace) else 0
    examples = tuple(
        torch.full((2, *one.shape), start, dtype=getattr(torch, one.dtype)) for one in parts.values()
    )
    # torch 2.6 cannot export arithmetic on a weight that needs a gradient.
    acting = _Acting(header, network).eval().requires_grad_(False)
    # The exporter cannot follow channels-last weights, and a runtime chooses its own layout.
    acting.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    batch = torch.export.Dim("batch")
    with _exporter_quiet():
        program = torch.onnx.export(
            acting,
            examples,
            dynamo=True,
            input_names=list(parts),
            output_names=OUTPUTS,
            dynamic_shapes=(tuple({0: batch} for _ in examples),),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph = model.graph
    # The exporter's notes hold stack traces, and so this machine's paths.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    model.producer_name, model.producer_version = "PeerPL", __version__
    metadata = {"peerpl_env": portable(header.env).model_dump_json(), "peerpl_mode": header.mode}
    onnx.helper.set_model_props(model, metadata)
    write_bytes(out, model.SerializeToString())
