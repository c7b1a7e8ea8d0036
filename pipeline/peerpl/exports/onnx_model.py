"""A policy as an ONNX model that takes observations as the environment gives them."""

import copy
import json
import logging
import math
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from peerpl.envs.fields import named_ranges
from peerpl.envs.masks import MASK_KEY, mask_part, mask_size
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, DiscreteSpace
from peerpl.errors import PeerPLError
from peerpl.exports.onnx_fields import Front, take_raw_values
from peerpl.exports.trial_run import TrialRun
from peerpl.policies.cameras import CameraEncoder
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Header
from peerpl.policies.networks import Network
from peerpl.runtime.files import write_bytes
from peerpl.runtime.records import given
from peerpl.version import __version__
from peerpl_serve.onnx_inputs import FORMAT_VERSION, GREEDY, LEGAL, NOISE, Feeder, with_controls
from peerpl_serve.onnx_policy import OnnxPolicy, normal_from, session_of
from peerpl_serve.spec import Spec

_TOLERANCE = 1e-3
_CPU = ["CPUExecutionProvider"]


class _Acting(nn.Module):
    """What `Policy.predict` and `Policy.probabilities` compute, in operations that ONNX has.

    `mask` is the number of the input that holds the legal actions, if one does. The controls come last.
    """

    def __init__(self, header: Header, network: Network, mask: int | None) -> None:
        super().__init__()
        self.network, self._mask = network, mask
        self._space, self._greedy = header.env.observation_space, header.mode == "greedy"
        # Runtimes lack many operations on small integers, and float32 would round a value such as a time.
        self._float = torch.float32 if np.can_cast(self._space.dtype, "float32") else torch.float64

    def _row(self, inputs: Sequence[Tensor], parts: Sequence[BoxSpace]) -> Tensor:
        pieces = (
            x.to(self._float).reshape(-1, math.prod(one.shape)) for x, one in zip(inputs, parts, strict=True)
        )
        return torch.cat(list(pieces), dim=1)

    def _encoded(self, inputs: tuple[Tensor, ...]) -> Tensor:
        space, encoder = self._space, self.network.encoder
        if not isinstance(space, DictSpace):
            return encoder.forward(
                inputs[0] if isinstance(space, DiscreteSpace) else inputs[0].to(self._float)
            )
        if not isinstance(encoder, CameraEncoder):
            return encoder.forward(self._row(inputs, space.parts))
        by_key, frames = {part.key: x for part, x in zip(space.parts, inputs, strict=True)}, []
        for camera in space.cameras:
            own = by_key[camera.key].float()
            frames.append((own.movedim(-3, -1) if camera.channels_first else own).reshape(-1, *camera.shape))
        state = [by_key[part.key] for part in space.vectors]
        return encoder.encode(self._row(state, space.vectors) if state else None, frames)

    def forward(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        seen = inputs[: len(self._space.parts) if isinstance(self._space, DictSpace) else 1]
        head, outputs = self.network.head, self.network.after_encoder(self._encoded(seen))
        noise, greedy, legal = inputs[-3:]
        if self._mask is not None:
            masks = inputs[self._mask].float()
            legal = torch.where(legal.isnan(), masks[:, -1] if masks.ndim == 3 else masks, legal)
        if mask_size(head.space):
            outputs = head.restricted(outputs, legal != 0)
        if not self._greedy:
            noise = torch.where(noise.isnan(), torch.randn_like(noise), noise)
        values = head.noisy_plan(outputs, noise, greedy != 0)
        chunks = values.to(getattr(torch, head.space.dtype)).reshape(-1, head.chunk, *head.space.shape)
        results = [chunks[:, 0], *([chunks] if head.chunk > 1 else [])]
        if head.coding:
            probabilities = head.probabilities(head.by_step(outputs)[:, 0])
            results.append(probabilities if head.coding.label_shape else probabilities.flatten(1))
        return tuple(results)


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


def _make_constant(graph: onnx.GraphProto, name: str, value: float, width: int) -> None:
    """A control, from a (batch, width) input to a constant that is spread over the batch."""
    graph.input.remove(next(one for one in graph.input if one.name == name))
    if readers := [node for node in graph.node if name in node.input]:
        front = Front(name)
        batch = front.add("Shape", graph.input[0].name, end=1)
        spread = front.add("Expand", name, front.add("Concat", batch, front.constant([width]), axis=0))
        for node in readers:
            node.input[:] = [spread if one == name else one for one in node.input]
        front.put_before(graph)
        graph.initializer.append(onnx.numpy_helper.from_array(np.full((1, 1), value, np.float32), name))


def _run_alone(model: onnx.ModelProto, trial: TrialRun, feed: dict[str, Array]) -> dict[str, Array]:
    """As any runtime would, but the trial's noise stands in for its own."""
    fixed = copy.deepcopy(model)
    for node in fixed.graph.node:
        if node.op_type.startswith("Random"):
            noise = onnx.numpy_helper.from_array(normal_from(trial.draws))
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=noise))
    if any(one.name == MASK_KEY for one in fixed.graph.input):
        feed = {**feed, MASK_KEY: given(trial.masks)}
    results = session_of(fixed.SerializeToString(), 1, _CPU).run(None, feed)
    return dict(zip((output.name for output in fixed.graph.output), results, strict=True))


