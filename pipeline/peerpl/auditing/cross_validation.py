"""Predicting each step's action with a clone that has not seen that step."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from peerpl.config.audit import AuditConfig
from peerpl.config.bc import BCConfig
from peerpl.demos.folds import folds_of
from peerpl.demos.sampler import Draws
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.objectives.label_floors import LEAST_LABELS, choose_xi
from peerpl.objectives.neighbours import nearest_elsewhere
from peerpl.offline.architectures import architecture_of
from peerpl.offline.learning import last_checkpoint, learn
from peerpl.offline.members import Member
from peerpl.offline.points import points_of
from peerpl.offline.predicting import outputs_at, sample_of
from peerpl.offline.weighers import draws_for
from peerpl.runtime.compute import computing
from peerpl.runtime.seeds import Stream, generator
from peerpl.runtime.settings import Runtime

# Slow and steady, so that the clones memorise little noise and their progress can be read.
_CLONE = {
    "method": "bc",
    "head": "bins",
    "activation": "tanh",
    "lr_schedule": "constant",
    "takeovers": "ignore",
}
# They judge the labels as recorded, one step at a time, so they take no weights, history, chunks or preset.
_INHERITED = ("seed", "steps", "hidden", "bins", "batch_size", "standardise", "top", "precision")
_VECTOR_LR = 1e-3
_MOST_NEIGHBOURS, _MOST_NEIGHBOUR_VALUES, _NEIGHBOUR_GROUPS = 2**14, 2**20, 10
_XI_FOLDS, _XI_STEPS = 3, (400, 800)


class Predictions(NamedTuple):
    """(n,) steps of the file, their (n, dimensions) labels, and (n, dimensions, labels) probabilities."""

    steps: Array
    labels: Array
    probabilities: Array


class Labels:
    """A file, with the labels of its actions, and the settings of the clones that predict them."""

    def __init__(self, store: Store, config: BCConfig) -> None:
        lr = config.lr or (None if store.env.has_images else _VECTOR_LR)
        plain = BCConfig(**_CLONE, **{name: getattr(config, name) for name in _INHERITED}, lr=lr)
        self.store = store
        self.config = plain.for_data(store.env, store.reader.steps)
        self.coding = architecture_of(store, self.config).coding(store.env)

    def at(self, steps: Array) -> Array:
        return self.coding.labels(self.store.actions[steps]).reshape(len(steps), -1).astype(np.int64)


def neighbour_labels(store: Store, predictions: Predictions) -> Array:
    """For a bounded share of the steps, the labels of the nearest one in another episode. Elsewhere, -1."""
    found = np.full_like(predictions.labels, -1)
    if store.env.has_images or (scale := store.scale) is None:
        return found
    most = min(_MOST_NEIGHBOURS, max(1, _MOST_NEIGHBOUR_VALUES // len(scale.mean)))
    rows = spread(np.arange(len(found)), most)
    steps = predictions.steps[rows]
    points = store.observations(steps).reshape(len(steps), -1)
    if fences := scale.fences:
        points = points.clip(fences.centre - fences.radius, fences.centre + fences.radius)
    points = points_of(store, points)
    groups = folds_of(store.lengths, store.digests, _NEIGHBOUR_GROUPS, generator(0, Stream.SPLIT))
    nearest = nearest_elsewhere(points.astype(np.float32), groups[steps])
    found[rows] = np.where(nearest[:, None] < 0, -1, predictions.labels[rows[nearest]])
    return found


def _ordinary(store: Store, steps: Array) -> Array:
    """Which steps have no wild observation, where a clone's mistake would be no fault of the label's."""
    ordinary = np.ones(len(steps), bool)
    if fences := store.scale and store.scale.fences:
        pieces = np.array_split(steps, 1 + len(steps) * store.env.state_size // _MOST_NEIGHBOUR_VALUES)
        ordinary = np.concatenate([~fences.wild(store.states(one)).any(axis=1) for one in pieces if one.size])
    # With many heavy-tailed columns, most rows are far out in one of them, and that is no glitch.
    return ordinary if ordinary.mean() >= 0.5 else np.ones_like(ordinary)


class Fold(NamedTuple):
    """A clone trains on the parts `train` of a file for `steps` steps, and predicts the parts `held_out`."""

    train: Sequence[int]
    held_out: Sequence[int]
    steps: int


def _cross_validate(
    labels: Labels, steps: Array, plans: Sequence[Sequence[Fold]], runtime: Runtime, task: str
) -> list[Predictions]:
    """For each plan, predictions of one sample of the `steps` of some episodes, in order.

    The folds of a plan hold out each part once, and train for equally long, as one population if they can.
    """
    store, sizes = labels.store, labels.coding.sizes
    episodes, parts = np.unique(store.episodes_of(steps)), sum(len(fold.held_out) for fold in plans[0])
    part_of = folds_of(
        store.lengths[episodes], store.digests[episodes], parts, generator(labels.config.seed, Stream.SPLIT)
    )
    sample = sample_of(store, np.arange(len(steps), dtype=np.int32), len(sizes) * max(sizes))
    sample = sample[_ordinary(store, steps[sample])]

    def predictions(folds: Sequence[Fold]) -> Iterator[Predictions]:
        config = labels.config.replace(steps=folds[0].steps).on(runtime, store.env)
        members = [
            Member(config, Draws(steps[np.isin(part_of, one.train)], config.seed), steps[:0]) for one in folds
        ]
        for fold, run in zip(folds, learn(store, members, runtime, None, label=task), strict=True):
            network = last_checkpoint(run).network
            own = steps[sample[np.isin(part_of[sample], fold.held_out)]]
            with computing(runtime, store.env):
                outputs = network.head.restricted(outputs_at(network, store, own), store.masks_at(own))
                probabilities = network.head.probabilities(outputs)
            yield Predictions(own, labels.at(own), probabilities.cpu().numpy())

    most, joined = (labels.config.population(store.env) or (None, 1))[1], []
    for plan in plans:
        folds = [fold for fold in plan if np.isin(part_of[sample], fold.held_out).any()]
        joined.append(
            _joined(
                [
                    one
                    for start in range(0, len(folds), most)
                    for one in predictions(folds[start : start + most])
                ]
            )
        )
    return joined


def _joined(pieces: Sequence[Predictions]) -> Predictions:
    order = np.argsort(np.concatenate([piece.steps for piece in pieces]))
    return Predictions(*(np.concatenate(column)[order] for column in zip(*pieces, strict=True)))


def _each_by_the_rest(parts: Array, steps: int) -> list[Fold]:
    """`parts` has a row for each fold."""
    return [Fold(np.setdiff1d(parts, row).tolist(), row.tolist(), steps) for row in parts]


def cross_validate(labels: Labels, config: AuditConfig, runtime: Runtime) -> list[Predictions]:
    """The audit's predictions, and those of two clones with half the data and half the steps.

    `config` must be resolved.
    """
    steps, parts = config.steps, np.arange(2 * config.folds)
    halved = _each_by_the_rest(parts.reshape(2, -1), max(1, steps // 2))
    plans = [
        _each_by_the_rest(parts.reshape(-1, 2), steps),
        [fold._replace(train=fold.train[1:]) for fold in halved],
    ]
    return _cross_validate(
        labels, np.arange(labels.store.reader.steps, dtype=np.int32), plans, runtime, "audit"
    )


def xi_without_rollouts(store: Store, config: BCConfig, runtime: Runtime) -> float:
    """The xi that the labels call for: 0 unless they are biased."""
    labels = Labels(store, config)
    (draws,) = draws_for(store, np.arange(store.reader.steps, dtype=np.int32), [labels.config], runtime)
    if len(draws.steps) < LEAST_LABELS:
        return 0.0
    # Longer training on a small file memorises the noise, which blurs the floors.
    steps = min(labels.config.steps, int(np.clip(len(draws.steps) // 4, *_XI_STEPS)))
    plan = _each_by_the_rest(np.arange(_XI_FOLDS)[:, None], steps)
    (predictions,) = _cross_validate(labels, draws.steps, [plan], runtime, "choosing xi")
    return choose_xi(predictions.probabilities, predictions.labels, neighbour_labels(store, predictions))
