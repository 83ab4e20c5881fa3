"""The operators that are better left as they are than spelled out in functions."""

import re
from collections.abc import Iterable

from cellcraft.convert.raising.lowering import is_symbolic
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.constants import CONST
from cellcraft_kernel.graph.dims import symbols_in

MOST_FUNCTIONS = 5
"""An operator that is lowered to more steps than this, such as LRN, says more as it is."""
FREE = ("Identity", "Reshape", "Transpose", "Cast", "Expand", "AssumeShape", "Range", "Concat")
"""The steps that are not counted, since most come to nothing."""
QUANTIZED = re.compile("[Qq]uant|QLinear|QGemm|Integer")


def staying_operators(design: DesignEditor) -> set[str]:
    """Their ids. Raises if the design has an error other than an operator that cannot run."""
    faults = design.derived.inference.faults
    errors = [faults.get(p.node_id) for p in design.problems if p.severity == "error"]
    is_lost = any(
        info.live and info.is_cell and info.resolved is None and info.kind == "layer"
        for info in design.nodes
    )
    has_cycle = any(
        len(block.body()) < sum(not block.in_sequence(n.parent) for n in block.walk())
        for block in design.document.blocks.values()
    )
    if is_lost or has_cycle or not all(f and f.cause in ("operator", "attribute") for f in errors):
        design.require_runnable()
    sizes = symbols_in(tuple(desc.shape for desc in design.inputs.values()))
    operators = (info for info in design.nodes if info.is_operator and info.type != CONST)
    return with_their_shapes(info for info in operators if info.live and _stays(info, sizes))


def _stays(info: NodeInfo, sizes: set[str]) -> bool:
    if info.probe is None:
        return True
    descs = [desc for desc in (*info.outputs, *(s.desc for s in _signals(info))) if desc]
    depends_on_data = not sizes.issuperset(symbols_in(tuple(desc.shape for desc in descs)))
    steps = [name for name in info.probe.operators if name not in FREE]
    is_quantized = bool(QUANTIZED.search(info.type))
    is_layer = any(name.endswith("Normalization") for name in steps) and "If" not in info.type
    return depends_on_data or is_quantized or (len(steps) > MOST_FUNCTIONS and not is_layer)


def _signals(info: NodeInfo) -> list[Signal]:
    return [each for given in info.inputs.values() for each in given if isinstance(each, Signal)]


def with_their_shapes(operators: Iterable[NodeInfo]) -> set[str]:
    """The ids of these operators, and of those that work out sizes for them.

    Inference follows such values only from operator to operator.
    """
    pending = list(operators)
    found = {info.id for info in pending}
    for info in pending:
        for signal in _signals(info):
            if is_symbolic(signal) and signal.source.id not in found:
                found.add(signal.source.id)
                pending.append(signal.source)
    return found
