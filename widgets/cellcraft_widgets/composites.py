"""Reaching into layers: looking inside one, turning it into a block, and adding adapters."""

from cellcraft.api.design import Design
from cellcraft.design.edits.adapters import has_adapter
from cellcraft.design.edits.composites import is_composite
from cellcraft_kernel.errors import InvalidValueError
from cellcraft_widgets import fields
from cellcraft_widgets.canvas.scene import Scene
from cellcraft_widgets.protocol import Outcome, action
from cellcraft_widgets.protocol.panels import LayerInside


class Composites:
    def __init__(self, design: Design, scene: Scene) -> None:
        self._design, self._scene = design, scene

    @action
    def look_inside(self, node: str, path: list[str]) -> LayerInside:
        """`path` leads on from the node, through the layers inside it."""
        inner = self._design
        for step in (node, *path):
            inner = inner.look_inside(step)
        return {
            "type": inner.name,
            "picture": inner.picture("svg").decode(),
            "composites": [info.address for info in inner.nodes if is_composite(info)],
        }

    @action
    def to_block(self, node: str) -> Outcome:
        id = self._design.to_block(node)
        self._scene.reveal(id)
        self._scene.fold([id], True)
        return Outcome([id], "It is a block now, with the same weights under the same names.")

    @action
    def adapt(self, nodes: list[str], rank: str) -> Outcome:
        """A layer inside a repeated block stands for that layer in each, as in any other edit."""
        design, number = self._design, fields.from_text(rank)
        if type(number) is not int or number < 1:
            raise InvalidValueError(f"Give a rank of 1 or more, such as 8, not {rank!r:.80}.")
        chosen = [design.node(node) for node in nodes if node not in design.notes]
        chosen = [info for info in chosen if any(each.slots for each in info.walk())]
        alike = {info.node.id for info in chosen if info.parent and info.parent.kind == "block"}
        ids = [info.id for info in design.nodes if info in chosen or info.node.id in alike]
        count = len(design.adapt(ids if nodes else None, number))
        sizes = [(each.size, each.requires_grad) for each in design.parameters.values()]
        learning, total = sum(n for n, learns in sizes if learns), sum(n for n, _ in sizes)
        return Outcome(
            message=f"{count:,} layer(s) have adapters. {learning:,} of {total:,} weights learn."
        )

    @action
    def merge_adapters(self) -> Outcome:
        if not any(map(has_adapter, self._design.nodes)):
            raise InvalidValueError("No layer has an adapter yet.")
        self._design.merge_adapters()
        return Outcome(message="The adapters are in the weights now. Undo parts them again.")
