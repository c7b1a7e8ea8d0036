"""The saved state of an unfinished training run: weights, Adam's moments and a few plain values."""

import json
import time
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from peerpl.learners.adam import LeanAdam
from peerpl.policies.networks import set_weights, weights_of
from peerpl.runtime.files import write_bytes
from peerpl.runtime.progress import warn


def training_bytes(parameters: int) -> int:
    """The disk that a run needs: two snapshots of weights and both moments, and the checkpoint."""
    return 4 * parameters * (2 * 3 + 1)


class Snapshot:
    """One file in a resume folder, replaced at most every `seconds`."""

    def __init__(self, folder: Path, network: torch.nn.Module, optimizer: LeanAdam, seconds: float):
        self._path = folder / "snapshot.safetensors"
        self._network, self._optimizer, self._seconds = network, optimizer, seconds
        self._saved = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._saved >= self._seconds

    def save(self, values: dict[str, Any]) -> None:
        tensors = weights_of(self._network)
        for name, parameter in self._network.named_parameters():
            for part, tensor in self._optimizer.state.get(parameter, {}).items():
                tensors[f"{name}:{part}"] = tensor.cpu().contiguous()
        write_bytes(self._path, safetensors.torch.save(tensors, {"values": json.dumps(values)}))
        self._saved = time.monotonic()

    def restore(self) -> dict[str, Any] | None:
        """Load the weights and the optimiser, and return the values; None if nothing usable was saved."""
        if not self._path.exists():
            return None
        try:
            with safe_open(self._path, framework="pt") as file:
                values: dict[str, Any] = json.loads(file.metadata()["values"])
                tensors = {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 (not a dict)
        except (SafetensorError, OSError, ValueError):
            warn(f"{self._path} is damaged, so the run starts again")
            return None
        set_weights(self._network, tensors)
        parameters = dict(self._network.named_parameters())
        for key, tensor in tensors.items():
            name, _, part = key.partition(":")
            if part:
                self._optimizer.state_of(parameters[name])[part].copy_(tensor)
        return values
