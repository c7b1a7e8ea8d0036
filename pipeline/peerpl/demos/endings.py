"""What the lengths of a log's episodes say of its endings, where it declares nothing."""

import math
from typing import NamedTuple

import numpy as np

from peerpl.demos.episode import ENDINGS, Ending
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec

_CHANCE = 0.01  # of taking a tie for a limit
_NEIGHBOURS = 10  # shorter episodes, which show how densely lengths lie near the greatest
_SHOW_A_GRID = 4  # different lengths


class ProposedEndings(NamedTuple):
    """As in `EnvSpec`."""

    step_limit: int | None
    unflagged: Ending


def are_terminal(lengths: Array, endings: Array, env: EnvSpec) -> Array:
    """Whether no more reward could follow each episode: by its own ending, or else as `env` declares."""
    unflagged = (env.unflagged == "terminated") & (lengths != env.step_limit)
    return np.asarray(np.where(endings == 0, unflagged, endings == ENDINGS.index("terminated")))


def _chance_of_tie(lengths: Array) -> float:
    """That so many have the greatest length, if every length near it were as likely."""
    longest = int(lengths.max())
    shorter = np.sort(lengths[lengths < longest])
    ties = len(lengths) - len(shorter) - 1  # one of them only says which length that is
    if not (ties and shorter.size):
        return math.pow(longest, -ties)
    least = int(shorter[-_NEIGHBOURS:][0])
    grid = np.gcd.reduce(longest - shorter) if len(np.unique(lengths)) >= _SHOW_A_GRID else 1
    # The binomial's tail, without SciPy's start-up. One of the shorter only says where the window starts.
    share, draws = 1 / ((longest - least) // grid + 1), ties + int((shorter >= least).sum()) - 1
    counts = np.arange(draws + 1)
    ways = np.append(0, np.cumsum(np.log(counts[:0:-1] / counts[1:])))
    return float(np.exp(ways + counts * math.log(share) + counts[::-1] * math.log1p(-share))[ties:].sum())


def propose_endings(lengths: Array, endings: Array, last_rewards_only: bool) -> ProposedEndings:
    """There is a step limit only where more episodes tie at the greatest length than chance explains.

    Args:
        lengths: the steps of each episode.
        endings: positions in ENDINGS, which are 0 where the log does not say.
        last_rewards_only: whether the log has rewards, and pays nothing before an episode's last step.
    """
    lengths, endings = np.asarray(lengths), np.asarray(endings)
    longest, terminated = int(lengths.max()), endings == ENDINGS.index("terminated")
    is_settled = not endings.any() and lengths.min() == longest and (last_rewards_only or longest == 1)
    if is_settled or (longest == 1 and terminated.all()):
        return ProposedEndings(None, "terminated")  # each was settled, as a separate decision is
    is_limit = not terminated[lengths == longest].all() and _chance_of_tie(lengths) < _CHANCE
    # A log that flags terminations would have flagged these too, and one series merely stops.
    goes_on = terminated.any() or len(lengths) == 1
    return ProposedEndings(longest if is_limit else None, "truncated" if goes_on else "terminated")
