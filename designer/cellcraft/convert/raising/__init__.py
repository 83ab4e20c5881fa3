"""Raising a design of operators to one of layers, functions and blocks.

The design is lowered to the kernel's operators, and tidied. A table of patterns then turns those
into calls of layers and functions, on copies of the weights, and the calls are sorted into modules
by the names that the file has. What fits no pattern stays an operator, or is decomposed.
"""

from dataclasses import replace
from typing import NamedTuple

from cellcraft.convert.decomposition import simplified
from cellcraft.convert.raising.lowering import Whole, lower
from cellcraft.convert.raising.modules import arrange
from cellcraft.convert.raising.placing import Placing
from cellcraft.convert.raising.repeats import group_repeats
from cellcraft.convert.raising.selection import Step, make_calls, select
from cellcraft.convert.raising.staying import staying_operators, with_their_shapes
from cellcraft.convert.raising.tensors import StoredTensors
from cellcraft.convert.raising.tidying import tidied
from cellcraft.design.document.structure import INPUT, OUTPUT, ROOT, Document
from cellcraft.design.editor import DesignEditor
from cellcraft.design.history import State
from cellcraft.design.importing import CLASSES
from cellcraft.design.tracing.programs.program import Module, Program, Scope
from cellcraft.design.tracing.programs.replay import design_of
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Graph, Node
from cellcraft_kernel.graph.randomness import seeded

MOST_ROUNDS = 8


class Raised(NamedTuple):
    state: State
    layers: dict[str, str]
    """For the id of each node that became a layer or a part of one, the layer's address."""


def raise_to_layers(design: DesignEditor, for_code: bool = False) -> Raised:
    """The design as layers. `for_code` leaves no operator, or raises an error that names one."""
    with design.lock, seeded(0):
        if for_code:
            design.require_runnable()
        whole = set() if for_code else staying_operators(design)
        lowered = lower(design, whole)
        graph, as_they_are = tidied(lowered.graph), set[str]()
        for node in graph.nodes if for_code else ():
            if isinstance(node.operator, Whole) and node.operator.info.is_operator:
                raise UnsupportedError(
                    f"{node.origin} cannot be written as code: what it does depends on the data."
                )
        for _ in range(MOST_ROUNDS):
            stored = StoredTensors(lowered, graph, as_they_are)
            selection = select(graph, stored)
            unmatched = set(selection.unmatched)
            if unmatched and for_code:
                graph = _decomposed(graph, unmatched)
            elif unmatched:
                whole |= with_their_shapes(lowered.nodes[node.origin] for node in unmatched)
                lowered = lower(design, whole)
                graph = tidied(lowered.graph)
            else:
                program = Program(Scope(Module(design.name), None), [], [])
                steps = make_calls(lowered, graph, selection, program)
                if not stored.overlapping:
                    return _assembled(design, program, steps, stored)
                as_they_are |= stored.overlapping
        culprit = lowered.nodes[next(iter(unmatched)).origin] if unmatched else design.name
        raise UnsupportedError(f"{culprit} cannot be put in terms of layers and functions.")


def _decomposed(graph: Graph, nodes: set[Node]) -> Graph:
    return tidied(simplified(graph, "Python code", lambda node: node not in nodes))


def _assembled(
    design: DesignEditor, program: Program, steps: list[Step], stored: StoredTensors
) -> Raised:
    noted = design.document.metadata.get(CLASSES)
    classes = {scope: str(name) for scope, name in noted.items()} if isinstance(noted, dict) else {}
    placing = Placing(steps, stored.names, (tensor.value for tensor in program.inputs), classes)
    group_repeats(steps, placing)
    layers = arrange(program, steps, placing, stored.names)
    state = design_of(program)
    state.pool.meaning = design.meaning
    document = _like(state.document, design.document)
    if None in design.outputs.values():  # Only the file's header says what those are.
        document = replace(document, metadata=design.document.metadata)
    return Raised(state._replace(document=document), layers)


def _like(document: Document, original: Document) -> Document:
    """The document, with the original's inputs, outputs and settings."""
    root = document.root.copy()
    for kind in (INPUT, OUTPUT):
        for node, old in zip(root.of_type(kind), original.root.of_type(kind), strict=True):
            root.put(replace(node, name=old.name, attributes=old.attributes, metadata=old.metadata))
    return replace(document, blocks={**document.blocks, ROOT: root}, settings=original.settings)
