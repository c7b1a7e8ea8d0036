"""The gain on episodes or a series, from playing the policy in learned models that must earn their trust."""

import math
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import numpy as np
from scipy.special import stdtrit

from peerpl.demos.splits import spread
from peerpl.demos.store import Store
from peerpl.envs.fields import field_names
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.evaluation.controllers import Controller
from peerpl.evidence.acting import Policy, begin, chosen_at
from peerpl.evidence.as_logged import AsLogged
from peerpl.evidence.overlap import overlap_of
from peerpl.evidence.verdict import RANGE, Check, Estimate, Measured, unknown
from peerpl.models.model import MEMBERS, Lanes, Model

_PLAYED_STEPS, _CONTROLLER_STEPS, _FEWEST_LANES, _MOST_LANES = 80_000, 16_000, 2, 100
_OVER = 0.01  # the chance that an episode still runs, below which it counts as ended
_MOST_ASKED = 15_000
_MARGIN, _OFTEN = 0.05, 0.05  # a run is past the log's range by that share of it, on that share of its steps
_TOLERANCE = 0.5  # standard deviations of the log's returns, by which a model may miss their mean


class _Played(NamedTuple):
    """`gains` over the logged episodes, and each column's share of steps out of range.

    The gains are (1 + measures, members, lanes), and the first are in the reward.
    """

    gains: Array
    outside: Array
    extremes: Array


