"""Python code from a design, for Cellcraft, MindSpore or PyTorch."""

from cellcraft.codegen.cells_target import CellcraftTarget, MindSporeTarget
from cellcraft.codegen.ge_program import GeProgram
from cellcraft.codegen.lacking_layers import with_bodies
from cellcraft.codegen.program import SourceFile
from cellcraft.codegen.target import Target
from cellcraft.codegen.torch_target import TorchTarget
from cellcraft.convert.raising import raise_to_layers
from cellcraft.design.editor import DesignEditor
from cellcraft.design.edits.adapters import has_adapter
from cellcraft_kernel.errors import InvalidValueError

TARGETS: dict[str, Target | None] = {
    "cellcraft": CellcraftTarget(),
    "mindspore": MindSporeTarget(),
    "torch": TorchTarget(),
    "ge": None,
}
"""GE's code builds a graph and has no classes, so a Target has nothing to say about it."""


def generate(
    design: DesignEditor, target: str, training: bool, stem: str = "net"
) -> SourceFile | GeProgram:
    """Write a design as code for a target.

    `stem` is the name of the module, after which its weights file is called.
    """
    if not isinstance(target, str) or target not in TARGETS:
        known = ", ".join(map(repr, TARGETS))
        raise InvalidValueError(f"Code is written for {known}, not for {target!r:.80}.")
    with design.lock:
        if any(map(has_adapter, design.nodes)):
            design = DesignEditor.from_state(design.detached_state())
            design.merge_adapters()
        if (spelling := TARGETS[target]) is None:
            return GeProgram(design, training, stem)
        if not any(info.is_operator or info.is_scope for info in design.nodes):
            return SourceFile(with_bodies(design, spelling), spelling, training, stem)
        state, layers = raise_to_layers(design, for_code=True)
        raised = with_bodies(DesignEditor.from_state(state), spelling)
        program = SourceFile(raised, spelling, training, stem)
        lines = {info.address: program.listing.lines.get(info.id, []) for info in raised.nodes}
        program.listing.lines = {id: lines.get(address, []) for id, address in layers.items()}
        return program
