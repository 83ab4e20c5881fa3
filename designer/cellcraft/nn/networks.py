"""Cells as the kernel's sessions see them."""

import inspect
from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import Any

from cellcraft.catalogue import observer
from cellcraft.nn import members
from cellcraft.nn.cell import Cell, changes, in_mode
from cellcraft.nn.losses import CrossEntropyLoss
from cellcraft.nn.optimizers import Optimizer
from cellcraft.nn.recording import name_outputs
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError, TraceError
from cellcraft_kernel.graph import Value, Weight, is_executing
from cellcraft_kernel.runtime.network import Network

_LITERALS = (bool, int, float, str)
_BOOKKEEPING = frozenset(("_training", "_keys", "_place"))


class Snapshot:
    """What each Cell of a tree held at one moment, to tell whether a recording is out of date."""

    def __init__(self, root: Cell) -> None:
        self.held = {
            (cell, name): value
            for _, cell in members.walk(root)
            for name, value in [
                *vars(cell).items(),
                *members.children(cell).items(),
                *members.own_parameters(cell).items(),
            ]
            if name not in _BOOKKEEPING
        }
        self.trainable = [p.requires_grad for _, p in members.named_parameters(root)]
        self.values = [tensor.value for tensor in _tensors(list(self.held.values()))]
        """What each Tensor held, since assigning to a part of one gives it another Value."""

    def differences(self, other: "Snapshot") -> list[tuple[Cell, str]]:
        def same(mine: Any, theirs: Any) -> bool:
            literal = type(mine) is type(theirs) and isinstance(mine, _LITERALS)
            return mine is theirs or (literal and mine == theirs)

        keys = {**self.held, **other.held}
        return [k for k in keys if not same(self.held.get(k, self), other.held.get(k, self))]

    def matches(self, other: "Snapshot") -> bool:
        in_order = list(self.held) == list(other.held)
        is_alike = (self.trainable, list(map(id, self.values))) == (
            other.trainable,
            list(map(id, other.values)),
        )
        return in_order and is_alike and not self.differences(other)


def _tensors(held: Any, depth: int = 4) -> Iterator[Tensor]:
    """The Tensors in an attribute, and in its lists, tuples and dicts."""
    if isinstance(held, Tensor):
        yield held
    elif depth and isinstance(held, list | tuple | dict):
        for item in held.values() if isinstance(held, dict) else held:
            yield from _tensors(item, depth - 1)


class CellNetwork(Network):
    """Follows the Cell: once an attribute or a member of it changes, it is recorded again."""

    def __init__(self, cell: Cell) -> None:
        self.cell = cell
        self._changes_seen, self._snapshot, self._revision = changes.count, Snapshot(cell), 0
        self._side_effect: str | None = None

    def revision(self) -> Hashable:
        if (count := changes.count) != self._changes_seen:
            snapshot = Snapshot(self.cell)
            if not snapshot.matches(self._snapshot) and not self._side_effect:
                self._revision += 1
            self._changes_seen, self._snapshot = count, snapshot
        return self._revision

    def apply(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        if is_executing():
            return self._outputs(inputs, training)
        if self._side_effect:
            raise TraceError(self._side_effect)
        self.weights()  # Listing makes shared layers go by this tree's names.
        before = Snapshot(self.cell)
        try:
            outputs = self._outputs(inputs, training)
        finally:
            self._undo_side_effects(before)
        if self._side_effect:
            raise TraceError(self._side_effect)
        return outputs

    def _undo_side_effects(self, before: Snapshot) -> None:
        """A graph would not repeat what `construct` assigned, so such a Cell must run eagerly."""
        for cell, name in before.differences(Snapshot(self.cell)):
            if isinstance(getattr(cell, name, None), Cell | Parameter):
                continue
            self._side_effect = f"{type(cell).__name__}'s construct assigns self.{name}."
            if (cell, name) in before.held:
                vars(cell)[name] = before.held[cell, name]
            else:
                vars(cell).pop(name, None)

    def _outputs(self, inputs: Sequence[Value], training: bool) -> dict[str, Value]:
        token = observer.set(None)
        try:
            result = self._call(list(map(Tensor.wrap, inputs)), training)
        finally:
            observer.reset(token)
        return name_outputs(self.cell, result)

    def _call(self, inputs: list[Tensor], training: bool) -> Any:
        with in_mode(training):
            return self.cell(*inputs)

    def weights(self) -> dict[str, Weight]:
        return {name: parameter.value for name, parameter in self.cell.parameters_and_names()}

    def input_names(self, count: int) -> list[str]:
        parameters = inspect.signature(self.cell.construct).parameters.values()
        named = [p for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        required = [p.name for p in named if p.default is p.empty]
        rest = next((p.name for p in parameters if p.kind is p.VAR_POSITIONAL), None)
        if count < len(required) or (count > len(named) and rest is None):
            raise InvalidValueError(
                f"{type(self.cell).__name__} takes {len(required)} input(s) "
                f"({', '.join(required)}), but got {count}."
            )
        return [p.name for p in named[:count]] + [f"{rest}_{i}" for i in range(count - len(named))]


class OwnModeNetwork(CellNetwork):
    """Each Cell stays in the mode that `set_train` gave it, whatever the session asks for."""

    def revision(self) -> Hashable:
        return super().revision(), *[cell.training for _, cell in members.walk(self.cell)]

    def _call(self, inputs: list[Tensor], training: bool) -> Any:
        return self.cell(*inputs)


class LossNetwork(CellNetwork):
    """A loss Cell or function. It takes the network's output, or their tuple, and the labels."""

    def __init__(self, loss_fn: Callable[..., Any]) -> None:
        if not callable(loss_fn) or isinstance(loss_fn, type | Optimizer):
            raise InvalidTypeError(
                f"loss_fn must be a loss such as nn.CrossEntropyLoss(), not {loss_fn!r:.60}."
            )
        self.loss_fn = loss_fn
        self.class_axis = loss_fn.axis if isinstance(loss_fn, CrossEntropyLoss) else None
        super().__init__(loss_fn if isinstance(loss_fn, Cell) else _Function(loss_fn))

    def _call(self, inputs: list[Tensor], training: bool) -> Any:
        *outputs, labels = inputs
        with in_mode(training):
            return self.cell(outputs[0] if len(outputs) == 1 else tuple(outputs), labels)

    def input_names(self, count: int) -> list[str]:
        return ["predictions", *[f"predictions_{i}" for i in range(1, count - 1)], "labels"]


class _Function(Cell):
    def __init__(self, function: Callable[..., Any]) -> None:
        super().__init__()
        self.construct = function
