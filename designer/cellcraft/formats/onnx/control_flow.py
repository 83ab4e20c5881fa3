"""If and Loop, in a kernel that has no branches. `run(name, *inputs)` applies a subgraph.

Where the way depends on the data, a TraceError makes the network run eagerly, which knows it.
"""

import itertools
from collections.abc import Callable

import numpy as np

from cellcraft.design.known import known
from cellcraft.formats.onnx.borrowing import is_sketching
from cellcraft.formats.onnx.rules.operands import fixed_integers, numbers, reshaped
from cellcraft_kernel.errors import LimitError, ShapeError, TraceError, UnsupportedError
from cellcraft_kernel.graph import MAX_NODES, Value, constant, is_executing
from cellcraft_kernel.operators.assumptions import Require
from cellcraft_kernel.operators.logic import Not, Where
from cellcraft_kernel.operators.shape import Concat

Run = Callable[..., tuple[Value, ...]]
MAX_UNROLLED = 256


def choose(run: Run, condition: Value) -> tuple[Value, ...]:
    """Unless the condition is known, both branches run, and it chooses among their results."""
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


CONTROL_FLOW: dict[str, Run] = {"If": choose, "Loop": repeat}