class _Stage:
    """Plays policies in the models of some episodes. Ranges are those of the whole file."""

    def __init__(
        self, store: Store, episodes: Array, rng: np.random.Generator, measures: Iterable[Array] = ()
    ) -> None:
        self.store, self.rng = store, rng
        self.model = model = Model(store, episodes, rng, measures)
        self.returns = np.add.reduceat(model.paid, model.firsts).T
        self._as_logged = AsLogged(model, rng)
        longest = min(store.env.step_limit or math.inf, 2 * store.lengths.max())
        self._horizons = np.where(model.has_ended, longest, model.lengths).astype(int)
        self.ends = np.array(store.ranges or [(-math.inf, math.inf)]).T
        self.ends[:, store.env.categories] = [[-math.inf], [math.inf]]
        self._fences = self.ends + np.outer([-1, 1], _MARGIN * np.ptp(self.ends, axis=0) + 1e-6)

    def lanes(self, steps: int, *, held_out: bool = False) -> Array:
        """(members, lanes) episodes: those that each member learnt from, or those that it has not seen."""
        count = int(np.clip(steps / self._horizons.mean() / MEMBERS, _FEWEST_LANES, _MOST_LANES))
        counts = 1 * (self.model.counts == 0) if held_out else self.model.counts.astype(int)
        pools = (np.repeat(np.arange(len(own)), own if own.any() else 1) for own in counts)
        return np.stack([np.resize(self.rng.permutation(pool), count) for pool in pools])

    def _play(self, policy: Policy | None, episodes: Array, members: Array) -> tuple[Array, Array, Array]:
        model, store, horizons = self.model, self.store, self._horizons[episodes]
        lanes, count = (
            Lanes(model.firsts[episodes], model.lengths[episodes], horizons, members),
            len(episodes),
        )
        acting = None if policy is None else begin(policy, store.env, count, self.rng)
        states, means, running = model.states[lanes.firsts], model.blank_means(count), np.ones(count)
        actions, visited, weights = model.actions.values[lanes.firsts], [], []
        returns = np.zeros((count, len(self.returns)))
        for age in range(horizons.max()):
            if acting is None:
                actions = self._as_logged(states, actions)[1]
            else:
                masks = None
                if store.masks is not None:
                    masks = store.masks[
                        model.steps[self._as_logged(states, actions)[0] if age else lanes.firsts]
                    ]
                actions = acting(model.observed(states, lanes, age), masks).reshape(count, -1).astype(float)
            visited.append(states.astype(np.float32))
            weights.append(running)
            states, rewards, endings, means, measures = model.step(
                lanes, age, states, means, actions, self.rng
            )
            returns += running[:, None] * np.column_stack([rewards, measures])
            running = running * (1 - endings) * (age + 1 < horizons)
            if running.max() < _OVER:
                break
        return returns, np.concatenate(visited), np.concatenate(weights)

    def play(self, policy: Policy | None, episodes: Array) -> _Played:
        """Without a policy, it acts as the log did."""
        members = np.repeat(np.arange(MEMBERS), episodes.shape[1])
        parts = len(members) if isinstance(policy, Controller) else 1
        pieces = zip(np.split(episodes.ravel(), parts), np.split(members, parts), strict=True)
        runs = (self._play(policy, *piece) for piece in pieces)
        returns, visited, weights = map(np.concatenate, zip(*runs, strict=True))
        outside = np.stack([weights @ (visited < self._fences[0]), weights @ (visited > self._fences[1])])
        extremes = np.nanquantile(visited[weights > 0.5], [_OFTEN / 2, 1 - _OFTEN / 2], axis=0)
        gains = returns.T - self.returns[:, episodes.ravel()]
        return _Played(gains.reshape(-1, *episodes.shape), outside / weights.sum(), extremes)

    def replay(self) -> _Played:
        """As the log acted, on the episodes that each member has not seen."""
        return self.play(None, self.lanes(_PLAYED_STEPS // 2, held_out=True))


def _error(gains: Array, episodes: int) -> float:
    """The members differ by the luck of the log, and by that of their few lanes, which averages out."""
    lanes, within = gains.shape[1], gains.var(axis=1, ddof=1).mean()
    between = gains.mean(axis=1).var(ddof=1) - within / lanes
    return math.sqrt(max(between, within / episodes) + within / gains.size)


def _with_interval(gains: Array, replayed: Array, returns: Array) -> tuple[float, float]:
    """Their mean, and half its interval. Models may be as wrong about a policy as about the log's own."""
    episodes = len(returns)
    luck = stdtrit(min(MEMBERS, episodes) - 1, 0.975) * _error(gains, episodes)
    return gains.mean(), luck + abs(replayed.mean()) + 1e-3 * np.abs(returns).mean()


def _reproduces(replayed: Array, returns: Array) -> Check:
    missed, luck = replayed.mean(), replayed.std() / math.sqrt(min(len(returns), replayed.size))
    passed = bool(abs(missed) <= max(_TOLERANCE * returns.std(), 2 * luck, 1e-3 * np.abs(returns).mean()))
    detail = (
        f"Acting as the log did, the models score {returns.mean() + missed:.4g} on episodes that they have "
        f"not seen, where the log scored {returns.mean():.4g}."
    )
    remedy = "Log more episodes, or more of what decides the next step. Or try the policy for real."
    return Check(name="returns", passed=passed, detail=detail, remedy=None if passed else remedy)


def _keeps_in_range(stage: _Stage, played: _Played, replayed: _Played) -> Check:
    """A column that strays under the log's own actions too shows a fault of the models, not of the policy."""
    excess = np.where(replayed.outside.sum(axis=0) < _OFTEN / 2, played.outside, 0)
    if excess.sum(axis=0).max() < _OFTEN:
        return Check(
            name=RANGE, passed=True, detail="In the models, the policy keeps within the log's range."
        )
    side, at = np.unravel_index(excess.argmax(), excess.shape)
    detail = (
        f"In the models, the policy drives {field_names(stage.store.env)[at]} {('down', 'up')[side]} to "
        f"{played.extremes[side, at]:.4g}. The log has only {stage.ends[0, at]:.4g} to "
        f"{stage.ends[1, at]:.4g}, and the policy is outside that on {excess[:, at].sum():.0%} of its steps."
    )
    return Check(name=RANGE, passed=False, detail=detail)


def _covers(stage: _Stage, policy: Policy) -> Check:
    count = max(3, int(_MOST_ASKED / stage.model.lengths.mean()))
    episodes = spread(np.unique(stage.store.episodes_of(stage.model.steps)), count)
    steps = stage.store.steps_of(episodes)
    return overlap_of(stage.store, steps, chosen_at(policy, stage.store, steps, stage.rng)).check


def range_check(store: Store, episodes: Array, policy: Policy, rng: np.random.Generator) -> Check | None:
    """It can only count against a policy, so it may use the episodes that the policy learnt from."""
    stage = _Stage(store, episodes, rng)
    replayed = stage.replay()
    if not _reproduces(replayed.gains[0], stage.returns[0]).passed:
        return None
    return _keeps_in_range(stage, stage.play(policy, stage.lanes(_PLAYED_STEPS // 2)), replayed)


def gain_on_episodes(
    store: Store,
    episodes: Array,
    policies: list[Policy],
    rng: np.random.Generator,
    measures: Mapping[str, Array],
) -> Estimate:
    """Of the first of `policies`, over the second if there is one, and otherwise over the log."""
    stage = _Stage(store, episodes, rng, measures.values())
    is_slow = any(isinstance(one, Controller) for one in policies)
    lanes = stage.lanes(_CONTROLLER_STEPS if is_slow else _PLAYED_STEPS)
    replayed = stage.replay()
    reproduces, *of_measures = map(_reproduces, replayed.gains, stage.returns)
    if not reproduces.passed:
        return Estimate.of("model", [reproduces])
    covers = [_covers(stage, one) for one in policies]
    try:
        ours, *theirs = played = [stage.play(one, lanes) for one in policies]
    except PeerPLError as error:  # it worked on the log's own states
        return unknown("model", "states", f"In a state that a model made up, {error}.")
    gains, checks = ours.gains - (theirs[0].gains if theirs else 0), list[Check]()
    gain, *changes = map(_with_interval, gains, replayed.gains, stage.returns)
    for covered, own in zip(covers, played, strict=True):
        found = [_keeps_in_range(stage, own, replayed), covered]
        # Of actions that the log never tried, a model's range means little, unless it shows a loss as well.
        if not covered.passed and sum(_with_interval(own.gains[0], replayed.gains[0], stage.returns[0])) >= 0:
            found = found[1:]
        checks += found if own is ours else [one.of("baseline", "the baseline") for one in found]
    measured = {
        text: Measured.of([check, *checks], *change)
        for text, check, change in zip(measures, of_measures, changes, strict=True)
    }
    return Estimate.of("model", [reproduces, *checks], *gain).model_copy(update={"measures": measured})
