"""GE's parsers. Each is `Design.open` for one format, whatever the file is called.

`inputs` gives shapes for the inputs, or for inner tensors at which the graph is then cut, and
`outputs` names the tensors at which it ends. The options input_shape and out_nodes say the same.
"""

import os
from collections.abc import Mapping, Sequence
from typing import Any

from cellcraft.files.opening import READERS, open_design
from cellcraft.ge.graph import Graph
from cellcraft.ge.ir_option import INPUT_SHAPE, OUT_NODES
from cellcraft.ge.options import checked, input_shapes, output_names

File = str | os.PathLike[str] | bytes
Options = Mapping[str, Any] | None
Shapes = Mapping[str, Sequence[int | str]] | None
Names = Sequence[str] | None


def _parse(
    title: str,
    model: File,
    options: Options,
    inputs: Shapes,
    outputs: Names,
    weights: File | None = None,
    phase: str = "TEST",
) -> Graph:
    given = checked(options, (INPUT_SHAPE, OUT_NODES))
    shapes = input_shapes(given.get(INPUT_SHAPE)) | input_shapes(inputs)
    names = [
        *output_names(given.get(OUT_NODES)),
        *([outputs] if isinstance(outputs, str) else output_names(outputs)),
    ]
    reader = next(each for each in READERS if each.title == title)
    return open_design(Graph, model, weights, shapes, names, None, reader, phase)


def parse_tensorflow(
    model: File, options: Options = None, *, inputs: Shapes = None, outputs: Names = None
) -> Graph:
    """A frozen GraphDef, binary or text."""
    return _parse("TensorFlow", model, options, inputs, outputs)


def parse_caffe(
    model: File,
    weights: File | None = None,
    options: Options = None,
    *,
    inputs: Shapes = None,
    outputs: Names = None,
    phase: str = "TEST",
) -> Graph:
    """A prototxt and its caffemodel. Without one, the weights start from their fillers.

    `phase` chooses between the networks of a train/test file.
    """
    return _parse("Caffe", model, options, inputs, outputs, weights, phase)


def parse_onnx(
    model: File, options: Options = None, *, inputs: Shapes = None, outputs: Names = None
) -> Graph:
    return _parse("ONNX", model, options, inputs, outputs)
