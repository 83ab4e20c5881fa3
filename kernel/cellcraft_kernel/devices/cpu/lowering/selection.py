"""Operators that read indices or the clock."""

import math
from typing import Any

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.calls import Access, Argument, shared
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.context import (
    LoweringContext,
    floats_and_indices,
    lowers,
    stored_dtype,
)
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.program import FLOAT, Program
from cellcraft_kernel.graph import Node
from cellcraft_kernel.operators.dropout import Dropout
from cellcraft_kernel.operators.indexing import Gather, GatherGrad
from cellcraft_kernel.operators.resize import Resize, ResizeGrad


def _index_rows(
    program: Program,
    table: View,
    picked: View,
    planes: int,
    indices: View,
    weights: View | None = None,
    scatters: bool = False,
    accumulate: bool = False,
    from_end: bool = True,
) -> None:
    """Move rows between dense tensors of planes × size × width and planes × indices × width."""
    width = picked.size // planes // indices.size
    sizes: dict[str, Argument]
    if planes == 1 and not scatters:
        work = program.divide_rows(indices, indices.size)
        sizes = {"planes": 1, "count": work.portion(indices.size)}
        operands = {"table": Access(table), "indices": work.reads(indices)}
        operands["weights"] = work.reads(weights)
    else:
        work = program.divide_rows(picked if scatters else table, planes)
        sizes = {"planes": work.portion(planes), "count": indices.size}
        operands = {"table": (work.writes if scatters else work.reads)(table)}
        operands |= {"indices": shared(indices), "weights": shared(weights)}
    program.call(
        "index_rows", work, **sizes, **operands,
        picked=(work.reads if scatters else work.writes)(picked),
        size=table.size // planes // width, width=width * table.buffer.dtype.itemsize // 4,
        index_size=indices.buffer.dtype.itemsize,
        scatters=scatters, accumulate=accumulate or scatters, from_end=from_end,
        fault=program.fault,
    )  # fmt: skip


def _picks_words(node: Node) -> bool:
    return stored_dtype(node.output).itemsize in (4, 8) and node.inputs[1].dtype.name in (
        "int32",
        "int64",
    )


@lowers(Gather, accepts=_picks_words)
def gather(context: LoweringContext, node: Node, _: Finish) -> View:
    table, indices = map(context.dense, node.inputs)
    planes = math.prod(table.shape[: node.operator.attributes["axis"]])
    picked = context.program.allocate(node.output.sizes, dtype=table.buffer.dtype)
    from_end = node.operator.attributes["from_end"]
    _index_rows(context.program, table, picked, planes, indices, from_end=from_end)
    return picked


@lowers(GatherGrad, accepts=floats_and_indices)
def gather_gradient(context: LoweringContext, node: Node, _: Finish) -> View:
    picked, indices = map(context.dense, node.inputs)
    table = context.program.allocate(node.output.sizes)
    strided.fill(context.program, table, 0)
    planes = math.prod(table.shape[: node.operator.attributes["axis"]])
    _index_rows(context.program, table, picked, planes, indices, scatters=True)
    return table


@lowers(Resize, ResizeGrad)
def resize(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, order = context.program, context.view(node.inputs[0]).order
    x, scatters = context.dense(node.inputs[0], order), isinstance(operator, ResizeGrad)
    for axis, size in zip(operator.axes, operator.sizes, strict=True):
        y = strided.allocate_like(program, x, (*x.shape[:axis], size, *x.shape[axis + 1 :]), order)
        table, picked = (y, x) if scatters else (x, y)
        if scatters:
            strided.fill(program, table, 0)
        planes = math.prod(x.shape[outer] for outer in order[: order.index(axis)])
        for tap, (sources, weights) in enumerate(
            operator.taps(table.shape[axis], picked.shape[axis])
        ):
            factors = None if weights is None else program.constant(weights.astype(FLOAT))
            indices = program.constant(sources)
            _index_rows(program, table, picked, planes, indices, factors, scatters, tap > 0)
        x = y
    return x


@lowers(Dropout, accepts=lambda node: node.output.dtype == FLOAT)
def dropout(context: LoweringContext, node: Node, _: Finish) -> View:
    operator: Any = node.operator
    program, (x, clock) = context.program, map(context.dense, node.inputs)
    y, work = program.allocate(x.shape), program.divide_rows(x, x.size)
    program.call(
        "dropout", work, x=work.reads(x), y=work.writes(y),
        first=work.start(x.size), count=work.portion(x.size), clock=shared(clock),
        stream=operator.stream, threshold=operator.threshold, scale=float(operator.scale),
    )  # fmt: skip
    return y
