"""What `evaluate` prints."""

from peerpl.config.evaluate import EvaluateConfig
from peerpl.errors import printable
from peerpl.evaluation.scores import MODES, ModeScores, Scores
from peerpl.reports.changes import baseline_chapters, measure_chapters
from peerpl.reports.decision import decision
from peerpl.reports.document import Document, aligned, as_text

_LINE = "{:<8} {:>9} {:>18} {:>8} {:>11} {:>9} {:>7}"


def _line(name: str, own: ModeScores, form: str) -> str:
    interval = " to ".join(format(end, form) for end in own.ci95) if own.ci95 else "-"
    certainty = ("-" if one is None else f"{one:.3f}" for one in (own.entropy, own.top_probability))
    return _LINE.format(name, format(own.mean, form), interval, *certainty, own.distinct, own.capped)


def scores_text(scores: Scores, config: EvaluateConfig) -> str:
    played = f"{len(scores.served().returns)} episodes{'' if config.mode else ' in each mode'}"
    heading, form = ("Return", ".1f") if config.score == "sum" else (config.score.capitalize(), ".3f")
    lines = [
        f"{printable(scores.env)}, {played}. The policy's own mode is {scores.mode}.",
        _LINE.format("", heading, "95% interval", "Entropy", "Top action", "Distinct", "Capped"),
        *(_line(mode, own, form) for mode in MODES if (own := getattr(scores, mode))),
    ]
    if against := scores.against:
        lines += [_line("baseline", against.baseline, form), "", *map(printable, decision(against))]
    if not against:
        for chapter in measure_chapters(scores.served().measures):
            lines += ["", *aligned(chapter.table)]
        return "\n".join(lines)
    return "\n".join([*lines, "", as_text(Document("", [], [], baseline_chapters(against)))])
