"""A policy whose network is an exported model, run by onnxruntime."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from statistics import NormalDist
from typing import Any

import numpy as np

from peerpl_serve.errors import PeerPLError
from peerpl_serve.fields import Array
from peerpl_serve.masks import MASK_KEY
from peerpl_serve.onnx_inputs import FORMAT_VERSION, GREEDY, LEGAL, NOISE, Feeder, with_controls
from peerpl_serve.policy import Policy
from peerpl_serve.spec import Spec

_EXPORT = "peerpl export CHECKPOINT --to onnx"
_TYPES = {"float": "float32", "double": "float64"}  # ONNX calls the others as NumPy does


def normal_from(draws: Array) -> Array:
    """The noise that uniform `draws` stand for. ONNX has no operation for this."""
    quantiles = map(NormalDist().inv_cdf, draws.astype(float).clip(min=2.0**-53).ravel().tolist())
    return np.fromiter(quantiles, np.float32, draws.size).reshape(draws.shape)


def session_of(model: bytes, threads: int | None, providers: Sequence[Any]) -> Any:
    try:
        import onnxruntime
    except ModuleNotFoundError:
        raise PeerPLError("this needs the package onnxruntime; install it with pip") from None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads or 0, 3
    return onnxruntime.InferenceSession(
        model, options, [providers] if isinstance(providers, str) else providers
    )


class OnnxPolicy(Policy):
    """What `load` returns. `session` is of a model `with_controls`."""

    def __init__(self, session: Any, seed: int | None = None) -> None:
        metadata = session.get_modelmeta().custom_metadata_map
        spec = Spec(json.loads(metadata["peerpl_env"]))
        self._outputs = {one.name: one.type[len("tensor(") : -1] for one in session.get_outputs()}
        super().__init__(
            spec,
            mode=metadata["peerpl_mode"],
            **{name: int(metadata.get(f"peerpl_{name}", 1)) for name in ("history", "chunk", "replan")},
            action_dtype=_TYPES.get(self._outputs["action"], self._outputs["action"]),
            ranges={
                name: tuple(own) for name, own in json.loads(metadata.get("peerpl_ranges", "{}")).items()
            },
            seed=seed,
        )
        self._session, self._feeder = session, Feeder(spec)
        self._takes_masks = any(one.name == MASK_KEY for one in session.get_inputs())

    @classmethod
    def read(
        cls, path: str | os.PathLike[str], *, seed: int | None, threads: int | None, providers: Sequence[Any]
    ) -> "OnnxPolicy":
        try:
            model = Path(path).read_bytes()
        except OSError as error:
            raise PeerPLError(f"cannot read {path}: {error.strerror}") from None
        if b"peerpl_env" not in model:
            raise PeerPLError(f"{path} is not a whole ONNX model of PeerPL's; '{_EXPORT}' writes one")
        try:
            session = session_of(with_controls(model), threads, providers)
        except Exception as error:  # onnxruntime's have no common class
            raise PeerPLError(f"cannot load {path}: {error}") from error
        metadata = session.get_modelmeta().custom_metadata_map
        version = int(metadata.get("peerpl_format", 0))
        if version < FORMAT_VERSION:
            raise PeerPLError(f"an earlier PeerPL exported {path}; write it again with '{_EXPORT}'")
        if version > FORMAT_VERSION:
            raise PeerPLError(f"a later PeerPL exported {path}; install the peerpl_serve of that version")
        kept = {one.name for one in session.get_overridable_initializers()}
        if lost := set(metadata.get("peerpl_controls", "").split()) - kept:  # a mask would then be ignored
            raise PeerPLError(f"a tool took the constant {min(lost)} out of {path}; load the export itself")
        return cls(session, seed)

    def _run(self, output: str, histories: Array, draws: Array | None, masks: Array | None) -> Array:
        feed = self._feeder(histories if self.history > 1 else histories[:, 0])
        feed[GREEDY] = np.array([[draws is None]], np.float32)
        feed[NOISE] = np.zeros((1, 1), np.float32) if draws is None else normal_from(draws)
        feed[LEGAL] = np.ones((1, 1), np.float32) if masks is None else masks.astype(np.float32)
        if self._takes_masks and masks is not None:
            feed[MASK_KEY] = masks
        # A choice made from NaN looks like any other, and only its probabilities show it.
        results = self._session.run([output, *self._outputs.keys() & {"probabilities"} - {output}], feed)
        if not all(np.isfinite(one).all() for one in results):
            raise PeerPLError(
                "the policy's outputs are NaN or infinite: its weights or its inputs are too large"
            )
        return np.asarray(results[0])

    def chunks_at(self, histories: Array, draws: Array | None, masks: Array | None) -> Array:
        chunks = self._run("chunk" if self.chunk > 1 else "action", histories, draws, masks)
        return chunks.reshape(len(histories), self.chunk, *self.spec.actions.shape).astype(self._action_dtype)

    def probabilities_at(self, histories: Array, masks: Array | None) -> Array:
        if "probabilities" not in self._outputs:
            raise PeerPLError(
                "this policy gives actions, not probabilities of labels; train with --head bins"
            )
        return self._run("probabilities", histories, None, masks).astype(float)
