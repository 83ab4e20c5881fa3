"""Starting a design's weights afresh."""

from collections.abc import Mapping, Sequence

from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Document
from cellcraft.design.weights.meaning import Meaning
from cellcraft.design.weights.pool import WeightPool, is_frozen
from cellcraft.nn.dense import ADAPTER_SLOTS
from cellcraft.ops.initializers import Start
from cellcraft.ops.parameter import Parameter
from cellcraft_kernel.graph import Weight


def reset(
    pool: WeightPool, document: Document, nodes: Sequence[NodeInfo], starts: Mapping[Weight, Start]
) -> None:
    """Let go of a claimed pool's Parameters, except the frozen ones and those that are constants.

    `starts` is for operators' weights that have no initializer of their own.
    """
    meaning, has_frozen = pool.meaning, False
    for info in nodes:
        for slot, parameter in pool.latest(info.id).items():
            declared, weight = info.slots.get(slot), parameter.value
            is_adapted = ADAPTER_SLOTS[0] in info.slots and slot not in ADAPTER_SLOTS
            if is_adapted or is_frozen(document, info.id, slot):
                has_frozen = True
            elif info.kind == "parameter" and declared and not declared.trainable:
                continue
            elif not info.is_operator or (declared and declared.init is not None):
                pool.drop(info.id, slot)
            elif weight in starts:
                fresh = Parameter.starting_as(starts[weight], weight.sizes, weight.dtype)
                pool.adopt(info.id, slot, fresh)
    pool.part()
    pool.meaning = meaning.for_part(True, has_outputs=False) if has_frozen else Meaning()
