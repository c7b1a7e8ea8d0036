"""How a policy that was trained on a log sees a simulator's observations."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from peerpl.envs.names import parts_named
from peerpl.envs.spaces import Array, BoxSpace, DictSpace, ObservationSpace
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.runtime.progress import warn
from peerpl_serve.fields import TASK_KEY, code_of
from peerpl_serve.records import in_order, rows_of
from peerpl_serve.values import stored_values


def seen_as(trained_in: EnvSpec, space: DictSpace) -> DictSpace:
    """The policy may have learnt from some of the keys, in any order, or from columns named after them."""
    ours, offered = trained_in.observation_space, {part.key: part for part in space.parts}
    if isinstance(ours, DictSpace):
        offered |= {
            part.key: part
            for part in ours.parts
            if part.key in offered and part.resized_from == offered[part.key].shape
        }
        fits = all(part.key in offered for part in ours.parts)
        return DictSpace(parts=tuple(offered[part.key] for part in ours.parts)) if fits else space
    named = parts_named(trained_in.names.observations, space)
    order = [column for _, columns in named for column in columns]
    if order != sorted(order):
        raise PeerPLError(f"its columns are not in the order of the entries of {space}; import it with --env")
    return DictSpace(parts=tuple(part for part, _ in named)) if named else space


def _without(space: DictSpace, keys: set[str]) -> DictSpace | None:
    parts = tuple(part for part in space.parts if part.key not in keys)
    return DictSpace(parts=parts) if parts else None


class FieldReader:
    """From a simulator's observation and info to a row of `env`, which has fields.

    The task is a key of the observation, or a number in its own place there, or else `info["task"]`.
    Making one fails unless the `offered` observations hold all the other fields.
    """

    def __init__(self, env: EnvSpec, offered: ObservationSpace) -> None:
        self._env, self._keys = env, {TASK_KEY, env.task} if env.task else set[str]()
        self._served = env.served()
        self._latest: Any = None
        self._unlisted: set[str] = set()
        is_whole = not isinstance(offered, DictSpace) and math.prod(offered.shape) == env.state_size
        self._column = next((at for at, one in enumerate(env.fields) if one.name == env.task), None)
        self._adds_task = self._column is not None and (bool(env.cameras) or not is_whole)
        self._seen = _without(offered, self._keys) if isinstance(offered, DictSpace) else offered
        self._wanted = self._apart_from_the_task()
        if self._wanted is None:
            return
        if isinstance(self._seen, DictSpace):
            names = tuple(name for name in env.names.observations if not self._adds_task or name != env.task)
            changes = {
                "observation_space": self._wanted,
                "names": env.names.model_copy(update={"observations": names}),
            }
            self._seen = seen_as(env.model_copy(update=changes), self._seen)
        if not self._fits(self._wanted):
            raise PeerPLError(
                f"it sees {self._wanted}{' and a task' * self._adds_task}, and is given {offered}"
            )

    def _apart_from_the_task(self) -> ObservationSpace | None:
        space = self._env.observation_space
        if self._env.sees_nothing:
            return None
        if isinstance(space, DictSpace) and self._adds_task:
            return _without(space, self._keys)
        if not self._adds_task:
            return space
        return BoxSpace(shape=(size,), dtype=space.dtype) if (size := self._env.state_size - 1) else None

    def _fits(self, wanted: ObservationSpace) -> bool:
        if self._seen is None:
            return False
        if isinstance(wanted, DictSpace) and isinstance(self._seen, DictSpace):
            return str(wanted) == str(self._seen)
        if isinstance(wanted, DictSpace) and wanted.cameras:
            return len(wanted.parts) == 1 and self._seen.shape in (
                wanted.parts[0].shape,
                wanted.parts[0].resized_from,
            )
        has_cameras = isinstance(self._seen, DictSpace) and self._seen.cameras
        return not has_cameras and math.prod(self._seen.shape) == math.prod(wanted.shape)

    def _task(self, observation: Any, info: Mapping[str, Any]) -> Any:
        """A step's info need not repeat it."""
        places = [observation, info] if isinstance(observation, Mapping) else [info]
        found = (place[key] for place in places for key in sorted(self._keys) if place.get(key) is not None)
        if (task := next(found, self._latest)) is None:
            raise PeerPLError(
                f'the policy needs the task, which neither the observation nor info["{TASK_KEY}"] gives'
            )
        return np.ravel(np.array(task, object))[0]

    def _check_listed(self, task: Any) -> None:
        assert self._column is not None
        field = self._env.fields[self._column]
        if str(task) in self._unlisted or stored_values(task, field) < len(field.values):
            return
        known = ", ".join(f"'{one}'" for one in field.values[:3]) + ", ..." * (len(field.values) > 3)
        if code_of(str(task)) and not field.has_codes:
            raise PeerPLError(f"its task is the number {task}, and the policy knows tasks by name: {known}")
        self._unlisted.add(str(task))
        warn(f"the policy never saw the task '{task}' of {self._env.name}; it knows {known}")

    def row(self, observation: Any, info: Mapping[str, Any], *, is_first: bool) -> Array:
        env, task = self._env, None
        if env.sees_nothing:
            return np.zeros(1)
        if self._adds_task:
            self._latest = None if is_first else self._latest
            task = self._latest = self._task(observation, info)
            self._check_listed(task)
        if isinstance(self._wanted, DictSpace) and env.cameras:
            parts = (
                observation if isinstance(observation, Mapping) else {self._wanted.parts[0].key: observation}
            )
            return np.asarray(
                rows_of({**parts, TASK_KEY: task} if self._adds_task else {**parts}, self._served)
            )
        values: list[Any] = []
        if self._wanted:
            values = np.ravel(
                self._seen.join(observation) if isinstance(self._seen, DictSpace) else observation
            ).tolist()
        if self._column is not None and self._adds_task:
            values.insert(self._column, task)
        elif self._column is not None:
            self._check_listed(values[self._column])
        return in_order(values, env.fields, (env.state_size,)).reshape(env.observation_space.shape)
