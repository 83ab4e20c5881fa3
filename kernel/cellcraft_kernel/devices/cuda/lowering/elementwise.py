"""Operators that treat each element alone. Their formulas are their NumPy definitions."""

import math

import numpy as np

from cellcraft_kernel.compiler.layout import View, dense_strides
from cellcraft_kernel.devices.cuda.lowering.context import LOWERINGS, LoweringContext, lowers
from cellcraft_kernel.devices.cuda.terms import Formula, Number, Position, erf, load
from cellcraft_kernel.graph import Node, Operator
from cellcraft_kernel.operators.activations import GELU_SCALE, Gelu, GeluGrad
from cellcraft_kernel.operators.arithmetic import Binary, FloatUnary, Unary
from cellcraft_kernel.operators.dropout import Dropout
from cellcraft_kernel.operators.elementary import Erf
from cellcraft_kernel.operators.logic import Cast, Predicate, Where
from cellcraft_kernel.operators.noise import Noise
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep

ELEMENTWISE = (Unary, FloatUnary, Binary, Predicate, Where, Cast, OptimizerStep)
LONGEST_GROUP = 16
"""Nodes. It keeps a kernel's arguments well within the 4 KB that a launch may have."""


def formulas(operator: Operator, *operands: Formula) -> tuple[Formula, ...]:
    match operator, operands:
        case Erf(), (x,):
            return (erf(x),)
        case Gelu(approximate="none"), (x,):
            return (0.5 * x * (1 + erf(x * math.sqrt(0.5))),)
        case GeluGrad(approximate="none"), (dy, x):
            slope = GELU_SCALE * np.exp(-0.5 * x * x)
            return (dy * 0.5 * (1 + erf(x * math.sqrt(0.5)) + x * slope),)
    results = operator.compute(*operands)
    return results if isinstance(results, tuple) else (results,)


def is_elementwise(node: Node) -> bool:
    if type(node.operator) in LOWERINGS or not isinstance(node.operator, ELEMENTWISE):
        return False
    try:
        formulas(node.operator, *[Number(0, value.dtype) for value in node.inputs])
    except (TypeError, AttributeError):  # The definition asks something of NumPy that Terms lack.
        return False
    return True


def _random_bits(context: LoweringContext, stream: int, x: View, clock: View) -> Formula:
    """`stream_key` and `random_bits` on the card, where a replayed step finds its own clock."""
    key: Formula = Number(0, np.uint64)
    for number in (load(clock.part(0)), load(clock.part(1)), Number(stream, np.int64)):
        key = key + number.astype(np.uint64) + 0x9E3779B97F4A7C15
        key = (key ^ key >> 30) * 0xBF58476D1CE4E5B9
        key = (key ^ key >> 27) * 0x94D049BB133111EB
        key = key ^ key >> 31
    key = context.kept(key)
    bits = Position(x.shape, dense_strides(x.shape)).astype(np.uint32)
    for half in (key & 0xFFFFFFFF, key >> 32):
        bits = bits + half.astype(np.uint32)
        bits = (bits ^ bits >> 16) * 0x85EBCA6B
        bits = (bits ^ bits >> 13) * 0xC2B2AE35
        bits = bits ^ bits >> 16
    return bits


@lowers(Dropout)
def dropout(context: LoweringContext, operator: Dropout, x: View, clock: View) -> Formula:
    is_kept = _random_bits(context, operator.stream, x, clock) >= operator.threshold
    return load(x) * is_kept * operator.scale


@lowers(Noise)
def noise(context: LoweringContext, operator: Noise, x: View, clock: View) -> Formula:
    bits = _random_bits(context, operator.stream, x, clock)
    return ((bits >> 9).astype(np.float32) + 0.5) * 2.0**-23
