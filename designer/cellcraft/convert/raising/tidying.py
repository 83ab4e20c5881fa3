"""Taking out of a graph what only its file's conventions put there.

Operators that change nothing go, and reshapes and transposes in a row are joined. A graph of NHWC
images has a transpose on each side of every convolution. Those after one are carried forward
through whatever does not mind the order of the axes, until they meet the next and cancel.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.graph import (
    Builder,
    Graph,
    Node,
    Operator,
    TensorDesc,
    Value,
    Weight,
    product,
)
from cellcraft_kernel.operators.arithmetic import Binary
from cellcraft_kernel.operators.broadcasting import Expand, ReduceSum
from cellcraft_kernel.operators.indexing import Pad
from cellcraft_kernel.operators.recurrent import Recurrence
from cellcraft_kernel.operators.reductions import ReduceMean
from cellcraft_kernel.operators.shape import Reshape, Transpose, splice

TO_NHWC, TO_NCHW = (0, 2, 3, 1), (0, 3, 1, 2)
ON_IMAGES = ("Conv", "ConvTranspose", "MaxPool", "AveragePool", "BatchNormalization", "Resize")
ELEMENTWISE = frozenset(
    "Abs Cast Clip Dropping Elu Erf Exp Gelu HardSigmoid HardSwish LeakyRelu Log Neg Reciprocal "  # noqa: SIM905
    "Relu Sigmoid Sign Softplus Sqrt Tanh Where".split()
)
"""Beside the Binary ones."""


class Scanning(Operator, abstract=True):
    """A recurrence whose first output is laid out as a layer's: steps, batch and features."""

    recurrence: Recurrence
    batch_first: bool

    def infer(self, x: TensorDesc, *others: TensorDesc) -> tuple[TensorDesc, ...]:
        steps = Transpose((1, 0, 2)).infer(x) if self.batch_first else x
        y, *states = self.recurrence.infer(steps, *others)
        return TensorDesc((*x.shape[:2], y.shape[1] * y.shape[3]), y.dtype), *states


def is_elementwise(node: Node) -> bool:
    return isinstance(node.operator, Binary) or node.operator.name in ELEMENTWISE


def has_batch_of_one(graph: Graph) -> bool:
    """If it has, any axis of size 1 may be the batch, and must stay in place for it to be freed."""
    return any(value.shape[:1] == (1,) for value in list(graph.inputs.values())[:1])


def tidied(graph: Graph) -> Graph:
    graph = remove_dead_code(graph)
    with Builder() as builder:
        tidying = _Tidying(builder, has_batch_of_one(graph))
        for node in graph.nodes:
            tidying.add(node)
    outputs = {name: tidying.values.get(value, value) for name, value in graph.outputs.items()}
    return remove_dead_code(replace(graph, nodes=builder.graph.nodes, outputs=outputs))


