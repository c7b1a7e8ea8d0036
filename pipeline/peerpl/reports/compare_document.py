"""A comparison in words, tables and a plot."""

from collections.abc import Mapping
from typing import NamedTuple

from peerpl.config.methods import BASELINE, METHODS, PEER, RATIO, SCORERS
from peerpl.evaluation.over_seeds import Contrast
from peerpl.evaluation.scores import Against
from peerpl.evaluation.statistics import FEWEST_MEANS, FEWEST_PAIRS
from peerpl.reports.advice import advised, check_chapters, gain_line
from peerpl.reports.changes import action_chapters, baseline_chapters, measure_chapters, worst_alone
from peerpl.reports.comparison import Comparison, EntrantSummary
from peerpl.reports.conduct import conduct_chapters
from peerpl.reports.decision import decision, how_sure, origin
from peerpl.reports.document import Chapter, Document, Plot
from peerpl.reports.figures import legend, panels, styled, svg
from peerpl.reports.measures import estimated_measure_chapters
from peerpl.reports.tasks import task_chapters
from peerpl.reports.wording import READINGS, number, opening, with_interval
from peerpl.runtime.counts import counted
from peerpl.runtime.records import given

_COLUMNS = {"model": "Estimate", "reward-model": "Estimate"}
_TOO_LITTLE = "So few seeds are too little evidence of a difference."
_ONLY_RANKS = "The methods were ranked in learned models, whose figures are no evidence of a gain."
_NOT_TRUSTED = (
    "The rough models that rank the methods were not trusted to choose on this file. The gain over the log "
    "is judged without them."
)
_FAR_BELOW = (
    "The policy scores far below its demonstrations. It may need more --steps or more data. If the file was "
    "imported, check that its observations and rewards have the environment's order and units."
)


def _gain(contrast: Contrast) -> str:
    return with_interval(contrast.gain, contrast.ci95, "+")


def _reading(contrast: Contrast) -> str:
    return READINGS[contrast.reading] if contrast.ci95 else "too little evidence"


def _is_played(found: Comparison) -> bool:
    return SCORERS[found.selection].plays


def _only_ranks(found: Comparison) -> bool:
    return SCORERS[found.selection].only_ranks


def _label(found: Comparison) -> str:
    """What the figures are of."""
    return {"max": "highest reward", "success": "success"}.get(
        found.config.score, SCORERS[found.selection].label
    )


def _demonstrated(found: Comparison) -> float | None:
    """The demonstrations' mean return, where the scores are returns too."""
    return found.demonstrations.mean_return if _label(found) == "return" else None


def _bc(found: Comparison) -> str:
    """The baseline, which is greedy unless it has a flow head and nothing was played."""
    return f"{found.greedy_bc.mode} BC"


def _is_greedy_bc(one: EntrantSummary, found: Comparison) -> bool:
    return (one.name, one.mode) == (found.greedy_bc.name, found.greedy_bc.mode)


class _Part(NamedTuple):
    """What one family gained over the candidate that lacks only this."""

    name: str
    family: str
    control: str
    contrast: Contrast


def _parts(found: Comparison) -> list[_Part]:
    plain = found.finalists.get(BASELINE, found.greedy_bc).name
    parts = [
        _Part(f"Weighting by {'return' if name == 'top' else name}", f"{name}-{BASELINE}", plain, contrast)
        for name, contrast in found.weights.items()
    ]
    for family, contrast in found.peer_term.items():
        control = found.finalists[given(found.finalists[family].control)].name
        parts.append(
            _Part(f"The peer term{' as weights' if family == RATIO else ''}", family, control, contrast)
        )
    return parts


def _of_methods(found: Comparison) -> list[str]:
    """First whether anything beat greedy BC, then what each part earned."""
    selected, measure = found.selected, _label(found)
    if found.by_record:
        why = "as the default" if _is_greedy_bc(selected, found) else "for its record on such files"
        return [f"{selected.name}, with {selected.mode} actions, was selected {why}. {_NOT_TRUSTED}"]
    against = selected.against_greedy_bc
    first = opening(against.reading, _bc(found)) + ("." if measure == "return" else f" in {measure}.")
    first = _ONLY_RANKS if _only_ranks(found) else first
    over_seeds = f" on average over {found.config.seeds} seeds" if found.config.seeds > 1 else ""
    if _is_greedy_bc(selected, found):
        itself = f"{selected.mode.capitalize()} BC itself"
        lines = [f"{first} {itself} was selected, and scores {number(selected.mean)}{over_seeds}."]
    else:
        scores = (
            f"{number(selected.mean)} against {number(found.greedy_bc.mean)}{over_seeds}: {_gain(against)}"
        )
        scores += "" if against.ci95 or _only_ranks(found) else ", which is too little evidence"
        lines = [
            f"{first} The selected method, {selected.name} with {selected.mode} actions, scores {scores}."
        ]
    if found.overruled:
        lines.append(f"{found.overruled} led in selection, but fell behind BC on the reported seeds.")
    lines += [
        f"{part.name} earned {_gain(part.contrast)} against {part.control}: {_reading(part.contrast)}."
        for part in _parts(found)
        if not _only_ranks(found)
        and part.family in (PEER, RATIO, f"advantage-{BASELINE}", selected.family, selected.control)
    ]
    if len(found.shortlist) > 1:
        lines.append(f"The shortlist, to try when you can: {'; '.join(found.shortlist)}.")
    if (demonstrated := _demonstrated(found)) is not None:
        lines.append(f"The demonstrations average {number(demonstrated)}.")
    return lines


