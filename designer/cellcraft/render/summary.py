"""The summary table: each node's output, parameters and cost."""

import html
import math
from dataclasses import dataclass
from typing import NamedTuple

from cellcraft.design.analysis.wires import is_innermost
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.view import DesignView
from cellcraft_kernel.graph import format_shape

_HEADINGS = ("node", "type", "output", "parameters", "multiply-adds")


class Row(NamedTuple):
    """The figures of a container or a block cover what is inside it."""

    node_id: str
    address: str
    type: str
    depth: int
    output: str
    parameters: int
    multiply_adds: int


@dataclass(frozen=True, repr=False)
class Summary:
    rows: list[Row]
    parameters: int
    """Elements of all Parameters, with moving statistics, and with shared ones counted once."""
    trainable: int
    multiply_adds: int
    unit: str
    """What costs are counted for."""

    def _cells(self) -> list[tuple[str, ...]]:
        return [
            (row.address, row.type, row.output, *(f"{n:,}" if n else "" for n in row[5:7]))
            for row in self.rows
        ]

    def _total(self) -> str:
        return (
            f"{self.parameters:,} parameters ({self.trainable:,} trainable), "
            f"{self.multiply_adds:,} multiply-adds a {self.unit}"
        )

    def __repr__(self) -> str:
        table = [_HEADINGS, *self._cells()]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        lines = [
            "  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, "<<<>>", widths, strict=True)).rstrip()
            for row in table
        ]
        return "\n".join([*lines, self._total()])

    def _repr_html_(self) -> str:
        def line(tag: str, cells: tuple[str, ...]) -> str:
            sides = ("left", "left", "left", "right", "right")
            return "<tr>{}</tr>".format(
                "".join(
                    f'<{tag} style="text-align:{side}">{html.escape(cell)}</{tag}>'
                    for cell, side in zip(cells, sides, strict=True)
                )
            )

        body = "".join(line("td", cells) for cells in self._cells())
        return (
            f'<table class="tex2jax_ignore mathjax_ignore"><thead>{line("th", _HEADINGS)}</thead>'
            f"<tbody>{body}</tbody></table><p>{self._total()}</p>"
        )


def summarise(design: DesignView) -> Summary:
    with design.lock:
        nodes, root, parameters = design.nodes, design.root, design.parameters
    sizes = {name: math.prod(parameter.shape) for name, parameter in parameters.items()}
    unseen = dict(sizes)
    counts = {info.id: sum(unseen.pop(name, 0) for name in info.parameters) for info in nodes}
    for info in reversed(nodes):
        if info.parent:
            counts[info.parent.id] += counts[info.id]
    depths: dict[str, int] = {}
    rows = []
    for info in _in_running_order(root):
        depths[info.id] = depths[info.parent.id] + 1 if info.parent else 0
        if info.kind in ("input", "output") and not is_innermost(info):
            continue
        descs = () if info.kind == "list" else info.outputs
        shapes = ", ".join(format_shape(desc.shape) if desc else "?" for desc in descs)
        figures = counts[info.id], info.multiply_adds
        rows.append(Row(info.id, info.address, info.type, depths[info.id], shapes, *figures))
    trainable = sum(sizes[name] for name, each in parameters.items() if each.requires_grad)
    return Summary(rows, sum(sizes.values()), trainable, root.multiply_adds, cost_unit(root))


def cost_unit(root: NodeInfo) -> str:
    """A symbolic batch counts as one sample, and a batch of a fixed size as it is."""
    first = next((i.outputs[0] for i in root.children if i.kind == "input" and i.outputs), None)
    batch = first.shape[0] if first and first.rank > 1 else 1
    return "batch" if isinstance(batch, int) and batch > 1 else "sample"


def _in_running_order(holder: NodeInfo) -> list[NodeInfo]:
    children = holder.children
    if holder.kind == "block" and children:
        rank = {node.id: index for index, node in enumerate(children[0].block.body())}

        def first_call(info: NodeInfo) -> int:
            inner = map(first_call, info.children) if info.kind == "list" else ()
            return min(inner, default=rank.get(info.node.id, len(rank)))

        children = sorted(children, key=first_call)
    return [inner for child in children for inner in (child, *_in_running_order(child))]
