"""A kernel Graph as a `.mindir` file."""

import math
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from cellcraft.convert.decomposition import simplified
from cellcraft.formats.mindir import messages
from cellcraft.formats.mindir.messages import BINARY, TYPE_IDS, UNARY, WITH_ATTRIBUTES
from cellcraft_kernel.errors import LimitError, UnsupportedError
from cellcraft_kernel.graph import Graph, Node, Symbolic, Value, Weight, product, symbol
from cellcraft_kernel.graph.dims import Quotient
from cellcraft_kernel.operators.indexing import END
from cellcraft_kernel.operators.shape import Identity

GRAPH = "net"
MAX_BYTES = 2**31 - 2**24
NCHW, VALID = 0, 2


class Ref(NamedTuple):
    """Something in the file. Any other operand is a literal."""

    name: str


def writable(graph: Graph) -> Graph:
    """The graph in operators that MindSpore has, or an error that names the obstacle."""
    if sum(math.prod(w.sizes) * w.dtype.itemsize for w in graph.used_weights()) > MAX_BYTES:
        raise LimitError("The weights are too large for a .mindir file, which holds 2 GB.")
    return simplified(graph, "MindIR", _is_spelled)


def to_mindir(graph: Graph, user_info: Mapping[str, str]) -> bytes:
    model = _Writer(writable(graph)).model
    for key, value in user_info.items():
        model.user_info.add(key=key, value=value)
    content: bytes = model.SerializeToString()
    return content


def _is_spelled(node: Node) -> bool:
    op: Any = node.operator
    rank = node.output.desc.rank
    match op.name:
        case "Conv" | "BatchNormalization":
            return rank == 4 or (rank == 2 and op.name != "Conv")
        case "ConvTranspose":
            return rank == 4 and not any(op.output_padding)
        case "MaxPool" | "AveragePool":
            return rank == 4 and not (any(op.pads) or op.ceil_mode or max(op.window.dilations) > 1)
        case "MatMul":
            a, b = node.inputs
            return b.desc.rank <= 2 or (a.desc.rank > 2 and a.shape[:-2] == b.shape[:-2])
        case "Clip":
            return (op.min, op.max) == (0, 6) and node.output.dtype.kind == "f"
        case "Gelu":
            return bool(op.approximate == "tanh")
        case "Elu":
            return bool(op.alpha == 1)
        case "Pad":
            return op.mode == "constant" and not op.constant_value
        case "Range":
            return Symbolic in (type(op.start), type(op.limit))
    return isinstance(op, Identity) or op.name in {*UNARY, *BINARY, *SPELLINGS}


