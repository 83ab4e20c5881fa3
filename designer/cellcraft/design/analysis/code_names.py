"""The names that a member keeps in Cellcraft's and MindSpore's code, and so in checkpoints."""

import itertools
import keyword
import re

from cellcraft.design.analysis.cells import RESERVED
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import INPUT, OUTPUT

# The public attributes of MindSpore's Cell that people might also call a layer.
_IN_MINDSPORE = (
    "arguments_key bprop buffers cell_init_args compile dtype eval load_state_dict modules "
    "offload param_prefix parameters phase pipeline_stage place recompute register_buffer "
    "requires_grad saved_dynamic_shape shard state_dict to_float train"
)
CELL_ATTRIBUTES = frozenset((*RESERVED, *_IN_MINDSPORE.split()))
_TAKEN = frozenset((*CELL_ATTRIBUTES, *keyword.kwlist))


def name_in_code(info: NodeInfo) -> str:
    """A node's name, or if it is a member that no Cell could have, a free name like it."""
    name, block = info.node.name, info.block
    if name.isidentifier() and name not in _TAKEN and not name.startswith("__"):
        return name
    if not name or info.node.parent or not (info.is_cell or info.kind == "parameter"):
        return name
    siblings = (node.name for node in block.children() if node.type not in (INPUT, OUTPUT))
    if all(own == str(place) for place, own in enumerate(siblings)) and info.is_cell:
        return name  # Code makes a SequentialCell of such a block.
    stem = re.sub(r"\W+", "_", name).strip("_")
    stem = next((each for each in (stem, f"n{stem}") if each.isidentifier()), "member")
    names = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
    return next(each for each in names if each not in _TAKEN and not block.named(each))
