"""Predicting each step's action with a clone that has not seen that step."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch

from peerpl.config.audit import AuditConfig
from peerpl.config.bc import BCConfig, CloneSettings
from peerpl.demos.batch import Batch
from peerpl.demos.batches import spread
from peerpl.demos.corpus import Corpus
from peerpl.demos.folds import folds_of
from peerpl.envs.spaces import Array
from peerpl.objectives.label_floors import LEAST_LABELS, choose_xi
from peerpl.objectives.neighbours import nearest_elsewhere
from peerpl.offline.cloning import architecture_of
from peerpl.online.peer_bc import PeerBC
from peerpl.policies.actor import outputs_of
from peerpl.policies.networks import Network, build_network
from peerpl.runtime.compute import computing
from peerpl.runtime.progress import Progress
from peerpl.runtime.records import given
from peerpl.runtime.seeds import Stream, generator
from peerpl.runtime.settings import Runtime

_MOST_STEPS = {"vector": 200_000, "image": 20_000}
_MOST_PROBABILITIES = 2**24
_PIECE_BYTES = 2**23
_MOST_NEIGHBOURS, _MOST_NEIGHBOUR_VALUES, _NEIGHBOUR_GROUPS = 2**14, 2**20, 10
_XI_FOLDS, _XI_STEPS = 3, (400, 800)


class Predictions(NamedTuple):
    """(n,) steps of the file, their (n, dimensions) labels, and (n, dimensions, labels) probabilities."""

    steps: Array
    labels: Array
    probabilities: Array


def sample_of(corpus: Corpus, steps: Array) -> Array:
    """As many of `steps` as are worth predicting, and whose predictions fit in memory."""
    sizes, most = corpus.coding.sizes, _MOST_STEPS["image" if corpus.env.has_images else "vector"]
    return spread(steps, min(most, _MOST_PROBABILITIES // (len(sizes) * max(sizes))))


def _pieces(corpus: Corpus, steps: Array) -> Iterator[Batch]:
    size = max(1, min(_PIECE_BYTES // corpus.env.observation_bytes, 8192))
    return (corpus.table.read(steps[start : start + size]) for start in range(0, len(steps), size))


def predict(network: Network, corpus: Corpus, steps: Array) -> Predictions:
    labels, probabilities = [], []
    for batch in _pieces(corpus, steps):
        labels.append(batch.labels.reshape(len(batch.labels), -1))
        probabilities.append(network.head.probabilities(outputs_of(network, batch.observations)))
    return Predictions(steps, np.concatenate(labels), np.concatenate(probabilities))


def neighbour_labels(corpus: Corpus, predictions: Predictions) -> Array:
    """For a bounded share of the steps, the labels of the nearest one in another episode. Elsewhere, -1."""
    found, table = np.full_like(predictions.labels, -1), corpus.table
    if (scale := table.scale) is None:
        return found
    most = min(_MOST_NEIGHBOURS, max(1, _MOST_NEIGHBOUR_VALUES // len(scale.mean)))
    rows = spread(np.arange(len(found)), most)
    steps = predictions.steps[rows]
    points = (table.read(steps).observations.reshape(len(steps), -1) - scale.mean) / np.where(
        scale.std, scale.std, 1
    )
    groups = folds_of(corpus.reader.lengths, table.digests, _NEIGHBOUR_GROUPS, generator(0, Stream.SPLIT))
    nearest = nearest_elsewhere(points.astype(np.float32), groups[steps])
    found[rows] = np.where(nearest[:, None] < 0, -1, predictions.labels[rows[nearest]])
    return found


def _ordinary(corpus: Corpus, steps: Array) -> Array:
    """Which steps have no wild observation, where a clone's mistake would be no fault of the label's."""
    ordinary = np.ones(len(steps), bool)
    if fences := corpus.table.fences:
        rows = (batch.observations.reshape(len(batch.labels), -1) for batch in _pieces(corpus, steps))
        ordinary = np.concatenate([~fences.wild(piece).any(axis=1) for piece in rows])
    # With many heavy-tailed columns, most rows are far out in one of them, and that is no glitch.
    return ordinary if ordinary.mean() >= 0.5 else np.ones_like(ordinary)


class Fold(NamedTuple):
    """A clone trains on the parts `train` of a file for `steps` steps, and predicts the parts `held_out`."""

    train: Sequence[int]
    held_out: Sequence[int]
    steps: int


def _cross_validate(
    corpus: Corpus,
    episodes: Array,
    plans: Sequence[Sequence[Fold]],
    settings: CloneSettings,
    runtime: Runtime,
    task: str,
) -> list[Predictions]:
    """For each plan, predictions of one sample of the steps of `episodes`, in order.

    The folds of a plan hold out each part once.
    """
    table, architecture = corpus.table, architecture_of(corpus, settings)
    parts = sum(len(fold.held_out) for fold in plans[0])
    rng = generator(settings.seed, Stream.SPLIT)
    part_of = folds_of(corpus.reader.lengths[episodes], table.digests[episodes], parts, rng)
    steps = table.steps_of(episodes)
    sample = sample_of(corpus, np.arange(len(steps), dtype=np.int32))
    sample = sample[_ordinary(corpus, steps[sample])]
    total, done = sum(fold.steps for plan in plans for fold in plan), itertools.count(1)

    def run(fold: Fold) -> Predictions:
        taught = steps[np.isin(part_of, fold.train)]
        network = build_network(corpus.env, architecture).to(compute.device)
        learner = PeerBC(
            network, table.frequencies(taught), lr=given(settings.lr), batch_size=settings.batch_size
        )
        batches = table.batches(taught, settings.batch_size, settings.seed, 0, fold.steps)
        learner.train(batches, fold.steps, lambda: progress.update(next(done)))
        return predict(network, corpus, steps[sample[np.isin(part_of[sample], fold.held_out)]])

    with (
        computing(runtime, images=corpus.env.has_images) as compute,
        Progress(task, total, "steps", quiet=runtime.quiet) as progress,
    ):
        torch.manual_seed(settings.seed)
        return [
            _joined([run(fold) for fold in plan if np.isin(part_of[sample], fold.held_out).any()])
            for plan in plans
        ]


def _joined(pieces: Sequence[Predictions]) -> Predictions:
    order = np.argsort(np.concatenate([piece.steps for piece in pieces]))
    return Predictions(*(np.concatenate(column)[order] for column in zip(*pieces, strict=True)))


def _each_by_the_rest(parts: Array, steps: int) -> list[Fold]:
    """`parts` has a row for each fold."""
    return [Fold(np.setdiff1d(parts, row).tolist(), row.tolist(), steps) for row in parts]


def cross_validate(corpus: Corpus, config: AuditConfig, runtime: Runtime) -> list[Predictions]:
    """The audit's predictions, and those of two clones with half the data and half the steps.

    `config` must be resolved.
    """
    steps, parts = given(config.steps), np.arange(2 * given(config.folds))
    halved = _each_by_the_rest(parts.reshape(2, -1), max(1, steps // 2))
    plans = [
        _each_by_the_rest(parts.reshape(-1, 2), steps),
        [fold._replace(train=fold.train[1:]) for fold in halved],
    ]
    settings = CloneSettings(seed=config.seed).resolved(images=corpus.env.has_images)
    return _cross_validate(corpus, np.arange(len(corpus.reader)), plans, settings, runtime, "audit")


def xi_without_rollouts(corpus: Corpus, config: BCConfig, runtime: Runtime) -> float:
    """The xi that the labels call for: 0 unless they are biased. `config` must be resolved."""
    episodes = corpus.best_of(np.arange(len(corpus.reader)), config.top)
    if (size := int(corpus.reader.lengths[episodes].sum())) < LEAST_LABELS:
        return 0.0
    # Longer training on a small file memorises the noise, which blurs the floors.
    steps = min(given(config.steps), int(np.clip(size // 4, *_XI_STEPS)))
    plan = _each_by_the_rest(np.arange(_XI_FOLDS)[:, None], steps)
    (predictions,) = _cross_validate(corpus, episodes, [plan], config, runtime, "choosing xi")
    return choose_xi(predictions.probabilities, predictions.labels, neighbour_labels(corpus, predictions))
