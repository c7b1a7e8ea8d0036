"""Saving and loading checkpoints. Loading runs no code from the file."""

from pathlib import Path

import safetensors.torch
import torch

from peerpl.errors import DivergedError, PeerPLError
from peerpl.policies.header import METADATA_KEY, Header, Mode, read_weights, weights_digest
from peerpl.policies.networks import Network, build_network, set_weights, weights_of
from peerpl.runtime.files import write_bytes


def save_checkpoint(path: Path, header: Header, network: Network) -> None:
    weights = weights_of(network)
    if not all(weight.isfinite().all() for weight in weights.values()):
        raise DivergedError.at(header.training.steps, "the weights are NaN or infinite")
    digest = weights_digest({name: weight.numpy() for name, weight in weights.items()})
    header = header.model_copy(update={"view_mask": network.view_mask, "weights_sha256": digest})
    write_bytes(path, safetensors.torch.save(weights, {METADATA_KEY: header.model_dump_json()}))


def copy_in_mode(source: Path, out: Path, mode: Mode) -> None:
    header, network = load_checkpoint(source)
    save_checkpoint(out, header.model_copy(update={"mode": mode}), network)


def load_checkpoint(path: Path) -> tuple[Header, Network]:
    header, arrays = read_weights(path)
    with torch.random.fork_rng(devices=[]):
        network = build_network(header.env, header.architecture, initialise=False)
    expected = {name: tuple(weight.shape) for name, weight in network.named_parameters()}
    found = {name: array.shape for name, array in arrays.items()}
    for name in sorted(expected.keys() | found.keys()):
        if expected.get(name) != found.get(name):
            raise PeerPLError(
                f"the weights in {path} do not fit its architecture and environment: {name} is "
                f"{found.get(name, 'missing')}, expected {expected.get(name, 'nothing')}"
            )
    set_weights(network, {name: torch.tensor(array) for name, array in arrays.items()})
    network.set_view(header.view_mask)
    return header, network.eval()
