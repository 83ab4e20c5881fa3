"""Following shapes through a design, and noting where they stop.

A fault is noted at its first cause. What lies downstream of it only has unknown shapes.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from cellcraft.design.analysis.operator_nodes import describe_operator, name_weights, try_operator
from cellcraft.design.analysis.resolving import following_size, resolve
from cellcraft.design.document.instances import NodeInfo, Signal, SizeSource, expand
from cellcraft.design.document.structure import (
    BLOCK,
    CONTROL,
    INPUT,
    LIST,
    OUTPUT,
    REUSE,
    SCOPE,
    SEQUENTIAL,
    Block,
    Document,
    Fixed,
    Link,
    Node,
)
from cellcraft.design.operators.registry import find_operator, is_operator
from cellcraft.design.probe import Probe, leaves, probe
from cellcraft.design.weights.pool import is_frozen, tie_target
from cellcraft_kernel.errors import CellcraftError, ShapeError
from cellcraft_kernel.graph import MAX_NODES, Symbolic, TensorDesc
from cellcraft_kernel.graph.dims import symbols_in

Inputs: TypeAlias = Mapping[str, tuple[Signal | Fixed | None, ...]]
Outputs: TypeAlias = tuple[Signal | None, ...]


@dataclass(frozen=True)
class Fault:
    node: NodeInfo
    message: str
    cause: str = ""
    """"unconnected", "size", "shape", "attribute" or "operator" where a fix may be known."""
    subject: str = ""
    """The unconnected port, or the attribute that is wrong."""
    fitting: Any = None
    """The size that would fit, or the error that an operator's lowering raised."""


class _Known(NamedTuple):
    resolved: dict[str, Any]
    result: Probe
    outputs: list[TensorDesc]
    keyed_by: object
    """Keeps alive the objects whose ids are in the key."""


MOST_REMEMBERED = 32_768
_FAULTLESS: dict[tuple[Any, ...], _Known] = {}
"""Calls of layers and functions that went well, so that after an edit most nodes cost a look-up."""


