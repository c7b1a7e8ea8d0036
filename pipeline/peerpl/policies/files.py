"""Reading a checkpoint of any version, which needs no torch and runs no code from the file."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from peerpl.envs.spaces import Array, fault_in
from peerpl.errors import PeerPLError
from peerpl.policies.header import FORMAT_VERSION, METADATA_KEY, Header
from peerpl.policies.upgrade import upgrade
from peerpl.runtime.formats import check_version, require_kind
from peerpl.runtime.records import parse


def weights_digest(weights: Mapping[str, Array]) -> str:
    """Of the arrays' bytes in the order of their names. safetensors has no checksum of its own."""
    return hashlib.sha256(b"".join(weights[name].tobytes() for name in sorted(weights))).hexdigest()


def _stored_header(path: Path, text: str | None) -> dict[str, Any]:
    if text is None:
        raise PeerPLError(f"{path} is a safetensors file, but not a policy checkpoint of PeerPL's")
    try:
        stored = dict(json.loads(text))
    except (ValueError, TypeError, RecursionError):
        stored = {}
    check_version(path, stored.get("format_version"), FORMAT_VERSION)
    return stored


def _checked_header(path: Path, stored: dict[str, Any]) -> Header:
    header = parse(Header, json.dumps(stored), f"the header of {path}")
    if 4 * (count := header.architecture.least_parameters(header.env)) > path.stat().st_size:
        raise PeerPLError(f"{path} declares a network of {count:,} weights that the file does not hold")
    architecture = header.architecture
    inputs, scaling = architecture.vector_inputs(header.env), architecture.standardisation
    if scaling and not len(scaling.mean) == len(scaling.std) == inputs > max(scaling.limits, default=0):
        raise PeerPLError(f"{path} is invalid: its standardisation does not fit its observations")
    columns = architecture.chunk_scale.columns if architecture.chunk_scale else ()
    fits = len(architecture.change_scale) in (0, inputs) and max([0, *columns, *architecture.periods]) < max(
        inputs, 1
    )
    if not fits:
        raise PeerPLError(f"{path} is invalid: its history or its chunks do not fit its network")
    return header


def _weight(path: Path, file: Any, name: str) -> Array:
    if (dtype := file.get_slice(name).get_dtype()) != "F32":
        raise PeerPLError(f"{path} is invalid: {name} has the type {dtype}, not F32")
    weight: Array = file.get_tensor(name)
    if fault := fault_in(weight):
        raise PeerPLError(f"{path} is invalid: {name} holds {fault}")
    return weight


def read_checkpoint(path: Path, *, with_weights: bool = True) -> tuple[Header, dict[str, Array]]:
    """The header and the finite float32 arrays, in today's form."""
    require_kind(path, "checkpoint")
    try:
        with safe_open(path, framework="numpy") as file:
            stored = _stored_header(path, (file.metadata() or {}).get(METADATA_KEY))
            weights = {name: _weight(path, file, name) for name in (file.keys() if with_weights else ())}
    except (SafetensorError, OSError) as error:
        raise PeerPLError(f"{path} is truncated or damaged: {error}") from None
    if with_weights and stored.get("weights_sha256") not in (None, weights_digest(weights)):
        raise PeerPLError(f"{path} is damaged: its weights fail their checksum")
    stored, weights = upgrade(stored, weights)
    return _checked_header(path, stored), weights


def read_header(path: Path) -> Header:
    return read_checkpoint(path, with_weights=False)[0]
