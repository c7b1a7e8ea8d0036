"""Jobs: the runs that one worker does in one go."""

import traceback
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from peerpl.compat import explaining_the_stack
from peerpl.envs.user_modules import import_modules
from peerpl.errors import PeerPLError, WriteError, printable
from peerpl.execution.runs import Run, Step
from peerpl.runtime.calls import Call, load
from peerpl.runtime.inputs import unchanged
from peerpl.runtime.records import Record, given
from peerpl.runtime.settings import Runtime


class Job(Record):
    """`runs` has the pending steps of each run, by its name."""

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
Answer = tuple[Job, Errors | Death]


def make_jobs(
    todo: Sequence[tuple[Run, list[Step]]], workers: int, runtime: Runtime, *, halve: bool = False
) -> list[Job]:
    """A job for each run or population, the largest first. One that may be split is, for idle workers."""
    groups: dict[str, list[tuple[Run, list[Step]]]] = defaultdict(list)
    for run, steps in todo:
        groups[run.population or run.name].append((run, steps))
    jobs = []
    for group in groups.values():
        parts = min(
            len(group), 2 if halve else max(1, workers // len(groups)) if group[0][0].may_be_split else 1
        )
        jobs += [
            Job(runs={run.name: steps for run, steps in group[part::parts]}, runtime=runtime)
            for part in range(parts)
        ]
    return sorted(jobs, key=lambda job: -len(job.runs))


def perform(job: Job) -> Errors:
    """Each run's error, or None if it is done. Runs take their next step together if it is the same.

    A WriteError is raised, as it is no fault of a run's: a comparison would go on without that candidate.
    """
    errors: Errors = dict.fromkeys(job.runs)
    left = {name: deque(steps) for name, steps in job.runs.items()}
    while left := {name: steps for name, steps in left.items() if steps and not errors[name]}:
        code = max(left.values(), key=len)[0].code
        names = [name for name, steps in left.items() if steps[0].code == code][
            : None if code.together else 1
        ]
        errors.update(
            zip(names, _attempt([left[name].popleft() for name in names], job.runtime), strict=True)
        )
    return errors


def _call(steps: list[Step], runtime: Runtime) -> list[object]:
    """A result counts only if its input and the user's modules were the plan's from start to end."""
    first = steps[0]
    with explaining_the_stack(), unchanged(first.inputs.values()):
        import_modules(runtime.modules() if first.modules else ())
        first.check_as_planned()
        calls = [Call(step.inputs, step.out, load(step.code.config)(**step.settings)) for step in steps]
        if first.code.alone and len(steps) == 1:
            results = [
                load(first.code.alone)(**first.inputs, out=first.out, config=calls[0].config, runtime=runtime)
            ]
        else:
            results = load(given(first.code.together))(calls, runtime)
        first.check_as_planned()
    return results


def _attempt(steps: list[Step], runtime: Runtime) -> list[str | None]:
    try:
        results = _call(steps, runtime)
        for step, result in zip(steps, results, strict=True):
            if not isinstance(result, PeerPLError):
                step.mark_done()
    except WriteError:
        raise
    except Exception as error:
        if len(steps) > 1:  # halving finds which run spoilt it for all, and keeps the others together
            return [
                *_attempt(steps[: len(steps) // 2], runtime),
                *_attempt(steps[len(steps) // 2 :], runtime),
            ]
        if isinstance(error, PeerPLError):
            return [str(error)]
        traceback.print_exc()
        return [printable(f"{type(error).__name__}: {error}")]
    return [str(result) if isinstance(result, PeerPLError) else None for result in results]
