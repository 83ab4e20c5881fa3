"""LSTM and GRU: for each step, one product with the hidden weight and one kernel for the gates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cellcraft_kernel.compiler.layout import View
from cellcraft_kernel.devices.cuda.lowering.context import LoweringContext, lowers
from cellcraft_kernel.devices.cuda.lowering.contraction import Result, contract
from cellcraft_kernel.devices.cuda.lowering.products import multiply
from cellcraft_kernel.devices.cuda.program import with_units
from cellcraft_kernel.devices.cuda.terms import Formula, load, where
from cellcraft_kernel.operators.recurrent import (
    BACKWARDS,
    GRU,
    LSTM,
    GRUGradient,
    LSTMGradient,
    Recurrence,
    RecurrenceGradient,
)

Formulas = list[Formula]


def _sigmoid(x: Formula) -> Formula:
    return 1 / (1 + np.exp(-x))


class LSTMStep:
    """Each projection comes as a formula for each gate."""

    def __init__(self, from_input: Formulas, from_hidden: Formulas, state: Formulas) -> None:
        *sums, last = map(np.add, from_input, from_hidden)
        self.admit, self.emit, self.keep = map(_sigmoid, sums)
        self.candidate, self.before = np.tanh(last), state[1]
        cell = self.keep * self.before + self.admit * self.candidate
        self.squashed = np.tanh(cell)
        self.state = [self.emit * self.squashed, cell]

    def retreat(self, dhidden: Formula, dcell: Formula) -> tuple[Formulas, Formulas, Formulas]:
        dcell = dcell + dhidden * self.emit * (1 - self.squashed * self.squashed)
        dsums = [
            dcell * self.candidate * self.admit * (1 - self.admit),
            dhidden * self.squashed * self.emit * (1 - self.emit),
            dcell * self.before * self.keep * (1 - self.keep),
            dcell * self.admit * (1 - self.candidate * self.candidate),
        ]
        return dsums, dsums, [0, dcell * self.keep]


class GRUStep:
    def __init__(self, from_input: Formulas, from_hidden: Formulas, state: Formulas) -> None:
        self.keep, self.reset = (_sigmoid(from_input[n] + from_hidden[n]) for n in (0, 1))
        self.recalled, self.before = from_hidden[2], state[0]
        self.candidate = np.tanh(from_input[2] + self.reset * self.recalled)
        self.state = [self.candidate + self.keep * (self.before - self.candidate)]

    def retreat(self, dhidden: Formula) -> tuple[Formulas, Formulas, Formulas]:
        dcandidate = dhidden * (1 - self.keep) * (1 - self.candidate * self.candidate)
        dkeep = dhidden * (self.before - self.candidate) * self.keep * (1 - self.keep)
        dreset = dcandidate * self.recalled * self.reset * (1 - self.reset)
        earlier = [dhidden * self.keep]
        return [dkeep, dreset, dcandidate], [dkeep, dreset, dcandidate * self.reset], earlier


class Pass(NamedTuple):
    """One direction's run, with time in the order in which it goes."""

    steps: list[LSTMStep | GRUStep]
    active: list[Formula]
    states: list[View]
    """Each is (T + 1)×N×H, from the initial one on."""


def _in_order(sequence: View, backwards: bool) -> View:
    return sequence.part(slice(None, None, -1 if backwards else 1))


def _gates(projection: View, count: int) -> list[View]:
    return [projection.split(1, count).part(slice(None), gate) for gate in range(count)]


def _project(context: LoweringContext, x: View, weight: View, bias: View) -> View:
    y = context.allocate((*x.shape[:-1], weight.shape[0]), x.buffer.dtype)
    multiply(context, x, weight.transpose(1, 0), Result(y, bias.broadcast(y.shape)))
    return y


