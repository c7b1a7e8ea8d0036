"""Signs that each action was logged beside the observation that came after it."""

import numpy as np

from peerpl.demos.importers.source import Context
from peerpl.demos.importers.survey import Opening, Survey
from peerpl.envs.spaces import Array
from peerpl.errors import PeerPLError

_SETTLE = "If each row holds the observation after its action, add --shift; if it does not, --no-shift"
_BY_CHANCE = 0.01
_EXPLAINED = 0.3  # the share of the variance that is left where an action explains a coordinate
_ROWS_PER_FEATURE = 3


def unexplained(targets: Array, *inputs: Array) -> Array:
    """The variance of each target that a linear fit leaves."""
    features = np.hstack(inputs)
    features, targets = features - features.mean(axis=0), targets - targets.mean(axis=0)
    features = features / (features.std(axis=0) + 1e-30)
    left = targets - features @ np.linalg.lstsq(features, targets, rcond=1e-8)[0]
    return np.asarray(np.square(left).sum(axis=0) / max(1, len(left) - features.shape[1] - 1))


def _opens_with_filler(openings: list[Opening], is_whole: bool) -> bool:
    """As in Dreamer's and RLDS-like logs, whose first row is the reset: no action yet, and no reward."""
    firsts = np.array([one.actions[0] for one in openings])
    later = np.concatenate([one.actions[1:] for one in openings])
    filler = firsts.flat[0]
    if filler not in (0, -1) or (firsts != filler).any():
        return False
    chance = (1 + (later == filler).all(axis=1).sum()) / (2 + len(later))
    if is_whole and filler == 0:  # a policy may well always start with its first action
        chance = 1.0
    if all(one.rewards is not None for one in openings):
        rewards = [one.rewards for one in openings if one.rewards is not None]
        if any(own[0] for own in rewards):
            return False
        chance *= (1 + sum((own[1:] == 0).sum() for own in rewards)) / (2 + len(later))
    # People wait before they move, and a task that always starts at rest is often met with no action.
    waits = np.mean(
        [(one.actions[1] == filler).all() and (one.rewards is None or not one.rewards[1]) for one in openings]
    )
    starts = {one.observations[0].tobytes() for one in openings}
    is_fixed = len(openings) > 1 and len(starts) == 1 and openings[0].observations.size > 0
    return bool(
        chance ** len(openings) < _BY_CHANCE
        and waits < 0.5
        and not (is_fixed and filler == 0)
        and len(openings) > 1
    )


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
    both = unexplained(after, state, own, following)
    noise = 1e-10 * (after - now).var(axis=0) + 1e-30
    by_next = both + noise < _EXPLAINED * np.minimum(
        unexplained(after, state, own), unexplained(after, following)
    )
    by_own = both + noise < _EXPLAINED * unexplained(after, state, following)
    # A policy that follows its observation closely also makes the next action tell of the next observation.
    is_followed = unexplained(own, scaled).sum() < 0.1 * own.var(axis=0).sum()
    return bool(by_next.any() and not by_own.any() and not is_followed)


def refuse_lag(survey: Survey, context: Context) -> None:
    openings = [one for one in survey.openings if len(one.actions) > 1]
    if context.config.shift is not None or not openings or any(one.has_final for one in survey.openings):
        return
    if _opens_with_filler(openings, survey.actions.whole):
        raise PeerPLError(
            f"each episode opens with the action {openings[0].actions[0, 0]:g} and no reward, as "
            f"{survey.openings[0].place} does, which looks like a filler. {_SETTLE}"
        )
    if (
        context.env
        and openings[0].observations.size
        and _next_action_explains(openings, survey.actions.whole)
    ):
        raise PeerPLError(
            "the change from one observation to the next follows from the next row's action, and not from "
            f"the row's own. {_SETTLE}"
        )
