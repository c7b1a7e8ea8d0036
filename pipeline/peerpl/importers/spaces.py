"""The spaces and the fields that a schema's columns make. No value of the log has a say in them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from peerpl.demos.schema import Acted, Observed
from peerpl.envs.field_types import Action, Field, action_space_of
from peerpl.envs.fields import field_names
from peerpl.envs.names import MAX_NAME_LENGTH
from peerpl.envs.spaces import (
    ActionSpace,
    BoxSpace,
    DictSpace,
    DiscreteSpace,
    DTypeName,
    ObservationSpace,
    Part,
)
from peerpl.envs.spec import EnvSpec
from peerpl.errors import PeerPLError
from peerpl.importers.infer.survey import Survey
from peerpl.importers.source import Source
from peerpl_serve.cameras import is_image_sized
from peerpl_serve.fields import TASK_KEY


def _box(shape: tuple[int, ...], columns: Sequence[Observed]) -> dict[str, Any]:
    is_coded = any(column.missing or column.values for column in columns)
    dtype = np.result_type(*(column.dtype for column in columns), *[np.float32] * is_coded).name
    return {"shape": shape, "dtype": dtype} | ({"low": 0, "high": 255} if dtype == "uint8" else {})


def observation_space(columns: Sequence[Observed], survey: Survey) -> ObservationSpace:
    """The survey says how the columns are laid out under keys. Nothing observed is one constant number."""
    own = [column for column in columns if column.type != "task"][: -len(survey.cameras) or None]
    shapes = {key: extent.shape for key, extent in survey.vectors.items()}
    if "" not in survey.observations:
        each = [[column] for column in own] if len(own) == len(shapes) else [own] * len(shapes)
        parts = (Part(key=key, **_box(shapes[key], one)) for key, one in zip(shapes, each, strict=True))
        return DictSpace(parts=(*parts, *survey.cameras.values()))
    if len(own) == 1 and own[0].count:
        return DiscreteSpace(n=own[0].count)
    shape = own[0].shape if len(own) == 1 else shapes.get("")
    return BoxSpace(**_box(shape or (1,), own or [Observed()]))


def action_space(
    columns: Sequence[Acted], one_hot: bool, shape: tuple[int, ...], dtype: DTypeName
) -> ActionSpace:
    return DiscreteSpace(n=len(columns)) if one_hot else action_space_of(columns, shape or (1,), dtype)


def named_choices(columns: Sequence[Acted]) -> tuple[Action, ...]:
    """Of an action with several dimensions. A lone choice has its words in the environment's `names`."""
    if not columns[1:] or not any(column.choices for column in columns):
        return ()
    kinds = {"choices", "levels", "low", "high"}
    return tuple(Action(name=one.name[:MAX_NAME_LENGTH], **one.model_dump(include=kinds)) for one in columns)


def _with_task(env: EnvSpec, task: Field, fields: list[Field], vector: str) -> EnvSpec:
    """One more number, or one more part of a dictionary. `vector` names an observation that has no key."""
    space, names = env.observation_space, env.names.observations
    if isinstance(space, BoxSpace) and is_image_sized(space.shape):
        raise PeerPLError(
            "it has several tasks, and an observation that is one plain image has no room for them; "
            "name the image with --cameras, or add --task none"
        )
    if isinstance(space, BoxSpace) and space.shape != (1,) and not names and env.inferred:
        space = DictSpace(parts=(Part(key=vector or "observation", **dict(space)),))
        fields = [
            one.model_copy(update={"name": f"{space.parts[0].key}[{at}]"}) for at, one in enumerate(fields)
        ]
    if isinstance(space, DictSpace):
        task = task.model_copy(update={"name": TASK_KEY})
        space = DictSpace(parts=(*space.parts, Part(key=TASK_KEY, shape=(1,), dtype="float32")))
    else:
        if isinstance(space, DiscreteSpace):
            states = tuple(map(str, range(space.n)))
            fields = [Field(name=names[0] if names else "state", type="category", values=states)]
        space = BoxSpace(shape=(len(fields) + 1,), dtype=np.result_type(space.dtype, np.float32).name)
    named = (*names, task.name) if names or not fields else ()
    update = {"observation_space": space, "fields": (*fields, task), "task": task.name}
    return env.model_copy(update={**update, "names": env.names.model_copy(update={"observations": named})})


def with_fields(env: EnvSpec, columns: Sequence[Observed], marks: Sequence[str], source: Source) -> EnvSpec:
    """With a field for each number, if any is a category or may be missing."""
    *own, last = columns or [Observed()]
    task, own = (last, own) if last.type == "task" else (None, list(columns))
    if own and not any(column.missing or column.values for column in columns):
        return env
    owners = source.owners if source.observed and source.owners is not None else None
    fields = []
    for at, name in enumerate(field_names(env) if own else ()):
        column = Observed() if owners is None else own[owners[at]]
        kind: Any = column.type if column.type in ("category", "flag") else "number"
        fields.append(
            Field(
                name=name[:MAX_NAME_LENGTH],
                type=kind,
                values=column.values,
                missing=column.missing,
                marks=tuple(marks),
            )
        )
    if task is None:
        return env.model_copy(update={"fields": tuple(fields) or (Field(name=""),)})
    told = Field(name=task.name, type="category", values=task.values, missing=task.missing)
    return _with_task(env, told, fields, own[0].name if own else "")
