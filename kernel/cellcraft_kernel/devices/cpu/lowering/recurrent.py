"""LSTM and GRU: one product for all the inputs, then a product and a formula for each time step.

Everything is laid out sample by sample, so a thread takes its samples through all the steps
without waiting for the others. The gates and states are kept for the gradient.
"""

from typing import Any, NamedTuple

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cpu.lowering import strided
from cellcraft_kernel.devices.cpu.lowering.bfloat16 import multiply
from cellcraft_kernel.devices.cpu.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cpu.lowering.contraction import Finish
from cellcraft_kernel.devices.cpu.lowering.terms import term
from cellcraft_kernel.devices.cpu.program import Program
from cellcraft_kernel.graph import Node, Value
from cellcraft_kernel.operators.recurrent import BACKWARDS, GRU, LSTM, GRUGradient, LSTMGradient

ALL = slice(None)


class History(NamedTuple):
    """One direction's forward pass. Each view is N × time × …, with time in that direction."""

    x: View
    gates: View
    from_hidden: View
    states: list[View]
    """From the initial state on, so with one more step."""


def _sigmoid(x: Any) -> Any:
    return 1 / (1 + np.exp(-x))


def _parts(view: View, time: int, size: int) -> list[View]:
    return [view.part(ALL, time, slice(at, at + size)) for at in range(0, view.shape[2], size)]


def _in_direction(sequence: View, backwards: bool) -> View:
    """A view of a T×N×… sequence, with its steps in the order in which they are read."""
    return sequence.transpose(1, 0, 2).part(ALL, slice(None, None, -1 if backwards else 1))


def _allocate(program: Program, model: View, steps: int, width: int) -> View:
    return strided.allocate_like(program, model, (model.shape[0], steps, width), (0, 1, 2))


def _forward(
    context: LoweringContext, inputs: tuple[Value, ...], size: int, direction: str
) -> list[History]:
    key = inputs, direction
    if key not in context.saved:
        x, *others = inputs
        w, r = (context.dense(value, (0, 2, 1)) for value in others[:2])
        views = [w, r, context.dense(others[2]), *map(context.view, others[3:])]
        context.saved[key] = [
            _run(
                context.program,
                _in_direction(context.view(x), backwards),
                size,
                *[v.part(side) for v in views],
            )
            for side, backwards in enumerate(BACKWARDS[direction])
        ]
    histories: list[History] = context.saved[key]
    return histories


def _run(
    program: Program, x: View, size: int, w: View, r: View, bias: View, *initial: View
) -> History:
    steps, rows, is_lstm = x.shape[1], w.shape[0], len(initial) == 2
    gates = _allocate(program, x, steps, rows)
    # An LSTM only adds the two products, so its gradient does not need them apart.
    from_hidden = gates if is_lstm else _allocate(program, x, steps, rows)
    states = [_allocate(program, x, steps + 1, size) for _ in initial]
    for state, start in zip(states, initial, strict=True):
        strided.copy(program, state.part(ALL, 0), start)
    w_bias, r_bias = (bias.narrow(0, start, rows) for start in (0, rows))
    multiply(program, ("nti", "gi", "ntg"), x, w, gates, Finish(bias=w_bias.broadcast(gates.shape)))
    for time in range(steps):
        before, after = ([state.part(ALL, at) for state in states] for at in (time, time + 1))
        target = from_hidden.part(ALL, time)
        finish = Finish(bias=r_bias.broadcast(target.shape), addend=target if is_lstm else None)
        multiply(program, ("nh", "gh", "ng"), before[0], r, target, finish)
        sums = list(map(term, _parts(gates, time, size)))
        if is_lstm:
            admit, emit, keep = map(_sigmoid, sums[:3])
            candidate = np.tanh(sums[3])
            cell = keep * term(before[1]) + admit * candidate
            results = [admit, emit, keep, candidate, emit * np.tanh(cell), cell]
        else:
            hidden = list(map(term, _parts(from_hidden, time, size)))
            keep, reset = _sigmoid(sums[0] + hidden[0]), _sigmoid(sums[1] + hidden[1])
            candidate = np.tanh(sums[2] + reset * hidden[2])
            results = [keep, reset, candidate, candidate + keep * (term(before[0]) - candidate)]
        strided.evaluate(
            program, list(zip(_parts(gates, time, size) + after, results, strict=True))
        )
    return History(x, gates, from_hidden, states)


