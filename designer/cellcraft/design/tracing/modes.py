"""One Sketch for both modes, from a trace in eval mode and a trace in training.

What the two did alike stands once. An attribute that was given `self.training` follows the mode.
Calls that only training made are added, and where a member or an output got different tensors, an
IfTraining node chooses between them.
"""

import dis
import graphlib
import warnings
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NoReturn

from cellcraft.design.document.structure import INPUT, OUTPUT, Fixed, Link, Mode, Node, Source
from cellcraft.design.tracing.sketch import Sketch
from cellcraft_kernel.errors import TraceError

Inputs = Mapping[str, tuple[Source, ...]]

_FOLLOWING_THE_MODE = ("(False, None)", "(None, True)", "(False, True)")
"""An attribute's two values, in eval mode and in training. None stands for its default."""


class OutputsDiffer(TraceError):
    """A Cell returns other results in training, as a detector's head does."""


def merge_modes(evaluating: Sketch, training: Sketch) -> None:
    """Extend `evaluating`, and the sketches inside it, by what `training` does otherwise."""
    in_training = {id(inner.cell): inner for inner in training.inner.values()}
    for node_id, inner in evaluating.inner.items():
        other = in_training.get(id(inner.cell), inner)
        if not inner.traced:
            evaluating.inner[node_id] = other
        elif other.traced and other is not inner:
            merge_modes(inner, other)
    if list(evaluating.block.walk()) != list(training.block.walk()):
        _Merge(evaluating, training).run()


def _in_order(sketch: Sketch) -> list[Node]:
    nodes = sketch.block.nodes
    needs = {
        node.id: [
            s.node for sources in node.inputs.values() for s in sources if isinstance(s, Link)
        ]
        for node in nodes.values()
    }
    return [nodes[node_id] for node_id in graphlib.TopologicalSorter(needs).static_order()]


def _both(evaluating: Node, training: Node) -> dict[str, Any] | None:
    """The attributes of one node that stands for two, unless they differ in more than the mode."""
    merged = dict(evaluating.attributes)
    for name in {*evaluating.attributes, *training.attributes}:
        pair = evaluating.attributes.get(name), training.attributes.get(name)
        if repr(pair) in _FOLLOWING_THE_MODE:
            merged[name] = Mode()
        elif repr(pair[0]) != repr(pair[1]):
            return None
    return merged


class _Merge:
    def __init__(self, evaluating: Sketch, training: Sketch) -> None:
        self.sketch, self.block, self.training = evaluating, evaluating.block, training
        members = {id(member): node_id for node_id, member in evaluating.objects.items()}
        self.ids = {
            node_id: node_id if evaluating.objects.get(node_id) is member else members[id(member)]
            for node_id, member in training.objects.items()
            if id(member) in members
        }
        """For each node of the training trace that has been placed, its id in the merged one."""
        self.unmatched: dict[str, list[Node]] = defaultdict(list)
        shared = set(self.ids.values())
        for node in self.block.walk():
            if node.id not in shared:
                self.unmatched[self._call(node, node.inputs)].append(node)
        self.choices: dict[str, Link] = {}

    def run(self) -> None:
        ours, theirs = (sketch.block.of_type(INPUT) for sketch in (self.sketch, self.training))
        if len(ours) != len(theirs):
            self._refuse("It is given other tensors in training than otherwise.")
        self.ids |= {other.id: node.id for node, other in zip(ours, theirs, strict=True)}
        for node in _in_order(self.training):
            if node.type not in (INPUT, OUTPUT):
                self._place(node)
        self._join_outputs()
        try:
            _in_order(self.sketch)
        except graphlib.CycleError:
            self._refuse("It calls its members in another order in training.")

    def _call(self, node: Node, inputs: Inputs) -> str:
        return repr((node.type, node.reuses, inputs))

    def _moved(self, inputs: Inputs) -> dict[str, tuple[Source, ...]]:
        return {
            port: tuple(
                s._replace(node=self.ids[s.node]) if isinstance(s, Link) else s for s in sources
            )
            for port, sources in inputs.items()
        }

    def _place(self, node: Node) -> None:
        inputs = self._moved(node.inputs)
        if node.id in self.ids:
            member = self.block.nodes[self.ids[node.id]]
            self.block.put(replace(member, inputs=self._joined(inputs, member.inputs)))
            return
        candidates = self.unmatched[self._call(node, inputs)]
        for candidate in candidates:
            if (attributes := _both(candidate, node)) is not None:
                candidates.remove(candidate)
                self.ids[node.id] = self.block.put(replace(candidate, attributes=attributes)).id
                return
        fields = {"inputs": inputs, "attributes": node.attributes, "reuses": node.reuses}
        self.ids[node.id] = added = self.sketch.put(node.type, node.name, **fields).id
        if node.id in self.training.objects:  # A layer that `construct` made for itself.
            self.sketch.objects[added] = self.training.objects[node.id]

    def _joined(self, in_training: Inputs, otherwise: Inputs) -> Inputs:
        if not (in_training and otherwise):
            return in_training or otherwise
        if {p: len(s) for p, s in in_training.items()} != {p: len(s) for p, s in otherwise.items()}:
            self._refuse("It gives a member other arguments in training than otherwise.")
        return {
            port: tuple(map(self._choice, in_training[port], otherwise[port])) for port in otherwise
        }

    def _choice(self, in_training: Source, otherwise: Source) -> Source:
        if repr(in_training) == repr(otherwise):
            return otherwise
        if isinstance(in_training, Fixed) and isinstance(otherwise, Fixed):
            self._refuse("It gives a member other settings in training than otherwise.")
        if (pair := repr((in_training, otherwise))) not in self.choices:
            inputs = {"in_training": (in_training,), "otherwise": (otherwise,)}
            node = self.sketch.put(
                "IfTraining", "if_training", inputs=inputs, attributes={"training": Mode()}
            )
            self.choices[pair] = Link(node.id)
        return self.choices[pair]

    def _join_outputs(self) -> None:
        ours = self.block.of_type(OUTPUT)
        theirs = [self._moved(node.inputs) for node in self.training.block.of_type(OUTPUT)]
        if len(theirs) < len(ours) or (len(theirs) > len(ours) and self.sketch.depth):
            raise OutputsDiffer(
                f"{self.block.name} returns {len(theirs)} tensor(s) in training, and "
                f"otherwise {len(ours)}."
            )
        if len(theirs) > len(ours):
            warnings.warn(
                f"{self.block.name} returns {len(theirs) - len(ours)} more tensor(s) in training. "
                "The design has their nodes, and no Output for them.",
                stacklevel=2,
            )
            theirs.sort(key=lambda inputs: all(inputs != node.inputs for node in ours))
        for node, inputs in zip(ours, theirs, strict=False):
            self.block.put(replace(node, inputs=self._joined(inputs, node.inputs)))

    def _refuse(self, cause: str) -> NoReturn:
        construct = getattr(self.sketch.cell, "construct", merge_modes)
        reads = [step for step in dis.get_instructions(construct) if step.argval == "training"]
        line = reads[0].positions.lineno if reads and reads[0].positions else None
        raise TraceError(
            f"{self.block.name} cannot be drawn{f' at line {line}' if line else ''}. {cause} A "
            "design has one structure for both modes. The Cell still runs and trains as it is."
        )