def _check(model: onnx.ModelProto, trial: TrialRun, spec: Spec, *, sampled: bool) -> None:
    """Alone, in its own mode, and through `peerpl_serve`, in both."""
    histories = trial.rows.reshape(len(trial.rows), -1, *spec.shape)
    try:
        found = _run_alone(model, trial, Feeder(spec)(trial.rows))
        served = OnnxPolicy(session_of(with_controls(model.SerializeToString()), 1, _CPU))
        greedy, drawn = (served.chunks_at(histories, draws, trial.masks) for draws in (None, trial.draws))
    except Exception as error:  # its errors have no common class
        raise PeerPLError(f"onnxruntime cannot run the export, so nothing was written: {error}") from error
    if "probabilities" in found:
        trial.check_probabilities(found["probabilities"])
    if "chunk" in found:
        trial.check_actions(found["chunk"], sampled=sampled)
    trial.check_actions(found["action"], sampled=sampled, steps=1)
    trial.check_actions(greedy, sampled=False)
    trial.check_actions(drawn, sampled=True)


def write_onnx(checkpoint: Path, out: Path) -> None:
    header, network = loaded = load_checkpoint(checkpoint)
    mask = f"observation/{MASK_KEY}" if mask_part(header.env) else MASK_KEY if header.env.masked else None
    trial = TrialRun(loaded, _TOLERANCE, masked=bool(mask))
    space = header.env.observation_space
    parts = (
        {f"observation/{part.key}": part for part in space.parts}
        if isinstance(space, DictSpace)
        else {"observation": space}
    )
    start = space.start if isinstance(space, DiscreteSpace) else 0
    architecture = header.architecture
    steps = (architecture.history,) if architecture.history > 1 else ()
    outputs = {"action": True, "chunk": architecture.chunk > 1, "probabilities": network.head.coding}
    examples = {
        name: torch.full((2, *steps, *one.shape), start, dtype=getattr(torch, one.dtype))
        for name, one in parts.items()
    }
    if mask == MASK_KEY:
        examples[mask] = torch.ones(2, mask_size(header.env.action_space), dtype=torch.bool)
    is_greedy, head = header.mode == "greedy", network.head
    controls = {
        NOISE: (0 if is_greedy else math.nan, head.chunk * head.dimensions),
        GREEDY: (is_greedy, 1),
        LEGAL: (math.nan if mask else 1, mask_size(head.space) or 1),
    }
    examples |= {name: torch.zeros(2, width) for name, (_, width) in controls.items()}
    # torch 2.6 cannot export arithmetic on a weight that needs a gradient.
    acting = (
        _Acting(header, network, list(examples).index(mask) if mask else None).eval().requires_grad_(False)
    )
    # The exporter cannot follow channels-last weights, and a runtime chooses its own layout.
    acting.to(memory_format=torch.contiguous_format)  # type: ignore[call-overload]
    batch = torch.export.Dim("batch")
    with _exporter_quiet():
        program = torch.onnx.export(
            acting,
            tuple(examples.values()),
            dynamo=True,
            input_names=list(examples),
            output_names=[name for name, has in outputs.items() if has],
            dynamic_shapes=(tuple({0: batch} for _ in examples),),
            opset_version=18,
            verbose=False,
        )
    assert program is not None
    model = program.model_proto
    graph, spec = model.graph, header.env.served()
    take_raw_values(model, spec)
    for name, (value, width) in controls.items():
        _make_constant(graph, name, value, width)
    # The exporter's notes hold stack traces, and so this machine's paths.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    model.producer_name, model.producer_version = "PeerPL", __version__
    metadata = {"peerpl_env": header.env.model_dump_json(), "peerpl_mode": header.mode}
    metadata["peerpl_format"] = str(FORMAT_VERSION)
    metadata["peerpl_controls"] = " ".join(one.name for one in graph.initializer if one.name in controls)
    if architecture.has_memory:
        metadata |= {
            f"peerpl_{name}": str(getattr(architecture, name)) for name in ("history", "chunk", "replan")
        }
        metadata |= {"peerpl_replan": "1"} if mask else {}  # as a later action of a chunk may not be legal
    if header.ranges:
        metadata["peerpl_ranges"] = json.dumps(named_ranges(header.env, header.ranges))
    onnx.helper.set_model_props(model, metadata)
    _check(model, trial, spec, sampled=not is_greedy)
    write_bytes(out, model.SerializeToString())
