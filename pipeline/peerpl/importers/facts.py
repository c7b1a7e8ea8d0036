"""What an import found and decided, as `import --json` gives it."""

from typing import TYPE_CHECKING

from peerpl.envs.spec import EnvSpec
from peerpl.runtime.records import Record
from peerpl.runtime.results import Result


class ImportFacts(Record):
    """What `import` read and decided.

    Attributes:
        endings, final_observations, demonstrators, tasks: counts of episodes.
        assumed_endings: what the endings that are unknown are taken for, by the schema.
        illegal_actions: how many logged actions their masks forbid. Only logs are searched for them.
        left_out: a count for each cause.
        decisions, warnings: sentences.
    """

    format: str
    env: str | None
    env_spec: EnvSpec
    episodes: int
    steps: int
    mean_return: float | None
    endings: dict[str, int]
    assumed_endings: dict[str, int]
    final_observations: int
    demonstrators: dict[str, int]
    tasks: dict[str, int]
    illegal_actions: int | None
    left_out: dict[str, int]
    decisions: list[str]
    warnings: list[str]


if TYPE_CHECKING:

    class ImportResult(Result, ImportFacts): ...  # type: ignore[misc]

else:
    ImportResult = Result
