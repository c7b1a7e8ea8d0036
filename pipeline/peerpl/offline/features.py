"""What an encoder that no longer learns makes of each step. It is computed once, and kept on disk."""

from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from peerpl.config.bc import BCConfig
from peerpl.demos.splits import spread
from peerpl.demos.store import Store, read_features
from peerpl.envs.spaces import Array
from peerpl.policies.backbones import load_weights
from peerpl.policies.encoders import Encoded, Encoder
from peerpl.policies.pretrained import PretrainedEncoder
from peerpl.runtime.files import writing
from peerpl.runtime.outputs import require_space
from peerpl.runtime.own_files import FEATURES_MARK
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.settings import Runtime

_PIECE_STEPS, _STANDARDISING_STEPS = 32, 256


def _observations(store: Store, rows: Array) -> Tensor:
    """The steps' come first, and then the one that ends each episode."""
    is_step = rows < len(store.actions)
    last = (store.starts + store.lengths - 1)[rows[~is_step] - len(store.actions)]
    parts = (
        store.observations(one, after=after)
        for one, after in ((rows[is_step], False), (last, True))
        if one.size
    )
    return torch.from_numpy(np.concatenate(list(parts)))


@torch.no_grad()
def write_features(
    path: Path, encode: Callable[[Tensor], Tensor], width: int, store: Store, *, quiet: bool
) -> None:
    """Rows of `width` numbers, as `Store.features` has them. An interrupted pass goes on."""
    rows, piece_bytes = len(store.actions) + len(store.lengths), 4 * width * _PIECE_STEPS
    with writing(path), path.open("ab") as file:
        # Whole pieces are kept, as a batch's size changes how it rounds.
        pieces = max(0, file.tell() - len(FEATURES_MARK)) // piece_bytes
        file.truncate(pieces and len(FEATURES_MARK) + pieces * piece_bytes)
        file.write(b"" if pieces else FEATURES_MARK)
        require_space(path, 4 * width * rows - pieces * piece_bytes)
        with Progress("features", rows, "steps", done=pieces * _PIECE_STEPS, quiet=quiet) as progress:
            for start in range(pieces * _PIECE_STEPS, rows, _PIECE_STEPS):
                own = np.arange(start, min(start + _PIECE_STEPS, rows))
                file.write(encode(_observations(store, own)).cpu().numpy().tobytes())
                progress.update(start + len(own))


class Frozen(NamedTuple):
    """`rows` stand in for the observations, and `encoder` for the network's own, as the part that learns."""

    rows: Array
    encoder: Encoder


def prepare(
    encoder: Encoder,
    store: Store,
    config: BCConfig,
    folder: Callable[[], Path],
    runtime: Runtime,
    *,
    is_new: bool,
) -> Frozen | None:
    """Give a new pretrained encoder its weights and its statistics.

    Returns what need not be computed in training: all of a trunk's encoder, or a frozen backbone.
    """
    if store.features is not None:
        return Frozen(store.features, Encoded(store.features.shape[1]))
    if not isinstance(encoder, PretrainedEncoder):
        return None

    @torch.no_grad()
    def encode(observations: Tensor) -> Tensor:
        return encoder.rows(*encoder.parts(observations.to(encoder.colours.device)))

    if is_new:
        load_weights(encoder.backbone, encoder.described.family, given(config.pretrained))
    encoder.in_bfloat16, frozen = config.precision == "bf16", None
    if config.freeze:
        write_features(
            path := folder() / "features", encode, encoder.readout.inputs, store, quiet=runtime.quiet
        )
        frozen = read_features(path, store.reader)
    if is_new:
        steps = spread(np.arange(len(store.actions)), _STANDARDISING_STEPS)
        pieces = np.array_split(steps, -(-len(steps) // _PIECE_STEPS))
        rows = (
            torch.cat([encode(_observations(store, piece)) for piece in pieces])
            if frozen is None
            else torch.tensor(frozen[steps])
        )
        encoder.readout.standardise(rows.to(encoder.colours.device))
    encoder.in_bfloat16 = False
    return None if frozen is None else Frozen(frozen, encoder.readout)
