"""`cc.Model`: the door to the kernel's runtime, for Cells, designs and model files."""

from cellcraft.model.mindspore_names import RunContext
from cellcraft.model.model import Model
from cellcraft_kernel.runtime.context import Context, TrainCfg

__all__ = ["Context", "Model", "RunContext", "TrainCfg"]