@lowers(LSTM, GRU)
def recurrence(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    operator: Any = node.operator
    program = context.program
    histories = _forward(context, node.inputs, operator.hidden_size, operator.direction)
    y = program.allocate(node.output.sizes, (2, 0, 1, 3))
    finals = [program.allocate(value.sizes, (1, 0, 2)) for value in node.outputs[1:]]
    for side, backwards in enumerate(BACKWARDS[operator.direction]):
        states = histories[side].states
        strided.copy(
            program,
            _in_direction(y.part(ALL, side), backwards),
            states[0].part(ALL, slice(1, None)),
        )
        for final, state in zip(finals, states, strict=True):
            strided.copy(program, final.part(side), state.part(ALL, state.shape[1] - 1))
    return [y, *finals]


@lowers(LSTMGradient, GRUGradient)
def recurrence_gradient(context: LoweringContext, node: Node, _: Finish) -> list[View]:
    operator: Any = node.operator
    program, count = context.program, operator.of.states
    dy, *dfinals = map(context.view, node.inputs[1 : 2 + count])
    inputs = node.inputs[2 + count :]
    histories = _forward(context, inputs, operator.hidden_size, operator.direction)
    w, r = (context.dense(value) for value in inputs[1:3])
    orders = [(1, 0, 2), (0, 2, 1), (0, 2, 1), None, *[(1, 0, 2)] * count]
    outputs = [
        program.allocate(v.sizes, order) for v, order in zip(node.outputs, orders, strict=True)
    ]
    dx, dw, dr, dbias, *dinitials = outputs
    for side, backwards in enumerate(BACKWARDS[operator.direction]):
        history, upstream = histories[side], _in_direction(dy.part(ALL, side), backwards)
        dstates = [each.part(side) for each in dinitials]
        for dstate, dfinal in zip(dstates, dfinals, strict=True):
            strided.copy(program, dstate, dfinal.part(side))
        dinput, dhidden = _retreat(program, history, r.part(side), upstream, dstates)
        if node.outputs[0] in context.needed:
            target = _in_direction(dx, backwards)
            finish = Finish(addend=target if side else None)
            multiply(program, ("ntg", "gi", "nti"), dinput, w.part(side), target, finish)
        earlier = history.states[0].part(ALL, slice(-1))
        halves = dbias.part(side).split(0, 2)
        pairs = [(history.x, dinput, dw), (earlier, dhidden, dr)]
        for half, (source, gradient, result) in enumerate(pairs):
            multiply(program, ("nti", "ntg", "gi"), source, gradient, result.part(side))
            if not half or dhidden is not dinput:
                sums = strided.summed(program, gradient, (0, 1)).part(0, 0)
            strided.copy(program, halves.part(half), sums)
    return outputs


def _retreat(
    program: Program, history: History, r: View, dy: View, dstates: list[View]
) -> tuple[View, View]:
    """Take `dstates` back through all the steps. Returns the two products' gradients."""
    _, steps, rows = history.gates.shape
    size, is_lstm = r.shape[1], len(dstates) == 2
    dinput = _allocate(program, history.x, steps, rows)
    dhidden = dinput if is_lstm else _allocate(program, history.x, steps, rows)
    for time in reversed(range(steps)):
        gates = map(term, _parts(history.gates, time, size))
        before = term(history.states[-1].part(ALL, time))
        upstream = term(dstates[0]) + term(dy.part(ALL, time))
        if is_lstm:
            admit, emit, keep, candidate = gates
            squashed = np.tanh(term(history.states[1].part(ALL, time + 1)))
            dcell = term(dstates[1]) + upstream * emit * (1 - squashed * squashed)
            admitted, kept = dcell * admit, dcell * keep
            targets = [*_parts(dinput, time, size), dstates[1]]
            results = [
                admitted * candidate * (1 - admit),
                upstream * emit * squashed * (1 - emit),
                kept * before * (1 - keep),
                admitted * (1 - candidate * candidate),
                kept,
            ]
        else:
            keep, reset, candidate = gates
            dcandidate = upstream * (1 - keep) * (1 - candidate * candidate)
            dkeep = upstream * keep * (before - candidate) * (1 - keep)
            recalled = term(_parts(history.from_hidden, time, size)[2])
            dreset = dcandidate * reset * recalled * (1 - reset)
            targets = [*_parts(dinput, time, size), *_parts(dhidden, time, size), dstates[0]]
            results = [
                dkeep,
                dreset,
                dcandidate,
                dkeep,
                dreset,
                dcandidate * reset,
                upstream * keep,
            ]
        strided.evaluate(program, list(zip(targets, results, strict=True)))
        finish = Finish(addend=None if is_lstm else dstates[0])
        multiply(program, ("ng", "gh", "nh"), dhidden.part(ALL, time), r, dstates[0], finish)
    return dinput, dhidden
