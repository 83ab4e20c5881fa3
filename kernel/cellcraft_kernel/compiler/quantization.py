"""Turns Quantize, Dequantize and the products between them into integer products.

Rounding is put off: a quantized tensor is remembered as the floats that it comes from. A product
rounds those as it packs them, and whatever only moves values moves the floats. Every node still
gets a definition, and those that nothing then reads are dead code.
"""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.compiler.folding import fold_constants, is_constant
from cellcraft_kernel.graph import Builder, Graph, Node, Operator, Value, constant
from cellcraft_kernel.operators.activations import Clip, Relu
from cellcraft_kernel.operators.arithmetic import Add, Mul
from cellcraft_kernel.operators.assumptions import AssumeShape
from cellcraft_kernel.operators.broadcasting import Expand
from cellcraft_kernel.operators.convolution import Conv
from cellcraft_kernel.operators.elementary import Round
from cellcraft_kernel.operators.indexing import Slice
from cellcraft_kernel.operators.integer_products import (
    IntegerConv,
    IntegerGemm,
    Integers,
    Requantize,
    Rounding,
)
from cellcraft_kernel.operators.logic import Cast, Equal, Where, cast
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.pooling import MaxPool
from cellcraft_kernel.operators.quantization import Dequantize, Quantize, limits
from cellcraft_kernel.operators.shape import Concat, Identity, Reshape, Split, Transpose

MOVING = (Identity, AssumeShape, Reshape, Transpose, Slice, Split, Concat, MaxPool)
"""Rounding before any of these gives what rounding after it does."""
MOST_TERMS = 2**15
"""A longer sum of products of bytes could overflow 32 bits."""
BYTES = ("int8", "uint8")
ONE = constant(1, np.float32)


class Steps(NamedTuple):
    """The integers `Quantize(source, scale, zero)`, less their zero point and times `step`."""

    source: Value
    scale: Value
    zero: Value
    step: Value | None = None
    """None for the integers themselves, in whichever dtype."""
    is_rounded: bool = False
    """Whether the source holds only whole multiples of the scale."""

    @property
    def is_uniform(self) -> bool:
        return all(_is_single(each) for each in (self.scale, self.zero, self.step or ONE))


class Product(NamedTuple):
    """(sums + bias) × factors between two bounds, for the sums of products that `node` makes."""

    node: Node
    input: Steps
    weight: Value
    """Whole numbers, with a first axis for the outputs."""
    fits_int8: bool
    bias: Value
    factors: Value
    low: float = -math.inf
    high: float = math.inf

    @property
    def is_clamped(self) -> bool:
        return (self.low, self.high) != (-math.inf, math.inf)


def fuse_quantized(graph: Graph) -> Graph:
    if not any(isinstance(node.operator, Quantize | Dequantize) for node in graph.nodes):
        return graph
    return remove_dead_code(_Fusing(fold_constants(graph)).graph())


