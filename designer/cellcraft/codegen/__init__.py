"""Python code from a design, for Cellcraft, MindSpore or PyTorch."""

from cellcraft.codegen.cells_target import CellcraftTarget, MindSporeTarget
from cellcraft.codegen.program import Program
from cellcraft.codegen.target import Target
from cellcraft.codegen.torch_target import TorchTarget
from cellcraft.design.editor import DesignEditor
from cellcraft_kernel.errors import InvalidValueError

TARGETS: dict[str, Target] = {
    "cellcraft": CellcraftTarget(),
    "mindspore": MindSporeTarget(),
    "torch": TorchTarget(),
}


def generate(design: DesignEditor, target: str, training: bool, stem: str = "net") -> Program:
    """`stem` is the name of the module, after which its weights file is called."""
    if not isinstance(target, str) or target not in TARGETS:
        known = ", ".join(map(repr, TARGETS))
        raise InvalidValueError(f"Code is written for {known}, not for {target!r:.80}.")
    with design.lock:
        return Program(design, TARGETS[target], training, stem)
