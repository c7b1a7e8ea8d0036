"""Tables of figures by task."""

from collections.abc import Sequence

from peerpl.reports.document import Chapter

_MOST_TASKS = 50


def task_chapters(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> list[Chapter]:
    """Each row starts with its task. There is no chapter for fewer than two."""
    note = [f"These are the first {_MOST_TASKS} of {len(rows):,} tasks. The JSON has all."]
    table = [["Task", *headings], *rows[:_MOST_TASKS]]
    return [Chapter("By task", note * (len(rows) > _MOST_TASKS), table)] if len(rows) > 1 else []
