"""An exported model's inputs. The export writes what this describes, and `OnnxPolicy` feeds it."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from peerpl_serve.fields import Array, Field
from peerpl_serve.spec import Spec

FORMAT_VERSION = 1

# Three controls, each float32. They are constants in the file, so that any runtime needs only observations.
NOISE = "peerpl/noise"  # standard normal, for each number of a chunk. With NaN, the model draws its own.
GREEDY = "peerpl/greedy"  # 1 or 0
LEGAL = "peerpl/legal"  # 1 or 0 for each choice. With NaN, the model reads any mask among its inputs.


def _message(number: int, content: bytes) -> bytes:
    """A field of a protocol buffer, of fewer than 128 bytes."""
    return bytes([number << 3 | 2, len(content)]) + content


def with_controls(model: bytes) -> bytes:
    """The model with its controls declared as inputs, whose constants then become defaults.

    Declared in the file, they would make onnxruntime warn everyone who loads it. Protocol buffers that are
    joined are merged, so this needs no ONNX library.
    """
    float_tensor = _message(2, _message(1, bytes([1 << 3, 1])))  # type.tensor_type.elem_type = FLOAT
    described = (_message(1, name.encode()) + float_tensor for name in (NOISE, GREEDY, LEGAL))
    return model + b"".join(_message(7, _message(11, one)) for one in described)  # graph.input


class Replaced(NamedTuple):
    """One of a network's inputs that holds a category, and has `rank` axes after the batch and any history.

    An input for each of its fields takes its place. A dictionary's key of one value keeps its name and shape.
    """

    name: str
    fields: Sequence[Field]
    rank: int

    @property
    def new_names(self) -> list[str]:
        return [f"observation/{field.name}" for field in self.fields] if self.rank else [self.name]


def replaced_inputs(spec: Spec) -> Iterator[Replaced]:
    shapes, end = {"observation": spec.shape}, 0
    if spec.layout:
        parts = spec.layout.vectors
        shapes = {f"observation/{one.key}": () if one.shape == (1,) else one.shape for one in parts}
    for name, shape in shapes.items():
        fields = spec.fields[end : (end := end + math.prod(shape))]
        if any(field.values for field in fields):
            yield Replaced(name, fields, len(shape))


class Feeder:
    """From rows as a file holds them to the model's inputs, in which a category is text."""

    def __init__(self, spec: Spec) -> None:
        self._layout, self._replaced = spec.layout, list(replaced_inputs(spec))
        self._texts = {
            field: np.array([*field.values, max(field.values, key=len) + "?", ""], object)  # unseen, missing
            for field in spec.fields
            if field.values
        }

    def __call__(self, rows: Array) -> dict[str, Array]:
        feed = {"observation": rows}
        if self._layout:
            feed = {f"observation/{key}": own for key, own in self._layout.split(rows).items()}
        for replaced in self._replaced:
            stored = feed.pop(replaced.name)
            columns = np.moveaxis(stored.reshape(*stored.shape[: stored.ndim - replaced.rank], -1), -1, 0)
            for name, field, column in zip(replaced.new_names, replaced.fields, columns, strict=True):
                feed[name] = column
                if field.values:
                    feed[name] = self._texts[field].take(np.nan_to_num(column, nan=-1).astype(int))
        return {name: np.ascontiguousarray(own) for name, own in feed.items()}
