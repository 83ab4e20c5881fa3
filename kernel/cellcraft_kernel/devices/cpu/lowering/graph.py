"""Lowers a whole graph: the compiler's passes, then each group of nodes, then the updates."""

import math
from collections import Counter
from typing import NamedTuple

from cellcraft_kernel.compiler.dead_code import remove_dead_code
from cellcraft_kernel.compiler.decomposition import decomposed
from cellcraft_kernel.compiler.folding import fixed_values, fold_batch_norms, fold_constants
from cellcraft_kernel.compiler.fusion import FusedGroup, fuse
from cellcraft_kernel.compiler.heads import fuse_heads
from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.compiler.quantization import fuse_quantized
from cellcraft_kernel.devices.cpu.calls import Access, NumpyCall
from cellcraft_kernel.devices.cpu.lowering import (  # noqa: F401  (these fill LOWERINGS)
    attention,
    convolution,
    decoding,
    elementwise,
    indices,
    integer_products,
    losses,
    matrix,
    normalization,
    pooling,
    recurrent,
    selection,
    shape,
    strided,
)
from cellcraft_kernel.devices.cpu.lowering.context import LOWERINGS, LoweringContext, stored_dtype
from cellcraft_kernel.devices.cpu.lowering.contraction import PLAIN
from cellcraft_kernel.devices.cpu.lowering.terms import formula, term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.graph import Graph, Node, Value, Weight
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep
from cellcraft_kernel.operators.shape import Identity

WORK_PER_THREAD = 400_000
"""The multiply-adds, some 7 µs of them, that repay sharing stages with one more thread."""
LONGEST_KEPT = 6
"""A value that has a recipe is made again if so many groups have passed without reading it."""


class Lowered(NamedTuple):
    program: Program
    inputs: list[View]
    clock: View
    outputs: list[View]
    weights: dict[Weight, View]


