"""A ranking and a curation in words and tables."""

from collections import Counter
from collections.abc import Callable, Sequence

from peerpl.reports.document import Chapter, Document, Picture, Plot
from peerpl.reports.rankings import Curation, RankedDemonstrator, RankedEpisode, Rankings
from peerpl.reports.wording import number

_MOST_LISTED, _MOST_NAMED = 30, 4
_BASES = {
    "return": "by their mean return",
    "agreement": "by how well their clones predict one another",
}
_DEVIATION = (
    "The deviation is how far an episode's actions stand out from the usual, in standard deviations. "
    "Episodes count from 0."
)


def _figure(value: float | None, form: str) -> str:
    return "-" if value is None else format(value, form)


def _filled(table: list[list[str]]) -> list[list[str]]:
    """Without the columns that are empty, and so without a table that is."""
    columns = [column for column in zip(*table, strict=True) if set(column[1:]) - {"-"}]
    return [list(row) for row in zip(*columns, strict=True)]


def _names(people: Sequence[RankedDemonstrator]) -> str:
    names = [f"'{one.name}'" for one in people[:_MOST_NAMED]]
    names += [f"{len(people) - len(names)} more"] if len(people) > len(names) else []
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def people_verdicts(people: Sequence[RankedDemonstrator], basis: str | None) -> list[str]:
    if basis is None:
        return []
    if not (worse := [one for one in people if one.standing == "clearly worse"]):
        return [f"Ranked {_BASES[basis]}, no demonstrator is clearly behind the first, '{people[0].name}'."]
    verb = "is" if len(worse) == 1 else "are"
    return [f"Ranked {_BASES[basis]}, '{people[0].name}' is first, and {_names(worse)} {verb} clearly worse."]


def _reasons(episodes: Sequence[RankedEpisode]) -> str:
    return ", ".join(f"{why}: {n:,}" for why, n in Counter(one.reason for one in episodes).most_common())


def ranking_verdicts(found: Rankings) -> list[str]:
    verdicts = people_verdicts(found.demonstrators, found.ranked_by)
    if weak := [one for one in found.episodes if one.reason]:
        verdicts.append(
            f"Weak episodes: {len(weak):,} of {len(found.episodes):,} ({_reasons(weak)}). 'peerpl curate' "
            "drops them, and '--weights demonstrator' seldom draws them."
        )
    return verdicts


def people_chapters(
    people: Sequence[RankedDemonstrator], plots: Callable[[], list[Plot]] = list
) -> list[Chapter]:
    table = [["Name", "Standing", "Confidence", "Mean return", "Disagreement", "Episodes", "Weak", "Steps"]]
    table += [
        [
            one.name,
            one.standing,
            ">99.9%" if (one.confidence or 0) > 0.999 else _figure(one.confidence, ".1%"),
            number(one.mean_return),
            _figure(one.disagreement, ".2f"),
            *(f"{count:,}" for count in (one.episodes, one.weak_episodes, one.steps)),
        ]
        for one in people[:_MOST_LISTED]
    ]
    words = (
        "Best first. Disagreement sums the errors of their clones on one another's episodes, and assumes "
        "that people err in different ways. The confidence is that the first is better."
    )
    if any(one.standing == "unranked" for one in people):
        words += " It takes two demonstrators with 4 episodes each to rank any."
    return [Chapter("Demonstrators", [words], _filled(table), plots)] if people else []


def _episode_table(episodes: Sequence[RankedEpisode]) -> list[list[str]]:
    table = [["Episode", "Name", "LeRobot", "Demonstrator", "Steps", "Return", "Deviation", "Reason"]]
    table += [
        [
            str(one.episode),
            one.name or "-",
            _figure(one.episode_index, "d"),
            one.demonstrator or "-",
            f"{one.steps:,}",
            number(one.total_reward),
            _figure(one.deviation, ".1f"),
            one.reason or "-",
        ]
        for one in episodes
    ]
    return _filled(table)


def episode_chapters(
    found: Rankings, count: int, pictures: Callable[[Sequence[RankedEpisode]], list[Picture]]
) -> list[Chapter]:
    if not found.tells_episodes_apart:
        words = ["There are too few to compare, and no returns that differ."]
        return [Chapter("Unranked episodes", words, pictures=lambda: pictures(found.episodes), in_text=False)]
    if not (count := min(count, len(found.episodes) // 2)):
        return []
    best, worst = found.episodes[:count], found.episodes[::-1][:count]
    return [
        Chapter("Worst episodes", [_DEVIATION], _episode_table(worst), pictures=lambda: pictures(worst)),
        Chapter("Best episodes", [], _episode_table(best), pictures=lambda: pictures(best), in_text=False),
    ]


def curation_document(done: Curation, listing: str) -> Document:
    verdicts = [
        f"Kept {done.kept_episodes:,} of {done.episodes:,} episodes, and {done.kept_steps:,} of "
        f"{done.steps:,} steps. The whole list is in {listing}.",
        *people_verdicts(done.demonstrators, done.ranked_by),
    ]
    chapters = people_chapters(done.demonstrators)
    if done.dropped:
        words = [f"Worst first ({_reasons(done.dropped)}). {_DEVIATION}"]
        chapters.append(Chapter("Dropped", words, _episode_table(done.dropped[:_MOST_LISTED])))
    if done.trimmed:
        starts, ends = sum(one.idle_start for one in done.trimmed), sum(one.idle_end for one in done.trimmed)
        words = [f"Idle steps: {starts:,} at starts and {ends:,} at ends. Episodes: {len(done.trimmed):,}."]
        chapters.append(Chapter("Trimmed", words))
    if done.episode_indices:
        command = (
            "lerobot-edit-dataset --repo_id YOURS --root FOLDER --new_repo_id NEW "
            f'--operation.type delete_episodes --operation.episode_indices "{done.episode_indices}"'
        )
        words = ["FOLDER is the one that was imported. Without --root, LeRobot edits its own cached copy."]
        chapters.append(Chapter("To drop the same episodes in LeRobot", words, verdicts=[command]))
    return Document("PeerPL curation", verdicts, done.notes, chapters)
