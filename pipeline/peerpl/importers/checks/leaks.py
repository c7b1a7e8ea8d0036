"""A column that tells the future, which a policy would learn from and never have."""

import numpy as np

from peerpl.errors import PeerPLError
from peerpl.importers.draft import Draft
from peerpl.importers.infer.survey import Survey


def refuse_return_to_come(survey: Survey, draft: Draft) -> None:
    """It falls by each reward, and ends at the last. Where all returns are equal, it is only a countdown."""
    whole = [
        one for one in survey.openings if one.is_whole and one.rewards is not None and len(one.actions) > 1
    ]
    names = survey.names.observations
    if (
        draft.config.observations
        or not names
        or len(whole) < 3
        or whole[0].observations.shape[1] != len(names)
    ):
        return
    to_come = [np.cumsum(np.ravel(one.rewards)[::-1])[::-1] for one in whole]  # type: ignore[arg-type]
    seen = np.concatenate([one.observations for one in whole])
    is_it = np.isclose(seen, np.concatenate(to_come)[:, None], rtol=1e-3, atol=1e-3).all(axis=0)
    if is_it.any() and np.ptp([own[0] for own in to_come]) > 0.01:
        raise PeerPLError(
            f"'{names[is_it.argmax()]}' is the sum of the rewards still to come, which no policy knows when "
            "it acts; list the other columns with --observations"
        )
