"""Weights that a file stores as float16, and that a Cast widens as the model is loaded.

That halves the file. The network still computes in float32, so it cannot overflow where it did
not before, and it runs wherever the float32 one does.
"""

import numpy as np
from onnx import GraphProto, TensorProto, numpy_helper

from cellcraft.formats.onnx import messages
from cellcraft_kernel.graph import Array

STORED = "/float16"
"""What follows a weight's name in that of its stored form."""


def halved(array: Array) -> Array | None:
    """A matrix or a kernel as float16. Vectors weigh little, and are often sensitive."""
    if array.dtype != np.float32 or np.squeeze(array).ndim < 2:
        return None
    with np.errstate(over="ignore"):
        half = array.astype(np.float16)
    return half if np.array_equal(np.isfinite(half), np.isfinite(array)) else None


def widen(graph: GraphProto) -> None:
    """Make such weights float32 again, under their own names, so that they are like any other."""
    stored = {t.name: t for t in graph.initializer if t.data_type == TensorProto.FLOAT16}
    others = [n for n in graph.node if [f"{name}{STORED}" for name in n.output] != n.input[:]]
    in_use = {name for node in others for name in messages.reads(node)} if stored else set()
    for index, node in reversed(list(enumerate(graph.node)) if stored else []):
        name = "".join(node.output) + STORED
        is_widening = node.op_type == "Cast" and [a.i for a in node.attribute] == [
            TensorProto.FLOAT
        ]
        if is_widening and node.input[:] == [name] and name in stored and name not in in_use:
            wide = numpy_helper.from_array(
                messages.to_array(stored[name]).astype(np.float32), *node.output
            )
            wide.doc_string = stored[name].doc_string
            stored[name].CopyFrom(wide)
            del graph.node[index]
