"""What the loop asks of a learner of policies."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

import torch

from peerpl.demos.sampler import Batch, Sampler
from peerpl.demos.store import Store
from peerpl.offline.features import Frozen
from peerpl.offline.members import Member
from peerpl.offline.trainer import CurvePoint, Learner, Rate, cosine
from peerpl.policies.networks import Network
from peerpl.policies.stacked import Population
from peerpl.runtime.seeds import Stream, draw_seed, generator


class Lesson(NamedTuple):
    """Each member has one of the `networks`."""

    store: Store
    members: Sequence[Member]
    networks: list[Network]
    frozen: Frozen | None


class PolicyLearner(Learner):
    """Trains the `population`. A subclass makes its `sampler` and its optimisers, and writes `update`.

    Attributes:
        config: the settings that the members share.
        rate: the learning rate at each step, as those give it.
    """

    sampler: Sampler

    def __init__(self, lesson: Lesson) -> None:
        super().__init__()
        self.store, self.members, self.config = lesson.store, lesson.members, lesson.members[0].config
        self.population, self.device = Population(lesson.networks), lesson.networks[0].device
        lr, is_cosine = self.config.lr, self.config.lr_schedule == "cosine"
        self.rate: Rate = cosine(lr, self.config.steps) if is_cosine else lambda _: lr
        self._noise = torch.Generator()
        self._first_seed = draw_seed(generator(self.config.seed, Stream.ACTING))

    def noise_at(self, step: int) -> torch.Generator:
        """It depends on the step alone, so that a resumed run draws the same."""
        return self._noise.manual_seed(self._first_seed + 1 + step)

    def batches(self, first: int) -> Iterable[Batch]:
        draws = [one.draws for one in self.members]
        return self.sampler.batches(draws, self.config.batch_size, first, self.config.steps)

    def completed(self, points: list[CurvePoint], step: int) -> list[CurvePoint]:
        """Each member's new point of its curve, with any figures that are too costly for every step."""
        return points
