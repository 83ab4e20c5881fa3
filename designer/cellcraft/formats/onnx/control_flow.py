"""If and Loop, in a kernel that has no branches. `run(name, *inputs)` applies a subgraph.

Where the way depends on the data, a TraceError makes the network run eagerly, which knows it.
"""

import itertools
from collections.abc import Callable

import numpy as np

from cellcraft.design.operators.known import known
from cellcraft.formats.onnx.borrowing import is_sketching, unknown_size
from cellcraft.formats.onnx.rules.operands import fixed_integers, numbers, reshaped
from cellcraft_kernel.errors import LimitError, ShapeError, TraceError, UnsupportedError
from cellcraft_kernel.graph import MAX_NODES, TensorDesc, Value, constant, is_executing
from cellcraft_kernel.operators.assumptions import Require
from cellcraft_kernel.operators.logic import Not, Where
from cellcraft_kernel.operators.shape import Concat

Run = Callable[..., tuple[Value, ...]]
MAX_UNROLLED = 256


def choose(run: Run, condition: Value) -> tuple[Value, ...]:
    """The results of an If.

    Unless the condition is known, both branches run, and it chooses among their results.
    """
    condition = reshaped(condition)
    if (answer := known(condition)) is not None:
        return run("then_branch" if answer else "else_branch")
    results, failures = {}, {}
    for name in ("then_branch", "else_branch"):
        try:
            results[name] = run(name)
        except ShapeError as error:
            failures[name] = error
    if not results:
        raise failures["then_branch"]
    if failures:
        ((name, failure),), (outputs,) = failures.items(), results.values()
        guard = Require(f"took its {name}, in which a node {failure.args[0]}")
        avoided = condition if name == "else_branch" else Not()(condition)
        return tuple(guard(output, avoided) for output in outputs)
    pairs = list(zip(*results.values(), strict=True))
    if all(a.desc == b.desc for a, b in pairs):
        return tuple(Where()(condition, a, b) for a, b in pairs)
    if is_sketching():
        return tuple(Value(a.desc) for a, _ in pairs)
    raise TraceError("has branches whose shapes differ.")


def repeat(
    run: Run, count: Value | None, condition: Value | None, *carried: Value
) -> tuple[Value, ...]:
    """The body is applied once for each round."""
    if is_sketching() and (condition or not count or not _is_fixed(count)):
        return _sketched(run, None if condition else count, carried)
    rounds = itertools.count() if count is None else range(fixed_integers(count, "trip count")[0])
    going, scanned = condition or constant(True), []
    for index in rounds:
        if condition and not numbers(going, "condition")[0]:
            break
        if index == MAX_UNROLLED and not is_executing():
            raise TraceError(f"has over {MAX_UNROLLED} rounds.")
        if index == MAX_NODES:
            raise LimitError(f"has not ended after {MAX_NODES:,} rounds.")
        going, *results = run("body", constant(index, np.int64), going, *carried)
        carried = tuple(results[: len(carried)])
        scanned.append([reshaped(each, 1, *each.shape) for each in results[len(carried) :]])
    if not scanned:
        _, *results = run("body", constant(0, np.int64), going, *carried)
        if results[len(carried) :]:
            raise UnsupportedError("has no rounds whose outputs it could stack.")
    return (*carried, *[Concat(0)(*parts) for parts in zip(*scanned, strict=True)])


def _is_fixed(count: Value) -> bool:
    array = known(count)
    return array is not None and array.dtype != object and array.item() <= MAX_UNROLLED


def _sketched(run: Run, count: Value | None, carried: tuple[Value, ...]) -> tuple[Value, ...]:
    """The shapes after any number of rounds, from one. A size that a round changes is unknown."""
    index, going = Value(TensorDesc((), np.int64)), Value(TensorDesc((), bool))
    _, *results = run("body", index, going, *[Value(each.desc) for each in carried])
    place = str([each.desc for each in results])
    rounds = known(count) if count else None
    shapes = [
        [
            a if a == b else unknown_size(f"{place}{a}")
            for a, b in zip(x.shape, y.shape, strict=True)
        ]
        for x, y in zip(carried, results, strict=False)
    ]
    length = unknown_size(place) if rounds is None else rounds.item()
    shapes += [[length, *each.shape] for each in results[len(carried) :]]
    return tuple(Value(TensorDesc(s, y.dtype)) for s, y in zip(shapes, results, strict=True))


CONTROL_FLOW: dict[str, Run] = {"If": choose, "Loop": repeat}