class _Fusing:
    def __init__(self, graph: Graph) -> None:
        self._graph, self._producers, self._users = graph, graph.producers(), graph.users()
        self._results = {*graph.outputs.values(), *graph.updates.values()}
        self._new: dict[Value, Value] = {}
        self._steps: dict[Value, Steps] = {}
        self._products: dict[Value, Product] = {}

    def graph(self) -> Graph:
        with Builder() as builder:
            for node in self._graph.nodes:
                builder.origin = node.origin
                if (results := self._rewritten(node)) is None:
                    builder.graph.nodes.append(replace(node, inputs=tuple(self._inputs(node))))
                else:
                    self._new.update(zip(node.outputs, results, strict=True))
        outputs = {name: self._now(value) for name, value in self._graph.outputs.items()}
        updates = {weight: self._now(value) for weight, value in self._graph.updates.items()}
        return replace(self._graph, nodes=builder.graph.nodes, outputs=outputs, updates=updates)

    def _now(self, value: Value) -> Value:
        return self._new.get(value, value)

    def _inputs(self, node: Node) -> list[Value]:
        return list(map(self._now, node.inputs))

    def _rewritten(self, node: Node) -> list[Value] | None:
        if any(0 in value.shape for value in node.inputs):
            return None
        if found := self._quantized(node):
            self._steps.update(zip(node.outputs, found, strict=True))
            return [
                self._computed(steps, out) for steps, out in zip(found, node.outputs, strict=True)
            ]
        if product := self._begun(node) or self._continued(node):
            self._products[node.output] = product
            # Sums that are wanted in more than float32's digits are left to the node itself.
            is_float = node.output.dtype == np.float32
            return [self._multiplied(product)] if is_float and not product.is_clamped else None
        return None

    # Quantized tensors

    def _quantized(self, node: Node) -> list[Steps] | None:
        given = [self._steps.get(value) for value in node.inputs]
        first = given[0] if given else None
        match node.operator:
            case Quantize() if (
                node.inputs[0].dtype == np.float32 and node.output.dtype.itemsize < 3
            ):
                x, scale, zero = map(self._original, node.inputs)
                if first and first.step and _same(first.step, scale) and _same(first.zero, zero):
                    return [first._replace(step=None)]
                return [self._rounded_product(node) or Steps(self._now(x), self._now(scale), zero)]
            case Dequantize() if (
                first and not first.step and _same(first.zero, self._original(node.inputs[2]))
            ):
                return [first._replace(step=self._now(node.inputs[1]))]
            case Dequantize() if node.inputs[0].dtype.name in BYTES:
                whole, scale, zero = node.inputs
                if whole.dtype == zero.dtype and not whole.has_array:
                    centred = self._in_floats(whole) - self._in_floats(zero)
                    return [Steps(centred, ONE, zero, self._now(scale), is_rounded=True)]
            case Cast() if first and not first.step:
                return [first] if node.output.dtype in (first.zero.dtype, np.float32) else None
            case operator if isinstance(operator, MOVING) and first and first.is_uniform:
                keeps_order = (_number(first.scale) or 0) > 0 < (_number(first.step or ONE) or 0)
                parts = [each for each in given if each and _on_one_grid(each, first)]
                if len(parts) == len(given) and (keeps_order or not isinstance(operator, MaxPool)):
                    moved = operator.all_outputs(*[each.source for each in parts])
                    is_rounded = all(each.is_rounded for each in parts)
                    return [first._replace(source=each, is_rounded=is_rounded) for each in moved]
        return None

    def _computed(self, steps: Steps, like: Value) -> Value:
        if steps.step:
            return self._scaled(steps, steps.step)
        return cast(self._scaled(steps, ONE) + self._in_floats(steps.zero), like.dtype)

    def _scaled(self, steps: Steps, step: Value) -> Value:
        if steps.is_rounded and _same(steps.scale, step):
            return steps.source
        lowest, highest = limits(steps.zero.dtype)
        zero = self._in_floats(steps.zero) - lowest
        return Requantize(highest - lowest)(steps.source, steps.scale, zero, step)

    def _in_floats(self, integers: Value) -> Value:
        if (steps := self._steps.get(integers)) and not steps.step:
            return self._scaled(steps, ONE) + self._in_floats(steps.zero)
        match [(node.operator, node.inputs[0]) for node in self._ancestors(integers, 3)]:
            case [(Cast(), whole), (Round(), _), (Clip(min=float(low), max=float(high)), _)]:
                lowest, highest = limits(integers.dtype)  # A zero point that is found at run time.
                if lowest <= low <= high <= highest:
                    return cast(self._now(whole), "float32")
        return cast(self._now(integers), "float32")

    def _ancestors(self, value: Value, count: int) -> list[Node]:
        """The node that makes a value, the one that makes that node's first input, and so on."""
        node = self._producers.get(self._original(value)) if count else None
        return [node, *self._ancestors(node.inputs[0], count - 1)] if node and node.inputs else []

    def _original(self, value: Value) -> Value:
        while (node := self._producers.get(value)) and type(node.operator) is Identity:
            value = node.inputs[0]
        return value

    # Products

    def _begun(self, node: Node) -> Product | None:
        """The product that a node is, if both of its operands are dequantized bytes."""
        if (axis := _output_axis(node)) is None:
            return None
        x, weight = (self._before_widening(value) for value in node.inputs[:2])
        steps, stored = self._steps.get(x), self._producers.get(weight)
        if not (steps and steps.step and steps.is_uniform and steps.zero.dtype.itemsize == 1):
            return None
        if not (stored and isinstance(stored.operator, Dequantize)):
            return None
        (whole, scales, zeros), count = stored.inputs, weight.sizes[axis]
        if whole.dtype.name not in BYTES or whole.dtype != zeros.dtype:
            return None
        if not _is_along(scales, axis, weight) or math.prod(weight.sizes) > count * MOST_TERMS:
            return None
        centred = self._in_floats(whole) - self._in_floats(zeros)
        middle = limits(whole.dtype)[0] + 128
        product = Product(
            node,
            steps,
            Transpose((1, 0))(centred) if axis else centred,
            is_constant(zeros) and bool((zeros.array == middle).all()),
            constant(np.zeros(count, np.float32)),
            _vector(self._now(scales), count) * _vector(steps.step, count),
        )
        return _with_bias(product, self._now(node.inputs[2])) if node.inputs[2:] else product

    def _before_widening(self, value: Value) -> Value:
        node = self._producers.get(value)
        return node.inputs[0] if node and node.operator == Cast("float64") else value

    def _only_product(self, value: Value) -> Product | None:
        is_only = len(self._users[value]) == 1 and value not in self._results
        return self._products.get(value) if is_only else None

    def _continued(self, node: Node) -> Product | None:
        """The product before a node, with the node as part of it."""
        found = [(value, p) for value in node.inputs if (p := self._only_product(value))]
        if not found or found[0][1].is_clamped:
            return None
        value, product = found[0]
        other = node.inputs[-1 if node.inputs[0] is value else 0]
        axis = 1 if isinstance(product.node.operator, Conv) else value.desc.rank - 1
        is_by_channel = value.dtype == np.float32 and _is_along(other, axis, value)
        match node.operator:
            case Mul() if is_by_channel:
                factors = _vector(self._now(other), value.sizes[axis])
                return product._replace(factors=product.factors * factors)
            case Add() if is_by_channel:
                return _with_bias(product, self._now(other))
            case Relu() if value.dtype == np.float32:
                return product._replace(low=0.0)
            case Clip(min=low, max=high) if value.dtype == np.float32 and None not in (low, high):
                return product._replace(low=low, high=high) if low <= high else None  # type: ignore
            case Cast(to="float32" | "int32") if self._is_whole(product, value):
                return product
        return None

    def _is_whole(self, product: Product, value: Value) -> bool:
        """Whether the value is the bare sums, which a change of dtype leaves as they are."""
        node, maker = product.node, self._producers[value]
        scales = (
            product.input.step,
            self._producers[self._before_widening(node.inputs[1])].inputs[1],
        )
        is_bare = maker is node or isinstance(maker.operator, Cast)
        return is_bare and len(node.inputs) == 2 and all(s and _number(s) == 1 for s in scales)

    def _rounded_product(self, node: Node) -> Steps | None:
        """Let the product before a Quantize do its rounding."""
        x, scale, zero = node.inputs
        product, size, origin = self._only_product(x), _number(scale), _number(zero)
        if not product or size is None or origin is None or not 0 < size < math.inf:
            return None
        least, most = (limit - origin for limit in limits(zero.dtype))
        with np.errstate(all="ignore"):
            bounds = np.array([product.low, product.high], np.float32) / np.float32(size)
        low, high = np.clip(bounds, least, most).tolist()
        step = self._wanted_step(node.output)
        product = product._replace(factors=product.factors / size)
        rounded = self._multiplied(product, Rounding(low, high, step))
        return Steps(rounded, constant(step, np.float32), zero, is_rounded=True)

    def _wanted_step(self, integers: Value) -> float:
        """The step in which a reader takes them as floats. Products take any, but like 1."""
        for reader in self._users.get(integers, ()):
            if isinstance(reader.operator, Dequantize) and (_number(reader.inputs[1]) or 0) > 0:
                further = self._users.get(reader.output, ())
                if not further or any(_output_axis(each) is None for each in further):
                    return _number(reader.inputs[1]) or 1.0
        return 1.0

    def _multiplied(self, product: Product, rounding: Rounding | None = None) -> Value:
        (x, scale, zero, _, is_rounded), original = product.input, product.node.operator
        integers = Integers(product.fits_int8, is_rounded and _number(scale) == 1, rounding)
        zero = self._in_floats(zero) - limits(zero.dtype)[0]
        operands = (
            product.weight,
            _vector(scale, 1),
            _vector(zero, 1),
            product.bias,
            product.factors,
        )
        if isinstance(original, Conv):
            return IntegerConv(**original.attributes, integers=integers)(x, *operands)
        rows = _reshaped(x, math.prod(x.sizes[:-1]), x.sizes[-1])
        return _reshaped(
            IntegerGemm(integers=integers)(rows, *operands), *product.node.output.sizes
        )


