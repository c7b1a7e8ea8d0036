"""The advice, the gain over the log or a baseline, and how that is known, in plain words."""

from peerpl.evidence.verdict import RANGE, Estimate
from peerpl.reports.document import Chapter
from peerpl.reports.wording import number, opening, span, with_interval

_ADVICE = {
    "switch": "Switch to this policy.",
    "trial": "Try this policy on a small scale before you switch.",
    "keep": "Keep what is in service.",
}
_HOW = {
    ("rollouts", True): "It was measured by playing the policy, and setting that against the log's returns.",
    ("doubly-robust", True): "It was measured on the log's decisions, weighted by their logged chances.",
    ("doubly-robust", False): "It is an estimate, which holds only if the log has all that the decider saw.",
    ("model", False): "It is an estimate from learned models, which holds only if the log has all that "
    "decided the actions.",
}
_OF_METHOD = "The figure is of the method: each part of the log judged a run of it that learnt from the rest."


def per_unit(found: Estimate) -> str:
    return {"episode": "an episode", "decision": "a decision"}.get(found.unit, f"for every {found.unit}")


def _trial(found: Estimate) -> list[str]:
    if not (trial := found.trial):
        return []
    units = f"{found.unit}s" if found.unit.isalpha() else f"periods of {found.unit}"
    return [
        f"To settle it, give each policy about {trial.episodes:,} {units}, at random. That would show a gain "
        f"of {number(trial.gain)} 4 times in 5."
    ]


def _other(found: Estimate) -> str:
    return f"the baseline, {found.baseline}" if found.baseline else "the log"


def gain_line(found: Estimate) -> str:
    other = _other(found)
    if found.gain is None:
        return f"The gain over {other} is unknown."
    return f"{opening(found.reading, other)}: {with_interval(found.gain, found.ci95, '+')} {per_unit(found)}."


def advised(against_log: Estimate, against: Estimate | None = None) -> list[str]:
    """First what to do and why, then how that is known, and then what would settle it."""
    found = against or against_log
    if found.gain is None or found.ci95 is None:
        causes = sorted(found.failed, key=lambda check: check.name != RANGE)
        remedies = [*dict.fromkeys(filter(None, (check.remedy for check in causes)))] * (
            found.advice != "keep"
        )
        lines = [f"{_ADVICE[found.advice]} {gain_line(found)}", " ".join(check.detail for check in causes)]
        lines.append(" ".join([*remedies, *_trial(found)]))
    else:
        other, size = _other(found), max(map(abs, found.ci95))
        how = [
            f"With 95% confidence, it is from {span(found.ci95, '+')}.",
            f"The log averages {number(found.log_mean)}.",
            _HOW[found.estimator, found.is_measured],
            *[_OF_METHOD] * found.is_of_method,
        ]
        first = f"{opening(found.reading, other)}: {number(found.gain, '+', size)} {per_unit(found)}."
        lines = [f"{_ADVICE[found.advice]} {first}", " ".join(how), *_trial(found)]
    return [*filter(None, lines), *([gain_line(against_log)] if against else [])]


def check_chapters(found: Estimate) -> list[Chapter]:
    rows = [[one.name.capitalize(), "passed" if one.passed else "failed", one.detail] for one in found.checks]
    table = [["Check", "Result", "What was found"], *rows]
    return [Chapter("Whether the log can tell", table=table, in_text=False)] if rows else []
