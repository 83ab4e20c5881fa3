"""Products in bfloat16, where the plan may use it and it pays. Sums and tensors stay float32."""

import math
from collections.abc import Sequence
from typing import Any

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.lowering.contraction import PLAIN, Finish, contract
from cellcraft_kernel.devices.cpu.lowering.packing import BFLOAT16, FLOAT32, WIDENED, packed
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.devices.cpu.target import host

# In multiply-adds of floats: packing one, and starting the calls that pack.
PACKING_COST = 4
CALLS_COST = 20_000
TIME_SHARE = 0.6
"""Of a large product's time in float32, with the packing."""
FEWEST_TERMS = 16
"""A shorter sum spends its time on storing results."""
MOST_ROWS_WIDENED = 8
FEWEST_WEIGHTS_WIDENED = 2**16


def is_fast(program: Program) -> bool:
    return program.precision == "bfloat16" and host().multiplies_bfloat16


def pays(program: Program, results: int, terms: int, filled: float, *operands: View) -> bool:
    """Whether half the multiply-adds are worth more than packing the operands.

    `filled` is the share of the words' room that the terms take.
    """
    packing = sum(min(each.size, each.buffer.size) for each in operands if not each.buffer.is_fixed)
    saved = results * terms * (1 - 0.5 / filled)
    return (
        is_fast(program) and terms >= FEWEST_TERMS and saved > PACKING_COST * packing + CALLS_COST
    )


def filled_share(count: int) -> float:
    return count / (count + count % 2)


def multiply(
    program: Program,
    labels: tuple[Sequence[Any], Sequence[Any], Sequence[Any]],
    a: View,
    b: View,
    c: View,
    finish: Finish = PLAIN,
    accumulate: bool = False,
) -> None:
    """`contract`, at the plan's precision. Nothing may write to `a` or `b` afterwards."""
    of_a, of_b, of_c = labels
    summed = [axis for axis in a.order if of_a[axis] not in of_c and a.shape[axis] > 1]
    terms, arithmetic = math.prod(a.shape[axis] for axis in summed), FLOAT32
    if summed and pays(program, c.size, terms, filled_share(a.shape[summed[-1]]), a, b):
        b = packed(program, b, of_b.index(of_a[summed[-1]]), BFLOAT16)
        a, arithmetic = packed(program, a, summed[-1], BFLOAT16), BFLOAT16
    elif program.precision != "float32" and b.buffer.is_fixed and c.strides[-1] == 1:
        # With few rows the time goes on fetching weights, so narrow ones pay on any processor.
        weights = min(b.size, b.buffer.size)
        if weights >= FEWEST_WEIGHTS_WIDENED and c.size * terms <= MOST_ROWS_WIDENED * weights:
            arithmetic = WIDENED
    contract(program, labels, a, b, c, finish, accumulate, arithmetic)
