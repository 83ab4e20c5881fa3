"""A design as the GE calls that build it. One that is not all GE operators is converted first."""

from dataclasses import MISSING
from typing import Any

from cellcraft.codegen.syntax import (
    Bracketed,
    Expr,
    Mark,
    Page,
    Verbatim,
    as_lists,
    call,
    literal,
    text_of,
)
from cellcraft.convert.identifiers import Namespace
from cellcraft.convert.to_ge import as_operators
from cellcraft.design.analysis.listing import Listing
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.literals import INITIALIZERS
from cellcraft.design.document.structure import CONTROL, Fixed, Link, Source
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.constants import CONST, SLOT
from cellcraft.design.operators.held import Elements, Stored, slot_name
from cellcraft.design.operators.registry import find_operator
from cellcraft.formats.safetensors import write_safetensors
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array

_LOADER = """

def load(path=None):
    path = path or Path(globals().get("__file__", "")).parent / {}
    return build(load_file(path))"""


def _is_spelled_in_ge(info: NodeInfo) -> bool:
    if info.kind in ("input", "output") or info.is_scope or not info.live:
        return True
    declared = find_operator(info.type) if info.is_operator else None
    return declared is not None and declared.name.startswith(("ge.", "custom."))


def _starts_of_layers(design: DesignEditor) -> dict[str, Any]:
    """The initializer of each layer's weight, by its name. A conversion has only values."""
    return {
        info.parameter_name(attribute.initializes): info.resolved[key]
        for info in design.nodes
        for key, attribute in info.node_type.attributes.items()
        if info.resolved and attribute.initializes and attribute.initializes in info.slots
    }


