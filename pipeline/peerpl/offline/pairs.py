"""Small stacked networks of a state and an action. Critics, classifiers and models are made of them."""

import itertools
import math
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from peerpl.config.bc import BCConfig
from peerpl.config.clone import CloneSettings, TakeoverUse
from peerpl.demos.action_scales import ordinary_actions
from peerpl.demos.sampler import Batch, Draws, Sampler
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array, DiscreteSpace, choices_of
from peerpl.envs.spec import EnvSpec
from peerpl.offline.hiding import Hiding
from peerpl.offline.trainer import Learner, Parts, Trainer, cosine
from peerpl.policies.encoders import Encoded, Encoder
from peerpl.policies.header import Standardisation, architecture_for
from peerpl.policies.networks import new_network
from peerpl.policies.stacked import Layer, StackedLayers
from peerpl.runtime.progress import Progress
from peerpl.runtime.settings import Runtime

_BATCH, _MOST_STEPS = 128, 20_000
_IMAGE_BATCH, _IMAGE_LR, _IMAGE_COST = 64, 3e-4, 4
_ONE_ACTION = DiscreteSpace(n=1)
_PIECE_STEPS, _PIECE_BYTES = 4096, 2**23


class TrainingData(NamedTuple):
    """What a weigher or a model may learn from, and how.

    Attributes:
        steps: the training steps of the file.
        weights: theirs so far, or None if they are equal.
        clone_steps: how long the clones train, which its own training is in proportion to.
        folder: where it resumes from, if it is to.
        takeovers: what the clones make of those, if it is not the file's default.
    """

    store: Store
    steps: Array
    weights: Array | None
    runtime: Runtime
    clone_steps: int
    in_bfloat16: bool = False
    folder: Path | None = None
    takeovers: TakeoverUse | None = None

    @classmethod
    def of(cls, store: Store, steps: Array, config: BCConfig, runtime: Runtime) -> "TrainingData":
        usual = CloneSettings().for_data(store.env, store.reader.steps).steps  # a flow head takes far more
        in_bfloat16 = store.env.has_images and config.precision == "bf16"
        clone_steps = min(config.steps, usual) if config.is_flow else config.steps
        return cls(store, steps, None, runtime, clone_steps, in_bfloat16, takeovers=config.takeovers)


class ActionInputs(nn.Module):
    """From (..., dimensions) actions to a network's inputs: numbers standardised, and choices one-hot."""

    numbers: Tensor
    shift: Tensor
    scale: Tensor
    ends: Tensor
    columns: Tensor
    values: Tensor

    def __init__(self, store: Store) -> None:
        super().__init__()
        choices = choices_of(store.env.action_space)
        sizes = np.array([own.size for own in choices])
        constants = {
            "numbers": np.flatnonzero(sizes == 0),
            "columns": np.repeat(np.arange(len(sizes)), sizes),
            "values": np.concatenate(choices, dtype=float),
        }
        if not sizes.all():
            sample = ordinary_actions(store)[:, sizes == 0]
            spread = sample.std(0)
            constants |= {"shift": sample.mean(0), "scale": np.where(spread, spread, 1), "ends": sample[:2]}
        self.width = int(np.maximum(sizes, 1).sum())
        for name, values in constants.items():
            self.register_buffer(name, torch.as_tensor(values), persistent=False)

    def forward(self, actions: Tensor) -> Tensor:
        parts = []
        if len(self.numbers):
            parts.append((actions.index_select(-1, self.numbers).clamp(*self.ends) - self.shift) / self.scale)
        if len(self.columns):
            parts.append(actions.index_select(-1, self.columns) == self.values)
        return torch.cat(parts, dim=-1).float()


