"""Runs that leave a checkpoint: a costly method's only one, or the selected one's without a fold."""

from collections.abc import Sequence

import numpy as np

from peerpl.config.compare import AloneConfig
from peerpl.config.methods import METHODS
from peerpl.demos.splits import Split, split_episodes
from peerpl.demos.store import Store, open_store
from peerpl.envs.spaces import Array
from peerpl.errors import DivergedError
from peerpl.offline.members import members_for
from peerpl.policies.checkpoint import Checkpoint, save_checkpoint
from peerpl.runtime.calls import Call, load
from peerpl.runtime.compute import computing
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.seeds import Stream, generator
from peerpl.runtime.settings import Runtime
from peerpl.selection.workers.fitted import split_for
from peerpl.selection.workers.stopping import best_checkpoint

# With more folds the method learns from nearly as much as the policy did. A model of episodes needs half.
_FOLDS_OF_DECISIONS, _FOLDS_OF_EPISODES = 5, 2


def folds_of(store: Store, seed: int) -> list[Array]:
    """The episodes of each."""
    count = _FOLDS_OF_DECISIONS if store.are_decisions and not store.env.has_images else _FOLDS_OF_EPISODES
    rest, rng, folds = np.arange(len(store.lengths)), generator(seed, Stream.EVIDENCE, 1), []
    for left in range(count, 1, -1):
        rest, fold, _ = split_episodes(rest, store.lengths, store.digests, 1 / left, rng, needed=True)
        folds.append(fold)
    return [*folds, rest]


def _split(store: Store, config: AloneConfig) -> Split:
    if config.fold is None:
        return split_for(store, config.scorer, config.train.validation, config.split_seed)
    own = np.delete(np.arange(len(store.lengths)), folds_of(store, config.split_seed)[config.fold])
    return Split(own, own[:0])  # nothing is chosen, so nothing need be held out


def _kept(run: Sequence[Checkpoint], config: AloneConfig, threads: int) -> Checkpoint:
    if (play := config.selection) is None:
        return {one.header.training.steps: one for one in run}.get(config.step or 0, run[-1])
    return best_checkpoint(run, play, "greedy", threads)


def train_together(calls: Sequence[Call[AloneConfig]], runtime: Runtime) -> list[DivergedError | None]:
    """Each one's weights and labels, too, are learnt from its own episodes alone."""
    first, configs = calls[0].config, [call.config for call in calls]
    with open_store(calls[0].inputs["demos"], runtime) as store:
        key = work_key([one.with_secrets() for one in configs], store.reader.sha256)
        with resume_folder(calls[0].out, key) as folder:
            members = [members_for(store, [one.train], _split(store, one), runtime)[0] for one in configs]
            trainer = load(METHODS[first.train.method].trainer)
            runs = trainer(store, members, runtime, folder, checkpoints=first.checkpoints)
            for call, run in zip(calls, runs, strict=True):
                if not isinstance(run, DivergedError):
                    with computing(runtime, store.env) as compute:
                        header, network = _kept(run, first, compute.threads)
                    header = header.model_copy(update={"mode": first.mode or header.mode})
                    save_checkpoint(call.out, header, network)
    return [run if isinstance(run, DivergedError) else None for run in runs]
