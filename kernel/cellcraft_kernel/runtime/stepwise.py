"""The two slow ways to run a step, both in Python: eagerly, and with a call at each node."""

import itertools
import threading
import traceback
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np

from cellcraft_kernel.devices.plan import Plan
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError
from cellcraft_kernel.graph import Array, Builder, Graph, Node, Origin, Value, Weight, constant

Step: TypeAlias = Callable[[Sequence[Value]], dict[str, Value]]
"""Applies operators to inputs under the current builder, and returns named outputs."""


class RunStopped(CellcraftError):
    """A node callback returned False. The step that it stopped changed nothing."""


@dataclass
class NodeView:
    """One of the user's nodes during a run. `outputs` is empty until it has run."""

    name: str
    type: str
    backward: bool
    """Whether this is the node's turn in the backward pass, where the tensors are gradients."""
    inputs: list[Array]
    outputs: list[Array] = field(default_factory=list)


NodeCallback: TypeAlias = Callable[[NodeView], bool | None]


@contextmanager
def rollback(weights: Iterable[Weight]) -> Iterator[Callable[[], dict[Weight, Array]]]:
    """Undo changes to the weights on an error, or on a call that returns what was undone."""
    before = {weight: (weight.version, weight.array) for weight in weights}

    def undo() -> dict[Weight, Array]:
        changed = {w: w.array for w, (version, _) in before.items() if w.version != version}
        for weight in changed:
            weight.assign(before[weight][1])
        return changed

    try:
        yield undo
    except BaseException:
        undo()
        raise


def users_line(error: BaseException) -> str:
    """The innermost line outside Cellcraft and NumPy that led to the error, to end its message."""
    for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package not in ("cellcraft", "cellcraft_kernel", "numpy", "contextlib"):
            return f" See {frame.f_code.co_qualname}, line {line} of {frame.f_code.co_filename}."
    return ""


class EagerPlan(Plan):
    """Calls the network's Python anew at each step. It has no graph."""

    def __init__(self, step: Step, weights: Callable[[], Iterable[Weight]]) -> None:
        super().__init__(Graph())
        self._step, self._weights = step, weights
        self._lock = threading.RLock()
        self.output_names: list[str] = []

    def run(self, inputs: Sequence[Array], seed: int = 0, step: int = 0) -> list[Array]:
        with self._lock, rollback(self._weights()), Builder(execute=True):
            outputs = self._step([constant(array) for array in inputs])
        self.output_names = list(outputs)
        return [value.array.copy() for value in outputs.values()]


class WatchedPlan(Plan):
    """Runs a graph unfused, and reports each run of operators that came from one user's node."""

    def __init__(
        self, graph: Graph, before: NodeCallback | None, after: NodeCallback | None
    ) -> None:
        super().__init__(graph)
        for callback in (before, after):
            if callback is not None and not callable(callback):
                raise InvalidTypeError(f"A node callback is a function, not {callback!r:.60}.")
        self._before, self._after = before, after

    def run(self, inputs: Sequence[Array], seed: int = 0, step: int = 0) -> list[Array]:
        graph = self.graph
        values = dict(zip(graph.inputs.values(), map(constant, inputs), strict=True))
        values[graph.clock] = constant((seed, step), np.int64)
        producers, users = graph.producers(), graph.users()
        flowing = {*graph.inputs.values(), *producers}
        results = set(graph.outputs.values())

        def arrays(chosen: Iterable[Value]) -> list[Array]:
            return [values.get(value, value).array.copy() for value in chosen]

        seen: set[Origin] = set()
        for origin, run in itertools.groupby(graph.nodes, lambda node: node.origin):
            nodes = list(run)
            if origin is None:
                _execute(nodes, values)
                continue
            made = dict.fromkeys(value for node in nodes for value in node.outputs)
            read = dict.fromkeys(value for node in nodes for value in node.inputs)
            taken = [value for value in read if value in flowing and value not in made]
            view = NodeView(origin.address, origin.type, origin in seen, arrays(taken))
            seen.add(origin)
            _report(self._before, view, "before")
            _execute(nodes, values)
            view.outputs = arrays(
                value
                for value in made
                if value in results or any(user.origin != origin for user in users.get(value, ()))
            )
            _report(self._after, view, "after")

        outputs, updates = arrays(graph.outputs.values()), arrays(graph.updates.values())
        with rollback(graph.updates):
            for weight, array in zip(graph.updates, updates, strict=True):
                weight.assign(array)
        return outputs


def _execute(nodes: list[Node], values: dict[Value, Value]) -> None:
    with Builder(execute=True):
        for node in nodes:
            try:
                outputs = node.operator.all_outputs(*[values.get(v, v) for v in node.inputs])
            except CellcraftError as error:
                error.origin = node.origin
                raise
            values.update(zip(node.outputs, outputs, strict=True))


def is_false(answer: object) -> bool:
    """Whether a callback asked to stop. A lambda returns whatever its expression gives."""
    return answer is False or answer is np.False_


def _report(callback: NodeCallback | None, view: NodeView, moment: str) -> None:
    if callback and is_false(callback(view)):
        raise RunStopped(f"A callback stopped the run {moment} {view.name or view.type}.")