class GeProgram:
    def __init__(self, design: DesignEditor, training: bool, stem: str) -> None:
        if training:
            raise UnsupportedError('The "ge" code has no training script. Train with cc.Model.')
        design.require_runnable()
        ids = {info.address: info.id for info in design.nodes}
        self._starts = _starts_of_layers(design)
        if is_converted := not all(map(_is_spelled_in_ge, design.nodes)):
            design = DesignEditor.from_state(as_operators(design))
        self.weights_name, self._design, self._page = f"{stem}.safetensors", design, Page()
        self._space = Namespace(
            ("ge", "op", "np", "init", "weights", "graph", "build", "load", "float")
        )
        self._taken = {info.node.name for info in design.nodes if info.kind != "output"}
        self._variables: dict[str, str] = {}
        self._meaning = design.meaning
        self._arrays: dict[str, Array] = {}
        self._names: dict[str, str] = {}
        self._shared: dict[int, str] = {}
        self._page.write("def build(weights=None):")
        self._page.write("weights = weights or {}", 1)
        root = design.document.root
        infos = [design.node(node.id) for node in root.body()]
        for info in infos:
            if info.kind == "input" or (info.live and info.is_operator):
                self._write_node(info)
        starts = [self._variables[node.id] for node in root.of_type("Input")]
        ends = [
            (literal(n.name), ": ", self._link(next(n.links()))) for n in root.of_type("Output")
        ]
        self._page.write(("graph = ", call("ge.Graph", literal(design.name))), 1)
        self._page.write(call("graph.set_inputs", Bracketed("[", tuple(starts), "]")), 1)
        self._page.write(call("graph.set_outputs", Bracketed("{", tuple(ends), "}")), 1)
        self._page.write("return graph", 1)
        code = (
            "\n".join(self._page.lines) + "\n" + _LOADER.format(text_of(literal(self.weights_name)))
        )
        head = (
            "from pathlib import Path\n\n"
            + "import numpy as np\n" * ("np.array(" in code)
            + "from safetensors.numpy import load_file\n\nfrom cellcraft import ge\n"
            + "from cellcraft.ge import op\n"
            + "from cellcraft.ops import initializers as init\n" * ("=init." in code)
            + "\n\n"
        )
        lines: dict[str, list[int]] = {}
        for id, rows in self._page.marks.items():
            address = design.node(id).address
            own = (
                ids.get(address) or ids.get(address.rpartition("/")[0], "") if is_converted else id
            )
            lines.setdefault(own, []).extend(row + head.count("\n") for row in rows)
        self.listing = Listing(f"{head}{code}\n", lines)

    def _write(self, info: NodeInfo, name: str, type: str, keywords: dict[str, Expr]) -> str:
        variable = self._space.claim(name)
        made = call(f"op.{type}", literal(name), **keywords)
        self._page.write((Mark((info.id,)), f"{variable} = ", made), 1)
        return variable

    def _write_node(self, info: NodeInfo) -> None:
        node, declared = info.node, find_operator(info.type)
        if node.type == CONST and info.slots:
            self._variables[node.id] = self._weight(info, SLOT, node.name)
            return
        keywords: dict[str, Expr] = {}
        if declared:
            given = {
                port: tuple(
                    self._source(info, slot_name(port, at), s) for at, s in enumerate(sources)
                )
                for port, sources in node.inputs.items()
                if port != CONTROL
            }
            if given and all(map(str.isdecimal, given)):
                count = max(map(int, given)) + 1
                given = declared.spread([given.get(f"{n}", (None,))[0] for n in range(count)])
            for port in (port for port in declared.ports if port.name in given):
                items = given[port.name]
                keywords[port.name] = Bracketed("[", items, "]") if port.many else items[0]
        defaults = {key: each.default for key, each in info.node_type.attributes.items()}
        for key in (key for key in defaults if key in node.attributes):
            is_stated = key == "dtype" and node.type == CONST
            if is_stated or defaults[key] is MISSING or node.attributes[key] != defaults[key]:
                keywords[key] = literal(node.attributes[key])
        if node.type == CONST:
            keywords |= {"dtype": literal((info.resolved or {})["dtype"])}
            keywords.pop("source", None)
        type = "Data" if declared is None else declared.name.partition(".")[2]
        variable = self._variables[node.id] = self._write(info, node.name, type, keywords)
        for link in node.inputs.get(CONTROL, ()):
            if isinstance(link, Link):
                self._page.write(f"{variable}.add_control_input({self._variables[link.node]})", 1)

    def _link(self, link: Link) -> Expr:
        variable = self._variables[link.node]
        return f"({variable}, {link.output})" if link.output else variable

    def _source(self, info: NodeInfo, slot: str, source: Source) -> Expr:
        if not isinstance(source, Fixed):
            return self._link(source)
        if isinstance(source.value, Stored):
            return self._weight(info, slot, None)
        if isinstance(source.value, Elements):
            values, dtype = source.value.literal, source.value.dtype
        else:
            first = next(
                (s.desc for ss in info.inputs.values() for s in ss if isinstance(s, Signal)), None
            )
            values, dtype = source.value, first.dtype.name if first else "float32"
        return call("np.array", literal(as_lists(values)), literal(dtype))

    def _weight(self, info: NodeInfo, slot: str, own_name: str | None) -> str:
        """A Const that takes its values from the weights, and else starts as the design's would."""
        parameter, declared = self._design.derived.weights[info.id][slot], info.slots[slot]
        if id(parameter) not in self._shared:
            name = own_name or info.parameter_name(slot)
            while not own_name and name in self._taken:
                name += "_"
            self._taken.add(name)
            self._arrays[name], self._names[name] = parameter.value.array, info.parameter_name(slot)
            keywords: dict[str, Expr] = {
                "value": call("weights.get", literal(name)),
                "shape": literal(declared.desc.shape),
                "dtype": literal(declared.desc.dtype.name),
            }
            start = self._starts.get(name) if declared.init is None else declared.init
            if not isinstance(start, Elements | None):
                keywords["init"] = literal(_spelled(start))
            keywords |= {"trainable": "True"} if parameter.requires_grad else {}
            self._shared[id(parameter)] = self._write(info, name, "Const", keywords)
        return self._shared[id(parameter)]

    def name_map(self) -> dict[str, str]:
        return dict(self._names)

    def side_files(self) -> dict[str, bytes]:
        return {self.weights_name: self.weights()}

    def weights(self) -> bytes:
        return write_safetensors(self._arrays, self._meaning.to_metadata())


def _spelled(start: Any) -> Any:
    return Verbatim(f"init.{start!r}") if type(start) in INITIALIZERS.values() else start