class _Tidying:
    def __init__(self, builder: Builder, keeps_ones: bool) -> None:
        self._keeps_ones = keeps_ones
        self.values: dict[Value, Value] = {}
        self._builder = builder
        self._makers: dict[Value, Node] = {}
        self._stored: set[Value] = set()
        """What is computed from weights and constants alone."""
        self._images: set[Value] = set()
        """What is known to be NCHW."""

    def add(self, node: Node) -> None:
        self._builder.origin = node.origin
        node = replace(node, inputs=tuple(self.values.get(value, value) for value in node.inputs))
        new = self._simpler(node) or self._on_images(node)
        if new is None:
            self._builder.graph.nodes.append(node)
            self._note(node)
        else:
            self.values.update(zip(node.outputs, new, strict=True))

    def _note(self, node: Node) -> None:
        self._makers |= dict.fromkeys(node.outputs, node)
        if node.inputs and all(map(self._is_stored, node.inputs)):
            self._stored.update(node.outputs)
        is_shuffle = node.operator.name == "Reshape" and node.inputs[0].desc.rank == 6
        if (node.operator.name in ON_IMAGES or is_shuffle) and node.output.desc.rank == 4:
            self._images.add(node.output)

    def _is_stored(self, value: Value) -> bool:
        return value.has_array or value in self._stored

    def _apply(self, operator: Operator, *inputs: Value) -> tuple[Value, ...]:
        outputs = operator.all_outputs(*inputs)
        self._note(self._builder.graph.nodes[-1])
        return outputs

    def _source(self, value: Value, kind: type[Operator]) -> tuple[Any, Value]:
        """The operator that made a value and its input, if it is of this kind."""
        node = self._makers.get(value)
        is_kind = node is not None and isinstance(node.operator, kind)
        return (node.operator, node.inputs[0]) if node and is_kind else (None, value)

    def _transposed(self, x: Value, order: Sequence[int]) -> Value:
        earlier, x = self._source(x, Transpose)
        order = [earlier.perm[axis] for axis in order] if earlier else list(order)
        return x if order == sorted(order) else self._apply(Transpose(tuple(order)), x)[0]

    def _reshaped(self, x: Value, shape: Sequence[Any]) -> Value:
        while x.shape != tuple(shape):
            earlier, source = self._source(x, Transpose)
            moved = [axis for axis in earlier.perm if source.shape[axis] != 1] if earlier else []
            is_trivial = earlier and moved == sorted(moved)
            if not is_trivial or (self._keeps_ones and earlier.perm not in (TO_NHWC, TO_NCHW)):
                source = self._source(x, Reshape)[1]
            if source is x:
                return self._squeezed(x, shape) or self._apply(Reshape(tuple(shape)), x)[0]
            x = source
        return x

    def _squeezed(self, x: Value, shape: Sequence[Any]) -> Value | None:
        """An axis of 1 that is added, moved and dropped again need not be added."""
        earlier, source = self._source(x, Transpose)
        adding, plain = self._source(source, Reshape)
        for axis, gone in enumerate(earlier.perm if earlier and adding else ()):
            if (splice(source.shape, gone), splice(x.shape, axis)) == (plain.shape, tuple(shape)):
                order = [each - (each > gone) for each in earlier.perm if each != gone]
                return self._transposed(plain, order)
        return None

    def _simpler(self, node: Node) -> Sequence[Value] | None:
        operator: Any = node.operator
        x = node.inputs[0] if node.inputs else node.output
        match operator.name:
            case "Identity" | "AssumeShape" | "Cast" | "Expand" if x.desc == node.output.desc:
                return [x]
            case "Pad" if not any(operator.pads):
                return [x]
            case "Slice" if x.desc == node.output.desc and set(operator.steps) <= {1}:
                return [x]
            case "Conv":
                return self._with_padding(operator, *node.inputs)
            case "Reshape":
                return [self._reshaped(x, node.output.shape)]
            case "Transpose":
                return [self._transposed(x, operator.perm)]
            case "Mul" | "Div" | "Add" | "Sub" if self._is_neutral(node):
                return [x]
            case "Mul" | "Div" if mean := self._mean(node):
                return mean
            case "Mul" | "Div" | "Add" | "Sub":
                return self._broadcasting(node)
            case "Concat" if 0 not in node.output.shape and any(0 in v.shape for v in node.inputs):
                parts = [value for value in node.inputs if 0 not in value.shape]
                return self._apply(operator, *parts) if parts[1:] else parts
            case "Concat" if len(node.inputs) == 1:
                return [x]
            case "LSTM" | "GRU" if is_a_layers(node):
                return self._scanned(operator, *node.inputs)
            case "MatMul" | "Gemm":
                return self._after_flattening(node)
        return None

    def _is_neutral(self, node: Node) -> bool:
        """Whether it multiplies by 1, or adds 0."""
        x, other = node.inputs[0], self._source(node.inputs[1], Reshape)[1]
        neutral = int(node.operator.name in ("Mul", "Div"))
        is_constant = other.has_array and not isinstance(other, Weight)
        return is_constant and x.desc == node.output.desc and bool(np.all(other.array == neutral))

    def _mean(self, node: Node) -> Sequence[Value] | None:
        """A sum that is divided by the number of its terms."""
        (total, x), factor = self._source(node.inputs[0], ReduceSum), node.inputs[1]
        if not total or factor.shape or not factor.has_array or isinstance(factor, Weight):
            return None
        count, number = product(x.shape[axis] for axis in total.axes), float(factor.array)
        if not isinstance(count, int) or not count or x.dtype.kind != "f":
            return None
        is_count = math.isclose(
            number, count if node.operator.name == "Div" else 1 / count, rel_tol=1e-6
        )
        return self._apply(ReduceMean(total.axes, total.keepdims), x) if is_count else None

    def _broadcasting(self, node: Node) -> Sequence[Value] | None:
        """Arithmetic needs no operand to be expanded to the other's shape."""
        for at, operand in enumerate(node.inputs):
            expand, source = self._source(operand, Expand)
            if expand and node.inputs[1 - at].shape == node.output.shape:
                return self._apply(node.operator, *node.inputs[:at], source, *node.inputs[at + 1 :])
        return None

    def _with_padding(self, operator: Any, x: Value, *weights: Value) -> Sequence[Value] | None:
        """Zeros that are put around images before a convolution become its own padding."""
        pad, source = self._source(x, Pad)
        if not pad or x.desc.rank != 4 or (pad.mode, pad.constant_value) != ("constant", 0):
            return None
        batch, channels, (top, bottom), (left, right) = pad.pairs
        if any((*batch, *channels)) or not all(type(n) is int and n >= 0 for n in pad.pads):
            return None
        pads = tuple(map(sum, zip(operator.pads, (top, left, bottom, right), strict=True)))
        return self._apply(replace(operator, pads=pads), source, *weights)

    def _scanned(self, operator: Recurrence, x: Value, *others: Value) -> Sequence[Value]:
        swap, source = self._source(x, Transpose)
        batch_first = bool(swap) and swap.perm == (1, 0, 2)
        y, *states = self._apply(
            Scanning(operator, batch_first), source if batch_first else x, *others
        )
        y = self._reshaped(y, (*y.shape[:2], others[0].shape[0], operator.hidden_size))
        return self._transposed(y, (1, 2, 0, 3) if batch_first else (0, 2, 1, 3)), *states

    # Images with their channels last

    def _image(self, value: Value) -> Value | None:
        """The NCHW images that a value is the transpose of."""
        operator, source = self._source(value, Transpose)
        return source if operator and operator.perm == TO_NHWC and source in self._images else None

    def _turned(self, value: Value) -> Value | None:
        """An operand of NHWC arithmetic, as one of NCHW arithmetic."""
        if not self._is_stored(value) or not value.shape:
            return self._image(value) if value.shape else value
        *others, channels = shape = (1,) * (4 - value.desc.rank) + value.shape
        if set(others) == {1}:
            return self._reshaped(value, (channels, 1, 1))
        return self._transposed(self._reshaped(value, shape), TO_NCHW)

    def _on_images(self, node: Node) -> Sequence[Value] | None:
        if not any(map(self._image, node.inputs)) or max(v.desc.rank for v in node.inputs) > 4:
            return None
        operator = node.operator if is_elementwise(node) else _for_nchw(node.operator)
        operands = list(map(self._turned, node.inputs)) if operator else [None]
        if operator is None or None in operands:
            return None
        results = self._apply(operator, *filter(None, operands))
        if results[0].desc.rank < 4:
            return results
        self._images.update(results)
        return [self._transposed(result, TO_NHWC) for result in results]

    def _after_flattening(self, node: Node) -> Sequence[Value] | None:
        """A product with flattened NHWC images reads them as NCHW, once its rows are reordered."""
        (x, weight, *bias), options = node.inputs, node.operator.attributes
        images = self._image(self._source(x, Reshape)[1])
        is_matrix = self._is_stored(weight) and x.desc.rank == weight.desc.rank == 2
        if not (images and is_matrix) or x.shape[0] != images.shape[0] or options.get("transA"):
            return None
        (_, channels, *size), by_rows = images.shape, options.get("transB")
        parts = (
            (weight.shape[0], *size, channels) if by_rows else (*size, channels, weight.shape[1])
        )
        rows = self._transposed(self._reshaped(weight, parts), TO_NCHW if by_rows else (2, 0, 1, 3))
        operands = self._reshaped(images, x.shape), self._reshaped(rows, weight.shape)
        return self._apply(node.operator, *operands, *bias)


def is_a_layers(node: Node) -> bool:
    """Whether a recurrence is one that a layer has: not only backward, and without lengths."""
    return node.inputs[-1].dtype.kind == "f" and node.operator.attributes["direction"] != "reverse"


def _for_nchw(operator: Any) -> Operator | None:
    """The operator that does to NCHW images what this one does to NHWC ones."""
    changes: dict[str, Any]
    match operator.name:
        case "Concat" | "Split" | "Softmax" | "LogSoftmax":
            changes = {"axis": TO_NHWC[operator.axis]}
        case "Slice" | "Resize":
            changes = {"axes": tuple(TO_NHWC[axis] for axis in operator.axes)}
        case "ReduceMean" | "ReduceMax" | "ReduceSum" if sorted(operator.axes) == [1, 2]:
            changes = {"axes": (2, 3)}
        case "Pad":
            changes = {
                "pads": tuple(operator.pads[side + axis] for side in (0, 4) for axis in TO_NCHW)
            }
        case _:
            return None
    changed: Operator = replace(operator, **changes)
    return changed
