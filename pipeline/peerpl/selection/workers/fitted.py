"""What a comparison learns once and its trials share: each candidate's weights, and what a scorer needs."""

from pathlib import Path

import numpy as np
import safetensors.numpy

from peerpl.config.compare import FitConfig, TrialConfig
from peerpl.config.methods import SCORERS
from peerpl.demos.sampler import Draws
from peerpl.demos.splits import Split, split_episodes, split_file
from peerpl.demos.store import Store, open_store
from peerpl.envs.spaces import Array
from peerpl.offline.members import Member
from peerpl.offline.pairs import TrainingData
from peerpl.offline.weighers import draws_for
from peerpl.runtime.calls import Call, load
from peerpl.runtime.files import write_bytes
from peerpl.runtime.fingerprint import work_key
from peerpl.runtime.resume import resume_folder
from peerpl.runtime.seeds import Stream, generator
from peerpl.runtime.settings import Runtime

_LEAST_EPISODES = 4  # of a demonstrator who is to have some in every part


def split_for(store: Store, scorer: str, share: float, seed: int) -> Split:
    """The one split of a comparison. For held-out scores, each demonstrator's episodes are split apart."""
    is_held_out = "held-out episodes" in SCORERS[scorer].needs
    split = split_file(store, share, seed, reporting=is_held_out)
    _, groups, counts = np.unique(
        list(map(str, store.demonstrators)), return_inverse=True, return_counts=True
    )
    has_copies = len(np.unique(store.digests)) < len(groups)
    if not is_held_out or len(counts) < 2 or counts.min() < _LEAST_EPISODES or has_copies:
        return split
    parts, rng = [], generator(seed, Stream.SPLIT)
    for group in range(len(counts)):
        rest, *held = (np.flatnonzero(groups == group),)
        for _ in range(2):
            rest, part, _ = split_episodes(rest, store.lengths, store.digests, share, rng, needed=True)
            held.append(part)
        parts.append([rest, *held])
    return Split(*(np.sort(np.concatenate(part)) for part in zip(*parts, strict=True)))


def fit(demos: Path, out: Path, config: FitConfig, runtime: Runtime, features: Path | None = None) -> None:
    """Write the arrays, having learned from the training episodes alone."""
    trains = list(config.trains.values())
    with (
        open_store(demos, runtime, features=features) as store,
        resume_folder(out, work_key(config.with_secrets(), store.reader.sha256)) as folder,
    ):
        steps = store.steps_of(split_for(store, config.scorer, trains[0].validation, config.split_seed).train)
        if config.for_scorer:
            data = TrainingData.of(store, steps, trains[0], runtime)._replace(folder=folder)
            arrays = load(SCORERS[config.for_scorer].code).fit(data)
        else:
            arrays = {name: np.zeros(len(steps), np.float32) for name in config.trains}
            for weights, draws in zip(
                arrays.values(), draws_for(store, steps, trains, runtime, folder), strict=True
            ):
                weights[steps.searchsorted(draws.steps)] = 1 if draws.weights is None else draws.weights
        write_bytes(out, safetensors.numpy.save(arrays, {"peerpl_fitted": ""}))


def read_fitted(path: Path | None) -> dict[str, Array]:
    return safetensors.numpy.load_file(path) if path else {}


def weighted(plain: Member, call: Call[TrialConfig]) -> Member:
    """The trial's member, from one that draws all the training steps alike."""
    train, draws = call.config.train, plain.draws
    if "weights" in call.inputs:
        with safetensors.safe_open(call.inputs["weights"], "numpy") as file:
            draws = Draws(draws.steps, train.seed, file.get_tensor(call.config.candidate))
    # Held-out steps only add to a checkpoint's learning curve.
    held_out = plain.validation_steps if call.config.is_kept else plain.validation_steps[:0]
    return plain._replace(config=train, draws=draws, validation_steps=held_out)
