"""Idle starts and ends: unpaid steps at which neither the observation nor the action changes."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from peerpl.demos.episode import BY_STEP, Episode
from peerpl.demos.sampler import window
from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.spaces import Array, BoxSpace
from peerpl.offline.outcomes import successes_of, task_means, tasks_of
from peerpl.offline.ranking.sketches import sketches_at

_SAMPLE = 4096
_STILL = 0.5  # of the mean change in one step
_LEAST_IDLE = 5
_KEPT_ON_ARRIVAL = 2  # so that a clone still learns to stop
_FIRST_LOOK = 16


class Idle(NamedTuple):
    """How many steps to cut at each end. `throughout` episodes have nothing else, and none are cut."""

    start: int = 0
    end: int = 0
    throughout: bool = False

    def cut(self, length: int) -> Array:
        """Of an episode of this length. The very last step stays, with the ending that it led to."""
        return np.asarray(np.r_[: self.start, length - 1 - self.end : length - 1])

    def steps(self, length: int) -> Array:
        """Those that are cut, and the idle ones that stay."""
        return np.asarray(np.r_[: self.start, length - (self.end and self.end + _KEPT_ON_ARRIVAL) : length])


def _is_paid(store: Store) -> Array:
    """Which steps do the task: they earn something, or cost less than its steps mostly do.

    Rewards for progress are paid for merely being somewhere, so those must be above the mean.
    """
    rewards = np.nan_to_num(store.rewards)
    usual = task_means(rewards, np.repeat(tasks_of(store), store.lengths))
    bar = usual if store.env.progress else usual.clip(max=0)
    return np.asarray((store.rewards > bar) & ~np.isclose(rewards, bar, atol=0))


class _Stillness:
    """What counts as no change, among some steps of a file."""

    def __init__(self, store: Store, steps: Array) -> None:
        self._store, self._actions = store, store.actions.reshape(len(store.actions), -1)
        self._is_paid, steps = _is_paid(store), spread(steps, _SAMPLE)
        spreads = self._actions[steps].std(0, dtype=np.float64)
        self._scale = np.where(spreads, spreads, 1)
        self.tolerances = _STILL * self.changes(steps, window(store, steps, -1, 0).ravel()).mean(0)
        if not isinstance(store.env.action_space, BoxSpace):
            self.tolerances[1] = 0

    def changes(self, steps: Array, others: Array) -> Array:
        """(n, 2): how far the observations are apart, and the actions. `others` may be one for all."""
        seen = sketches_at(self._store, steps) - sketches_at(self._store, others)
        done = self._actions[steps] / self._scale - self._actions[others] / self._scale
        return np.stack([np.linalg.norm(seen, axis=1), np.linalg.norm(done, axis=1)], axis=1)

    def run(self, steps: Array) -> int:
        """How many of `steps`, from the first on, are like the first and unpaid.

        One payment may be for arriving. If there are more, it pays to stay, also between them.
        """
        paid = np.flatnonzero(self._is_paid[steps])[:2]
        still = self._alike(steps[: paid[1] + 1] if len(paid) == 2 else steps)
        return 0 if np.count_nonzero(paid < still) == 2 else int(paid.min(initial=still))

    def _alike(self, steps: Array) -> int:
        """How many of `steps`, from the first on, are like the first. Few more are read."""
        done = 0
        while done < len(steps):
            piece = steps[done : done + min(max(done, _FIRST_LOOK), _SAMPLE)]
            is_busy = (self.changes(piece, steps[:1]) > self.tolerances).any(1)
            if is_busy.any():
                return done + int(is_busy.argmax())
            done += len(piece)
        return done

    def was_trying(self, first: int, after: int) -> bool:
        """Whether a still run of one discrete action ended in a move, as after slips or a wait."""
        moved = self.changes(np.array([after]), np.array([first]))[0, 0] > self.tolerances[0]
        return bool(moved) and not isinstance(self._store.env.action_space, BoxSpace)

    def may_idle(self, episodes: Array) -> Iterator[int]:
        """A quick look at many episodes, which rules most of them out."""
        for start in range(0, len(episodes), _SAMPLE):
            some, reach = episodes[start : start + _SAMPLE], _LEAST_IDLE - 1
            first = self._store.starts[some]
            last = first + self._store.lengths[some] - 1
            gaps = np.stack([self.changes(first, first + reach), self.changes(last, last - reach)])
            yield from some[(gaps <= self.tolerances).all(2).any(0)].tolist()


def idle_steps(store: Store, steps: Array) -> dict[int, Idle]:
    """Of those episodes of `steps` that have any."""
    stillness, episodes, found = _Stillness(store, steps), np.unique(store.episodes_of(steps)), {}
    # Where an observation is a stack of stored frames, a cut would change those after it.
    if store.env.frame_stack or not stillness.tolerances[0]:
        return {}
    # Until a time limit or the environment ends an episode, holding still may be the task.
    must_hold = store.terminated | store.truncated | (store.lengths == store.env.step_limit)
    succeeded, trying = successes_of(store) == 1, set[bytes]()
    for episode in stillness.may_idle(episodes[store.lengths[episodes] >= _LEAST_IDLE]):
        own = store.starts[episode] + np.arange(store.lengths[episode])
        if (start := stillness.run(own)) == len(own):
            found[episode] = Idle(throughout=not succeeded[episode])
            continue
        if start >= _LEAST_IDLE and stillness.was_trying(own[0], own[start]):
            trying.add(store.actions[own[0]].tobytes())
        end = 0 if must_hold[episode] else stillness.run(own[start:][::-1])
        found[episode] = Idle(
            start - 1 if start >= _LEAST_IDLE else 0, end - _KEPT_ON_ARRIVAL - 1 if end >= _LEAST_IDLE else 0
        )
    for episode, idle in found.items():
        if store.actions[store.starts[episode]].tobytes() in trying:
            found[episode] = Idle(end=idle.end)
    return {episode: idle for episode, idle in found.items() if any(idle)}


def trimmed(episode: Episode, idle: Idle) -> Episode:
    if not (idle.start or idle.end):
        return episode
    columns = {name: own for name in ("stored", *BY_STEP) if (own := getattr(episode, name)) is not None}
    cut = idle.cut(len(episode))
    return replace(episode, **{name: np.delete(own, cut, axis=0) for name, own in columns.items()})
