"""Episodes by their tasks. A mean over all of them can hide a task that always fails."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from peerpl.demos.reader import DemosReader
from peerpl.envs.spaces import Array
from peerpl.envs.spec import EnvSpec
from peerpl.runtime.records import Record


class LoggedTask(Record):
    """`success` is the share of those episodes that succeeded, among those of which the log says."""

    episodes: int
    steps: int
    mean_return: float | None
    success: float | None


def by_task(tasks: Iterable[str | None]) -> dict[str, list[int]]:
    """The positions of each task, in the order of the tasks' names. None is no task."""
    found = defaultdict(list)
    for position, task in enumerate(tasks):
        if task is not None:
            found[task].append(position)
    return dict(sorted(found.items()))


def means_by_task(tasks: Iterable[str | None], scores: Sequence[float]) -> dict[str, float]:
    return {task: fmean(scores[one] for one in own) for task, own in by_task(tasks).items()}


def logged_by_task(reader: DemosReader) -> dict[str, LoggedTask]:
    if not (tasks := by_task(reader.labels("task"))):
        return {}
    returns, successes, found = reader.returns(), reader.labels("success"), {}
    for task, own in tasks.items():
        known = [successes[one] for one in own if successes[one] is not None]
        found[task] = LoggedTask(
            episodes=len(own),
            steps=int(reader.lengths[own].sum()),
            mean_return=fmean(returns[one] for one in own) if returns else None,
            success=fmean(known) if known else None,
        )
    return found


def task_in(observation: Array, env: EnvSpec) -> str | None:
    """The task that an observation shows, if `env.task` names one of its fields."""
    names = [field.name for field in env.fields] or env.names.observations
    if env.task is None or env.task not in names:
        return None
    column = names.index(env.task)
    value = float(env.state(observation[None])[0, column])
    if not (env.fields and (values := env.fields[column].values)):
        return f"{value:g}"
    return values[int(value)] if 0 <= value < len(values) else "(not in the log)"
