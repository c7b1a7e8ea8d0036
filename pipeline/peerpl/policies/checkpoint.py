"""Saving and loading checkpoints. Loading runs no code from the file."""

from pathlib import Path
from typing import NamedTuple

import safetensors.torch
import torch

from peerpl.errors import DivergedError, PeerPLError
from peerpl.policies.files import read_checkpoint, weights_digest
from peerpl.policies.header import FORMAT_VERSION, METADATA_KEY, Header
from peerpl.policies.networks import Network, set_weights, weights_of
from peerpl.runtime.files import write_bytes


class Checkpoint(NamedTuple):
    header: Header
    network: Network


def save_checkpoint(path: Path, header: Header, network: Network) -> None:
    weights = weights_of(network)
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise DivergedError.at(header.training.steps, "the weights are NaN or infinite")
    digest = weights_digest({name: weight.numpy() for name, weight in weights.items()})
    header = header.model_copy(
        update={"format_version": FORMAT_VERSION, "view_mask": network.view_mask, "weights_sha256": digest}
    )
    write_bytes(path, safetensors.torch.save(weights, {METADATA_KEY: header.model_dump_json()}))


def load_checkpoint(path: Path) -> Checkpoint:
    header, arrays = read_checkpoint(path)
    with torch.random.fork_rng(devices=[]):
        network = Network(header.env, header.architecture)
    expected = {name: tuple(weight.shape) for name, weight in weights_of(network).items()}
    found = {name: array.shape for name, array in arrays.items()}
    for name in sorted(expected.keys() | found.keys()):
        if expected.get(name) != found.get(name):
            raise PeerPLError(
                f"the weights in {path} do not fit its architecture and environment: {name} is "
                f"{found.get(name, 'missing')}, expected {expected.get(name, 'nothing')}"
            )
    set_weights(network, {name: torch.tensor(array) for name, array in arrays.items()})
    network.set_view(header.view_mask)
    return Checkpoint(header, network.eval())
