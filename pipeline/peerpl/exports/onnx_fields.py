"""The front of an ONNX model that takes raw values: text for a category, and NaN for a missing number."""

import math
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from peerpl_serve.fields import Field, code_of
from peerpl_serve.onnx_inputs import replaced_inputs
from peerpl_serve.spec import Spec
from peerpl_serve.values import MISSING_MARKS


def _positions(field: Field) -> dict[str, float]:
    """With the other spellings that are likeliest, since ONNX compares text as it is."""
    known = field.positions
    others = {unicodedata.normalize("NFD", text): position for text, position in known.items()}
    others |= {f"{text}.0": at for text, at in known.items() if code_of(text) == text and "." not in text}
    return {**dict.fromkeys([*MISSING_MARKS, *field.marks], math.nan), **others, **known}


class Front:
    """Nodes to put before a graph's own. Their names start with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self.prefix = prefix
        self.nodes: list[onnx.NodeProto] = []

    def put_before(self, graph: onnx.GraphProto) -> None:
        for place, node in enumerate(self.nodes):
            graph.node.insert(place, node)

    def add(self, operation: str, *inputs: str, name: str = "", **attributes: Any) -> str:
        output = f"{self.prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, inputs, [output], name or output, **attributes))
        return output

    def constant(self, values: Any) -> str:
        return self.add("Constant", value=onnx.numpy_helper.from_array(np.array(values)))

    def stored(self, source: str, field: Field, kind: int) -> str:
        """A field's values as a file holds them, in the type `kind`."""
        if field.values:
            known = _positions(field)
            positions = self.add(
                "LabelEncoder",
                source,
                domain="ai.onnx.ml",
                keys_strings=list(known),
                values_floats=list(map(float, known.values())),
                default_float=float(len(field.values)),
            )
            return self.add("Cast", positions, to=kind)
        if field.missing:
            return source
        # ONNX has no assertion. An index out of range stops the run, and the error has the node's name.
        index = self.add("Cast", self.add("IsNaN", source), to=TensorProto.INT64)
        zeros = self.constant(np.zeros(1, helper.tensor_dtype_to_np_dtype(kind)))
        return self.add(
            "Add", source, self.add("Gather", zeros, index, name=f"{field.name} may not be missing")
        )


def _unmark(graph: onnx.GraphProto, front: Front, marks: Sequence[float]) -> None:
    """Each number of the observation that marks a missing value becomes NaN before any node reads it."""
    readers, unmarking = [*front.nodes, *graph.node], len(front.nodes)
    for given in (one for one in graph.input if one.name.startswith("observation") and marks):
        dtype, source = helper.tensor_dtype_to_np_dtype(given.type.tensor_type.elem_type), given.name
        for mark in marks if dtype.kind == "f" else ():
            is_marked = front.add("Equal", source, front.constant(dtype.type(mark)))
            source = front.add("Where", is_marked, front.constant(dtype.type(math.nan)), source)
        for node in readers:
            node.input[:] = [source if one == given.name else one for one in node.input]
    front.nodes = front.nodes[unmarking:] + front.nodes[:unmarking]


def take_raw_values(model: onnx.ModelProto, spec: Spec) -> None:
    graph, front = model.graph, Front("raw")
    for replaced in replaced_inputs(spec):
        (name, fields, rank), names = replaced, replaced.new_names
        place, old = next((at, one) for at, one in enumerate(graph.input) if one.name == name)
        kind = old.type.tensor_type.elem_type
        shape = [one.dim_param or one.dim_value for one in old.type.tensor_type.shape.dim]
        last, whole = front.constant([-1]), front.constant([-1, *shape[1:]])
        columns = [
            front.add("Unsqueeze", front.stored(*pair, kind), last)
            for pair in zip(names, fields, strict=True)
        ]
        stored, shape = (
            front.add("Reshape", front.add("Concat", *columns, axis=-1), whole),
            shape[: len(shape) - rank],
        )
        for node in graph.node:
            node.input[:] = [stored if one == name else one for one in node.input]
        del graph.input[place]
        for offset, (new, field) in enumerate(zip(names, fields, strict=True)):
            described = helper.make_tensor_value_info(
                new, TensorProto.STRING if field.values else kind, shape
            )
            graph.input.insert(place + offset, described)
    _unmark(graph, front, spec.fields[0].marked_numbers if spec.fields else [])
    front.put_before(graph)
    if front.nodes:
        model.opset_import.append(helper.make_opsetid("ai.onnx.ml", 2))
