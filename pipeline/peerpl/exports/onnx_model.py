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
import onnxruntime
import torch
from scipy.special import ndtri
from torch import Tensor, nn

from peerpl.envs.fields import field_names
from peerpl.envs.masks import MASK_KEY, mask_part, mask_size
from peerpl.envs.spaces import BoxSpace, DictSpace, DiscreteSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.exports.onnx_fields import raw_feed, take_raw_values
from peerpl.exports.trial_run import TrialRun
from peerpl.policies.cameras import CameraEncoder
from peerpl.policies.checkpoint import load_checkpoint
from peerpl.policies.header import Header
from peerpl.policies.networks import Network
from peerpl.runtime.files import write_bytes
from peerpl.runtime.records import given
from peerpl.version import __version__

_TOLERANCE = 1e-3


class _Acting(nn.Module):
    """What `Policy.predict` and `Policy.probabilities` compute, in operations that ONNX has.

    `mask` is the number of the input that holds the legal actions, if one does.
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
        if self._mask is not None:
            masks = inputs[self._mask].float() != 0
            outputs = head.restricted(outputs, masks[:, -1] if masks.ndim == 3 else masks)
        values = head.plan(outputs) if self._greedy else head.random_plan(outputs)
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


def _check(model: onnx.ModelProto, trial: TrialRun, env: EnvSpec, *, sampled: bool) -> None:
    """Run a copy in which the trial's noise stands in for the runtime's."""
    fixed, seen = copy.deepcopy(model), trial.observations
    normal = ndtri(trial.draws.astype(float).clip(min=2.0**-53)).astype(np.float32)
    for node in fixed.graph.node:
        if node.op_type.startswith("Random"):
            noise = onnx.numpy_helper.from_array(normal if "Normal" in node.op_type else trial.draws)
            node.CopyFrom(onnx.helper.make_node("Constant", [], node.output, value=noise))
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    feed = (
        {f"observation/{k}": v for k, v in seen.items()} if isinstance(seen, dict) else {"observation": seen}
    )
    feed = raw_feed(feed, env)
    if any(one.name == MASK_KEY for one in fixed.graph.input):
        feed[MASK_KEY] = given(trial.masks)
    try:
        session = onnxruntime.InferenceSession(fixed.SerializeToString(), options, ["CPUExecutionProvider"])
        results = session.run(None, feed)
    except Exception as error:  # its errors have no common class
        raise PeerPLError(f"onnxruntime cannot run the export, so nothing was written: {error}") from error
    found = dict(zip((output.name for output in fixed.graph.output), results, strict=True))
    if "probabilities" in found:
        trial.check_probabilities(found["probabilities"])
    if "chunk" in found:
        trial.check_actions(found["chunk"], sampled=sampled)
    trial.check_actions(found["action"], sampled=sampled, steps=1)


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
    take_raw_values(model, header.env)
    graph = model.graph
    # The exporter's notes hold stack traces, and so this machine's paths.
    for part in (graph, *graph.node, *graph.input, *graph.output, *graph.value_info, *graph.initializer):
        del part.metadata_props[:]
    model.producer_name, model.producer_version = "PeerPL", __version__
    metadata = {"peerpl_env": header.env.model_dump_json(), "peerpl_mode": header.mode}
    if architecture.has_memory:
        metadata |= {
            f"peerpl_{name}": str(getattr(architecture, name)) for name in ("history", "chunk", "replan")
        }
        metadata |= {"peerpl_replan": "1"} if mask else {}  # as a later action of a chunk may not be legal
    if header.ranges:
        ranges = enumerate(zip(field_names(header.env), header.ranges, strict=True))
        categories = set(header.env.categories)
        metadata["peerpl_ranges"] = json.dumps(dict(pair for at, pair in ranges if at not in categories))
    onnx.helper.set_model_props(model, metadata)
    _check(model, trial, header.env, sampled=header.mode == "sampled")
    write_bytes(out, model.SerializeToString())
