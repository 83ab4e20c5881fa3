"""Groups of element-wise nodes, each of which becomes one formula."""

from functools import lru_cache

from cellcraft_kernel.compiler.folding import is_constant
from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, stored_dtype
from cellcraft_kernel.devices.cpu.lowering.terms import Term, formula, in_order, term
from cellcraft_kernel.devices.cpu.program import FLOAT
from cellcraft_kernel.devices.cpu.records import Opcode
from cellcraft_kernel.graph import Node, Operator, Value
from cellcraft_kernel.operators.arithmetic import Binary, FloatUnary, Unary
from cellcraft_kernel.operators.logic import Cast, Comparison, Predicate, Where
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep

# Operators of these kinds are element-wise if their `compute` works on Terms.
KINDS = (Unary, FloatUnary, Binary, Predicate, Where, Cast, OptimizerStep)
LONGEST_GROUP = 36
"""Instructions, which also bounds the tensors that a call names."""


def _number(value: Value) -> float | None:
    return float(value.array.item()) if is_constant(value) and value.array.size == 1 else None


def instructions(node: Node) -> int | None:
    """The length of the node's formula, if it has one."""
    values = node.inputs + node.outputs
    if not isinstance(node.operator, KINDS) or any(0 in value.shape for value in values):
        return None
    if any(stored_dtype(value) != FLOAT for value in values):
        return None
    # Arithmetic on truth values is logic, which the same arithmetic on floats is not.
    is_logic = isinstance(node.operator, Comparison | Predicate | Where | Cast)
    if node.output.dtype == bool and not is_logic:
        return None
    return _length(node.operator, tuple(map(_number, node.inputs)))


@lru_cache(maxsize=1024)
def _length(operator: Operator, numbers: tuple[float | None, ...]) -> int | None:
    operands = [Term(Opcode.LOAD) if number is None else term(number) for number in numbers]
    try:
        return len(in_order(formula(operator, *operands)))
    except (TypeError, AttributeError):
        return None


def lower_group(
    context: LoweringContext, nodes: list[Node], targets: list[View] | None = None
) -> list[View]:
    """Compute the last node's outputs, into `targets` if they are given."""
    terms: dict[Value, Term] = {}
    sources: list[View] = []
    for node in nodes:
        for value in node.inputs:
            if value not in terms and (number := _number(value)) is not None:
                terms[value] = term(number)
            elif value not in terms:
                sources.append(context.view(value))
                terms[value] = term(sources[-1])
        results = formula(node.operator, *[terms[value] for value in node.inputs])
        terms.update(zip(node.outputs, results, strict=True))
    if targets is None:
        output = nodes[-1].output
        whole = [view for view in sources if view.shape == output.shape and not view.is_broadcast]
        order = context.stored_order(output) or context.orders.get(output)
        if whole and not (order and any(view.is_dense(order) for view in whole)):
            order = max(whole, key=lambda view: view.buffer.is_batched).order
        targets = [context.program.allocate(output.sizes, order) for _ in results]
    strided.evaluate(context.program, list(zip(targets, results, strict=True)))
    return targets
