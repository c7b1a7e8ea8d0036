"""What `evaluate` prints."""

from peerpl.config.evaluate import EvaluateConfig
from peerpl.errors import printable
from peerpl.evaluation.scores import MODES, ModeScores, Scores
from peerpl.reports.changes import baseline_chapters, measure_chapters
from peerpl.reports.decision import decision
from peerpl.reports.document import Chapter, Document, aligned, as_text
from peerpl.reports.tasks import task_chapters
from peerpl.reports.wording import number, span, with_interval
from peerpl.runtime.counts import counted

_LINE = "{:<8} {:>9} {:>18} {:>8} {:>11} {:>9} {:>7}"


def _line(name: str, own: ModeScores) -> str:
    interval = span(own.ci95) if own.ci95 else "-"
    certainty = ("-" if one is None else f"{one:.3f}" for one in (own.entropy, own.top_probability))
    return _LINE.format(name, number(own.mean), interval, *certainty, own.distinct, own.capped)


def _tasks(scores: Scores, heading: str) -> list[Chapter]:
    ours, theirs = scores.served().by_task, scores.against.baseline.by_task if scores.against else {}
    rows = [
        [task, f"{one.episodes:,}", with_interval(one.mean, one.ci95)]
        + [number(theirs[task].mean if task in theirs else None)] * bool(theirs)
        for task, one in ours.items()
    ]
    return task_chapters(["Episodes", heading, *["Baseline"] * bool(theirs)], rows)


def scores_text(scores: Scores, config: EvaluateConfig) -> str:
    played = counted(len(scores.served().returns), "episode") + ("" if config.mode else " in each mode")
    heading = "Return" if config.score == "sum" else config.score.capitalize()
    lines = [
        f"{printable(scores.env)}, {played}. The policy's own mode is {scores.mode}.",
        _LINE.format("", heading, "95% interval", "Entropy", "Top action", "Distinct", "Capped"),
        *(_line(mode, own) for mode in MODES if (own := getattr(scores, mode))),
    ]
    if against := scores.against:
        lines += [_line("baseline", against.baseline), "", *map(printable, decision(against))]
    if not against:
        for chapter in (*_tasks(scores, heading), *measure_chapters(scores.served().measures)):
            lines += ["", *aligned(chapter.table)]
        return "\n".join(lines)
    return "\n".join(
        [*lines, "", as_text(Document("", [], [], [*_tasks(scores, heading), *baseline_chapters(against)]))]
    )
