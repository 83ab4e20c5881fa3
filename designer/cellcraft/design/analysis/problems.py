"""What is wrong with a design, in plain words, and the edits that would mend it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any, Literal

from cellcraft.design.analysis.cells import is_buildable, is_member
from cellcraft.design.analysis.inference import Fault, Inference
from cellcraft.design.document.instances import NodeInfo, Signal
from cellcraft.design.document.structure import Document
from cellcraft.design.operators.registry import MendableError, find_operator
from cellcraft.design.probe import probe
from cellcraft.design.weights.pool import is_blank, tie_target
from cellcraft_kernel.graph import TensorDesc, format_shape

if TYPE_CHECKING:
    from cellcraft.design.editor import DesignEditor

MOST_SHORTCUTS = 3


@dataclass(frozen=True)
class Fix:
    label: str
    _design: DesignEditor = field(repr=False, compare=False)
    _edit: Callable[[], object] = field(repr=False, compare=False)

    def apply(self) -> None:
        """Make the edit, as one step of undo."""
        with self._design.editing():
            self._edit()


@dataclass(frozen=True)
class Problem:
    node: str
    """The node's address, or nothing for the design as a whole."""
    message: str
    severity: Literal["error", "warning"] = "error"
    """An error keeps the network from running."""
    fixes: tuple[Fix, ...] = ()
    node_id: str = ""

    def __str__(self) -> str:
        return self.message


def about(info: NodeInfo, message: str, *fixes: Fix, error: bool = False) -> Problem:
    return Problem(info.address, message, "error" if error else "warning", fixes, info.id)


def first_signal(info: NodeInfo) -> Signal | None:
    lead = next(iter(info.inputs.get(info.ports[0].name, ())), None) if info.ports else None
    return lead if isinstance(lead, Signal) else None


def _is_held_without_sizes(info: NodeInfo) -> bool:
    """Such as a layer in an unconnected block, which stays because its neighbour is shared."""
    if info.kind != "layer" or not info.is_cell or info.resolved is not None:
        return False
    while info.parent and (info.parent.kind != "block" or is_member(info)):
        info = info.parent
    return info.parent is None and is_member(info)