class Inference:
    def __init__(self, document: Document) -> None:
        self.root = expand(document.blocks)
        self.nodes = self.root.walk()[1:]
        self.by_id = {info.id: info for info in self.nodes}
        self.faults: dict[str, Fault] = {}
        self._document, self._blocks = document, document.blocks
        self._orders: dict[str, tuple[list[Any], set[str]]] = {}
        self._called: set[str] = set()
        self._calls = 0
        self._run_block(self.root, {}, None, live=True)
        used = {info.reuses.id for info in self.nodes if info.reuses}
        used |= {owner.partition(":")[0] for owner in document.ties.values()}
        for info in self.nodes:
            if info.id not in self._called:
                is_reused = any(inner.id in used for inner in info.walk())
                self._call(info, {}, None, live=False, quiet=is_reused)
        for info in reversed(self.nodes):
            (info.parent or self.root).multiply_adds += info.multiply_adds
        name_weights(self.nodes, document.ties)
        if document.frozen or document.ties:
            self._mark_weights(document)

    def __reduce__(self) -> tuple[Any, ...]:
        """Node types hold functions, which cannot be pickled, so a copy infers again."""
        return Inference, (self._document,)

    def _mark_weights(self, document: Document) -> None:
        weighted: set[str] = set()
        for info in reversed(self.nodes):
            trainable = [name for name, slot in info.slots.items() if slot.trainable]
            flags = [is_frozen(document, info.id, name) for name in trainable]
            flags += [child.frozen for child in info.children if child.id in weighted]
            info.frozen = all(flags) if flags else info.id in document.frozen
            weighted.update([info.id] if flags else [])
            for name in info.slots:
                if target := tie_target(document.ties, info.id, name):
                    info.shares = self.by_id.get(target[0])

    def _fault(self, node: NodeInfo, message: str, *details: Any) -> None:
        self.faults.setdefault(node.id, Fault(node, message, *details))

    def _run_block(
        self, instance: NodeInfo, given: Inputs, caller: NodeInfo | None, live: bool
    ) -> Outputs:
        """Follow shapes through the body of a block instance.

        `caller` is the reuse through which the block is being called, and takes its faults.
        """
        block = self._blocks[instance.node.block]
        if block.id not in self._orders:
            needed = block.upstream(*(node.id for node in block.of_type(OUTPUT)))
            body = block.body()
            ordered = {node.id for node in body}
            stuck = [node for node in block.walk() if node.inputs and node.id not in ordered]
            self._orders[block.id] = body + stuck, needed
            if stuck and (looping := _on_cycle(block, stuck)):
                self._fault(instance.members[looping], f"{instance.members[looping]} feeds itself.")
        body, needed = self._orders[block.id]
        results: dict[str, Outputs] = {}
        for node in body:
            info, is_live = instance.members[node.id], live and node.id in needed
            inputs: Inputs
            if node.type == INPUT and instance.id:
                inputs = {"x": given.get(node.name, (None,))}
            elif node.inputs or not info.is_cell or node.id in needed:
                inputs = {
                    port: tuple(
                        source
                        if isinstance(source, Fixed)
                        else self._read(source, results, instance, caller or info)
                        for source in sources
                    )
                    for port, sources in node.inputs.items()
                }
            else:
                continue
            results[node.id] = self._call(info, inputs, caller, is_live)
            if not caller and not info.is_cell and not info.is_operator:
                self._find_sizes(info, results)
        return tuple((results.get(node.id) or (None,))[0] for node in block.of_type(OUTPUT))

    def _read(
        self, link: Link, results: Mapping[str, Outputs], instance: NodeInfo, reader: NodeInfo
    ) -> Signal | None:
        source = instance.members[link.node]
        outputs = results.get(link.node)
        if outputs is not None and link.output < len(outputs):
            return outputs[link.output]
        if outputs is not None and all(signal and signal.desc for signal in outputs):
            self._fault(
                reader,
                f"{reader} reads output {link.output} of {source.address}, which has only "
                f"{len(outputs)}. Connect it again.",
            )
        return Signal(source, link.output)

    def _call(
        self,
        info: NodeInfo,
        inputs: Inputs,
        caller: NodeInfo | None,
        live: bool,
        quiet: bool = False,
    ) -> Outputs:
        shown = caller or info
        first = info.id not in self._called
        self._called.add(info.id)
        self._calls += 1
        if self._calls > 4 * MAX_NODES:
            shown.live = True
            self._fault(shown, f"The network makes more than {4 * MAX_NODES:,} calls.")
            return ()
        info.live |= live
        kind = info.node.type
        holds_only = kind in (LIST, SCOPE) and bool(info.children)
        missing = [p.name for p in info.ports if not p.optional and not inputs.get(p.name)]
        if missing and not (quiet or holds_only):
            where = "its input" if len(info.ports) == 1 else f'its input "{missing[0]}"'
            self._fault(
                shown, f"{info} has nothing connected to {where}.", "unconnected", missing[0]
            )
        outputs: Outputs
        if kind == BLOCK:
            outputs = self._run_block(info, inputs, caller, live)
        elif kind == REUSE:
            outputs = self._reuse(info, inputs, caller, live)
        elif kind == INPUT and not inputs:
            outputs = (self._network_input(info),)
        elif info.is_operator:
            outputs = self._call_operator(info, inputs, shown, complete=not missing)
        elif kind in (INPUT, OUTPUT, LIST, SEQUENTIAL, SCOPE):
            outputs = tuple(s if isinstance(s, Signal) else None for s in inputs.get("x", (None,)))
            for child in info.children if kind == SEQUENTIAL else ():
                outputs = self._call(child, self._hand_over(outputs, child), caller, live)
        else:
            outputs = self._call_leaf(info, inputs, shown, complete=not missing)
        if first:
            info.inputs, info.signals = inputs, outputs
        return outputs

    def _hand_over(self, outputs: Outputs, child: NodeInfo) -> Inputs:
        """The inputs of a SequentialCell's member: what the one before it returned."""
        ports = [port.name for port in child.ports]
        if child.node.type == SEQUENTIAL:
            return {"x": outputs}
        takes_tuple = child.node.block and self._blocks[child.node.block].packing == "tuple"
        if len(outputs) != (len(ports) if takes_tuple else min(len(ports), 1)):
            self._fault(
                child,
                f"{child} is handed {len(outputs)} tensor(s), which it cannot take in a "
                "SequentialCell. Move it out of the container, and wire it by hand.",
            )
            outputs = (None,) * len(ports)
        return {port: (signal,) for port, signal in zip(ports, outputs, strict=False)}

    def _reuse(
        self, info: NodeInfo, inputs: Inputs, caller: NodeInfo | None, live: bool
    ) -> Outputs:
        owner = info.reuses
        assert owner is not None
        if "parameter" in info.attributes:
            if not owner.slots:
                self._call_leaf(owner, {}, owner, complete=False)
            slot = owner.slots.get(info.attributes["parameter"])
            if slot is None:
                self._fault(
                    caller or info,
                    f"{owner} has no parameter {info.attributes['parameter']} of a known size for "
                    "other nodes to read. Set its sizes.",
                )
            return (Signal(info, 0, slot.desc if slot else None),)
        outputs = self._call(owner, inputs, caller or info, live, quiet=True)
        info.resolved = owner.resolved
        return tuple(
            s._replace(source=info, output=i) if s else None for i, s in enumerate(outputs)
        )

    def _network_input(self, info: NodeInfo) -> Signal:
        try:
            info.resolved = resolve(info, None)
            if info.resolved is None or info.resolved["shape"] is None:
                raise ShapeError('needs a shape. Set it to something like ("N", 1, 28, 28).')
            desc = TensorDesc(info.resolved["shape"], info.resolved["dtype"])
            desc.check_size()
        except CellcraftError as error:
            self._fault(info, _explain(info, error), "input")
            return Signal(info, 0)
        return Signal(info, 0, desc, (1, 1) if desc.rank > 2 else None)

    def _call_leaf(
        self, info: NodeInfo, inputs: Inputs, shown: NodeInfo, complete: bool
    ) -> Outputs:
        # Descriptions come from cached results, so equal ones are mostly the same object.
        descs = [s.desc if type(s) is Signal else s for ss in inputs.values() for s in ss]
        key = id(info.node_type), repr(info.attributes), *inputs, *map(id, descs)
        is_first_call = complete and info.resolved is None and len(descs) == len(inputs)
        if is_first_call and (known := _FAULTLESS.get(key)):
            info.resolved, info.slots = known.resolved, known.result.slots or {}
            return self._succeed(info, inputs, shown, known.result, known.outputs)
        unknown = tuple(Signal(info, index) for index in range(len(info.node_type.outputs)))
        lead = next(iter(inputs.get(info.ports[0].name, ())), None) if info.ports else None
        first = lead if isinstance(lead, Signal) else None
        only_numbers = all(isinstance(s, Fixed) for sources in inputs.values() for s in sources)
        if isinstance(lead, Fixed) and (info.is_cell or (only_numbers and info.node_type.operator)):
            self._fault(shown, f"{info} needs a tensor, and not the number {lead.value}.")
        try:
            if info.resolved is None:
                info.resolved = resolve(info, first.desc if first else None)
        except CellcraftError as error:
            self._fault(shown, _explain(info, error))
        if info.resolved is None:
            return unknown
        given = _descs(inputs) if complete else None
        result = probe(info.node_type, info.resolved, given)
        if result.slots is None:
            info.resolved = None
        else:
            info.slots = result.slots
        if result.error:
            self._faults_of(info, shown, first, result.error)
        if result.error or given is None:
            return unknown
        outputs = leaves(result.result)
        if is_first_call and info.resolved is not None and not isinstance(lead, Fixed):
            if len(_FAULTLESS) > MOST_REMEMBERED:
                _FAULTLESS.clear()
            _FAULTLESS[key] = _Known(info.resolved, result, outputs, (info.node_type, descs))
        return self._succeed(info, inputs, shown, result, outputs)

    def _succeed(
        self,
        info: NodeInfo,
        inputs: Inputs,
        shown: NodeInfo,
        result: Probe,
        descs: list[TensorDesc],
    ) -> Outputs:
        shown.probe = shown.probe or result
        shown.multiply_adds += result.multiply_adds
        reach = _widen(inputs, result.windows)
        return tuple(
            [Signal(info, i, d, reach if len(d.shape) > 2 else None) for i, d in enumerate(descs)]
        )

    def _call_operator(
        self, info: NodeInfo, inputs: Inputs, shown: NodeInfo, complete: bool
    ) -> Outputs:
        count = max(len(info.node_type.outputs), len(info.node.metadata.get("outputs", ())))
        tensors = {port: signals for port, signals in inputs.items() if port != CONTROL}
        try:
            describe_operator(info, tensors)
            result = try_operator(info, tensors) if complete else None
        except CellcraftError as error:
            extra = [name for name in info.node.attributes if repr(name) in str(error)]
            cause = ("attribute", extra[0]) if extra else ("operator",)
            self._fault(shown, _explain(info, error), *cause)
            result = None
        if result and result.error:
            self._fault(shown, _explain(info, result.error), "operator", "", result.error)
        if result is None or result.error:
            return tuple(Signal(info, index) for index in range(count))
        shown.probe = shown.probe or result
        shown.multiply_adds += result.multiply_adds
        reach = _widen(tensors, result.windows)
        return tuple(
            Signal(info, index, desc, reach if desc.rank > 2 else None, result.known[index])
            for index, desc in enumerate(result.result)
        )

    def _faults_of(
        self, info: NodeInfo, shown: NodeInfo, first: Signal | None, error: CellcraftError
    ) -> None:
        for name, attribute in info.node_type.attributes.items():
            if not (attribute.follows and first and first.desc and info.resolved):
                continue
            try:
                fitting = following_size(info, name, first.desc, info.resolved)
            except CellcraftError:
                break
            if fitting != info.resolved[name]:
                self._fault(
                    shown,
                    f"{info} expects {info.resolved[name]} {attribute.follows.noun}, but "
                    f"{first.source.address} gives {fitting}. Set {info.address or info.type}'s "
                    f"{name} to {fitting}.",
                    # A further call of a block or a container has no such attribute to mend.
                    *(("size", name, fitting) if (shown.reuses or shown) is info else ()),
                )
        self._fault(shown, _explain(info, error), "shape")

    def _find_sizes(self, info: NodeInfo, results: Mapping[str, Outputs]) -> None:
        """Find a tensor at hand for each symbol in the node's attributes and literals."""
        literals = [s.value for ss in info.node.inputs.values() for s in ss if isinstance(s, Fixed)]
        wanted = symbols_in((*info.attributes.values(), *literals))
        if not wanted:
            return
        links = [*info.node.links(), *(Link(node.id) for node in info.block.of_type(INPUT))]
        found: dict[str, SizeSource] = {}
        for link in links:
            for signal in results.get(link.node, ())[link.output : link.output + 1]:
                if not (signal and signal.desc):
                    return
                for axis, dim in enumerate(signal.desc.shape):
                    match dim:
                        case Symbolic((((str(name),), scale),)) if name in wanted:
                            found.setdefault(name, SizeSource(link, axis, scale))
        info.sizes = found
        for name in sorted(wanted - found.keys()):
            self._fault(info, f"{info} uses the size {name}, which none of its inputs has.")


