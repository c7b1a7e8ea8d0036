"""Small, quick clones of parts of a file, whose errors on the other parts tell how those differ."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from peerpl.demos.folds import folds_of
from peerpl.demos.sampler import Batch, Draws
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.actions import ActionCoding
from peerpl.envs.field_types import EMBEDDING
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.offline.hiding import Hiding
from peerpl.offline.outcomes import tasks_of
from peerpl.offline.pairs import ActionInputs, new_layers
from peerpl.offline.ranking.sketches import coded, shortened, sketches_at
from peerpl.offline.trainer import Descent, Trainer, cosine
from peerpl.policies.field_inputs import FieldInputs
from peerpl.policies.stacked import StackedLayers
from peerpl.runtime.progress import Progress
from peerpl.runtime.seeds import Stream, generator

FOLDS = 3
_MOST_VECTORS, _MOST_IMAGES, _MOST_VALUES = 60_000, 20_000, 2**24
_WIDTH, _BATCH, _LR = 64, 128, 1e-2
_LEAST_STEPS, _MOST_STEPS, _ROWS_PER_STEP = 200, 1000, 4
_PIECE_VALUES, _MOST_LABELS = 2**22, 128
_WILD_MOTION = 0.005  # this share at each end is clipped, since an angle that wraps seems to jump


class Errors(NamedTuple):
    """(judges, rows) each, as means over the action's dimensions.

    For a continuous action both are the absolute error, in standard deviations of the actions.

    Attributes:
        regrets: how much likelier the judge finds its own choice, so that a close call costs little.
        misses: whether its choice is another.
    """

    regrets: Array
    misses: Array


class Judges:
    """A bounded sample of some steps, on which clones are trained and tried. It belongs in `computing`.

    Attributes:
        steps: of the file, one for each row of the sample.
        rows: for each row, its episode's place among `episodes`. Masks of episodes have that order too.
        states: for each row, what it observed and its task.
    """

    def __init__(self, store: Store, episodes: Array, steps: Array, *, quiet: bool) -> None:
        most = _MOST_IMAGES if store.env.has_images else _MOST_VECTORS
        self.steps = spread(steps, max(1, min(most, _MOST_VALUES // sketches_at(store, steps[:1]).size)))
        self._store, self._quiet = store, quiet
        self.rows, self._tasks = (
            episodes.searchsorted(store.episodes_of(self.steps)),
            tasks_of(store)[episodes],
        )
        lengths, within = store.lengths[episodes], self.steps - store.starts[episodes][self.rows]
        folds = folds_of(lengths, store.digests[episodes], FOLDS, generator(0, Stream.SPLIT))
        self.folds = folds[(lengths.cumsum() - lengths)[self.rows] + within]
        read, places = np.unique([self.steps, self._earlier(1)], return_inverse=True)
        now, before = shortened(store, sketches_at(store, read))[places.reshape(2, -1)]
        motion = (now - before).clip(*np.quantile(now - before, [_WILD_MOTION, 1 - _WILD_MOTION], axis=0))
        spreads = np.where(motion.std(0), motion.std(0), 1)
        task = [coded(self._tasks[self.rows])] if np.ptp(self._tasks) else []
        self._inputs = torch.from_numpy(np.hstack([now, *task, motion / spreads], dtype=np.float32))
        self.states = self._inputs[:, : -motion.shape[1]]
        if store.env.categories:
            self._stored = torch.from_numpy(store.states(self.steps)).float()
        self._sizes: Sequence[int] = ()
        if isinstance(space := store.env.action_space, BoxSpace):
            self._standardised = ActionInputs(store)
            self._targets = self._actions(self.steps)
        else:
            coding = ActionCoding(space)
            labels = coding.labels(store.actions[self.steps]).reshape(len(self.steps), -1)
            self._sizes = [min(size, _MOST_LABELS) for size in coding.sizes]
            self._targets = torch.from_numpy(
                np.column_stack([_few(one) for one in labels.T.astype(np.int64)])
            )

    def by_task(self, least: int) -> Iterator[Array]:
        """A mask of the episodes of each task that has at least so many."""
        return (self._tasks == task for task in np.flatnonzero(np.bincount(self._tasks) >= least))

    def by_fold(self, episodes: Array) -> list[Array]:
        """For each fold, a mask of the rows of these episodes that lie outside it."""
        return [episodes[self.rows] & (self.folds != fold) for fold in range(FOLDS)]

    def held_out(self, errors: Array) -> Array:
        """Of judges that were trained `by_fold`, the errors of the one that has not seen each row."""
        return errors.reshape(-1, FOLDS, len(self.rows))[:, self.folds, np.arange(len(self.rows))]

    def means(self, values: Array) -> Array:
        """For each episode, the mean at its rows. NaN does not count, and stands where nothing does."""
        counts, totals = (
            np.bincount(self.rows, one, len(self._tasks))
            for one in (~np.isnan(values), np.nan_to_num(values))
        )
        return np.asarray(totals / np.where(counts, counts, np.nan))

    def _earlier(self, by: int) -> Array:
        return np.asarray(
            np.maximum(self.steps - by, self._store.starts[self._store.episodes_of(self.steps)])
        )

    def _actions(self, steps: Array) -> Tensor:
        actions = self._store.actions[steps].reshape(len(steps), -1).astype(np.float64)
        standardised: Tensor = self._standardised(torch.from_numpy(actions))
        return standardised

    def jerks(self) -> Array | None:
        """The size of each continuous action's second difference, in the units of the errors."""
        if self._sizes:
            return None
        second = self._targets - 2 * self._actions(self._earlier(1)) + self._actions(self._earlier(2))
        return second.abs().mean(1).numpy()

    def errors(self, train_masks: Sequence[Array], sees_motion: Sequence[bool]) -> Errors:
        """At every row, of a judge for each mask of the rows to learn from.

        One that `sees_motion` is also shown how the observation changed since the step before.
        """
        return Errors(*self._fit(train_masks, sees_motion, self._targets, self._sizes))

    def progress_errors(self, train_masks: Sequence[Array], progress: Array) -> Array:
        """(judges, rows): of judges that tell from an observation how far through its episode it comes."""
        targets = torch.from_numpy(progress.astype(np.float32))[:, None]
        return np.asarray(self._fit(train_masks, [False] * len(train_masks), targets, ())[0])

    def _fit(
        self, train_masks: Sequence[Array], sees_motion: Sequence[bool], targets: Tensor, sizes: Sequence[int]
    ) -> Array:
        inputs, outputs = self._inputs.shape[1], sum(sizes) or targets.shape[1]
        shown = torch.ones(len(train_masks), inputs, 1)
        shown[~torch.tensor(sees_motion), self.states.shape[1] :] = 0
        inputs += EMBEDDING * len(self._store.env.categories)
        layers = StackedLayers(list(new_layers(len(train_masks), [inputs, _WIDTH, _WIDTH, outputs])), "silu")
        fields = (
            [FieldInputs.stacked([FieldInputs(self._store.env.fields)] * len(train_masks))]
            if self._store.env.categories
            else []
        )
        model = nn.ModuleList([layers, *fields])
        hiding = Hiding(self._store, model)

        def outputs_at(rows: Tensor) -> Tensor:
            """From (judges, batch) rows. Each judge learns vectors of its own for the categories."""
            vectors = [
                one.embedded(self._stored[rows.flatten()]).reshape(*rows.shape, -1).mT for one in fields
            ]
            seen = self._inputs[rows].mT * shown
            return layers.forward(torch.cat([seen, *vectors], dim=1) if vectors else seen)

        draws = [Draws(np.flatnonzero(mask), 0) for mask in train_masks]
        steps = int(
            np.clip(max(len(one.steps) for one in draws) // _ROWS_PER_STEP, _LEAST_STEPS, _MOST_STEPS)
        )

        def loss(batch: Batch, step: int) -> Tensor:
            with hiding.at(step, _BATCH):
                outputs = outputs_at(batch["rows"])
            return _loss(outputs, targets[batch["rows"]].mT, sizes)

        trainer = Trainer(Descent(model, loss, cosine(_LR, steps)), 1, steps)
        with Progress("ranking", steps, "steps", quiet=self._quiet, minor=True) as progress:
            trainer.run(_batches(draws, steps), progress)
        size = max(1, _PIECE_VALUES // (len(train_masks) * max(_WIDTH, inputs, outputs)))
        with torch.inference_mode():
            pieces = [
                _errors(outputs_at(rows.expand(len(train_masks), -1)), targets[rows].T, sizes)
                for rows in torch.arange(len(targets)).split(size)
            ]
        return torch.cat(pieces, dim=-1).numpy()


def _few(labels: Array) -> Array:
    """Past `_MOST_LABELS`, rare labels share the numbers of frequent ones. Few mistakes hide so."""
    if labels.max() < _MOST_LABELS:
        return labels
    return np.asarray(np.argsort(np.argsort(-np.bincount(labels), kind="stable"))[labels] % _MOST_LABELS)


def _loss(outputs: Tensor, targets: Tensor, sizes: Sequence[int]) -> Tensor:
    """Both are (judges, width, batch). `sizes` counts each dimension's labels, if the targets are labels."""
    if not sizes:
        return (outputs - targets).abs().mean()
    pairs = zip(outputs.split(list(sizes), dim=1), targets.unbind(1), strict=True)
    return torch.stack([functional.cross_entropy(*pair) for pair in pairs]).mean()


def _errors(outputs: Tensor, targets: Tensor, sizes: Sequence[int]) -> Tensor:
    if not sizes:
        return (outputs - targets).abs().mean(1).expand(2, -1, -1)
    regrets = []
    for logits, labels in zip(outputs.split(list(sizes), dim=1), targets, strict=True):
        chances = logits.softmax(1)
        regrets.append(chances.amax(1) - chances[:, labels, torch.arange(len(labels))])
    return torch.stack([torch.stack(regrets).mean(0), (torch.stack(regrets) > 0).float().mean(0)])


def _batches(draws: Sequence[Draws], steps: int) -> Iterator[Batch]:
    drawn = np.stack([one.between(0, steps * _BATCH).reshape(steps, -1) for one in draws], axis=1)
    return ({"rows": batch} for batch in torch.from_numpy(drawn))