class Review:
    """Finds the problems of one revision."""

    def __init__(self, design: DesignEditor, document: Document, inference: Inference) -> None:
        self.design, self.document, self.inference = design, document, inference
        self._loose_ends: dict[str, list[NodeInfo]] = {}
        # While a wire is missing, the branch that ends before the gap is only an echo of that.
        self._has_gap = any(
            f.cause == "unconnected" and f.node.live for f in inference.faults.values()
        )

    def problems(self) -> list[Problem]:
        found = [self._from_fault(fault) for fault in self.inference.faults.values()]
        if not any(info.kind == "output" for info in self.inference.root.children):
            add = self._fix("Add an Output", lambda: self._add_output(self._ends(None)[-1:]))
            found.append(
                Problem("", "The network has no Output, so it returns nothing.", fixes=(add,))
            )
        for info in self.inference.nodes:
            if info.id not in self.inference.faults:
                found += self._advice(info)
        if not any(problem.severity == "error" for problem in found):
            for info in itertools.islice(filter(_is_held_without_sizes, self.inference.nodes), 1):
                message = f"{info} is in the network, but no input reaches it to give it its sizes."
                found.append(about(info, f"{message} Connect it, or set them.", error=True))
        return sorted(found, key=lambda problem: problem.severity)

    def _fix(self, label: str, edit: Callable[[], object]) -> Fix:
        return Fix(label, self.design, edit)

    def _add_output(self, ends: list[NodeInfo]) -> None:
        added = self.design.add("Output", loose=True)
        for end in ends:
            self.design.connect(end.id, added)

    def _from_fault(self, fault: Fault) -> Problem:
        info, design = fault.node, self.design
        member = info.reuses or info
        fixes: list[Fix] = []
        if fault.cause == "size" and info.reuses and member.id not in self.inference.faults:
            # Another size would only move the mismatch to the first call.
            fixes += self._flatten(info)
            message = (
                f"{info.address} calls {member} again, but needs {fault.subject} to be "
                f"{fault.fitting}, which does not suit the first call. Use a separate layer here."
            )
            fault = replace(fault, message=_unflattened(info) if fixes else message)
        elif fault.cause == "size":
            values = {fault.subject: fault.fitting}
            label = f"Set {fault.subject} to {fault.fitting}"
            fixes += [self._fix(label, lambda: design.set(member.id, **values))]
            if member.node_type.attributes[fault.subject].is_inferred:
                label = f"Let {fault.subject} follow the input"
                fixes += [self._fix(label, lambda: design.unset(member.id, fault.subject))]
            if flatten := list(self._flatten(info)):
                fixes, fault = [*flatten, *fixes], replace(fault, message=_unflattened(info))
        elif fault.cause == "unconnected":
            fixes += list(self._connections(info, fault.subject)) or self._shortcuts(fault)
        elif fault.cause == "attribute" and fault.subject not in getattr(
            find_operator(info.type), "attributes", {}
        ):
            label = f"Run it without {fault.subject}"
            fixes += [self._fix(label, lambda: design.unset(info.id, fault.subject))]
        elif fault.cause == "operator" and not info.family:
            fixes += self._cut_before(info)
        elif isinstance(mend := fault.fitting, MendableError):
            label = f"Set {mend.name} to {mend.value}"
            fixes += [self._fix(label, lambda: design.set(info.id, **{mend.name: mend.value}))]
        elif fault.cause == "shape":
            fixes += [*self._projection(info), *self._padding(info)]
        # Dropping an unusable member from a CellList would renumber the ones after it.
        holder = info.parent
        is_listed = holder is not None and holder.type == "CellList" and not is_buildable(info)
        fatal = (
            info.live or (info.kind == "input" and holder is None) or (is_listed and info.is_cell)
        )
        return about(info, fault.message, *fixes, error=fatal)

    def _cut_before(self, info: NodeInfo) -> Iterator[Fix]:
        feeders = [signal for signals in info.inputs.values() for signal in signals]
        ready = all(s and (not isinstance(s, Signal) or s.desc) for s in feeders)
        if ready and info.live and "/" not in info.id and next(info.node.links(), None):
            yield self._fix("Cut the graph before it", lambda: self.design.cut_before(info.id))

    def _instance_around(self, info: NodeInfo) -> NodeInfo | None:
        return self.inference.by_id.get(info.id.rpartition("/")[0])

    def _ends(self, instance: NodeInfo | None) -> list[NodeInfo]:
        """The nodes of a block instance whose output nothing reads."""
        instance = instance or self.inference.root
        if instance.id not in self._loose_ends:
            self._loose_ends[instance.id] = [
                info
                for info in instance.members.values()
                if info.node_type.outputs
                and not info.block.consumers(info.node.id)
                and not info.block.in_sequence(info.node.parent)
                and (info.node.inputs or info.kind == "input")
            ]
        return self._loose_ends[instance.id]

    def _connections(self, info: NodeInfo, port: str) -> Iterator[Fix]:
        for end in self._ends(self._instance_around(info))[-2:]:
            if end is not info and not info.block.in_sequence(info.node.parent):
                reaches_back = info.block.consumers(info.node.id) and not info.live
                if not reaches_back or info.node.id not in info.block.upstream(end.node.id):
                    yield self._fix(
                        f"Connect {end.address} to it",
                        partial(self.design.connect, end.id, info.id, port),
                    )

    def _shortcuts(self, fault: Fault) -> list[Fix]:
        """For an Add with one input: the tensors of its shape that the layers above it read."""
        info, main = fault.node, first_signal(fault.node)
        if info.type != "Add" or not main or not main.desc:
            return []
        fixes: list[Fix] = []
        layer = main.source
        while len(fixes) < MOST_SHORTCUTS and (fed := first_signal(layer)):
            if fed.source.block is not info.block or info.block.in_sequence(fed.source.node.parent):
                break
            if layer.probe and layer.probe.multiply_adds and fed.source.outputs == (main.desc,):
                connect = partial(self.design.connect, fed.source.id, info.id, fault.subject)
                fixes.append(self._fix(f"Add a shortcut from {fed.source.address}", connect))
            layer = fed.source
        return fixes

    def _flatten(self, info: NodeInfo) -> Iterator[Fix]:
        signal = first_signal(info)
        if info.type == "Dense" and signal and signal.desc and signal.desc.rank > 2:
            yield self._fix("Insert a Flatten", lambda: self.design.add("Flatten", before=info.id))

    def _padding(self, info: NodeInfo) -> Iterator[Fix]:
        signal, values = first_signal(info), info.resolved
        if values and signal and signal.desc and values.get("pad_mode", "same") != "same":
            change: dict[str, Any] = {"pad_mode": "same", "padding": 0}
            inputs = {info.ports[0].name: (signal.desc,)}
            if not probe(info.node_type, values | change, inputs).error:
                yield self._fix(
                    'Set pad_mode to "same"', lambda: self.design.set(info.id, **change)
                )

    def _projection(self, info: NodeInfo) -> Iterator[Fix]:
        """Two images that cannot be added: a 1×1 convolution makes the larger like the other."""
        images = {
            port: signal
            for port, signals in info.inputs.items()
            for signal in signals
            if isinstance(signal, Signal) and signal.desc and signal.desc.rank == 4
        }
        if info.type != "Add" or len(images) != 2:
            return
        # The shortcut has the larger image, or else it is the one that has seen less.
        ranked = sorted(images.items(), key=lambda item: _shortcut_rank(item[1]))
        (port, shortcut), (_, main) = ranked
        assert shortcut.desc and main.desc
        if stride := _stride_between(shortcut.desc, main.desc):
            channels = main.desc.shape[1]
            values: dict[str, Any] = {"out_channels": channels, "kernel_size": 1, "stride": stride}
            yield self._fix(
                f"Add a 1×1 projection after {shortcut.source.address}",
                lambda: self.design.add("Conv2d", before=info.id, port=port, **values),
            )

    def _advice(self, info: NodeInfo) -> Iterator[Problem]:
        design, signal = self.design, first_signal(info)
        remove = self._fix(f"Remove {info.address}", lambda: design.remove(info.id))
        around = self._instance_around(info)
        if (around is None or around.live) and _is_loose_end(info) and not self._has_gap:
            extend = self._fix("Add an Output after it", lambda: self._add_output([info]))
            fixes = (remove,) if around else (extend, remove)
            yield about(info, f"{info} leads to no output, so it has no effect.", *fixes)
        yield from self._broken_ties(info)
        yield from self._blank_weights(info)
        if not info.probe or not signal or not signal.desc:
            return
        if info.is_operator and "loss" not in self.document.settings:
            return
        if any(desc and 0 in desc.shape for desc in info.outputs) and 0 not in signal.desc.shape:
            shape = format_shape(info.outputs[0].shape if info.outputs[0] else ())
            yield about(info, f"{info} shrinks its input to nothing ({shape}).", remove)
        if info.type == "Dense" and signal.desc.rank == 4:
            message = f"{info} acts only on the last axis of {format_shape(signal.desc.shape)}."
            yield about(
                info, f"{message} To use the whole image, flatten it.", *self._flatten(info)
            )
        before = signal.source
        if info.type == before.type == "Dense" and _is_linear(before) and before is not info:
            yield about(
                info,
                f"{before.address} and {info.address} are both linear with nothing between them, "
                "so together they can learn no more than one. Put an activation between them.",
                self._fix("Insert a ReLU", lambda: design.add("ReLU", before=info.id)),
            )
        if info is self._feeds_cross_entropy and info.probe.operators[-1:] == ["Softmax"]:
            yield about(
                info,
                f"{info} comes before a cross-entropy loss, which applies its own softmax. "
                "Training would be slow: give the loss the raw scores.",
                *([remove] if info.probe.operators == ["Softmax"] else []),
            )

    @cached_property
    def _feeds_cross_entropy(self) -> NodeInfo | None:
        """The last node, if the loss is a cross-entropy, as it is until another is chosen."""
        outputs = [info for info in self.inference.root.children if info.kind == "output"]
        signal = first_signal(outputs[0]) if len(outputs) == 1 else None
        applies = "CrossEntropy" in str(self.document.settings.get("loss", "CrossEntropy"))
        return signal.source if signal and applies else None

    def _blank_weights(self, info: NodeInfo) -> Iterator[Problem]:
        for name in info.slots if info.is_operator else ():
            if is_blank(self.design.derived.weights[info.id][name]):
                yield about(
                    info,
                    f"{info} has no values for {info.parameter_name(name)}, and uses zeros. Give "
                    "it some with design.assign, or load its weights.",
                )
                return

    def _broken_ties(self, info: NodeInfo) -> Iterator[Problem]:
        for name, slot in info.slots.items() if self.document.ties else ():
            target = tie_target(self.document.ties, info.id, name)
            owner = self.inference.by_id.get(target[0]) if target else None
            if target and owner and owner.slots:
                theirs = owner.slots.get(target[1])
                if theirs is None or theirs.desc != slot.desc:
                    found = format_shape(theirs.desc.shape) if theirs else "missing"
                    yield about(
                        info,
                        f"{info} shares the weights of {owner.address}, but needs a {name} of "
                        f"{format_shape(slot.desc.shape)}, and there it is {found}.",
                        self._fix("Stop sharing", lambda: self.design.share(info.id, None)),
                        error=info.live,
                    )
                    return


def _unflattened(info: NodeInfo) -> str:
    signal = first_signal(info)
    assert signal and signal.desc and info.resolved
    return (
        f"{info} expects {info.resolved['in_channels']} input features, but reads only the last "
        f"axis of the {format_shape(signal.desc.shape)} that {signal.source.address} gives. "
        "Flatten that first, or change in_channels."
    )


def _is_loose_end(info: NodeInfo) -> bool:
    block, node = info.block, info.node
    wired = bool(node.inputs) and info.kind != "output"
    return wired and not block.consumers(node.id)


def _is_linear(info: NodeInfo) -> bool:
    return bool(info.probe and set(info.probe.operators) <= {"Gemm", "Reshape", "Cast"})


def _shortcut_rank(signal: Signal) -> tuple[int, int]:
    size = signal.desc.shape[-1] if signal.desc else 0
    return -size if isinstance(size, int) else 0, signal.reach[0] if signal.reach else 0


def _stride_between(large: TensorDesc, small: TensorDesc) -> int | None:
    sizes: Mapping[int, tuple[Any, ...]] = {
        stride: tuple(-(-size // stride) for size in large.shape[2:]) for stride in range(1, 9)
    }
    return next((stride for stride, shape in sizes.items() if shape == small.shape[2:]), None)
