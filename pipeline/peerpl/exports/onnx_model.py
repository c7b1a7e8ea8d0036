"""A policy as an ONNX model that takes observations as the environment gives them."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace
from peerpl.objectives.exploration import Boltzmann, Exploration
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.networks import Network
from peerpl.runtime.files import write_bytes

OUTPUTS = ("action", "probabilities")


def _probabilities(values: Tensor, exploration: Exploration) -> Tensor:
    if isinstance(exploration, Boltzmann):
        return (values / exploration.temperature).softmax(dim=1)
    best = (values == values.amax(dim=1, keepdim=True)).float()
    return (1 - exploration.epsilon) * best / best.sum(
        dim=1, keepdim=True
    ) + exploration.epsilon / best.shape[1]


class _Acting(nn.Module):
    """What `Policy.predict` and `Policy.probabilities` compute, in operations that ONNX has."""

    def __init__(self, network: Network, exploration: Exploration) -> None:
        super().__init__()
        self.network, self._exploration, self._coding = network, exploration, network.head.coding

    def forward(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        space, coding = self.network.env.observation_space, self._coding
        # Runtimes lack many operations on small integers, so these become floats at once.
        observations = inputs[0] if isinstance(space, DiscreteSpace) else inputs[0].float()
        if isinstance(space, DictSpace):
            sizes = (math.prod(part.shape) for part in space.parts)
            observations = torch.cat(
                [x.float().reshape(-1, n) for x, n in zip(inputs, sizes, strict=True)], dim=1
            )
        pieces = self.network.logits(observations).split(list(coding.sizes), dim=1)
        padded = [
            functional.pad(_probabilities(x, self._exploration), (0, max(coding.sizes) - x.shape[1]))
            for x in pieces
        ]
        labels = torch.stack([piece.argmax(dim=1) for piece in pieces], dim=1)
        actions = torch.tensor(coding.first) + labels * torch.tensor(coding.spacing)
        if isinstance(coding.space, BoxSpace) and not coding.space.dtype.startswith("float"):
            actions = actions.round()
        actions = actions.to(getattr(torch, coding.space.dtype)).reshape(-1, *coding.space.shape)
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
    # The exporter cannot follow channels-last weights, and a runtime chooses its own layout.
    acting = _Acting(network, header.architecture.exploration or Boltzmann()).eval()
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
    onnx.helper.set_model_props(model, {"peerpl_env": header.env.model_dump_json()})
    write_bytes(out, model.SerializeToString())
