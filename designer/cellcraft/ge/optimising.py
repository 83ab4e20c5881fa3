"""What a build does to a design. Fusion and layout follow when a device compiles it."""

import math
from dataclasses import replace

from cellcraft.design.analysis.operator_nodes import sources_of
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.names import free_name
from cellcraft.design.document.structure import CONTROL, OUTPUT, ROOT, Fixed, Link, Node
from cellcraft.design.editor import DesignEditor
from cellcraft.design.edits import holding, wiring
from cellcraft.design.edits.draft import Draft
from cellcraft.design.operators.constants import CONST, SLOT
from cellcraft.design.operators.held import slot_name
from cellcraft.design.operators.registry import OperatorType
from cellcraft.design.probe import lower_operator
from cellcraft.design.weights.pool import parameter_of
from cellcraft_kernel.graph import Value, constant, located

PASSING_ON = ("ge.Identity", "ge.Dropout", "ge.StopGradient", "onnx.Identity")
"""What gives its input when the network is not training."""
SMALL = 2**16
"""Elements. A result is not stored if it is larger than this and than its inputs together."""


def optimise(design: DesignEditor) -> None:
    """Work out what depends on constants alone, and drop what passes on or leads nowhere."""
    fixed = _fixed_values(design)
    with design.drafting() as draft:
        block = draft.block(ROOT)
        for node in block.body():
            node = block.put(
                replace(block.nodes[node.id], inputs=_data_inputs(block.nodes[node.id]))
            )
            readers = [reader for reader in block.consumers(node.id) if reader.id not in fixed]
            if node.id in fixed and node.type != CONST and readers:
                _store(draft, node, fixed[node.id], readers)
            elif node.id not in fixed and node.type in PASSING_ON:
                wiring.redirect(block, readers, {Link(node.id): next(node.links())})
    drop_unneeded(design)


def _data_inputs(node: Node) -> dict[str, tuple[Link | Fixed, ...]]:
    return {port: sources for port, sources in node.inputs.items() if port != CONTROL}


def drop_unneeded(design: DesignEditor) -> None:
    """Remove the operators that no output depends on."""
    weights = design.derived.weights
    with design.drafting() as draft:
        block = draft.block(ROOT)
        needed = block.upstream(*(node.id for node in block.of_type(OUTPUT)))
        needed = block.upstream(*needed, *(n.id for n in block.walk() if "." not in n.type))
        doomed = [node for node in block.walk() if node.id not in needed]
        for key, owner in list(draft.ties.items()):
            id, _, slot = key.partition(":")
            if slot and owner.partition(":")[0] not in needed and "/" not in owner and id in needed:
                draft.pool.adopt(id, slot, weights[id][slot])
        for node in reversed(doomed):
            block.drop(node.id)


def _fixed_values(design: DesignEditor) -> dict[str, tuple[Value, ...]]:
    found: dict[str, tuple[Value, ...]] = {}
    for node in design.document.root.body():
        info = design.node(node.id)
        links = [
            each for ss in _data_inputs(node).values() for each in ss if isinstance(each, Link)
        ]
        is_fixed = info.is_operator and info.live and all(link.node in found for link in links)
        if is_fixed and (results := _evaluate(design, info, found)):
            found[node.id] = results
    return found


def _evaluate(
    design: DesignEditor, info: NodeInfo, found: dict[str, tuple[Value, ...]]
) -> tuple[Value, ...]:
    weights = design.derived.weights.get(info.id, {})

    def read(source: Link | Fixed, slot: str) -> object:
        if isinstance(source, Link):
            return found[source.node][source.output]
        return constant(weights[slot].value.array) if slot in weights else source.value

    inputs = {
        port: [read(source, slot_name(port, at)) for at, source in enumerate(sources)]
        for port, sources in sources_of(info).items()
    }
    given = sum(math.prod(v.sizes) for vs in inputs.values() for v in vs if isinstance(v, Value))
    if max(math.prod(desc.sizes) for desc in info.outputs if desc) > max(given, SMALL):
        return ()
    assert isinstance(info.node_type, OperatorType) and info.resolved is not None
    with located(info.address, info.type):
        return lower_operator(info.node_type, info.resolved, inputs)


def _store(draft: Draft, node: Node, results: tuple[Value, ...], readers: list[Node]) -> None:
    block = draft.block(ROOT)
    for link in sorted(
        {each for reader in readers for each in reader.links() if each.node == node.id}
    ):
        array = results[link.output].array
        attributes = holding.const_attributes({}, array)
        name = free_name(block, f"{node.name}:{link.output}")
        const = block.put(Node(draft.new_id(), CONST, name, attributes, parent=node.parent))
        if "value" not in attributes:
            draft.pool.adopt(const.id, SLOT, parameter_of(array))
        wiring.redirect(block, readers, {link: Link(const.id)})
