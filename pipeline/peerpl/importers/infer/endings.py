"""What an ending without a flag means, and whether rewards pay for progress."""

from typing import Any

import numpy as np

from peerpl.demos.endings import propose_endings
from peerpl.importers.draft import Draft
from peerpl.importers.infer.survey import Survey


def _pays_progress(survey: Survey, draft: Draft) -> bool:
    """Where success ends episodes just as they are paid best, a sum would favour those that dawdle."""
    rewards = survey.rewards
    at_success = np.concatenate([np.empty(0), *rewards.at_success])
    is_dense = rewards.low >= 0 and any(rewards.inner)
    ends_on_it = 2 * len(at_success) > survey.successes
    return bool(is_dense and ends_on_it and at_success.mean() > rewards.total / survey.steps)


def ending_entries(survey: Survey, known_limit: int | None, draft: Draft) -> dict[str, Any]:
    """`known_limit` is the environment's."""
    last_only = survey.rewards.episodes > 0 and not any(survey.rewards.inner)
    limit, unflagged = propose_endings(survey.lengths, survey.endings, last_only)
    entries = {
        "step_limit": draft.settle("step_limit", lambda: known_limit or limit or "none"),
        "unflagged": draft.settle("unflagged", lambda: next(iter(draft.found["unflagged"]), unflagged)),
        "progress": draft.settle("progress", lambda: _pays_progress(survey, draft)),
    }
    if not survey.endings.all():
        taken = entries["unflagged"]
        if taken == "terminated" and entries["step_limit"] != "none":
            taken = f"truncated if they have {entries['step_limit']:,} steps, else as terminated"
        draft.decide(f"episodes without an end flag: taken as {taken}")
    if entries["progress"]:
        draft.decide("rewards: progress to a goal, so that sooner is better; --no-progress takes their sum")
    return entries
