"""Running any learner on a file: its networks, its checkpoints and whether it diverged."""

import math
from collections.abc import Sequence
from contextlib import ExitStack
from functools import cached_property, partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import torch

from peerpl.config.methods import METHODS
from peerpl.demos.copies import sequence_hash
from peerpl.demos.fingerprints import digests_in_float32
from peerpl.demos.splits import SHORTEST_COPY
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.envs.views import ViewMask
from peerpl.errors import DivergedError
from peerpl.offline.architectures import architecture_of, header_of
from peerpl.offline.features import prepare
from peerpl.offline.learners.learner import Lesson, PolicyLearner
from peerpl.offline.members import Member, with_takeovers
from peerpl.offline.trainer import CurvePoint, Trainer
from peerpl.policies.checkpoint import Checkpoint
from peerpl.policies.header import (
    MAX_DIGESTS,
    packed_digests,
    packed_flags,
)
from peerpl.policies.init import Init
from peerpl.policies.networks import Network, new_network
from peerpl.runtime.calls import load
from peerpl.runtime.compute import computing
from peerpl.runtime.progress import Progress
from peerpl.runtime.settings import Runtime

# The peer term stops pushing at a probability of 1e-8, or 18 nats, so no sound run comes near this.
_DIVERGED = 1000.0


def divergence(curve: list[CurvePoint], dimensions: int) -> DivergedError | None:
    for point in curve:
        step, error = int(point["step"] or 0), point.get("cross_entropy", point["loss"]) or 0
        if not all(math.isfinite(value or 0) for value in point.values()):
            return DivergedError.at(step, "the loss is NaN or infinite")
        if error > _DIVERGED * dimensions:
            return DivergedError.at(step, f"the error has grown to {error:.3g}")
    return None


class _Run:
    """All that happens between a learner's updates. `marks` are the steps of its checkpoints."""

    def __init__(self, learner: PolicyLearner, marks: Sequence[int]) -> None:
        self._learner, self._population, self._marks = learner, learner.population, marks
        self._kept = {
            step: {name: torch.zeros_like(weight) for name, weight in self._population.named_parameters()}
            for step in marks[:-1]
        }
        for step, weights in self._kept.items():
            learner.state |= {f"{step}:{name}": weight for name, weight in weights.items()}

    def after_step(self, trainer: Trainer, is_point: bool) -> bool:
        for name, weight in self._population.named_parameters() if trainer.step in self._kept else ():
            self._kept[trainer.step][name].copy_(weight.detach())
        if not is_point:
            return True
        points = self._learner.completed([curve.pop() for curve in trainer.curves], trainer.step - 1)
        for curve, point in zip(trainer.curves, points, strict=True):
            curve.append(point)
        return not all(divergence(curve, self._population.head.dimensions) for curve in trainer.curves)

    def _checkpoints(
        self, row: int, curve: list[CurvePoint], networks: Sequence[Network]
    ) -> list[Checkpoint]:
        store, (config, draws, _, episodes) = self._learner.store, self._learner.members[row]
        learnt = np.unique(store.episodes_of(draws.steps)) if episodes is None else episodes
        in_float32 = None if self._in_float32 is None else packed_digests(self._in_float32[learnt])
        source = packed_digests(store.digests[learnt]), in_float32, packed_flags(learnt, len(store.lengths))
        return [
            Checkpoint(header_of(store, network, config, step, curve, *source, self._order), network)
            for step, network in zip(self._marks, networks, strict=True)
        ]

    @cached_property
    def _in_float32(self) -> Array | None:
        store = self._learner.store
        return digests_in_float32(store) if len(store.digests) <= 2 * MAX_DIGESTS else None  # or it is slow

    @cached_property
    def _order(self) -> str | None:
        if (store := self._learner.store).blocks or store.lengths.min() >= SHORTEST_COPY:
            return None
        return sequence_hash(store.digests if self._in_float32 is None else self._in_float32)

    def results(self, curves: list[list[CurvePoint]]) -> list[list[Checkpoint] | DivergedError]:
        population, by_mark = self._population, list[list[Network]]()
        population.encoder.in_bfloat16 = population.head.in_bfloat16 = False
        for step in reversed(self._marks):
            population.load_state_dict(self._kept.get(step, {}), strict=False)
            by_mark.insert(0, [population.member(row) for row in range(len(curves))])
        return [
            divergence(curve, population.head.dimensions) or self._checkpoints(row, curve, networks)
            for row, (curve, *networks) in enumerate(zip(curves, *by_mark, strict=True))
        ]


def learn(
    store: Store,
    members: Sequence[Member],
    runtime: Runtime,
    folder: Path | None,
    *,
    checkpoints: int = 1,
    init: Init | None = None,
    env: EnvSpec | None = None,
    view_mask: ViewMask | None = None,
    label: str = "train-bc",
) -> list[list[Checkpoint] | DivergedError]:
    """Train members with the same `population`. Gives each one's evenly spaced checkpoints, or its error.

    Args:
        store: the file.
        members: what each learns from, and how.
        runtime: how to run.
        folder: where the run resumes from, if it is to. No other run may use it.
        checkpoints: how many to give. The last is the end of the run.
        init: a policy to start from.
        env: what the clones are for, if it is more than the file shows.
        view_mask: what they cannot see.
        label: what the progress calls it.
    """
    config = members[0].config
    architecture = init.architecture if init else architecture_of(store, config)
    members = [with_takeovers(store, one, architecture.chunk) for one in members]
    with computing(runtime, store.env) as compute, ExitStack() as stack:
        networks = [
            new_network(env or store.env, architecture, one.config.seed).to(compute.device) for one in members
        ]
        for network in networks:
            if init:
                init.copy_to(network)
            network.set_view(view_mask)

        def scratch() -> Path:
            return folder or Path(stack.enter_context(TemporaryDirectory()))

        frozen = prepare(networks[0].encoder, store, config, scratch, runtime, is_new=init is None)
        learner = load(METHODS[config.method].learner)(Lesson(store, members, networks, frozen))
        run = _Run(learner, config.marks(checkpoints))
        trainer = Trainer(learner, len(members), config.steps, folder, runtime.save_every)
        with Progress(label, config.steps, "steps", done=trainer.step, quiet=runtime.quiet) as progress:
            trainer.run(learner.batches(trainer.step), progress, partial(run.after_step, trainer))
        return run.results(trainer.curves)


def last_checkpoint(result: list[Checkpoint] | DivergedError) -> Checkpoint:
    if isinstance(result, DivergedError):
        raise result
    return result[-1]
