"""The selected method, trained again on half of a file, so that the other half can judge it."""

from pathlib import Path

import numpy as np

from peerpl.config.compare import HalfConfig
from peerpl.config.methods import METHODS
from peerpl.demos.splits import split_episodes
from peerpl.demos.store import Store, open_store
from peerpl.envs.spaces import Array
from peerpl.errors import DivergedError
from peerpl.offline.cloning import members_for
from peerpl.policies.checkpoint import save_checkpoint
from peerpl.runtime.calls import load
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.seeds import Stream, generator
from peerpl.runtime.settings import Runtime


def halves_of(store: Store, seed: int) -> tuple[Array, Array]:
    every, rng = np.arange(len(store.lengths)), generator(seed, Stream.EVIDENCE, 1)
    return split_episodes(every, store.lengths, store.digests, 0.5, rng, needed=True)[:2]


def clone_half(demos: Path, out: Path, config: HalfConfig, runtime: Runtime) -> None:
    """Its weights, too, are learnt from that half alone."""
    with (
        open_store(demos, runtime) as store,
        resume_folder(out, work_key(config.with_secrets(), store.reader.sha256)) as folder,
    ):
        own, train = halves_of(store, config.split_seed)[config.half], config.train
        rng = generator(config.split_seed, Stream.SPLIT)
        split = split_episodes(own, store.lengths, store.digests, train.validation, rng)
        members = members_for(store, [train], split, runtime)
        (run,) = load(METHODS[train.method].trainer)(
            store, members, runtime, folder, checkpoints=config.checkpoints
        )
        if isinstance(run, DivergedError):
            raise run
        header, network = next((one for one in run if one.header.training.steps == config.step), run[-1])
        save_checkpoint(out, header.model_copy(update={"mode": config.mode}), network)
