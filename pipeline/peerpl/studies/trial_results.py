"""What a trial measured. Reading it needs no torch."""

from peerpl.runtime.records import Record

NEEDS_EPISODES = (
    "offline selection needs different episodes to learn from, to select on and to report on, and validation "
    "above 0. 'peerpl import --episode-length N' cuts long ones up"
)


class CheckpointScores(Record):
    """`selection` has a score for each criterion, and `reported` a mean return for each action mode,
    or offline an agreement on other episodes.
    """

    step: int
    selection: dict[str, float]
    reported: dict[str, float] = {}


class TrialResult(Record):
    checkpoints: list[CheckpointScores]

    def best(self, criterion: str) -> CheckpointScores:
        """Of equals, the one that was trained longest."""
        return max(reversed(self.checkpoints), key=lambda one: one.selection[criterion])
