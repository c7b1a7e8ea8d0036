"""The saved state of an unfinished training run: its tensors, and a few plain values."""

import json
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from safetensors import SafetensorError, safe_open

from peerpl.envs.spaces import Array
from peerpl.offline.adam import LeanAdam
from peerpl.runtime.files import write_bytes, writing
from peerpl.runtime.progress import warn

State = dict[str, torch.Tensor | Array]


def training_bytes(parameters: int) -> int:
    """The disk that a run needs: two snapshots of weights and both moments, and the checkpoint."""
    return 4 * parameters * (2 * 3 + 1)


def training_state(network: torch.nn.Module, optimizer: LeanAdam) -> State:
    state: State = {}
    for name, parameter in network.named_parameters():
        state[name] = parameter
        state.update({f"{name}:{part}": tensor for part, tensor in optimizer.state_of(parameter).items()})
    return state


class Snapshot:
    """One file, replaced at most every `seconds`. `state` is the run's own memory, restored in place."""

    def __init__(self, folder: Path, state: Mapping[str, torch.Tensor | Array], seconds: float) -> None:
        self.path = folder / "snapshot.safetensors"
        self._tensors = {name: torch.as_tensor(value).detach() for name, value in state.items()}
        self._seconds = seconds
        self._saved = time.monotonic()

    def due(self) -> bool:
        return time.monotonic() - self._saved >= self._seconds

    def save(self, values: dict[str, Any]) -> None:
        tensors = {name: tensor.cpu().contiguous() for name, tensor in self._tensors.items()}
        # As a tensor, since a header has a limit of size that a long run's curves can pass.
        tensors["values"] = torch.frombuffer(bytearray(json.dumps(values).encode()), dtype=torch.uint8)
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
        write_bytes(self.path, safetensors.torch.save(tensors))
        self._saved = time.monotonic()

    def restore(self) -> dict[str, Any] | None:
        """Load the state and return the values; None if nothing usable was saved."""
        if not self.path.exists():
            return None
        try:
            with safe_open(self.path, framework="pt") as file:
                values: dict[str, Any] = json.loads(file.get_tensor("values").numpy().tobytes())
                saved = {name: file.get_tensor(name) for name in self._tensors}
        except (SafetensorError, OSError, ValueError):
            warn(f"{self.path} is damaged, so the run starts again")
            return None
        for name, tensor in self._tensors.items():
            tensor.copy_(saved[name])
        return values
