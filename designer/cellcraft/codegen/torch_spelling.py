"""Spellings that differ from ours only in their names, and so can be read in both directions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from cellcraft.codegen.syntax import Expr, call
from cellcraft.codegen.target import Values


@dataclass(frozen=True)
class Like:
    """A PyTorch module or function that takes a node's ports, and then its attributes."""

    name: str
    """As code writes it: "nn.ELU", "F.elu" or "torch.exp"."""
    by_position: tuple[str, ...]
    by_keyword: Mapping[str, tuple[str, Any]]
    """For each of PyTorch's keywords, our attribute and PyTorch's default."""

    def __call__(self, values: Values, ports: Mapping[str, Expr] | None = None) -> Expr:
        """The call of a function on `ports`, or without them that of a module's class."""
        keywords = {key: values(name, default) for key, (name, default) in self.by_keyword.items()}
        if ports is None:
            keywords |= dtype_keyword(values)
        return call(self.name, *(ports or {}).values(), *map(values, self.by_position), **keywords)


def like(name: str, *by_position: str, **by_keyword: tuple[str, Any]) -> Like:
    return Like(name, by_position, by_keyword)


def dtype_keyword(values: Values) -> dict[str, Expr]:
    has_dtype = "dtype" in values.info.node_type.attributes
    return {"dtype": values("dtype", "float32")} if has_dtype else {}
