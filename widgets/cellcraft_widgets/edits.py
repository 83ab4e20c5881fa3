"""The canvas's edits, in terms of the design's own. Each is one step of undo."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import Any, Literal

from cellcraft.catalogue import Attribute, NodeType
from cellcraft.convert.to_ge import as_operators
from cellcraft.design.analysis.code_names import name_in_code
from cellcraft.design.editor import DesignEditor
from cellcraft.files.layering import as_layers, has_operators
from cellcraft.templates import TEMPLATES
from cellcraft_kernel.errors import CellcraftError, InvalidValueError
from cellcraft_widgets import clipboard, fields, settings
from cellcraft_widgets.canvas.scene import Scene
from cellcraft_widgets.palette import typed_attributes
from cellcraft_widgets.protocol import Index, Outcome, Point, action
from cellcraft_widgets.spots import Spot, drawn_wire, open_for_branch, put, socket_of

GROUP_KINDS = {"block": "Cell", "sequential": "SequentialCell", "list": "CellList"}


def _takes(attribute: Attribute, *examples: object) -> bool:
    for example in examples:
        with suppress(CellcraftError):
            attribute.parse(example, "")
            return True
    return False


def _typed_values(node_type: NodeType, words: list[str]) -> dict[str, str]:
    """The text for each attribute, from the words after a name: `conv2d 16 5 stride=2`.

    A tuple goes on over the words after it, as in `reshape -1 784`, unless one number would do for
    it and another attribute is waiting.
    """
    unnamed, texts, last = typed_attributes(node_type), dict[str, str](), None
    for word in words:
        name, equals, text = word.rpartition("=")
        takes_more = last and _takes(last, (1, 1), (1, 1, 1)) and not (unnamed and _takes(last, 1))
        if last and takes_more and not equals:
            texts[last.name] = f"{texts[last.name].rstrip(',')}, {text}"
        elif equals or unnamed:
            name = name if equals else unnamed[0]
            texts[name], last = text, node_type.attributes.get(name)
            unnamed = [other for other in unnamed if other != name]
        else:
            raise InvalidValueError(
                f"{node_type.name} takes no more values. Write name={text:.80}."
            )
    return texts


class Edits:
    def __init__(self, design: DesignEditor, scene: Scene) -> None:
        self._design, self._scene = design, scene

    def _selecting(self, ids: list[str], message: str | None = None) -> Outcome:
        for id in ids[:1]:
            self._scene.reveal(id)
        return Outcome(ids, message)

    def _without_notes(self, nodes: list[str]) -> list[str]:
        return [node for node in nodes if node not in self._design.notes]

    def _entry(self, name: str) -> NodeType:
        for node_type in self._design.palette():
            if node_type.name == name:
                return node_type
        raise InvalidValueError(f"The palette has no {name!r:.80}.")

    @action
    def add(self, entry: str, spot: Spot, values: list[str]) -> Outcome:
        design, node_type = self._design, self._entry(entry)
        attributes = _typed_values(node_type, values)

        def edit(**where: Any) -> list[str]:
            id = design.add(entry, **where)
            if attributes:
                self._assign(id, attributes)
            return [id]

        with design.editing():
            message = open_for_branch(design, spot)
            ids = put(self._scene, spot, edit, wired=bool(node_type.ports))
        return self._selecting(ids, message)

    @action
    def swap(self, nodes: list[str], entry: str, values: list[str], everywhere: bool) -> Outcome:
        """With `everywhere`, also the other nodes of these types."""
        design, attributes = self._design, _typed_values(self._entry(entry), values)
        chosen = [design.node(node) for node in self._without_notes(nodes)]
        with design.editing():
            if everywhere:
                types = dict.fromkeys(info.type for info in chosen)
                ids = [id for type in types for id in design.swap_all(type, entry)]
            else:
                ids = [design.swap(info.id, entry) for info in chosen]
            for id in ids if attributes else ():
                self._assign(id, attributes)
        message = f"{len(ids):,} node(s) are {entry} now." if everywhere else None
        return Outcome([info.id for info in chosen], message)

    @action
    def move(self, nodes: list[str], spot: Spot) -> Outcome:
        design = self._design
        chosen = {design.node(node).id for node in self._without_notes(nodes)}
        in_order = [info.id for info in design.nodes if info.id in chosen]
        return self._selecting(put(self._scene, spot, partial(design.move_together, in_order)))

    @action
    def nudge(self, node: str, by: Literal[-1, 1]) -> None:
        info = self._design.node(node)
        if info.parent is None or info.parent.kind == "block":
            raise InvalidValueError(f"{info} is not in a SequentialCell or a CellList.")
        position = info.parent.children.index(info) + by
        if 0 <= position < len(info.parent.children):
            self._design.move(node, into=info.parent.id, position=position)

    @action
    def place(self, points: dict[str, Point]) -> None:
        design, origins = self._design, self._scene.picture.layout.origins
        if not points.keys() <= self._scene.picture.cards.keys():
            raise InvalidValueError("That node is no longer on the canvas.")
        with design.editing():
            for note in points.keys() & design.notes.keys():
                design.edit_note(note, position=points.pop(note))
            design.place(
                {id: (x - origins[id][0], y - origins[id][1]) for id, (x, y) in points.items()}
            )

    @action
    def remove(self, nodes: list[str], wires: list[str]) -> Outcome:
        design, doomed = self._design, set(nodes)
        feeder = self._feeder(doomed)
        cut = [drawn_wire(self._scene, id) for id in set(wires)]
        with design.editing():
            for wire in sorted(cut, key=lambda wire: -wire.position):
                if doomed.isdisjoint((wire.source.id, wire.target.id)):
                    design.disconnect(wire.target.id, wire.port, wire.position)
            design.remove(*self._without_notes(nodes))
            for note in doomed & design.notes.keys():
                design.remove_note(note)
        return Outcome(select=feeder) if nodes else Outcome()

    @action
    def cut_before(self, node: str) -> Outcome:
        feeder = self._feeder({node})
        self._design.cut_before(node, keep_name=True)
        return Outcome(select=feeder)

    def _feeder(self, doomed: set[str]) -> list[str]:
        """Selecting what fed the deleted nodes lets the keyboard go on from there."""
        sources = [w["source"] for w in self._scene.picture.wires.values() if w["target"] in doomed]
        return [source for source in sources if source not in doomed][:1]

    @action
    def connect(self, source: str, output: Index, target: str, port: Index | None) -> None:
        """A wire that is dropped on a dot replaces the one that is there."""
        name, position = (
            (None, None) if port is None else socket_of(self._design.node(target), port)
        )
        self._design.connect(source, target, name, output, position)

    @action
    def assign(self, node: str, name: str, text: str | None) -> None:
        design = self._design
        if node in design.notes:
            design.edit_note(node, text or "")
        elif name == fields.CLASS_NAME:
            design.rename_class((text or "").strip(), node or None)
        elif name == fields.PACKING.name:
            design.set_packing(text or "separate", node or None)
        elif not node:
            self._configure(name, text)
        elif text is None:
            design.unset(node, name)
        else:
            self._assign(node, {name: text})

    def _configure(self, name: str, text: str | None) -> None:
        settings.named(name)
        value = None if text is None else settings.from_text(self._design, name, text)
        self._design.configure(**settings.changes(self._design, name, value))

    def _assign(self, node: str, texts: Mapping[str, str]) -> None:
        info, values = self._design.node(node), dict[str, Any](texts)
        # An attribute that the node lacks stays text, and is refused with the name that was meant.
        for name in texts.keys() & info.node_type.attributes.keys():
            values[name] = fields.parse(info.node_type.attributes[name], texts[name], info.address)
        self._design.set(node, **values)

    @action
    def expose(self, node: str, name: str, argument: str | None = None) -> None:
        self._design.expose(node, name, argument and argument.strip())

    @action
    def unexpose(self, node: str, name: str) -> None:
        self._design.unexpose(node, name)

    @action
    def call_again(self, node: str) -> Outcome:
        info = self._design.node(node)
        return self._selecting([self._design.call_again((info.reuses or info).id, after=node)])

    @action
    def rename(self, node: str, name: str) -> Outcome:
        id = self._design.node(node).id
        with self._design.editing():
            self._design.rename(id, name.strip())
            return Outcome(message=self._agree_with_code(id))

    def _agree_with_code(self, node: str) -> str | None:
        """Change a member's name where code would have to, so that weights load by name."""
        info = self._design.node(node).reuses or self._design.node(node)
        if (name := name_in_code(info)) == info.node.name:
            return None
        self._design.rename(node, name)
        return f"It is called {name}, since in code a Cell cannot have a member {info.node.name}."

    @action
    def group(
        self, nodes: list[str], kind: Literal["block", "sequential", "list"], name: str
    ) -> Outcome:
        design, nodes = self._design, self._without_notes(nodes)
        parent = design.node(nodes[0]).parent if nodes else None
        is_numbered = kind != "block" and parent is not None and parent.kind != "block"
        with design.editing():
            id = design.group(
                nodes, None if is_numbered else name.strip() or None, GROUP_KINDS[kind]
            )
            design.place({info.id: None for info in design.node(id).children})
            return self._selecting([id], self._agree_with_code(id))

    @action
    def ungroup(self, node: str) -> Outcome:
        with self._design.editing():
            ids = self._design.ungroup(node)
            self._design.place(dict.fromkeys(ids))
        return self._selecting(ids)

    @action
    def repeat(self, node: str, count: str) -> Outcome:
        times = fields.from_text(count)
        if type(times) is not int:
            raise InvalidValueError(f"Give a whole number of times, not {count!r:.80}.")
        return self._selecting([self._design.repeat(node, times)])

    @action
    def freeze(self, nodes: list[str], frozen: bool) -> None:
        with self._design.editing():
            for node in nodes:
                self._design.freeze(node, frozen)

    @action
    def share(self, node: str, other: str | None) -> None:
        self._design.share(node, other)

    @action
    def copy(self, nodes: list[str], weights: bool = False) -> str:
        return clipboard.copy(self._design, self._without_notes(nodes), weights)

    @action
    def paste(self, text: str, spot: Spot) -> Outcome:
        text, message = clipboard.content(text)
        return self._selecting(put(self._scene, spot, partial(self._design.paste, text)), message)

    @action
    def duplicate(self, nodes: list[str], weights: bool = False) -> Outcome:
        return self._selecting(self._design.duplicate(self._without_notes(nodes), weights))

    @action
    def note(self, text: str, at: Point) -> Outcome:
        return Outcome(select=[self._design.add_note(text, at, self._scene.scope.id)])

    @action
    def template(self, key: str) -> Outcome:
        if key not in TEMPLATES:
            raise InvalidValueError(f"There is no template {key!r:.80}.")
        had_layers = not self._scene.outline()["empty"]
        with self._design.editing():
            settings.replace_network(self._design, TEMPLATES[key]())
            if key in settings.DATA_OF_TEMPLATES and "data" not in self._design.settings:
                self._design.configure(data=settings.DATA_OF_TEMPLATES[key])
        self._scene.restart()
        return Outcome([], "Undo brings your network back." if had_layers else None)

    @action
    def as_operators(self) -> Outcome:
        settings.replace_network(self._design, DesignEditor.from_state(as_operators(self._design)))
        self._scene.restart()
        return Outcome([], "This is the network in eval mode. Undo brings its Cells back.")

    @action
    def as_layers(self) -> Outcome:
        if not has_operators(self._design):
            raise InvalidValueError("This network has no operators: it is made of layers already.")
        layered = as_layers(self._design)
        settings.replace_network(self._design, layered.design)
        self._scene.restart()
        return Outcome([], f"{layered} Undo brings the operators back.")

    @action
    def tidy(self) -> None:
        self._design.tidy()

    @action
    def undo(self) -> None:
        self._design.undo()

    @action
    def redo(self) -> None:
        self._design.redo()
