"""Held-out scores in words and tables."""

from peerpl.evaluation.statistics import reading_of
from peerpl.evidence.held_out import Figures, HeldOut
from peerpl.reports.advice import advised, check_chapters
from peerpl.reports.document import Chapter, Document, as_text
from peerpl.reports.measures import estimated_measure_chapters
from peerpl.reports.tasks import task_chapters

_MOST_EPISODES = 20
_HEADINGS = ["Policy", "Constant", "Repeat"]
_RIVALS = {"constant": "the best constant action", "repeat": "repeating the last action"}
_READINGS = {"gain": "clearly better than", "loss": "clearly worse than", "unclear": "not clearly apart from"}
_MEASURES = {
    "error": "Mean absolute error, in the actions' own units",
    "agreement": "Agreement with the demonstrated action",
}


def _verdict(scores: HeldOut, rival: str) -> str:
    ends = scores.gain_ci95[rival]
    return f"{_READINGS[reading_of(ends)] if ends else 'too little evidence to set against'} {_RIVALS[rival]}"


def held_out_text(scores: HeldOut) -> str:
    def cells(figures: Figures) -> list[str]:
        form = ".4g" if scores.measure == "error" else ".1%"
        return [format(getattr(figures, name), form) for name in Figures.model_fields]

    policy, constant, repeat = cells(scores)
    left_out = f" The {scores.trained_on:,} that it learnt from are left out." if scores.trained_on else ""
    are_decisions = scores.against_log.unit == "decision"  # which have no last action, and no worst episode
    rivals = f"{_verdict(scores, 'constant')} ({constant})"
    rivals += "" if are_decisions else f", and {_verdict(scores, 'repeat')} ({repeat})"
    verdicts = [
        *advised(scores.against_log, scores.against),
        f"{_MEASURES[scores.measure]}: {policy}. That is {rivals}.",
        f"Held-out episodes: {scores.episodes:,}, with {scores.steps:,} steps.{left_out}",
    ]
    worst = sorted(scores.by_episode, key=lambda one: one.policy, reverse=scores.measure == "error")
    episodes = [
        [
            " ".join(filter(None, [*dict.fromkeys([str(one.episode), one.name]), one.demonstrator])),
            f"{one.steps:,}",
            *cells(one),
        ]
        for one in worst[:_MOST_EPISODES]
    ]
    dimensions = [[one.name or str(one.dimension), *cells(one)] for one in scores.by_dimension]
    tasks = [[task, f"{one.episodes:,}", *cells(one)] for task, one in scores.by_task.items()]
    chapters = [
        *estimated_measure_chapters(scores.against_log, scores.against),
        *check_chapters(scores.against or scores.against_log),
        *task_chapters(["Episodes", *_HEADINGS], tasks),
        Chapter(
            "By action dimension", table=[["Dimension", *_HEADINGS], *dimensions], in_text=len(dimensions) > 1
        ),
        Chapter(
            "By episode, worst first",
            table=[["Episode", "Steps", *_HEADINGS], *episodes],
            in_text=not are_decisions,
        ),
    ]
    legend = (
        "These tables compare actions, and are no score on the task. Where actions are smooth, repeating the "
        "last one is hard to beat, although it achieves nothing."
    )
    return as_text(Document("PeerPL held-out scores", verdicts, scores.notes, chapters, legend))