class _Writer:
    def __init__(self, graph: Graph) -> None:
        self.model = messages.new_model()
        self._body, self._scope = self.model.graph, "Default"
        self._body.name = GRAPH
        self._stems = {weight: name for name, weight in graph.weights.items()}
        self._taken: set[str] = set()
        self._refs: dict[Any, Ref] = {}
        self._inputs = list(graph.inputs.values())
        for name, value in graph.inputs.items():
            declared = self._body.input.add(name=self._named(name))
            messages.describe(declared.tensor.add(), value.desc)
            self._refs[value] = Ref(declared.name)
        for node in graph.nodes:
            self._write(node)
        results = [self.ref(value) for value in graph.outputs.values()]
        if len(results) > 1:
            self._body.output.add(name=self.call("MakeTuple", *results).name)
        else:
            # The graph's last node is what MindSpore returns.
            last = self._body.node[-1].output[0] if self._body.node else ""
            result = results[0] if results[0].name == last else self.call("Identity", *results)
            self._body.output.add(name=result.name)

    def _named(self, stem: str) -> str:
        while stem in self._taken:
            stem += "_"
        self._taken.add(stem)
        return f"{GRAPH}:{stem}"

    def ref(self, value: Value) -> Ref:
        if value not in self._refs and isinstance(value, Weight):
            name = self._named(self._stems.get(value, f"weight{len(self._body.parameter)}"))
            parameter = self._body.parameter.add(name=name, ref_key=name.partition(":")[2])
            messages.fill_tensor(parameter, value.array)
            self._refs[value] = Ref(name)
        elif value not in self._refs:
            self._refs[value] = self._operand(np.asarray(value.array))
        return self._refs[value]

    def _node(self, op_type: str, inputs: list[Ref]) -> Any:
        name = f"{GRAPH}:node{len(self._body.node)}:{len(self._body.node)}"
        node = self._body.node.add(name=name, op_type=op_type, output=[name])
        node.input.extend(ref.name for ref in inputs)
        return node

    def _operand(self, operand: Any) -> Ref:
        if isinstance(operand, Value | Ref):
            return self.ref(operand) if isinstance(operand, Value) else operand
        if isinstance(operand, Symbolic):
            return self._size(operand)
        if isinstance(operand, tuple) and any(isinstance(item, Symbolic) for item in operand):
            return self.call("MakeTuple", *operand)
        node = self._node("Constant", [])
        messages.fill_attribute(node.attribute.add(name="value"), operand)
        return Ref(node.name)

    def call(self, primitive: str, *operands: Any, **attributes: Any) -> Ref:
        inputs = list(map(self._operand, operands))
        number = len(self.model.primitives)
        declared = self.model.primitives.add(name=f"{primitive}:{number}", op_type=primitive)
        declared.prim_type = 1 if primitive in WITH_ATTRIBUTES else 2
        for name, value in attributes.items():
            messages.fill_attribute(declared.attribute.add(name=name), value)
        node = self._node(f"REF::{declared.name}", inputs)
        node.domain = f"{self._scope}/{primitive}-op{number}"
        return Ref(node.name)

    def _size(self, size: Any) -> Ref:
        """A scalar that holds the size at run time."""
        if size in self._refs:
            return self._refs[size]
        if isinstance(size, Quotient):
            made = self.call("ScalarFloorDiv", size.dividend, size.divisor)
        elif isinstance(size, str):
            source = next((v for v in self._inputs if symbol(size) in v.shape), None)
            if source is None:
                raise UnsupportedError(f"No input has the size {size}, which MindIR needs.")
            shape = self.call("Shape", source)
            made = self.call("TupleGetItem", shape, source.shape.index(symbol(size)))
        else:
            terms = [
                reduce(
                    lambda a, b: self.call("ScalarMul", a, b),
                    [*map(self._size, factors), *[scale] * (scale != 1 or not factors)],
                )
                for factors, scale in size.terms
            ]
            made = reduce(lambda a, b: self.call("ScalarAdd", a, b), terms)
        return self._refs.setdefault(size, made)

    def _write(self, node: Node) -> None:
        self._scope = "/".join(("Default", *filter(None, (node.origin or ("",))[0].split("."))))
        name = node.operator.name
        results: Any
        if isinstance(node.operator, Identity):
            results = self.ref(node.inputs[0])
        elif name == "Div" and node.output.dtype.kind != "f":
            results = self.call("TruncateDiv", *node.inputs)
        elif name in UNARY or name in BINARY:
            results = self.call((UNARY | BINARY)[name], *node.inputs)
        else:
            results = SPELLINGS[name](self, node.operator, node, *node.inputs)
        refs = [results] if isinstance(results, Ref) else results
        self._refs.update(zip(node.outputs, refs, strict=False))

    def reshaped(self, x: Any, shape: tuple[Any, ...]) -> Ref:
        """One size that is not known is left for MindSpore to work out."""
        if sum(isinstance(size, Symbolic) for size in shape) == 1 and 0 not in shape:
            shape = tuple(-1 if isinstance(size, Symbolic) else size for size in shape)
        return self.call("Reshape", x, shape)


def _convolution(to: _Writer, op: Any, node: Node, x: Value, weight: Value, *bias: Value) -> Ref:
    top, left, bottom, right = op.pads
    is_forward = op.name == "Conv"
    y = to.call(
        "Conv2D" if is_forward else "Conv2DTranspose",
        x, weight, *([] if is_forward else [node.output.shape]),
        kernel_size=weight.shape[2:], stride=(1, 1, *op.strides), dilation=(1, 1, *op.dilations),
        pad_mode="pad" if is_forward else "PAD", pad=(top, bottom, left, right),
        pad_list=(top, bottom, left, right), group=op.group, groups=op.group,
        out_channel=weight.shape[0], mode=1, format="NCHW",
    )  # fmt: skip
    return to.call("BiasAdd", y, *bias, NCHW) if bias else y


def _gemm(to: _Writer, op: Any, node: Node, a: Value, b: Value, c: Value | None = None) -> Ref:
    y = to.call("MatMul", a, b, op.transA, op.transB)
    y = y if op.alpha == 1 else to.call("Muls", y, float(op.alpha))
    if c is None:
        return y
    addend = c if op.beta == 1 else to.call("Muls", c, float(op.beta))
    is_bias = c.shape == node.output.shape[1:] and op.alpha == 1
    return to.call("BiasAdd", y, addend, NCHW) if is_bias else to.call("Add", y, addend)


def _matmul(to: _Writer, op: Any, node: Node, a: Value, b: Value) -> Ref:
    if a.desc.rank == b.desc.rank >= 2:
        return to.call("MatMul" if a.desc.rank == 2 else "BatchMatMul", a, b, False, False)
    rows = to.reshaped(a, (product(a.shape[:-1]), a.shape[-1]))
    y = to.call("MatMul", rows, to.reshaped(b, (*b.shape, 1)[:2]), False, False)
    return to.reshaped(y, node.output.shape)


