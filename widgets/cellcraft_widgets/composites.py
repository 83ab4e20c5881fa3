"""Looking into a layer that is made of others, and turning it into a block."""

from cellcraft.api.design import Design
from cellcraft.design.edits.composites import is_composite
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