def _output_axis(node: Node) -> int | None:
    """If the node is a product that could be one of integers, its weight's axis of outputs."""
    operator: Operator = node.operator
    match operator:
        case Conv():
            return 0
        case MatMul() if node.inputs[1].desc.rank == 2:
            return 1
        case Gemm(alpha=1, beta=1, transA=False, transB=is_by_row):
            has_plain_bias = all(_is_along(bias, 1, node.output) for bias in node.inputs[2:])
            return int(not is_by_row) if has_plain_bias else None
    return None


def _with_bias(product: Product, bias: Value) -> Product:
    """A factor of 0 becomes one so small that it leaves only the bias."""
    is_zero = Equal()(product.factors, constant(0, np.float32))
    factors = Where()(is_zero, constant(1e-25, np.float32), product.factors)
    added = _vector(bias, factors.sizes[0]) / factors
    return product._replace(bias=product.bias + added, factors=factors)


def _is_single(value: Value) -> bool:
    return math.prod(value.sizes) == 1


def _number(value: Value) -> Any:
    return float(value.array.item()) if is_constant(value) and _is_single(value) else None


def _same(a: Value, b: Value) -> bool:
    are_constants = is_constant(a) and is_constant(b) and a.dtype == b.dtype
    return a is b or (are_constants and np.array_equal(a.array, b.array))


def _on_one_grid(a: Steps, b: Steps) -> bool:
    pairs = (a.scale, b.scale), (a.zero, b.zero), (a.step or ONE, b.step or ONE)
    return (a.step is None) == (b.step is None) and all(_same(*pair) for pair in pairs)


def _is_along(parameter: Value, axis: int, whole: Value) -> bool:
    """Whether a parameter has one number for all of a tensor, or one for each place on its axis."""
    sizes = enumerate(parameter.sizes, whole.desc.rank - parameter.desc.rank)
    return all(at >= 0 and (n == 1 or (at, n) == (axis, whole.sizes[at])) for at, n in sizes)


def _reshaped(x: Value, *shape: int) -> Value:
    return x if x.shape == shape else Reshape(shape)(x)


def _vector(parameter: Value, count: int) -> Value:
    flat = _reshaped(parameter, math.prod(parameter.sizes))
    return flat if flat.shape == (count,) else Expand((count,))(flat)
