"""The Graphviz picture: a box for each layer, and a cluster for each container and block."""

import html

from cellcraft.design.analysis.wires import is_innermost
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.constants import CONST
from cellcraft.render.diagram import Diagram, Edge
from cellcraft.render.grid import Box
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_kernel.graph import format_shape

FORMATS = ("svg", "png", "pdf", "dot")
FONT = "Helvetica"
INK, FAINT, ERROR = "#1f2933", "#616e7c", "#c62828"

# Fill and outline, from hues that colour-blind people can tell apart.
_COLOURS = {
    "weights": ("#dcecf8", "#0072b2"),
    "layer": ("#fdf0d5", "#b87d00"),
    "function": ("#d9f2ea", "#00805d"),
    "tensor": ("#f7e4ef", "#b0508a"),
    "end": ("#eef0f2", "#616e7c"),
}
_CLUSTER = {
    "labeljust": "l",
    "fontsize": "11",
    "style": "rounded,filled",
    "color": "#b8c2cc",
    "fontcolor": INK,
}


def picture(design: DesignEditor, format: str, depth: int | None = None) -> bytes:
    if format not in FORMATS:
        raise InvalidValueError(f"A picture is one of {', '.join(FORMATS)}, not {format!r}.")
    if depth is not None and (type(depth) is not int or depth < 0):
        raise InvalidValueError(f"depth is a whole number from 0, or None, not {depth!r}.")
    with design.lock:
        diagram = _diagram(design, depth, dpi=144 if format == "png" else None)
    return diagram.draw(format)


def _diagram(design: DesignEditor, depth: int | None, dpi: int | None) -> Diagram:
    diagram = Diagram(
        graph_attr={"fontname": FONT, "ranksep": "0.25", "nodesep": "0.3", "pad": "0.15"}
        | ({"dpi": str(dpi)} if dpi else {}),
        node_attr={"fontname": FONT, "fontsize": "11", "shape": "box", "style": "rounded,filled"}
        | {"fontcolor": INK, "margin": "0.14,0.06", "height": "0.3"},
        edge_attr={"fontname": FONT, "fontsize": "9", "color": FAINT, "fontcolor": FAINT}
        | {"arrowsize": "0.6"},
    )
    faulty = {problem.node_id for problem in design.problems if problem.severity == "error"}
    boxes: dict[str, Box] = {}

    def draw(holder: Box, nodes: list[NodeInfo], level: int) -> None:
        for info in nodes:
            has_inside = any(map(is_innermost, info.walk()[1:]))
            if has_inside and (depth is None or level < depth):
                fill = "#ffffff" if level % 2 else "#f8fafb"
                cluster = diagram.add(holder, label=f"<{_title(info)}>", fillcolor=fill, **_CLUSTER)
                draw(cluster, info.children, level + 1)
            elif has_inside or is_innermost(info):
                fill, outline = _COLOURS[_role(info)]
                is_faulty = any(inner.id in faulty for inner in info.walk())
                outline, width = (ERROR, "2") if is_faulty else (outline, "1")
                box = diagram.add(
                    holder, label=_label(info), fillcolor=fill, color=outline, penwidth=width
                )
                box.is_input = info.kind == "input"
                boxes.update({inner.id: box for inner in info.walk()})

    draw(diagram.root, design.root.children, 0)
    edges = {
        (boxes[wire.source.id], boxes[wire.target.id], wire.source.id, wire.output): wire.desc
        for wire in design.innermost_wires
    }
    for (source, target, *_), desc in edges.items():
        if source is not target:
            shape = format_shape(desc.shape) if desc else ""
            label = f"<  {_text(shape)}>" if desc else None
            diagram.edges.append(Edge(source, target, label, len(shape)))
    return diagram


def _role(info: NodeInfo) -> str:
    member = info.reuses or info
    if member.kind in ("input", "output"):
        return "end"
    if (
        member.kind in ("parameter", "constant")
        or info.attributes.get("parameter")
        or info.type == CONST
    ):
        return "tensor"
    if member.kind == "function" and not member.slots:
        return "function"
    return "weights" if any(inner.slots for inner in member.walk()) else "layer"


def _text(text: str) -> str:
    # Graphviz expands \N and its like even in an HTML label.
    return html.escape(text).replace("\\", "\\\\")


def _title(info: NodeInfo) -> str:
    if info.kind in ("input", "output") or info.name == info.type:
        return f"<b>{_text(info.name)}</b>"
    return f"<b>{_text(info.name)}</b> · {_text(info.type)}"


def _label(info: NodeInfo) -> str:
    details = [(info.reuses or info).caption]
    details += [f"{name}  {format_shape(desc.shape)}" for name, desc in info.parameters.items()]
    details += ["frozen"] * info.frozen
    details += [f"shares {info.shares.address}"] if info.shares else []
    small = [f'<font point-size="9" color="{FAINT}">{_text(row)}</font>' for row in details if row]
    rows = "".join(f"<tr><td>{row}</td></tr>" for row in (_title(info), *small))
    return f'<<table border="0" cellspacing="0" cellpadding="1">{rows}</table>>'