def lower(graph: Graph, threads: int, winograd: bool, precision: str) -> Lowered:
    graph = decomposed(fuse_quantized(remove_dead_code(graph)), keeps=_has_kernel)
    graph = remove_dead_code(fold_batch_norms(fold_constants(graph)))
    graph = decomposed(fuse_heads(graph), keeps=_has_kernel)
    batch = next((value.sizes[0] for value in graph.inputs.values() if value.shape), 0)
    program = Program(max(1, min(threads, _work(graph) // WORK_PER_THREAD)), batch, precision)
    context = LoweringContext(graph, program, winograd)
    for value in (*graph.inputs.values(), graph.clock):
        view = context.views[value] = program.allocate(value.sizes, dtype=stored_dtype(value))
        view.buffer.is_batched = value is not graph.clock and value.shape[:1] == (
            program.samples,
        ) != (0,)

    fixed, steps = fixed_values(graph), _steps_in_place(graph)
    last_touched: dict[Value, int] = {}
    for moment, group in enumerate(
        fuse(graph, elementwise.instructions, elementwise.LONGEST_GROUP)
    ):
        program.origin = group.nodes[0].origin
        for value in [value for node in group.nodes for value in node.inputs + node.outputs]:
            if value in context.recipes and moment - last_touched[value] > LONGEST_KEPT:
                context.views[value] = strided.reshaped(
                    program, context.recipes[value](), value.sizes
                )
            last_touched[value] = moment
        if group.nodes[-1] not in steps:
            with program.hoisted(group.nodes[-1].output in fixed):
                _lower_group(context, group)
    outputs = [_own_copy(context, value) for value in graph.outputs.values()]
    _update_weights(context, steps)
    inputs = [context.views[value] for value in graph.inputs.values()]
    return Lowered(program, inputs, context.views[graph.clock], outputs, context.weights)


def _work(graph: Graph) -> int:
    """A graph's work in multiply-adds.

    Writing a result counts as four, fetching a weight as three.
    """
    moved = sum(
        4 * math.prod(node.output.sizes)
        + 3 * sum(math.prod(value.sizes) for value in node.inputs if isinstance(value, Weight))
        for node in graph.nodes
    )
    return moved + sum(int(node.operator.multiply_adds(node)) for node in graph.nodes)


def _has_kernel(node: Node) -> bool:
    lowering = LOWERINGS.get(type(node.operator))
    is_empty = any(0 in value.shape for value in node.inputs + node.outputs)
    return lowering is not None and lowering.accepts(node) and not is_empty


def _lower_group(context: LoweringContext, group: FusedGroup) -> None:
    head, last = group.nodes[0], group.nodes[-1]
    if group.is_elementwise:
        views = elementwise.lower_group(context, group.nodes)
        context.views.update(zip(last.outputs, views, strict=True))
    elif _has_kernel(head):
        context.result, lowering = last.output, LOWERINGS[type(head.operator)]
        made = lowering.emit(context, head, context.finish(group) if last is not head else PLAIN)
        views = made if isinstance(made, list) else [made]
        context.views.update(zip(head.outputs, views, strict=True))
        context.views[last.output] = strided.reshaped(context.program, views[0], last.output.sizes)
    elif head is not last:
        for node in group.nodes:
            _lower_group(context, FusedGroup([node], elementwise.instructions(node) is not None))
    else:
        outputs = [context.program.allocate(v.sizes, dtype=stored_dtype(v)) for v in head.outputs]
        _run_in_numpy(context, head, [context.view(value) for value in head.inputs], outputs)
        context.views.update(zip(head.outputs, outputs, strict=True))
        for view in outputs:
            view.buffer.is_batched = view.shape[:1] == (context.program.samples,) != (0,)


def _run_in_numpy(
    context: LoweringContext, node: Node, inputs: list[View], outputs: list[View]
) -> None:
    accesses = [*map(Access, inputs), *[Access(view, writes=True) for view in outputs]]
    context.program.schedule.add_numpy_call(NumpyCall(node, accesses))


def _copy(context: LoweringContext, value: Value, target: View, source: View) -> None:
    if target.buffer.dtype.itemsize in (4, 8):
        strided.copy(context.program, target, source)
    else:
        _run_in_numpy(context, Node(Identity(), (value,), (value,)), [source], [target])


def _own_copy(context: LoweringContext, value: Value) -> View:
    """The value in row order, in a buffer that neither an update nor the next input changes."""
    view = context.view(value)
    sources = (*context.graph.inputs.values(), context.graph.clock)
    lasting = [*context.weights.values(), *[context.views[source] for source in sources]]
    is_own = not view.buffer.is_fixed and all(view.buffer is not other.buffer for other in lasting)
    if view.is_dense() and is_own:
        return view
    context.program.origin = view.buffer.origin
    copy = context.program.allocate(view.shape, dtype=view.buffer.dtype)
    _copy(context, value, copy, view)
    return copy


def _split(step: Node) -> tuple[list[Value], list[Value]]:
    assert isinstance(step.operator, OptimizerStep)
    return step.operator.split(step.inputs)


def _steps_in_place(graph: Graph) -> dict[Node, None]:
    """The optimizer steps whose results only replace the weights that they were made from."""
    users, outputs = graph.users(), set(graph.outputs.values())
    updates: dict[Value, Value] = dict(graph.updates.items())
    sources = Counter(updates.values())
    return dict.fromkeys(
        node
        for node in graph.nodes
        if isinstance(node.operator, OptimizerStep)
        and elementwise.instructions(node)
        and all(
            updates.get(old) is new
            and new not in users
            and new not in outputs
            and sources[new] == 1
            for old, new in zip(_split(node)[0], node.outputs, strict=True)
        )
    )


def _update_weights(context: LoweringContext, steps: dict[Node, None]) -> None:
    """Weights change only after everything that can fail or that reads them."""
    program, updates = context.program, dict(context.graph.updates)
    for node in steps:
        for weight in _split(node)[0]:
            context.view(weight, context.view(node.inputs[0]).order)
            updates.pop(weight)  # type: ignore[call-overload]
    for weight, value in updates.items():
        context.view(weight, context.view(value).order)
    changing = {context.weights[weight].buffer for weight in context.graph.updates}
    moved = {}
    for value in [*updates.values(), *[value for node in steps for value in _split(node)[1]]]:
        moved[value] = context.view(value)
        if moved[value].buffer in changing:
            moved[value] = program.allocate(value.sizes, dtype=stored_dtype(value))
            _copy(context, value, moved[value], context.view(value))
    program.step.fence()
    for node in steps:
        replaced, read = _split(node)
        targets = [context.view(each) for each in replaced]
        operands = [targets[0], *(moved[each] for each in read), *targets[1:]]
        results = formula(node.operator, *map(term, operands))
        strided.evaluate(program, list(zip(targets, results, strict=True)))
    for weight, value in updates.items():
        _copy(context, value, context.view(weight), moved[value])
