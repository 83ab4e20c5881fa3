"""The Cell that runs a loaded graph."""

from collections.abc import Mapping
from typing import Any

from cellcraft.catalogue import suggestion
from cellcraft.nn.cell import Cell
from cellcraft_kernel.errors import InvalidTypeError, InvalidValueError


class GraphCell(Cell):
    """Runs and trains what `cellcraft.load` returned, on that graph's own Parameters.

    `params_init` gives other values to some of them, by name.
    """

    def __init__(self, graph: Any, params_init: Mapping[str, Any] | None = None) -> None:
        super().__init__(auto_prefix=False)
        if isinstance(graph, Cell) or not isinstance(getattr(graph, "cell", None), Cell):
            raise InvalidTypeError(
                f"GraphCell takes what cellcraft.load returns, not {graph!r:.60}."
            )
        self.graph = graph.cell
        parameters = graph.parameters
        for name in (params_init or {}).keys() - parameters.keys():
            raise InvalidValueError(f"The graph has no {name!r}.{suggestion(name, parameters)}")
        for name, values in (params_init or {}).items():
            parameters[name].set_data(values)

    def construct(self, *inputs: Any) -> Any:
        return self.graph(*inputs)
