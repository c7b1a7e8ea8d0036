"""The opening of a report whose scores were set against a baseline, or have measures."""

from peerpl.reports.changes import baseline_chapters, measure_chapters
from peerpl.reports.collect import Findings
from peerpl.reports.decision import decision, origin
from peerpl.reports.document import Chapter, Document

_MOST_POLICIES = 10


def opened(document: Document, findings: Findings) -> Document:
    """One policy gets its whole decision at the top. Of several, each has a line there, the best first."""
    scored = [one for policy in findings.policies.values() for one in policy.scores]
    judged = sorted(
        ((one, one.against) for one in scored if one.against), key=lambda pair: -pair[1].policy.mean
    )
    verdicts: list[str] = []
    chapters: list[Chapter] = []
    for scores, against in judged[:_MOST_POLICIES]:
        demos, name = scores.training.demos, f"{against.policy.name} from {scores.training.stage}"
        file = findings.demos[demos.sha256].name if demos and demos.sha256 in findings.demos else "its file"
        first, *rest = *decision(against), origin(name, demos, file, scores.env)
        own = baseline_chapters(against)
        if len(judged) > 1:
            verdicts.append(f"{name}. {first}")
            own = [one._replace(heading=f"{against.policy.name}: {one.heading.lower()}") for one in own]
            chapters += [Chapter(name, verdicts=rest), *own]
        else:
            verdicts, chapters = [first, *rest], own
    if len(scored) == 1 and not judged:
        chapters = measure_chapters(scored[0].served().measures)
    notes = [f"Only the best {_MOST_POLICIES} are set against their baselines here."] * (
        len(judged) > _MOST_POLICIES
    )
    return document._replace(
        verdicts=verdicts, notes=[*document.notes, *notes], chapters=[*chapters, *document.chapters]
    )
