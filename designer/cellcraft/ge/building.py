"""From a graph to an offline model, which a fresh process loads with `cellcraft.Model.load`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from cellcraft.design.analysis.problems import Problem
from cellcraft.design.editor import DesignEditor
from cellcraft.design.importing import input_sizes
from cellcraft.ge import ir_option
from cellcraft.ge.graph import Graph
from cellcraft.ge.nodes import GNode
from cellcraft.ge.optimising import drop_unneeded, optimise
from cellcraft.ge.options import checked, input_shapes, output_names
from cellcraft.model import Context, Model
from cellcraft_kernel.devices.availability import device_status
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, UnsupportedError

Options = Mapping[str, Any] | None

KEYS = tuple(value for name, value in vars(ir_option).items() if name.isupper())
OUTPUT_TYPES = {"FP32": "float32", "FP16": "float16", "INT8": "int8", "UINT8": "uint8"}
KEEPING_DTYPES = ("must_keep_origin_dtype", "origin")
NEEDS_CANN = (
    "An .om model for an Ascend processor is made by Huawei's CANN toolchain and runs on its "
    'hardware, and Cellcraft has neither. Export the graph with graph.export("net.onnx") or '
    'graph.export("net.mindir"), the formats that Huawei\'s converters take, or build it with '
    'soc_version "CPU" to run it here.'
)

_global_options: dict[str, Any] = {}


class OfflineModel(Model):
    """An optimised copy of a graph, which later edits and training do not reach."""

    graph: Graph

    def save(self, path: Any = None, **options: Any) -> Any:
        if path is not None and str(path).lower().endswith(".om"):
            raise UnsupportedError(NEEDS_CANN)
        return super().save(path, **options)


def build_initialize(options: Options = None) -> None:
    """Set options for every build until `build_finalize`. Nothing else needs initialising."""
    given = checked(options, KEYS)
    _device(given)
    build_finalize()
    _global_options.update(given)


def build_finalize() -> None:
    _global_options.clear()


def _device(options: Mapping[str, Any]) -> str:
    name = str(options.get(ir_option.SOC_VERSION, "CPU"))
    if name.lower().startswith(("ascend", "hi", "kirin", "sd3")):
        raise UnsupportedError(f"soc_version is {name!r:.80}. {NEEDS_CANN}")
    return Context(device=name).device


def build_model(graph: DesignEditor, options: Options = None) -> OfflineModel:
    """Optimise a copy of the graph for inference. `ge.ir_option` has the keys of the options."""
    given = _global_options | checked(options, KEYS)
    context = Context(device=_device(given))
    if given.get(ir_option.PRECISION_MODE, KEEPING_DTYPES[0]) not in KEEPING_DTYPES:
        raise UnsupportedError(
            f"Every operator computes in its inputs' dtype, so precision_mode can only be "
            f"{KEEPING_DTYPES[0]!r}."
        )
    copy = Graph.from_design(graph)
    _shape_inputs(copy, given)
    if names := output_names(given.get(ir_option.OUT_NODES)):
        copy.set_outputs({name: _outlet(copy, name) for name in names})
        drop_unneeded(copy)
    copy.require_runnable()
    if ir_option.OUTPUT_TYPE in given:
        _cast_outputs(copy, str(given[ir_option.OUTPUT_TYPE]))
    optimise(copy)
    built = copy.snapshot()
    model = OfflineModel(built, context=context)
    model.graph = built
    return model


def _shape_inputs(graph: Graph, options: Mapping[str, Any]) -> None:
    starts = {info.node.name: info for info in graph.root.children if info.kind == "input"}
    shapes = input_shapes(options.get(ir_option.INPUT_SHAPE))
    for number, (name, shape) in enumerate(shapes.items()):
        if (start := starts.get(graph.input_called(name))) is None:
            raise InvalidValueError(f"{graph.name} has no input {name!r:.80}, only {list(starts)}.")
        graph.set(start.id, shape=input_sizes(shape, number, strict=True))
    if (batches := options.get(ir_option.DYNAMIC_BATCH_SIZE)) is None:
        return
    if not re.fullmatch(r"[\[(]?\s*\d+(\s*,\s*\d+)*,?\s*[\])]?", str(batches)):
        raise InvalidValueError(
            f'dynamic_batch_size is written as "1,2,4", not as {batches!r:.80}.'
        )
    if not any(isinstance(n, str) or n == -1 for shape in shapes.values() for n in shape[:1]):
        for name, desc in graph.inputs.items():
            declared = graph.node(starts[name].id).attributes["shape"]
            graph.set(starts[name].id, shape=("N", *declared[1:]) if desc.rank else ())


def _outlet(graph: Graph, name: str) -> tuple[GNode, int]:
    """The node and output that a name stands for: a graph's output, a node, or "node:index"."""
    for info in graph.root.children:
        if info.kind == "output" and info.node.name == name and info.node.inputs:
            link = next(info.node.links())
            return GNode(graph, link.node), link.output
    node, _, index = name.rpartition(":")
    if re.fullmatch(r"[0-9]{1,9}", index) and name not in graph.derived.by_address:
        return graph.find_node_by_name(node), int(index)
    return graph.find_node_by_name(name), 0


def _cast_outputs(graph: Graph, wanted: str) -> None:
    if wanted.upper() not in OUTPUT_TYPES:
        raise UnsupportedError(
            f"output_type is one of {', '.join(OUTPUT_TYPES)}, not {wanted!r:.80}."
        )
    for info in graph.root.children:
        if info.kind == "output":
            graph.add("ge.Cast", before=info.id, dst_type=OUTPUT_TYPES[wanted.upper()])


def save_model(path: str | os.PathLike[str], model: Model) -> Path:
    """Write the model, adding ".cellcraft" to a name that lacks it, and return where it is."""
    if not isinstance(model, Model) or not isinstance(path, str | os.PathLike):
        raise InvalidTypeError(
            "save_model takes a file's name, and then what build_model returned."
        )
    if (file := Path(path)).suffix.lower() == ".om":
        raise UnsupportedError(NEEDS_CANN)
    file = file if file.suffix.lower() == ".cellcraft" else Path(f"{file}.cellcraft")
    model.save(file)
    return file


def check_support(graph: DesignEditor, device: str = "CPU") -> list[Problem]:
    """What keeps the graph from running on a device. Each has a .node and a .message.

    An operator that cannot run is listed even if no output needs it, then as a warning.
    """
    if not isinstance(graph, DesignEditor):
        raise InvalidTypeError(f"check_support takes a graph or a Design, not {graph!r:.80}.")
    is_ascend = str(device).lower().startswith("ascend")
    status = device_status("CPU" if is_ascend else Context(device=device).device)
    found = [Problem("", NEEDS_CANN)] if is_ascend else []
    found += [] if status.available else [Problem("", status.detail)]
    with graph.lock:
        faults = graph.derived.inference.faults
        unsupported = {id for id, each in faults.items() if each.cause in ("operator", "attribute")}
        return found + [
            problem
            for problem in graph.problems
            if problem.severity == "error" or problem.node_id in unsupported
        ]
