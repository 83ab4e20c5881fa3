"""Putting a Preparation around a model's network, and taking it off when the file is opened.

The file notes under one key where its network begins and ends, and the steps that are in its graph.
Nothing that does not know of that key can take those steps for ones that are still to be done.
"""

import base64
import json
from collections.abc import Iterable, Mapping

from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, helper, numpy_helper

from cellcraft.design.weights.meaning import PREFIX
from cellcraft.formats.onnx import messages
from cellcraft.formats.onnx.preparing.preparation import INNER, Preparation

PREPARED = PREFIX + "prepared"
OPSETS = {"ai.onnx.ml": 2}
"""For the other domain that a preparation uses, the oldest opset that serves."""


def wrap(graph: GraphProto, preparation: Preparation, opset: int) -> str:
    """Give the graph its new ends, and return its old ones as text."""
    ends = GraphProto(input=graph.input, output=graph.output)
    _rename(graph, preparation.inner)
    before, after = preparation.before.nodes(opset), preparation.after.nodes(opset)
    _set(graph, "node", [*before, *graph.node, *after])
    read = {name for node in (*before, *after) for name in node.input}
    for field, sketch in (("input", preparation.before), ("output", preparation.after)):
        others = [each for each in getattr(graph, field) if each.name not in preparation.inner]
        _set(graph, field, [*sketch.declared.values(), *others])
        held = sketch.constants.items()
        graph.initializer.extend(numpy_helper.from_array(a, n) for n, a in held if n in read)
    return base64.b64encode(ends.SerializeToString()).decode()


def properties(given: Mapping[str, str], preparation: Preparation, ends: str) -> dict[str, str]:
    """A Meaning's metadata, with what the graph does by itself set apart."""
    keys = [PREFIX + "preprocess"] * bool(preparation.raw) + [PREFIX + "label_scale"]
    done = {key: text for key, text in given.items() if key in keys}
    note = json.dumps({"ends": ends, "inner": list(preparation.inner), "done": done})
    return {key: text for key, text in given.items() if key not in done} | {PREPARED: note}


def unwrap(model: ModelProto) -> None:
    """Leave of a prepared model its network, and the metadata of a plain export.

    One whose network can no longer be told apart stays whole, and has no steps to do again.
    """
    notes = {entry.key: entry.value for entry in model.metadata_props}
    try:
        note = json.loads(notes.pop(PREPARED))
        ends = GraphProto.FromString(base64.b64decode(note["ends"]))
        inner = {name: INNER + name for name in note["inner"]}
        done = {str(key): str(text) for key, text in note["done"].items()}
    except (LookupError, ValueError, TypeError, AttributeError, RecursionError, DecodeError):
        return
    inputs, outputs = (
        [inner.get(each.name, each.name) for each in side] for side in (ends.input, ends.output)
    )
    if (nodes := nodes_between(model.graph, inputs, outputs)) is None:
        return
    graph = model.graph
    read = {name for node in nodes for name in messages.reads(node)} | {*outputs}
    of_others = {name for node in graph.node for name in node.input} - read
    for index in reversed(range(len(graph.initializer))):
        if graph.initializer[index].name in of_others:
            del graph.initializer[index]
    for field, items in (("node", nodes), ("input", ends.input), ("output", ends.output)):
        _set(graph, field, items)
    _rename(graph, {new: old for old, new in inner.items()})
    domains = {"", *(node.domain for each in messages.all_graphs(graph) for node in each.node)}
    _set(model, "opset_import", [each for each in model.opset_import if each.domain in domains])
    helper.set_model_props(model, notes | done)


def nodes_between(
    graph: GraphProto, inputs: Iterable[str], outputs: Iterable[str]
) -> list[NodeProto] | None:
    """The nodes that make the outputs from these inputs alone, or None if others are needed."""
    given = {"", *inputs, *(tensor.name for tensor in graph.initializer)}
    wanted, nodes = set(outputs) - given, []
    for node in reversed(graph.node):
        if not wanted.isdisjoint(node.output):
            wanted.difference_update(node.output)
            wanted.update(set(messages.reads(node)) - given)
            nodes.append(node)
    return None if wanted else nodes[::-1]


def _set(message: GraphProto | ModelProto, field: str, items: Iterable[object]) -> None:
    holder = type(message)(**{field: items})  # type: ignore[arg-type]
    message.ClearField(field)
    getattr(message, field).extend(getattr(holder, field))


def _rename(graph: GraphProto, names: Mapping[str, str]) -> None:
    for node in graph.node:
        node.input[:] = [names.get(name, name) for name in node.input]
        node.output[:] = [names.get(name, name) for name in node.output]
        messages.rename_captures(node, names)
