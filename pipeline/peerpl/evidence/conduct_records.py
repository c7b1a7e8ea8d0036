"""A policy's conduct, as `metrics.json` holds it."""

from peerpl.policies.header import Mode
from peerpl.runtime.records import Record


class Line(Record):
    """A choice's share, or a number's mean, in each bin. `log_range` holds 90% of the log's numbers."""

    name: str
    policy: list[float]
    log: list[float]
    log_range: list[tuple[float, float]]


class Curve(Record):
    """One dimension of the action against a field, `at` each bin's mean value or word."""

    field: str
    action: str
    at: list[float] | list[str]
    lines: list[Line]


class Rule(Record):
    when: list[str]
    action: str
    share: float


class Conduct(Record):
    """The `rules` are the leaves of a decision tree, with that `agreement` with the actions in `mode`."""

    mode: Mode = "greedy"
    curves: list[Curve]
    rules: list[Rule]
    agreement: float
