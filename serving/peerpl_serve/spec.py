"""What a policy sees and does, read from the JSON of PeerPL's EnvSpec."""

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

from peerpl_serve.fields import Array, Field
from peerpl_serve.layout import Layout


class Part(NamedTuple):
    key: str
    shape: tuple[int, ...]
    dtype: str
    resized_from: tuple[int, ...] | None


def _part(stored: Mapping[str, Any]) -> Part:
    was = stored["resized_from"]
    return Part(stored["key"], tuple(stored["shape"]), stored["dtype"], was and tuple(was))


class Actions:
    """
    Attributes:
        names: of each dimension.
        sizes: how many choices each dimension has, if all are choices.
        words: for each dimension, the word that each of its values stands for, if they stand for any.
        skipped: where a log may not have shown all of a task's actions, how many come before the policy's.
    """

    def __init__(self, env: Mapping[str, Any]) -> None:
        space, fields = env["action_space"], env["action_fields"]
        self.shape: tuple[int, ...] = tuple(space.get("shape", ()))
        self.sizes: tuple[int, ...] = ()
        self.skipped: int | None = None
        starts, levels = [0] * math.prod(self.shape), space["levels"]
        if space["type"] == "discrete":
            self.sizes, starts, levels = (space["n"],), [space["start"]], [levels]
            if env["inferred"] and not space["levels"] and space["start"] >= 0:
                self.skipped = space["start"]
        elif space["type"] == "multi-discrete":
            self.sizes, starts = tuple(space["nvec"]), space["start"]
            self.shape = (len(starts),)
        unnamed = [f"action[{one}]" for one in range(len(starts))] if len(starts) > 1 else ["action"]
        self.names: list[str] = [*env["names"]["actions"]] or [one["name"] for one in fields] or unnamed
        self.words: list[dict[float, str]] = []
        for at, start in enumerate(starts):
            words = env["names"]["choices"] or (fields[at]["choices"] if fields else ())
            values = (levels and levels[at]) or range(start, start + len(words))
            self.words.append(dict(zip(values, words, strict=False)))


class Spec:
    """
    Attributes:
        shape, dtype: of an observation as files and networks hold it.
        layout: of that row, if the observation is a dictionary.
        states: the values of a Discrete observation.
        names: of each number outside the images, if the log had them.
        fields: one for each such number, if any of them is a category or may be missing.
        task: the field that says which task an episode has.
        masked: whether the policy was trained with masks of legal actions.
        fps: steps in a second, if the log said.
    """

    def __init__(self, env: Mapping[str, Any]) -> None:
        space = env["observation_space"]
        self.name: str = env["id"] or "an unnamed environment"
        self.layout = Layout(list(map(_part, space["parts"]))) if "parts" in space else None
        self.states = range(space["start"], space["start"] + space["n"]) if "n" in space else None
        self.shape: tuple[int, ...] = self.layout.shape if self.layout else tuple(space.get("shape", ()))
        self.dtype: str = self.layout.dtype if self.layout else space.get("dtype", "int64")
        self.cameras = self.layout.cameras if self.layout else ()
        self.fields = [Field(**one) for one in env["fields"]]
        typed = [] if self.layout else [field.name for field in self.fields if field.name]
        self.names: tuple[str, ...] = tuple(env["names"]["observations"] or typed)
        self.categories = [column for column, field in enumerate(self.fields) if field.values]
        # A log with no observation has one field, which has no name and is always 0.
        self.sees_nothing = len(self.fields) == 1 and not self.fields[0].name
        self.task: str | None = env["task"]
        self.masked: bool = env["masked"]
        self.fps: float | None = env["fps"]
        self.actions = Actions(env)

    def state(self, rows: Array) -> Array:
        """A batch's numbers outside any camera, as (n, numbers)."""
        return self.layout.state(rows) if self.layout else rows.reshape(len(rows), math.prod(self.shape))