def _slice(to: _Writer, op: Any, node: Node, x: Value) -> Ref:
    rank = x.desc.rank
    starts, ends, steps, whole = [0] * rank, [0] * rank, [1] * rank, 2**rank - 1
    from_start = to_end = whole
    for axis, start, end, step in zip(op.axes, op.starts, op.ends, op.steps, strict=True):
        axis, size = axis % rank, x.shape[axis]
        if all(isinstance(bound, int) for bound in (start, end, size)):
            start, end, _ = slice(start, end, step).indices(size)
            end = -END if end < 0 else end
        steps[axis] = step
        if start not in (END, -END):
            starts[axis], from_start = start, from_start & ~(1 << axis)
        if end not in (END, -END):
            ends[axis], to_end = end, to_end & ~(1 << axis)
    bounds = tuple(starts), tuple(ends), tuple(steps)
    return to.call("StridedSlice", x, *bounds, from_start, to_end, 0, 0, 0)


def _batch_norm(to: _Writer, op: Any, node: Node, *inputs: Value) -> Ref:
    results = to.call("BatchNorm", *inputs, False, float(op.epsilon), 0.1, NCHW)
    return to.call("TupleGetItem", results, 0)


def _layer_norm(to: _Writer, op: Any, node: Node, *inputs: Value) -> Ref:
    results = to.call("LayerNorm", *inputs, op.axis, op.axis, float(op.epsilon))
    return to.call("TupleGetItem", results, 0)


def _reduction(to: _Writer, op: Any, node: Node, x: Value) -> Ref:
    if not op.axes:
        return to.ref(x)
    return to.call(op.name, x, op.axes, op.keepdims, *[False] * (op.name == "ReduceSum"))


def _position(to: _Writer, op: Any, node: Node, x: Value) -> Ref:
    found = to.call(op.name.title(), x, op.axis, TYPE_IDS["int64"])
    return to.reshaped(found, node.output.shape) if op.keepdims else found


def _softmax(to: _Writer, op: Any, node: Node, x: Value) -> Ref:
    return to.call(op.name, x, (op.axis,) if op.name == "Softmax" else op.axis)


SPELLINGS: dict[str, Callable[..., Any]] = {
    "Conv": _convolution,
    "ConvTranspose": _convolution,
    "Gemm": _gemm,
    "MatMul": _matmul,
    "Slice": _slice,
    "BatchNormalization": _batch_norm,
    "LayerNormalization": _layer_norm,
    **{f"Reduce{kind}": _reduction for kind in ("Sum", "Mean", "Max", "Min", "Prod")},
    **dict.fromkeys(("ArgMax", "ArgMin"), _position),
    **dict.fromkeys(("Softmax", "LogSoftmax"), _softmax),
    "MaxPool": lambda to, op, _, x: to.call(
        "MaxPool",
        x,
        kernel_size=(1, 1, *op.kernel_shape),
        strides=(1, 1, *op.strides),
        pad_mode="VALID",
        format="NCHW",
    ),
    "AveragePool": lambda to, op, _, x: to.call(
        "AvgPool", x, op.kernel_shape, op.strides, VALID, NCHW
    ),
    "Clip": lambda to, op, _, x: to.call("ReLU6", x),
    "Gelu": lambda to, op, _, x: to.call("GeLU", x),
    "Elu": lambda to, op, _, x: to.call("Elu", x, 1.0),
    "Round": lambda to, op, _, x: to.call("Round", x, 0),
    "Pad": lambda to, op, _, x: to.call("Pad", x, paddings=tuple(op.pairs)),
    "Cast": lambda to, op, _, x: to.call("Cast", x, TYPE_IDS[op.to]),
    "Where": lambda to, op, _, *inputs: to.call("Select", *inputs),
    "Reshape": lambda to, op, _, x: to.reshaped(x, op.shape),
    "Transpose": lambda to, op, _, x: to.call("Transpose", x, op.perm),
    "Expand": lambda to, op, node, x: to.call("BroadcastTo", x, node.output.shape),
    "Concat": lambda to, op, _, *parts: to.call("Concat", to.call("MakeTuple", *parts), op.axis),
    "Gather": lambda to, op, _, x, places: to.call("Gather", x, places, op.axis, 0),
    "GatherElements": lambda to, op, _, x, places: to.call("GatherD", x, op.axis, places),
    "GatherND": lambda to, op, _, x, places: to.call("GatherNd", x, places),
    "CumSum": lambda to, op, _, x: to.call("CumSum", x, op.axis, False, op.reverse),
    "Range": lambda to, op, _: to.call("Range", op.start, op.limit, op.delta, 2**31 - 1),
}
