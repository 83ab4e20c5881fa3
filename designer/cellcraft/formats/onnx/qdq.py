"""A float32 ONNX graph in the QDQ form: its products read bytes, through DequantizeLinear.

Weights become int8, symmetric, with a scale for each output channel. Activations become uint8, with
one scale and zero point that cover what they were seen to hold. The nodes are placed where runtimes
look for them, so that each turns a product and its neighbours into one integer kernel.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from cellcraft.formats.onnx import messages
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import Array

Run = Callable[[Sequence[str]], Iterable[Sequence[Array]]]
"""Runs the graph on the samples, and gives these of its tensors for each batch."""

PRODUCTS = ("Conv", "Gemm", "MatMul")
WEIGHT_PLACES = {
    **dict.fromkeys((*PRODUCTS, "ConvTranspose"), (1,)),
    **dict.fromkeys(("LSTM", "GRU", "RNN"), (1, 2)),
    "Gather": (0,),
}
REARRANGING = ("Transpose", "Reshape", "Split", "Slice", "Concat", "Identity", "Squeeze", "Cast")
"""What may stand between a stored weight and its reader."""
BY_CHANNEL = ("BatchNormalization", "Mul", "Add")
SMALLEST_TABLE = 1024
COARSEST = 0.35
"""A tensor stays float32 if a step would be more than this share of its typical value."""


@dataclass
class Spread:
    """What a tensor has held. Its range always includes 0, which padding needs exactly."""

    low: float = 0.0
    high: float = 0.0
    total: float = 0.0
    nonzero: int = 0

    def add(self, values: Array) -> None:
        self.low = float(np.min(values, initial=self.low))
        self.high = float(np.max(values, initial=self.high))
        self.total += float(np.abs(values).sum(dtype=np.float64))
        self.nonzero += int(np.count_nonzero(values))

    @property
    def scale(self) -> float:
        return max((self.high - self.low) / 255, 1e-30) if self.nonzero else 1.0

    @property
    def fits_bytes(self) -> bool:
        """False if a few outliers would leave the other values hardly a step."""
        return self.scale * self.nonzero <= COARSEST * self.total


class Operand(NamedTuple):
    name: str
    values: Array


def quantize_graph(graph: GraphProto, run: Run) -> int:
    """Rewrite the graph, and return the number of nodes whose weights are now int8."""
    return _Rewriting(graph, run).apply()


class _Rewriting:
    def __init__(self, graph: GraphProto, run: Run) -> None:
        self._graph, self._run = graph, run
        self._nodes = list(graph.node)
        self._ends = {each.name for each in graph.output}
        self._made = {name for node in self._nodes for name in node.output}
        self._taken = self._made | {each.name for each in graph.input}
        self._taken |= {tensor.name for tensor in graph.initializer}
        self._readers: dict[str, list[NodeProto]] = {}
        for node in self._nodes:
            for name in messages.reads(node):
                self._readers.setdefault(name, []).append(node)
        self._fixed = self._fixed_operands()
        self._written: list[NodeProto] = []
        self._restored: dict[str, str] = {}
        """For an activation that has been quantized, the name of its dequantized copy."""
        self._weights: dict[tuple[str, int, bytes], str] = {}

    def apply(self) -> int:
        for conv in [node for node in self._nodes if node.op_type == "Conv"]:
            self._fold_into(conv)
        products = [n for n in self._nodes if n.op_type in PRODUCTS and self._weight_places(n)]
        convolutions = [node for node in products if node.op_type == "Conv"]
        # Around convolutions every reader gets the rounded values, so that sums and pools fuse too.
        shared = {node.input[0] for node in convolutions} | set(map(self._result, convolutions))
        shared = (shared & self._made) - self._ends
        spreads = self._calibrate(sorted(shared | {node.input[0] for node in products}))
        count = 0
        for node in self._nodes:
            places = self._weight_places(node)
            count += bool(places)
            spread = spreads.get(node.input[0]) if places and node.op_type in PRODUCTS else None
            for place, name in enumerate(node.input):
                if name in spreads and (name in shared or (spread and place == 0)):
                    node.input[place] = self._rounded(name, spreads[name], node)
            if places and node.op_type == "Gather":
                self._write_lookup(node)
                continue
            for place in places:
                self._quantize_weight(node, place, spread)
            self._written.append(node)
        self._replace_nodes()
        return count

    # What there is to quantize

    def _fixed_operands(self) -> dict[str, Array]:
        """The float32 weights that nodes with weights read, as they read them."""
        stored = {tensor.name: tensor for tensor in self._graph.initializer}
        fixed, wanted = set(stored), set[str]()
        for node in self._nodes:
            if node.op_type in REARRANGING and fixed.issuperset(filter(None, node.input)):
                fixed.update(node.output)
            elif node.op_type in (*WEIGHT_PLACES, *BY_CHANNEL) and not node.domain:
                wanted.update(fixed.intersection(node.input))
        arrays = {name: messages.to_array(stored[name]) for name in wanted & stored.keys()}
        if computed := sorted(wanted - stored.keys()):
            arrays.update(zip(computed, next(iter(self._run(computed))), strict=True))
        return {name: array for name, array in arrays.items() if array.dtype == np.float32}

    def _weight_places(self, node: NodeProto) -> list[int]:
        def is_weight(name: str) -> bool:
            if (array := self._fixed.get(name)) is None or not array.size:
                return False
            if node.op_type == "Gather":
                is_table = array.ndim == 2 and _attribute(node, "axis", 0) == 0
                return is_table and array.size >= SMALLEST_TABLE
            return array.ndim == 2 or node.op_type != "MatMul"

        places = () if node.domain else WEIGHT_PLACES.get(node.op_type, ())
        return [place for place in places if is_weight(node.input[place])]

    def _only_reader(self, name: str, *types: str) -> NodeProto | None:
        first, *others = self._readers.get(name) or [NodeProto()]
        is_only = not others and name not in self._ends
        return first if is_only and first.op_type in types and first.input[0] == name else None

    def _result(self, node: NodeProto) -> str:
        """A node's output, or that of the clamp after it, which leaves a narrower range."""
        return (self._only_reader(node.output[0], "Relu", "Clip") or node).output[0]

    def _fold_into(self, conv: NodeProto) -> None:
        """Let the filters and the bias do what follows them channel by channel, unrounded."""
        if not self._fixed.keys() >= set(filter(None, conv.input[1:])):
            return
        filters, *biases = (self._fixed[name] for name in conv.input[1:] if name)
        bias, original = sum(biases, np.zeros(len(filters), np.float32)), conv.output[0]
        while (node := self._only_reader(conv.output[0], *BY_CHANNEL)) and (
            line := self._line(node, filters)
        ):
            filters, bias = (filters.T * line[0]).T, bias * line[0] + line[1]
            conv.output[0] = node.output[0]
            self._nodes = [each for each in self._nodes if each is not node]
        if conv.output[0] != original:
            stem = conv.input[1]
            conv.input[1:] = self._hold(f"{stem}_folded", filters), self._hold(f"{stem}_bias", bias)
            self._fixed.update(zip(conv.input[1:], (filters, bias), strict=True))

    def _line(self, node: NodeProto, filters: Array) -> tuple[Any, Any] | None:
        """The node as a factor and a shift for each of the filters' channels, if it is that."""
        if len(node.output) > 1 or not self._fixed.keys() >= set(node.input[1:]):
            return None
        first, *others = (self._fixed[name] for name in node.input[1:])
        if node.op_type == "BatchNormalization":
            beta, mean, variance = others
            factor = first / np.sqrt(variance + np.float32(_attribute(node, "epsilon", 1e-5)))
            return factor, beta - mean * factor
        sizes = (1,) * (filters.ndim - first.ndim) + first.shape
        if len(sizes) > filters.ndim or sizes[1] != first.size:
            return None
        return (first.ravel(), 0) if node.op_type == "Mul" else (1, first.ravel())

    def _calibrate(self, names: list[str]) -> dict[str, Spread]:
        spreads = {name: Spread() for name in names}
        for arrays in self._run(names) if names else ():
            for (name, spread), array in zip(spreads.items(), arrays, strict=True):
                spread.add(array)
                if not math.isfinite(spread.total):
                    raise InvalidValueError(
                        f"On these samples, {name} holds values that are not finite, so it has no "
                        "range to quantize to. Check the samples and the weights."
                    )
        return {name: spread for name, spread in spreads.items() if spread.fits_bytes}

    # Writing

    def _unique(self, stem: str) -> str:
        while stem in self._taken:
            stem += "_"
        self._taken.add(stem)
        return stem

    def _hold(self, stem: str, values: Any) -> str:
        tensor = numpy_helper.from_array(np.asarray(values), self._unique(stem))
        if tensor.data_type == TensorProto.FLOAT and tensor.dims:
            tensor.doc_string = messages.FIXED
        self._graph.initializer.append(tensor)
        return tensor.name

    def _emit(
        self, type: str, beside: NodeProto, role: str, *inputs: str, **attributes: Any
    ) -> str:
        """Add a node that is named after the one that it serves, and so is drawn in its box."""
        name = self._unique(f"{beside.name or beside.output[0]}_{role}")
        self._written.append(helper.make_node(type, inputs, [name], name, **attributes))
        return name

    def _rounded(self, name: str, spread: Spread, reader: NodeProto) -> str:
        if name not in self._restored:
            scale = self._hold(f"{name}_scale", np.float32(spread.scale))
            zero = self._hold(f"{name}_zero", np.uint8(round(-spread.low / spread.scale)))
            whole = self._emit("QuantizeLinear", reader, "uint8", name, scale, zero)
            self._restored[name] = self._emit("DequantizeLinear", reader, "x", whole, scale, zero)
        return self._restored[name]

    def _quantize_weight(self, node: NodeProto, place: int, spread: Spread | None) -> None:
        """Store a node's weight as int8 and, given its input's `spread`, its bias as int32."""
        weight = Operand(node.input[place], self._fixed[node.input[place]])
        is_by_row = node.op_type == "Conv" or _attribute(node, "transB", 0)
        axis = 0 if is_by_row else 1
        scales = _scales(weight, axis)
        bias = self._fixed.get("".join(node.input[2:3]))
        if spread and bias is not None and bias.shape == scales.shape:
            # A channel with tiny weights gets a larger scale, under which its bias fits.
            scales = np.maximum(scales, np.abs(bias) / np.float32(spread.scale * 2**30))
            steps = scales * np.float32(spread.scale)
            whole = np.round(bias / np.maximum(steps, 1e-38)).astype(np.int32)
            node.input[2] = self._dequantized(node, "bias", Operand(node.input[2], whole), steps, 0)
        if (key := (weight.name, axis, scales.tobytes())) not in self._weights:
            self._weights[key] = self._dequantized(
                node, "weight", _bytes(weight, scales, axis), scales, axis
            )
        node.input[place] = self._weights[key]

    def _dequantized(
        self, node: NodeProto, role: str, whole: Operand, scales: Array, axis: int
    ) -> str:
        stem, dtype = whole.name, whole.values.dtype
        held = [self._hold(f"{stem}_{dtype}", whole.values), self._hold(f"{stem}_scale", scales)]
        if dtype == np.int8:  # onnxruntime fuses only what states its zero point.
            held.append(self._hold(f"{stem}_zero", np.zeros(scales.shape, dtype)))
        return self._emit("DequantizeLinear", node, role, *held, axis=axis)

    def _write_lookup(self, node: NodeProto) -> None:
        """Rows are looked up as bytes, each with its scale, so a table is never widened whole."""
        table = Operand(node.input[0], self._fixed[node.input[0]])
        scales = _scales(table, 0)
        rows = self._hold(f"{table.name}_int8", _bytes(table, scales, 0).values)
        rows = self._emit("Gather", node, "int8", rows, node.input[1])
        one = self._hold(f"{table.name}_one", np.float32(1))
        rows = self._emit("DequantizeLinear", node, "rows", rows, one)
        factors = self._hold(f"{table.name}_scale", scales[:, None])
        factors = self._emit("Gather", node, "scales", factors, node.input[1])
        self._written.append(helper.make_node("Mul", [rows, factors], node.output, node.name))

    def _replace_nodes(self) -> None:
        """Put the written nodes in the graph, without what only the float weights needed."""
        needed, graph = set(self._ends), self._graph
        nodes = list(_needed_nodes(self._written, needed))[::-1]
        graph.ClearField("node")
        graph.node.extend(nodes)
        unread = {tensor.name for tensor in graph.initializer} - needed
        fields: list[Any] = [graph.initializer, graph.input]
        for field in fields:
            for index in reversed([at for at, each in enumerate(field) if each.name in unread]):
                del field[index]


def _needed_nodes(nodes: list[NodeProto], needed: set[str]) -> Iterator[NodeProto]:
    """The nodes that make the `needed` tensors, last first. What they read joins `needed`."""
    for node in reversed(nodes):
        if not needed.isdisjoint(node.output):
            needed.update(messages.reads(node))
            yield node


def _attribute(node: NodeProto, name: str, default: float) -> Any:
    given: Mapping[str, Any] = {each.name: each for each in node.attribute}
    return helper.get_attribute_value(given[name]) if name in given else default


def _scales(weight: Operand, axis: int) -> Array:
    """For each place along `axis`, the scale that takes its largest weight to ±127."""
    others = tuple(each for each in range(weight.values.ndim) if each != axis)
    largest = np.abs(weight.values).max(others)
    if not np.isfinite(largest).all():
        raise InvalidValueError(f"{weight.name} has values that are not finite. Train it again.")
    scales: Array = np.maximum(largest / np.float32(127), np.float32(1e-12))
    return scales


def _bytes(weight: Operand, scales: Array, axis: int) -> Operand:
    steps = scales.reshape(-1, *[1] * (weight.values.ndim - axis - 1))
    return weight._replace(values=np.round(weight.values / steps).astype(np.int8))
