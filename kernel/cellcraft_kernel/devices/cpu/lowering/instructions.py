"""From formulas to the instructions that the `evaluate` kernel interprets."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.lowering.terms import Term, in_order
from cellcraft_kernel.devices.cpu.records import MAX_INSTRUCTIONS, Opcode

PRODUCT_PLACES = {Opcode.ADD: 2, Opcode.SUBTRACT: 1}
"""How many of an instruction's operands, from the last, may be a product that it computes too."""


def with_products_fused(results: list[Term]) -> list[Term]:
    """A product that is only added or subtracted needs no pass of its own over the block."""
    terms = in_order(results)
    uses = Counter(map(id, [*results, *[operand for each in terms for operand in each.operands]]))
    made: dict[int, Term] = {}
    for each in terms:
        opcode, operands = each.opcode, each.operands
        for product, other in (operands[::-1], operands)[: PRODUCT_PLACES.get(opcode, 0)]:
            if product.opcode == Opcode.MULTIPLY and uses[id(product)] == 1:
                opcode = Opcode.ADD_PRODUCT if opcode == Opcode.ADD else Opcode.SUBTRACT_PRODUCT
                operands = (*product.operands, other)
                break
        made[id(each)] = Term(opcode, *[made[id(x)] for x in operands], source=each.source)
    return [made[id(result)] for result in results]


def assemble(
    invariants: list[Term],
    varying: list[Term],
    results: list[Term],
    targets: Sequence[View],
    tensors: Mapping[View, int],
) -> tuple[list[tuple[int, ...]], int]:
    """The instructions, and how many of them the invariants took. Equal terms share one."""
    terms = invariants + varying
    reads = [*[(each, *each.operands) for each in terms], tuple(results)]
    last_read = {
        read.source.buffer: place
        for place, group in enumerate(reads)
        for read in group
        if read.opcode == Opcode.LOAD
    }
    code: dict[tuple[int, ...], int] = {}
    numbers: dict[int, int] = {}

    def store(target: int) -> None:
        code.setdefault((Opcode.STORE, target, numbers[id(results[target])], 0), len(code))

    for place, each in enumerate(terms):
        if each.opcode == Opcode.NUMBER:
            with np.errstate(over="ignore"):
                operands = [int(np.float32(each.source).view(np.int32))]
        elif each.opcode == Opcode.LOAD:
            operands = [tensors[each.source]]
        else:
            operands = [numbers[id(operand)] for operand in each.operands]
        numbers[id(each)] = code.setdefault(
            (each.opcode, *operands, *operands[:1] * 2)[:4], len(code)
        )
        # A result that is stored at once is computed in its place, which saves a copy.
        for target, result in enumerate(results):
            is_free = last_read.get(targets[target].buffer, 0) <= place
            if result is each and each.operands and is_free:
                store(target)
    for target in range(len(results)):
        store(target)
    assert len(code) <= MAX_INSTRUCTIONS
    return list(code), len({numbers[id(each)] for each in invariants})