def _on_cycle(block: Block, stuck: list[Node]) -> str | None:
    """A node that feeds itself, unless its loop has an unknown operator, which is the problem."""
    ids = {node.id for node in stuck}
    visited: dict[str, int] = {}
    id = stuck[0].id
    while id not in visited:
        visited[id] = len(visited)
        id = next(link.node for link in block.nodes[id].links() if link.node in ids)
    types = [block.nodes[each].type for each in list(visited)[visited[id] :]]
    return None if any(is_operator(name) and not find_operator(name) for name in types) else id


def _descs(inputs: Inputs) -> dict[str, tuple[TensorDesc | Fixed, ...]] | None:
    descs = {}
    for port, sources in inputs.items():
        items = tuple(s.desc if isinstance(s, Signal) else s for s in sources)
        descs[port] = tuple(item for item in items if item is not None)
        if len(descs[port]) < len(items):
            return None
    return descs


def _widen(inputs: Inputs, windows: Iterable[tuple[int, int]]) -> tuple[int, int] | None:
    reaches = [s.reach for ss in inputs.values() for s in ss if isinstance(s, Signal) and s.reach]
    if not reaches:
        return None
    size, jump = max(reaches)
    for extent, stride in windows:
        size, jump = size + (extent - 1) * jump, jump * stride
    return size, jump


def _explain(info: NodeInfo, error: CellcraftError) -> str:
    message = str(error.args[0])
    return f"{info}{' ' if message[:1].islower() else ': '}{message}"
