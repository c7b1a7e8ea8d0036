"""Predicting each step's action with a clone that has not seen that step."""

import itertools
from typing import NamedTuple

import numpy as np
import torch

from peerpl.config.audit import AuditConfig
from peerpl.config.base import given
from peerpl.config.bc import CloneSettings
from peerpl.config.runtime import Runtime
from peerpl.demos.batches import spread
from peerpl.demos.corpus import Corpus
from peerpl.envs.spaces import Array
from peerpl.learners.cloning import architecture_of
from peerpl.learners.peer_bc import PeerBC
from peerpl.policies.actor import outputs_of
from peerpl.policies.networks import Network, build_network
from peerpl.runtime.compute import computing
from peerpl.runtime.progress import Progress
from peerpl.runtime.seeds import Stream, generator

_MOST_STEPS = {"vector": 200_000, "image": 20_000}
_MOST_PROBABILITIES = 2**24
_PIECE_BYTES = 2**23


class Predictions(NamedTuple):
    """(n,) steps of the file, their (n, dimensions) labels, and (n, dimensions, labels) probabilities."""

    steps: Array
    labels: Array
    probabilities: Array


def sample_of(corpus: Corpus, steps: Array) -> Array:
    """As many of `steps` as are worth predicting, and whose predictions fit in memory."""
    sizes, most = corpus.coding.sizes, _MOST_STEPS["image" if corpus.env.has_images else "vector"]
    return spread(steps, min(most, _MOST_PROBABILITIES // (len(sizes) * max(sizes))))


def predict(network: Network, corpus: Corpus, steps: Array) -> Predictions:
    labels, probabilities = [], []
    piece = max(1, min(_PIECE_BYTES // corpus.env.observation_bytes, 8192))
    for start in range(0, len(steps), piece):
        batch = corpus.table.read(steps[start : start + piece])
        labels.append(batch.labels.reshape(len(batch.labels), -1))
        probabilities.append(network.head.probabilities(outputs_of(network, batch.observations)))
    return Predictions(steps, np.concatenate(labels), np.concatenate(probabilities))


def _folds(lengths: Array, folds: int, seed: int) -> Array:
    """The fold of each step. Neighbouring steps are alike, so folds are whole episodes, or else stretches."""
    if len(lengths) >= folds:
        return np.repeat(
            (generator(seed, Stream.SPLIT).permutation(len(lengths)) % folds).astype(np.uint8), lengths
        )
    return np.asarray(np.arange(lengths.sum()) * folds // lengths.sum(), np.uint8)


def cross_validate(corpus: Corpus, config: AuditConfig, runtime: Runtime) -> Predictions:
    """For a sample of the file's steps, in order. `config` must be resolved."""
    images, table, steps = corpus.env.has_images, corpus.table, given(config.steps)
    settings = CloneSettings().resolved(images=images)
    architecture = architecture_of(corpus, settings)
    fold_of = _folds(corpus.reader.lengths, given(config.folds), config.seed)
    everything = np.arange(len(fold_of), dtype=np.int32)
    sample, parts, done = sample_of(corpus, everything), [], itertools.count(1)
    with (
        computing(runtime, images=images) as compute,
        Progress("audit", given(config.folds) * steps, "steps", quiet=runtime.quiet) as progress,
    ):
        torch.manual_seed(config.seed)
        for fold in np.unique(fold_of[sample]):
            taught = everything[fold_of != fold]
            network = build_network(corpus.env, architecture).to(compute.device)
            learner = PeerBC(
                network, table.frequencies(taught), lr=given(settings.lr), batch_size=settings.batch_size
            )
            batches = table.batches(taught, settings.batch_size, config.seed, 0, steps)
            learner.train(batches, steps, lambda: progress.update(next(done)))
            parts.append(predict(network, corpus, sample[fold_of[sample] == fold]))
    order = np.argsort(np.concatenate([part.steps for part in parts]))
    return Predictions(*(np.concatenate(column)[order] for column in zip(*parts, strict=True)))
