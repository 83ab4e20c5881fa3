"""A layer that a target lacks, such as one of the user's own, as a class with its traced body."""

from cellcraft.codegen.target import Target
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.editor import DesignEditor
from cellcraft.design.edits import composites
from cellcraft_kernel.errors import InvalidValueError, UnsupportedError


def with_bodies(design: DesignEditor, target: Target) -> DesignEditor:
    """The design, or a copy on its Parameters in which such layers are blocks of their own name.

    Their ids and their weights' names stay.
    """

    def first_lacking(design: DesignEditor) -> NodeInfo | None:
        layers = (info for info in design.nodes if info.kind == "layer" and not info.reuses)
        return next((info for info in layers if not target.has_layer(info.node_type)), None)

    if first_lacking(design) is None:
        return design
    design.require_runnable()
    opened = DesignEditor.from_state(design.detached_state())
    while info := first_lacking(opened):  # A body may hold further ones.
        uses = (each for each in opened.nodes if (each.reuses or each).node is info.node)
        if not any(each.live for each in uses):  # It lies loose, and has no body to trace.
            opened.remove(info.id)
            continue
        with opened.drafting() as draft:
            try:
                composites.open_as(draft, info, info.type, opened.derived)
            except InvalidValueError as error:
                raise UnsupportedError(f"The target has no {info.type}, and {error}") from None
            # Those of other sizes are variants of one class, whose sizes become its arguments.
            draft.block(draft.find(info).node.block).name = info.type
    return opened
