"""`cc.Model`: the door to the kernel's runtime, for Cells, designs and model files."""

from cellcraft.model.mindspore_names import RunContext
from cellcraft.model.model import Model
from cellcraft.model.sources import ENCODINGS
from cellcraft_kernel.runtime.context import Context, TrainCfg

__all__ = ["ENCODINGS", "Context", "Model", "RunContext", "TrainCfg"]
