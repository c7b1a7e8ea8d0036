"""Starting from a pretrained encoder. A frozen one's features of every step are computed once, on disk."""

from pathlib import Path

import numpy as np
import torch

from peerpl.config.bc import BCConfig
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.offline.predicting import observations_at
from peerpl.policies.backbones import load_weights
from peerpl.policies.pretrained import PretrainedEncoder
from peerpl.runtime.files import writing
from peerpl.runtime.outputs import require_space
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime

_PIECE_STEPS, _STANDARDISING_STEPS = 32, 256


@torch.no_grad()
def _rows(encoder: PretrainedEncoder, store: Store, steps: Array) -> torch.Tensor:
    pieces = (torch.from_numpy(piece).to(encoder.colours.device) for piece in observations_at(store, steps))
    return torch.cat(
        [encoder.rows(*encoder.parts(own)) for piece in pieces for own in piece.split(_PIECE_STEPS)]
    )


def _frozen_rows(encoder: PretrainedEncoder, store: Store, folder: Path, *, quiet: bool) -> Array:
    """`encoder.rows` of each step, mapped from a file in `folder`. An interrupted pass goes on."""
    path, steps, width = folder / "features", len(store.actions), encoder.readout.inputs
    piece_bytes = 4 * width * _PIECE_STEPS
    with writing(path), path.open("ab") as file:
        pieces = file.tell() // piece_bytes  # whole ones, as a batch's size changes how it rounds
        file.truncate(pieces * piece_bytes)
        require_space(path, 4 * width * steps - pieces * piece_bytes)
        with Progress("features", steps, "steps", done=pieces * _PIECE_STEPS, quiet=quiet) as progress:
            for start in range(pieces * _PIECE_STEPS, steps, _PIECE_STEPS):
                own = np.arange(start, min(start + _PIECE_STEPS, steps))
                file.write(_rows(encoder, store, own).cpu().numpy().tobytes())
                progress.update(start + len(own))
    return np.asarray(np.memmap(path, np.float32, "r", shape=(steps, width)))


def prepare(
    encoder: PretrainedEncoder,
    store: Store,
    config: BCConfig,
    folder: Path,
    runtime: Runtime,
    *,
    is_new: bool,
) -> Array | None:
    """Give a new encoder its weights and its statistics. Returns a frozen one's rows."""
    if is_new:
        load_weights(encoder.backbone, encoder.described.family, given(config.pretrained))
    encoder.in_bfloat16 = config.precision == "bf16"
    frozen = _frozen_rows(encoder, store, folder, quiet=runtime.quiet) if config.freeze else None
    if is_new:
        steps = spread(np.arange(len(store.actions)), _STANDARDISING_STEPS)
        rows = _rows(encoder, store, steps) if frozen is None else torch.tensor(frozen[steps])
        encoder.readout.standardise(rows.to(encoder.colours.device))
    encoder.in_bfloat16 = False
    return frozen
