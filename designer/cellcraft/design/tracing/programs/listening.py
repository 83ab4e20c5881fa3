"""Noting the calls of our layers and functions that stand for a part of a program."""

import inspect
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from cellcraft.catalogue import NodeType, observer
from cellcraft.design.probe import leaves, map_leaves
from cellcraft.design.tracing.programs.program import Call, Scope, like
from cellcraft.nn.cell import Cell
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import ShapeError
from cellcraft_kernel.graph import Builder, TensorDesc, Value


class Listener:
    """The Observer that makes a Call of each layer and function that runs while it listens."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self.calls: list[Call] = []
        self.failure: Call | None = None
        self._place: object = None

    @contextmanager
    def listening(self, place: object = None) -> Iterator[None]:
        self._place, token = place, observer.set(self)
        try:
            with Builder():
                yield
        finally:
            observer.reset(token)

    def add(self, target: Any, arguments: Mapping[str, Any], results: list[Tensor]) -> Call:
        self.calls.append(Call(target, dict(arguments), results, self.scope, self._place))
        return self.calls[-1]

    def call_function(
        self, node_type: NodeType, arguments: Mapping[str, Any], proceed: Callable[[], Any]
    ) -> Any:
        return self._note(node_type, arguments, proceed)

    def call_cell(
        self, cell: Cell, args: tuple[Any, ...], kwargs: dict[str, Any], proceed: Callable[[], Any]
    ) -> Any:
        arguments = inspect.signature(cell.construct).bind(*args, **kwargs).arguments
        return self._note(cell, arguments, proceed)

    def _note(self, target: Any, arguments: Mapping[str, Any], proceed: Callable[[], Any]) -> Any:
        token = observer.set(None)
        try:
            result = map_leaves(like, proceed())
        except ShapeError:
            self.failure = self.add(target, arguments, [Tensor.wrap(Value(TensorDesc(())))])
            raise
        finally:
            observer.reset(token)
        self.add(target, arguments, leaves(result))
        return result