def _advice(found: Comparison) -> list[str]:
    if not isinstance(found.against, Against):
        return advised(found.against_log, found.against)
    return [*decision(found.against), *([gain_line(found.against_log)] if found.against_log.ci95 else [])]


def verdicts(found: Comparison) -> list[str]:
    return [*_advice(found), *_of_methods(found)]


def _in_plain_words(found: Comparison) -> list[str]:
    """What to do, how much better the policy is, how that is known, and what it is."""
    data, selected = found.demonstrations, found.selected
    source = origin("best.safetensors", data, data.name, found.env)
    if isinstance(found.against, Against) or not _is_played(found):
        return [*_advice(found), source]
    gain, label = selected.against_greedy_bc, _label(found)
    first = opening(gain.reading, _bc(found)) + ("." if label == "return" else f" in {label}.")
    scores = f"The selected method scores {number(selected.mean)}, and BC {number(found.greedy_bc.mean)}."
    if _is_greedy_bc(selected, found):
        scores = f"It was selected itself, and scores {number(selected.mean)}."
    else:
        scores += f" {how_sure(gain.ci95) if gain.ci95 else _TOO_LITTLE}"
    if found.best.is_stopped:
        source += (
            " The method's runs differ, so episodes chose where one of them should stop. That policy scores "
            f"{number(found.best.reported_return)} on other episodes."
        )
    return [
        *_advice(found),
        f"{first} BC, or behavioural cloning, learns the log's actions. {scores}",
        source,
    ]


def _tasks(found: Comparison) -> list[Chapter]:
    logged = found.demonstrations.by_task
    columns: dict[str, Mapping[str, float | None]] = {
        f"Selected: {_label(found)}": found.selected.by_task,
        f"{found.greedy_bc.mode.capitalize()} BC": found.greedy_bc.by_task,
        "The log's return": {task: one.mean_return for task, one in logged.items()},
    }
    tasks = sorted({*logged, *found.selected.by_task})
    rows = [[task, *(number(own.get(task)) for own in columns.values())] for task in tasks]
    return task_chapters(list(columns), rows)


def _changes(found: Comparison) -> list[Chapter]:
    if isinstance(found.against, Against):
        return [*baseline_chapters(found.against), *conduct_chapters(found.conduct)]
    actions = action_chapters(found.differences, "log") if found.differences else []
    checks = [] if _is_played(found) else check_chapters(found.against or found.against_log)
    played = [*worst_alone(found.best.returns), *measure_chapters(found.measures)]
    measures = estimated_measure_chapters(found.against_log, found.against)
    return [*measures, *conduct_chapters(found.conduct), *actions, *checks, *played]


@styled
def _plot(found: Comparison) -> list[Plot]:
    figure, (axes,) = panels(1)
    finalists, scorer = list(found.finalists.values()), SCORERS[found.selection]
    for place, mode in enumerate(scorer.modes):
        offset, colour = 0.3 * (place - (len(scorer.modes) - 1) / 2), f"C{place}"
        for row, one in enumerate(getattr(finalist, mode) for finalist in finalists):
            axes.plot(one.per_seed, [row + offset] * len(one.per_seed), "|", color=colour, alpha=0.6)
            axes.plot(one.iqm_ci95 or [], [row + offset] * len(one.iqm_ci95 or []), color=colour)
            axes.plot(one.iqm, row + offset, "o", color=colour, label=f"{mode.capitalize()} actions")
    if (demonstrated := _demonstrated(found)) is not None:
        axes.axvline(demonstrated, color="0.4", linestyle=":", label="Demonstrations")
    axes.set_yticks(range(len(finalists)), [one.name for one in finalists])
    axes.set(xlabel=_label(found).capitalize(), ylim=(len(finalists) - 0.5, -0.5))
    legend(figure)
    return [Plot("Interquartile means with bootstrap intervals. Each tick is a seed.", svg(figure))]


