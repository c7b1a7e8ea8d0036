"""Jobs: the runs that one worker does in one go."""

import importlib
import math
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

from peerpl.compat import explaining_the_stack
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError, printable
from peerpl.execution.runs import Run, Step
from peerpl.runtime.inputs import unchanged
from peerpl.runtime.records import Record, given
from peerpl.runtime.settings import Runtime
from peerpl.studies.stages import STAGES

_MOST_POLICIES = 200  # a larger population is no faster, and holds more replay memories at once


class Job(Record):
    """`runs` has the pending steps of each run, by its name. Several have their first steps at once."""

    runs: dict[str, list[Step]]
    runtime: Runtime

    def with_paths(self, move: Callable[[Path], Path]) -> "Job":
        """The same work, with every input and output in another place."""

        def moved(step: Step) -> Step:
            inputs = {name: move(path) for name, path in step.inputs.items()}
            files = [move(file) for file in step.files]
            return step.model_copy(update={"inputs": inputs, "out": move(step.out), "files": files})

        runs = {name: [moved(step) for step in steps] for name, steps in self.runs.items()}
        return Job(runs=runs, runtime=self.runtime)


class Death(NamedTuple):
    """The end of a job whose worker gave no answer."""

    cause: str


Errors = dict[str, str | None]
Ending = tuple[Job, Errors | Death]


def make_jobs(todo: Sequence[tuple[Run, list[Step]]], workers: int, runtime: Runtime) -> list[Job]:
    """A job for each run, except that a population is split only as far as size and idle workers ask."""
    groups: dict[str, list[tuple[str, list[Step]]]] = defaultdict(list)
    for run, steps in todo:
        untrained = len(steps) == len(run.steps)
        groups[run.population if run.population and untrained else run.name].append((run.name, steps))
    jobs = []
    for group in groups.values():
        policies = sum(len(steps[0].files) - 1 for _, steps in group)
        parts = min(len(group), max(math.ceil(policies / _MOST_POLICIES), workers // len(groups), 1))
        jobs += [Job(runs=dict(group[part::parts]), runtime=runtime) for part in range(parts)]
    return sorted(jobs, key=lambda job: -len(job.runs))


def perform(job: Job) -> Errors:
    """Each run's error, or None if it is done."""
    errors: Errors = dict.fromkeys(job.runs)
    together = len(job.runs) > 1
    if together:
        firsts = [steps[0] for steps in job.runs.values()]
        errors = dict(zip(job.runs, _attempt_together(firsts, job.runtime), strict=True))
    for name, steps in job.runs.items():
        for step in steps[together:]:
            errors[name] = errors[name] or _attempt(step, job.runtime)
    return errors


def _function(step: Step, name: str) -> Any:
    return getattr(importlib.import_module(STAGES[step.stage].module), name)


@contextmanager
def _as_planned(step: Step, runtime: Runtime) -> Iterator[None]:
    """A result counts only if its input and the user's modules were the plan's from start to end."""
    with explaining_the_stack(), unchanged(step.inputs.values()):
        import_modules(runtime.modules() if step.modules else ())
        step.check_as_planned()
        yield
        step.check_as_planned()


def _attempt(step: Step, runtime: Runtime) -> str | None:
    stage = STAGES[step.stage]
    try:
        with _as_planned(step, runtime):
            _function(step, stage.function)(
                **step.inputs, out=step.out, config=stage.config(**step.settings), runtime=runtime
            )
        step.mark_done()
    except PeerPLError as error:
        return str(error)
    except Exception as error:
        traceback.print_exc()
        return printable(f"{type(error).__name__}: {error}")
    return None


def _attempt_together(steps: list[Step], runtime: Runtime) -> list[str | None]:
    stage = STAGES[steps[0].stage]
    runs = [(step.out, stage.config(**step.settings)) for step in steps]
    try:
        with _as_planned(steps[0], runtime):
            results = _function(steps[0], given(stage.together)[0])(runs, **steps[0].inputs, runtime=runtime)
        for step, result in zip(steps, results, strict=True):
            if not isinstance(result, PeerPLError):
                step.mark_done()
    except Exception:
        # Some run spoilt it for all. Halving finds which, and keeps the others in populations.
        halves = steps[: len(steps) // 2], steps[len(steps) // 2 :]
        return [
            error
            for half in halves
            for error in (_attempt_together(half, runtime) if len(half) > 1 else [_attempt(half[0], runtime)])
        ]
    return [str(result) if isinstance(result, PeerPLError) else None for result in results]
