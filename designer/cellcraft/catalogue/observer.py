"""The hook through which tracing sees the calls that a Cell makes."""

from collections.abc import Callable, Mapping
from contextvars import ContextVar
from typing import Any, Protocol

from cellcraft.catalogue.node_type import NodeType


class Observer(Protocol):
    """Stands in for each call. It returns the result, which `proceed()` computes."""

    def call_cell(
        self, cell: Any, args: tuple[Any, ...], kwargs: dict[str, Any], proceed: Callable[[], Any]
    ) -> Any: ...

    def call_function(
        self, node_type: NodeType, arguments: Mapping[str, Any], proceed: Callable[[], Any]
    ) -> Any:
        """Called in place of a function of the catalogue. `proceed` makes the real call.

        `arguments` holds every port and attribute by name, the attributes parsed.
        """


observer: ContextVar[Observer | None] = ContextVar("observer", default=None)