def new_layers(members: int, widths: list[int]) -> Iterator[Layer]:
    generator = torch.Generator().manual_seed(0)
    for number, (inputs, outputs) in enumerate(itertools.pairwise(widths), 2):
        size = 0.01 if number == len(widths) else 1 / math.sqrt(inputs)
        weight, bias = torch.empty(members, outputs, inputs), torch.empty(members, outputs, 1)
        yield (
            weight.uniform_(-math.sqrt(3) * size, math.sqrt(3) * size, generator=generator),
            bias.uniform_(-size, size, generator=generator),
        )


def new_encoder(env: EnvSpec, **architecture: Any) -> Encoder:
    plain = env.model_copy(update={"action_space": _ONE_ACTION})
    return new_network(plain, architecture_for(plain, (), **architecture), 0).encoder


class PairNetworks(nn.Module):
    """`members` networks with `outputs` each, which share the encoders of observations and of actions."""

    def __init__(self, data: TrainingData, members: int, outputs: int = 1) -> None:
        super().__init__()
        env, scale = data.store.env, data.store.scale
        scaling = scale and Standardisation.of(
            scale.mean, scale.std, env.observation_space.dtype, fences=scale.fences
        )
        known = data.store.features
        self.encoder = new_encoder(env, standardisation=scaling) if known is None else Encoded(known.shape[1])
        self.encoder.in_bfloat16 = data.in_bfloat16
        self.actions = ActionInputs(data.store)
        inputs = self.encoder.features_dim + self.actions.width
        self.width = 64 if inputs <= 12 else 128 if inputs <= 64 else 256
        self.layers = StackedLayers(
            list(new_layers(members, [inputs, self.width, self.width, outputs])), "silu"
        )

    def forward(self, features: Tensor, actions: Tensor) -> Tensor:
        """From (members, batch, ...) encoded observations and actions to (members, outputs, batch)."""
        outputs: Tensor = self.layers(torch.cat([features.mT, actions.mT], dim=1))
        return outputs


def columns_of(store: Store) -> dict[str, Array]:
    rows = len(store.actions)
    return {"actions": store.taken.reshape(rows, -1), "labels": store.actions.reshape(rows, -1)}


class PairLearner(Learner):
    """Trains the `networks` on shared batches, for `length` times as many steps as a clone takes."""

    def __init__(
        self,
        data: TrainingData,
        networks: PairNetworks,
        losses: Callable[[Batch], Tensor],
        *,
        lr: float,
        length: float,
    ) -> None:
        super().__init__()
        images = data.store.env.has_images and data.store.features is None
        self._data, self._losses, self._size = data, losses, _IMAGE_BATCH if images else _BATCH
        self._steps = min(math.ceil(length * data.clone_steps / (_IMAGE_COST if images else 1)), _MOST_STEPS)
        rate = cosine(_IMAGE_LR if images else lr * 64 / networks.width, self._steps)
        self._minimise, self._hiding = self.optimiser("pairs", networks, rate), Hiding(data.store, networks)

    def update(self, batch: Batch, step: int) -> Parts:
        with self._hiding.at(step, self._size):
            losses = self._losses({name: one[0] for name, one in batch.items()})
        self._minimise(losses, step)
        return [{"loss": losses.sum()[None]}]

    def fit(self, sampler: Sampler, label: str) -> None:
        data, steps = self._data, self._steps
        trainer = Trainer(self, 1, steps, data.folder, data.runtime.save_every)
        batches = sampler.batches([Draws(data.steps, 0, data.weights)], self._size, trainer.step, steps)
        with Progress(label, steps, "steps", done=trainer.step, quiet=data.runtime.quiet) as progress:
            trainer.run(batches, progress)


@torch.inference_mode()
def at_every_step(data: TrainingData, sampler: Sampler, figure: Callable[[Batch], Tensor]) -> Array:
    """A figure for each of the training steps, in bounded memory."""
    size = max(1, min(_PIECE_BYTES // data.store.env.observation_bytes, _PIECE_STEPS))
    pieces = (sampler.batch(data.steps[start : start + size]) for start in range(0, len(data.steps), size))
    return np.concatenate([figure(piece).cpu().numpy() for piece in pieces])
