"""Signs that each action was logged beside the observation that came after it."""

import numpy as np

from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft
from peerpl.importers.infer.survey import Opening, Survey

_SETTLE = "If each row holds the observation after its action, add --shift; if it does not, --no-shift"
# The test is a regression, so it can miss a shift in a short log, a chaotic task or images.
_BY_CHANCE = 0.01
_EXPLAINED = 0.5  # the share of the variance that is left where an action explains a coordinate
_ROWS_PER_FEATURE = 3


def _residuals(targets: Array, features: Array) -> Array:
    features, targets = features - features.mean(axis=0), targets - targets.mean(axis=0)
    features = features / (features.std(axis=0) + 1e-30)
    # The normal equations, as thousands of rows have only dozens of features.
    weights = np.linalg.lstsq(features.T @ features, features.T @ targets, rcond=1e-13)[0]
    return np.asarray(targets - features @ weights)


def unexplained(targets: Array, *inputs: Array) -> Array:
    """The variance of each target that a linear fit leaves."""
    left = _residuals(targets, features := np.hstack(inputs))
    return np.asarray(np.square(left).sum(axis=0) / max(1, len(left) - features.shape[1] - 1))


def _starts_at_rest(openings: list[Opening], usual_action: float) -> bool:
    """People wait before they move, and a controller answers a task that starts still with no action."""
    starts = np.array([one.observations[0] for one in openings])
    seconds = np.array([np.abs(one.actions[1]).max() for one in openings])
    waits = [
        not second and (one.rewards is None or not one.rewards[1])
        for one, second in zip(openings, seconds, strict=True)
    ]
    is_fixed = starts.size > 0 and (starts == starts[0]).all()
    ramps_up = (starts == 0).all(axis=0).any() and 0 < np.median(seconds) < usual_action / 4
    return bool(np.mean(waits) >= 0.5 or is_fixed or ramps_up)


def _opens_with_filler(openings: list[Opening], is_whole: bool) -> bool:
    """As in Dreamer's logs, whose first row is the reset: no action yet, and no reward."""
    firsts = np.array([one.actions[0] for one in openings])
    later = np.concatenate([one.actions[1:] for one in openings])
    rewards = [one.rewards for one in openings if one.rewards is not None]
    filler = firsts.flat[0]
    if (
        len(openings) < 2
        or filler not in (0, -1)
        or (firsts != filler).any()
        or any(own[0] for own in rewards)
    ):
        return False
    if filler == 0 and _starts_at_rest(openings, np.median(np.abs(later).max(axis=1))):
        return False
    chance = 1.0  # that an honest first step looks like this
    if not (is_whole and filler == 0):  # a policy may well always start with its first choice
        chance *= (1 + (later == filler).all(axis=1).sum()) / (2 + len(later))
    if rewards:
        chance *= (1 + sum((own[1:] == 0).sum() for own in rewards)) / (2 + len(later))
    is_rare = bool(rewards) or filler == 0 or not (later == filler).all(axis=1).any()  # -1 may be a limit
    return bool(is_rare and chance ** len(openings) < _BY_CHANCE)


def _next_action_explains(openings: list[Opening], is_whole: bool) -> bool:
    """Whether some coordinate's change follows from the next row's action, and none from the row's own."""
    now, after, own, following = (
        np.concatenate([getattr(one, what)[rows] for one in openings])
        for what in ("observations", "actions")
        for rows in (slice(None, -1), slice(1, None))
    )
    if is_whole and own.shape[1] == 1 and len(choices := np.unique(own)) <= 32:
        own, following = ((actions == choices).astype(float) for actions in (own, following))
    state = scaled = (now - now.mean(axis=0)) / (now.std(axis=0) + 1e-30)
    pairs = np.triu_indices(now.shape[1])
    if len(now) > 10 * len(pairs[0]) and now.shape[1] <= 12:  # few tasks are linear
        state = np.hstack([scaled, scaled[:, pairs[0]] * scaled[:, pairs[1]], scaled**3])
    if len(now) < 20 + _ROWS_PER_FEATURE * (state.shape[1] + 2 * own.shape[1]):
        return False
    noise = 1e-10 * (after - now).var(axis=0) + 1e-30
    # A few collisions and limits would otherwise outweigh all the other steps.
    misfits = np.square(_residuals(after, np.hstack([state, own, following])))
    worst = (misfits / (misfits.mean(axis=0) + noise)).max(axis=1)
    after, state, own, following = (
        values[worst <= np.quantile(worst, 0.9)] for values in (after, state, own, following)
    )
    both = unexplained(after, state, own, following)
    by_next = both + noise < _EXPLAINED * np.minimum(
        unexplained(after, state, own), unexplained(after, following)
    )
    by_own = both + noise < _EXPLAINED * unexplained(after, state, following)
    # A policy that follows its observation closely also makes the next action tell of the next observation.
    is_followed = unexplained(own, state).sum() < 0.1 * own.var(axis=0).sum()
    return bool(by_next.any() and not by_own.any() and not is_followed)


def refuse_lag(survey: Survey, draft: Draft) -> None:
    openings = [one for one in survey.openings if len(one.actions) > 1]
    if (
        draft.settle("shift", bool)
        or draft.is_declared("shift")
        or not openings
        or any(one.has_final for one in survey.openings)
    ):
        return
    if _opens_with_filler(openings, survey.actions.whole):
        raise PeerPLError(
            f"each episode opens with the action {openings[0].actions[0, 0]:g} and no reward, as "
            f"{survey.openings[0].place} does, which looks like a filler. {_SETTLE}"
        )
    if openings[0].observations.size and _next_action_explains(openings, survey.actions.whole):
        raise PeerPLError(
            "the change from one observation to the next follows from the next row's action, and not from "
            f"the row's own. {_SETTLE}"
        )
