"""Cloning: a loss between a head's outputs and labels, which are the log's actions or a method's own."""

from hashlib import sha256

import torch

from peerpl.config.methods import METHODS
from peerpl.demos.sampler import Batch, Sampler
from peerpl.envs.masks import fitted_to, flags_of
from peerpl.envs.spaces import Array
from peerpl.offline.data_scales import clipped_actions
from peerpl.offline.hiding import Hiding
from peerpl.offline.learners.learner import Lesson, PolicyLearner
from peerpl.offline.learners.losses import Losses
from peerpl.offline.learners.validation import Validation
from peerpl.offline.members import Member
from peerpl.offline.trainer import CurvePoint, Parts
from peerpl.policies.cameras import frames_of, shift_
from peerpl.runtime.calls import load


class Cloning(PolicyLearner):
    def __init__(self, lesson: Lesson) -> None:
        super().__init__(lesson)
        store, population, head = self.store, self.population, self.population.head
        features, population.encoder = lesson.frozen or (None, population.encoder)
        population.encoder.in_bfloat16 = head.in_bfloat16 = self.config.precision == "bf16"
        columns = {"targets": head.targets(clipped_actions(store))}
        self._labels = [self._labels_of(one, columns) for one in self.members]
        if store.masks is not None:
            # A demonstrator's illegal choice is learnt like any other, and masked when the clone plays.
            masks = store.masks | flags_of(store.actions, store.env.action_space)
            columns["masks"] = fitted_to(masks, store.env.action_space, head.space)
        history = lesson.networks[0].architecture.history
        self.sampler = Sampler(
            store, columns, self.device, history=history, chunk=head.chunk, features=features
        )
        configs, draws, held_out, _ = zip(*self.members, strict=True)
        self._losses = Losses(configs, draws, head, columns["targets"], self.device)
        self._validation = Validation(population, self._losses, self.sampler, held_out)
        self._hiding = Hiding(store, population)
        self._hiding.shrink_vectors()
        self._minimise = self.optimiser("policy", population, self.rate)

    def _labels_of(self, member: Member, columns: dict[str, Array]) -> str:
        """The name of its column, which is added unless another member has the same."""
        if not (code := METHODS[member.config.method].labels):
            return "targets"
        steps = member.steps_in(self.store)
        if (name := f"{code} {sha256(steps.tobytes()).hexdigest()}") not in columns:
            columns[name] = self.population.head.targets(load(code)(self.store, steps))
        return name

    def update(self, batch: Batch, step: int) -> Parts:
        noise, targets = self.noise_at(step), batch["targets"]
        if set(self._labels) != {"targets"}:
            targets = torch.stack([batch[name][row] for row, name in enumerate(self._labels)])
        if self.config.image_shift:
            for frames in frames_of(self.store.env, batch["observations"][0]):
                shift_(frames, self.config.image_shift, noise)
        with self._hiding.at(step, targets.shape[1]):
            outputs = self.population(batch["observations"])
        parts = self._losses(*self.population.head.pairs(outputs, targets, noise), step, batch.get("masks"))
        self._minimise(torch.cat([one["loss"] for one in parts]), step)
        return parts

    def completed(self, points: list[CurvePoint], step: int) -> list[CurvePoint]:
        figures = zip(self.members, points, self._validation.figures(step), strict=True)
        return [{"step": step + 1, "xi": one.config.xi_at_step(step), **a, **b} for one, a, b in figures]