def _finalists(found: Comparison) -> list[list[str]]:
    def row(one: EntrantSummary, against: Contrast | None) -> list[str]:
        gain = [_gain(against), f"{against.probability_of_improvement:.2f}"] if against else ["-", "-"]
        return [f"{one.name}, {one.mode}", number(one.mean), with_interval(one.iqm, one.iqm_ci95), *gain]

    return [
        [
            "Method, actions",
            "Mean estimate" if _only_ranks(found) else "Mean",
            "Interquartile mean",
            f"Gain over {_bc(found)}",
            "P(better)",
        ],
        row(found.greedy_bc, None),
        *(
            row(one, one.against_greedy_bc)
            for one in found.finalists.values()
            if not _is_greedy_bc(one, found)
        ),
    ]


def _notes(found: Comparison) -> list[str]:
    notes, demonstrated = ["" if found.by_record else SCORERS[found.selection].note], _demonstrated(found)
    score = given(found.best.reported_return) if found.best.is_stopped else found.selected.mean
    if demonstrated is not None and score < demonstrated - abs(demonstrated) / 4:
        notes.append(_FAR_BELOW)
    if found.block_steps and not _is_played(found):
        notes.append(
            "The file is one long series, so it was split into blocks of time, which stand in for episodes. "
            f"An estimated return is that of {found.block_steps:,} steps."
        )
    if (config := found.config).shared_trunk:
        played = f" of {counted(config.episodes, 'episode')}" if _is_played(found) else ""
        notes.append(
            f"To save time on images, all clones share the encoder of one BC clone, and train the layers "
            f"after it. The intervals leave out that encoder's luck. Figures "
            f"rest on {counted(config.seeds, 'seed')}{played}. "
            "With --no-shared-trunk every run is a whole clone, and more settings and seeds are tried."
        )
    if not _only_ranks(found) and any(not one.against_greedy_bc.ci95 for one in found.finalists.values()):
        notes.append(
            f"A gain is clear only over at least {FEWEST_MEANS} seeds, or {FEWEST_PAIRS} if it is the same "
            "on all of them. One with too little evidence has no interval; raise --seeds."
        )
    if METHODS[str(found.selected.settings["method"])].trains_once:
        notes.append("The selected method was trained once, so its seeds differ only in what they played.")
    failures = (f"Left out, as a trial failed: {name}: {error}" for name, error in found.failed.items())
    return [*filter(None, notes), *found.left_out, *failures]


def _policy(found: Comparison) -> list[str]:
    best = found.best
    lines = [
        f"best.safetensors is {found.selected.name}, seed {best.seed}, at step {best.step:,}. "
        f"It plays {best.mode} actions."
    ]
    if best.reported_return is not None:
        lines[0] += f" It scores {number(best.reported_return)} on the reported episodes."
    if other := found.offline_choice:
        lines.append(
            f"Without rollouts, the choice would have been {other.name}, which scores "
            f"{number(other.mean)}: a regret of {with_interval(other.regret, other.regret_ci95, '+')}."
        )
    return lines


def _earnings(found: Comparison) -> list[Chapter]:
    rows = [[one.name, one.control, _gain(one.contrast), _reading(one.contrast)] for one in _parts(found)]
    text = (
        f"The gain in {_label(found)} of each part's best setting over the best without it, "
        "in whichever action mode suits that. All seeds share one set of weights, so the intervals leave out "
        "the luck of a critic or a classifier."
    )
    table = [["Part", "Against", "Gain", "Reading"], *rows]
    return [Chapter("What each part earned", [text], table, in_text=False)] if rows else []


def compare_document(found: Comparison) -> Document:
    config = found.config
    columns = list(dict.fromkeys(column for scores in found.candidates.values() for column in scores))
    played = f", each on its own {counted(config.episodes, 'episode')}" if _is_played(found) else ""
    picked = f"best of {config.checkpoints} checkpoints" if config.checkpoints > 1 else "score"
    chapters = [
        *_changes(found),
        *_tasks(found),
        Chapter("The method", [*_of_methods(found), *_policy(found)]),
        Chapter(
            "The best setting of each method",
            [
                f"Figures are over {counted(config.seeds, 'training seed')}{played}. "
                "In parentheses are 95% intervals: a bootstrap's for the interquartile mean, "
                f"and Student's for gains. P(better) is the chance that a run beats a run of {_bc(found)}.",
                *([_NOT_TRUSTED] if found.by_record else []),
            ],
            _finalists(found),
            lambda: _plot(found),
            in_text=not found.by_record,
        ),
        *_earnings(found),
        Chapter(
            "Selection",
            [
                f"Each candidate's {picked}, averaged over the other seeds that it was tried on. Only the "
                "promising go on, and the best of these figures flatter. Where some are to drop out, the "
                "first run is a short one."
            ],
            [
                ["Candidate", "Seeds", *(_COLUMNS.get(one, one.capitalize()) for one in columns)],
                *(
                    [name, str(found.seeds_tried.get(name, "-")), *(number(one.get(key)) for key in columns)]
                    for name, one in found.candidates.items()
                ),
            ],
            in_text=False,
        ),
    ]
    return Document("PeerPL comparison", _in_plain_words(found), _notes(found), chapters)