def _advance(
    context: LoweringContext, rule: Recurrence, inputs: Sequence[View], side: int, y: View | None
) -> Pass:
    x, w, r, bias, *rest = inputs
    initial, lengths = rest[: rule.states], [load(with_units(v, 1)) for v in rest[rule.states :]]
    count, backwards = x.shape[0], BACKWARDS[rule.direction][side]
    for length in lengths:
        context.report((length < 0) | (length > count))
    biases = bias.part(side).split(0, 2)
    projected = _project(context, _in_order(x, backwards), w.part(side), biases.part(0))
    states = [context.allocate((count + 1, *v.shape[1:]), x.buffer.dtype) for v in initial]
    context.store([(s.part(0), load(v.part(side))) for s, v in zip(states, initial, strict=True)])
    run = Pass([], [], states)
    for turn, time in enumerate(range(count)[:: -1 if backwards else 1]):
        recalled = _project(context, states[0].part(turn), r.part(side), biases.part(1))
        old = [load(state.part(turn)) for state in states]
        from_input, from_hidden = (
            list(map(load, _gates(each, rule.gates))) for each in (projected.part(turn), recalled)
        )
        step = (LSTMStep if isinstance(rule, LSTM) else GRUStep)(from_input, from_hidden, old)
        active = lengths[0] > time if lengths else True
        stores = [
            (state.part(turn + 1), where(active, new, former))
            for state, new, former in zip(states, step.state, old, strict=True)
        ]
        stores += [(y.part(time, side), where(active, step.state[0], 0))] if y else []
        context.store(stores)
        run.steps.append(step)
        run.active.append(active)
    return run


@lowers(LSTM, GRU)
def recur(context: LoweringContext, rule: Recurrence, *inputs: View) -> list[View]:
    y, *finals = (context.allocate(v.sizes, v.dtype) for v in context.group.nodes[0].outputs)
    for side in range(y.shape[1]):
        states = _advance(context, rule, inputs, side, y).states
        ends = [load(state.part(y.shape[0])) for state in states]
        context.store(zip([final.part(side) for final in finals], ends, strict=True))
    return [y, *finals]


@lowers(LSTMGradient, GRUGradient)
def recur_backwards(
    context: LoweringContext, operator: RecurrenceGradient, _: View, dy: View, *others: View
) -> list[View]:
    rule = operator.of(operator.hidden_size, operator.direction)
    dfinals, inputs = others[: rule.states], others[rule.states :]
    outputs = [context.allocate(v.sizes, v.dtype) for v in context.group.nodes[0].outputs]
    (x, w, r, *_rest), (dx, dw, dr, dbias, *dinitials) = inputs, outputs
    for side, backwards in enumerate(BACKWARDS[rule.direction]):
        run, dstate = (
            _advance(context, rule, inputs, side, None),
            [d.part(side) for d in dinitials],
        )
        context.store(zip(dstate, [load(dfinal.part(side)) for dfinal in dfinals], strict=True))
        dinput, dhidden = (
            context.allocate((*x.shape[:2], w.shape[1]), x.buffer.dtype) for _ in "io"
        )
        for turn in reversed(range(x.shape[0])):
            active, later = run.active[turn], list(map(load, dstate))
            upstream = [later[0] + load(_in_order(dy, backwards).part(turn, side)), *later[1:]]
            *dgates, earlier = run.steps[turn].retreat(*[where(active, d, 0) for d in upstream])
            stores = [
                (view, where(active, new, former))
                for view, new, former in zip(dstate, earlier, later, strict=True)
            ]
            for projection, formulas in zip((dinput, dhidden), dgates, strict=True):
                stores += zip(_gates(projection.part(turn), rule.gates), formulas, strict=True)
            context.store(stores)
            multiply(context, dhidden.part(turn), r.part(side), Result(dstate[0], dstate[0]))

        target = _in_order(dx, backwards)
        multiply(context, dinput, w.part(side), Result(target, target if side else None))
        sources = _in_order(x, backwards), run.states[0].narrow(0, 0, x.shape[0])
        for half, (slopes, source, dweight) in enumerate(
            zip((dinput, dhidden), sources, (dw, dr), strict=True)
        ):
            result = Result(with_units(dweight.part(side), 0, 2))
            contract(context, with_units(slopes, 3), with_units(source, 2), result)
            total = context.total(load(slopes), (0, 1))
            context.store([(dbias.part(side).split(0, 2).part(half), total)])
    return outputs
