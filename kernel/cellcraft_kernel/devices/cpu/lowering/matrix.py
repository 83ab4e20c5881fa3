"""Matrix products."""

from typing import Any

from cellcraft_kernel.compiler.layout import View, axis_last
from cellcraft_kernel.devices.cpu.lowering.bfloat16 import multiply
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, all_floats, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.matrix import Gemm, MatMul


def _has_plain_bias(node: Node) -> bool:
    is_plain = node.operator.attributes["beta"] == 1
    columns = node.output.shape[1]
    return all_floats(node) and all(
        is_plain and bias.shape in [(columns,), (1, columns)] for bias in node.inputs[2:]
    )


@lowers(Gemm, accepts=_has_plain_bias)
def gemm(context: LoweringContext, node: Node, finish: Finish) -> View:
    operator: Any = node.operator
    a = context.view(node.inputs[0])
    b = context.view(node.inputs[1], (1, 0) if operator.transB else (0, 1))
    y = context.program.allocate(node.output.sizes, context.stored_order(node.output))
    bias = context.view(node.inputs[2]) if node.inputs[2:] else None
    finish = finish._replace(scale=operator.alpha, bias=bias).laid_out(context.program, y)
    labels = "ki" if operator.transA else "ik", "jk" if operator.transB else "kj", "ij"
    multiply(context.program, labels, a, b, y, finish)
    return y


@lowers(MatMul, accepts=lambda node: all_floats(node) and node.output.desc.rank > 0)
def matmul(context: LoweringContext, node: Node, finish: Finish) -> View:
    a, b = (context.view(value) for value in node.inputs)
    rows, columns = ["row"] * (len(a.shape) > 1), ["column"] * (len(b.shape) > 1)
    shape = node.output.sizes
    stack = range(len(shape) - len(rows) - len(columns))
    a = a.broadcast(shape[: len(stack)] + a.shape[-2:])
    b = b.broadcast(shape[: len(stack)] + b.shape[-2:])
    order = context.stored_order(node.output) or context.orders.get(node.output)
    if order is None or order[-1] in stack:
        outer = [axis for axis in a.order if axis < len(stack) + len(rows)]
        order = axis_last(outer, len(shape) - 1) if a.buffer.is_batched else None
    y = context.program.allocate(shape, order)
    labels = [*stack, *rows, "term"], [*stack, "term", *columns], [*stack, *rows, *columns]
    multiply(context.program, labels, a, b, y, finish.laid_out(context.program, y))
    return y
