"""Operators on int32 and int64, with which a network works out its positions and masks."""

import math

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.calls import Access, Loop, Work, loops_over, merged, table
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, lowers, stored_dtype
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.program import FLOAT, Program
from cellcraft_kernel.devices.cpu.records import AS_FLOATS, Opcode
from cellcraft_kernel.graph import Node, Operator
from cellcraft_kernel.operators import arithmetic, elementary, logic
from cellcraft_kernel.operators.reductions import CumSum

LARGEST = 2**18
"""Elements. Past them, NumPy's vector loops repay the return to Python."""

# Each operator's instruction, and its operands: the number of an input, or a constant as a float.
FORMULAS: dict[type[Operator], tuple[Opcode, tuple[float, ...]]] = {
    arithmetic.Add: (Opcode.ADD, (0, 1)),
    arithmetic.Sub: (Opcode.SUBTRACT, (0, 1)),
    arithmetic.Mul: (Opcode.MULTIPLY, (0, 1)),
    arithmetic.Neg: (Opcode.SUBTRACT, (0.0, 0)),
    elementary.Max: (Opcode.MAXIMUM, (0, 1)),
    elementary.Min: (Opcode.MINIMUM, (0, 1)),
    logic.Equal: (Opcode.EQUAL, (0, 1)),
    logic.Less: (Opcode.LESS, (0, 1)),
    logic.LessOrEqual: (Opcode.LESS_OR_EQUAL, (0, 1)),
    logic.Greater: (Opcode.LESS, (1, 0)),
    logic.GreaterOrEqual: (Opcode.LESS_OR_EQUAL, (1, 0)),
    logic.Where: (Opcode.SELECT, (0, 1, 2)),
    logic.Cast: (Opcode.ADD, (0, 0.0)),
}
TO_TRUTH = Opcode.SELECT, (0, 1.0, 0.0)


def _on_indices(node: Node) -> bool:
    inputs = {value.dtype.name for value in node.inputs}
    return (
        inputs <= {"int32", "int64", "bool"}
        and node.output.dtype.name in ("int32", "int64", "bool", "float32")
        and (inputs != {"bool"} or isinstance(node.operator, logic.Cast))
        and math.prod(node.output.sizes) <= LARGEST
    )


@lowers(*FORMULAS, accepts=_on_indices)
def formula(context: LoweringContext, node: Node, _: Finish) -> View:
    program = context.program
    opcode, places = (
        TO_TRUTH if node.operator == logic.Cast("bool") else FORMULAS[type(node.operator)]
    )
    operands = [
        context.view(node.inputs[place]) if isinstance(place, int) else program.number(place)
        for place in places
    ]
    y = _result(program, node)
    _calculate(program, opcode, y, operands)
    return y


@lowers(CumSum, accepts=_on_indices)
def running_sum(context: LoweringContext, node: Node, _: Finish) -> View:
    program, y = context.program, _result(context.program, node)
    axis = node.operator.attributes["axis"] % len(y.shape)
    order = [slice(None)] * axis + [
        slice(None, None, -1 if node.operator.attributes["reverse"] else 1)
    ]
    sums, x, rest = y.part(*order), context.view(node.inputs[0]).part(*order), y.shape[axis] - 1
    strided.copy(program, sums.narrow(axis, 0, 1), x.narrow(axis, 0, 1))
    if rest:
        operands = [sums.narrow(axis, 0, rest), x.narrow(axis, 1, rest)]
        _calculate(program, Opcode.ADD, sums.narrow(axis, 1, rest), operands)
    return y


def _result(program: Program, node: Node) -> View:
    y = program.allocate(node.output.sizes, dtype=stored_dtype(node.output))
    y.buffer.is_batched = y.shape[:1] == (program.samples,) != (0,)
    return y


def _calculate(program: Program, opcode: Opcode, y: View, operands: list[View]) -> None:
    views = [y, *[view.broadcast(y.shape) for view in (*operands, operands[0])[:3]]]
    *rows, columns = Loop(1, (0,) * 4), *merged(loops_over(views))
    sizes = [AS_FLOATS if v.buffer.dtype == FLOAT else v.buffer.dtype.itemsize for v in views]
    work = Work()
    program.call(
        "indices.calculate", work, opcode=opcode.value, y=Access(y, writes=True),
        a=Access(views[1]), b=Access(views[2]), c=Access(views[3]),
        sizes=np.array(sizes, np.int32).tobytes(),
        rows=work.extent(rows), row_offsets=table(rows, *range(4)),
        width=columns.size, strides=np.array(columns.strides, np.int32).tobytes(),
    )  # fmt: skip
