"""Watching a Cell run on tensors that have only shapes, and noting each call in a Sketch."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from cellcraft.catalogue import NodeType, observer
from cellcraft.design.analysis.cells import BlockCell, definition_of
from cellcraft.design.document.literals import check_literal
from cellcraft.design.document.names import default_name
from cellcraft.design.document.structure import (
    BLOCK,
    CONSTANT,
    INPUT,
    OUTPUT,
    REUSE,
    SEQUENTIAL,
    Fixed,
    Link,
    Node,
    Source,
)
from cellcraft.design.probe import leaves, map_leaves
from cellcraft.design.tracing.sketch import Sketch, container_type, layer_type, written_attributes
from cellcraft.nn import members
from cellcraft.nn.cell import Cell
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor, as_tensor
from cellcraft_kernel.errors import ShapeError, TraceError
from cellcraft_kernel.graph import TensorDesc, Value, symbol

MAX_CONSTANT_ELEMENTS = 1_000_000
_BY_PRODUCTS = ("Argmax", "Argmin", "Cast", "ReduceMean", "Var")


class _BatchOnly(tuple[Any, ...]):
    def __getitem__(self, index: Any) -> Any:
        return symbol("N") if index == 0 else self._refuse()

    def _refuse(self) -> Any:
        raise TraceError("It reads a tensor's shape, so it needs the shapes of its inputs.")

    __iter__ = __len__ = _refuse


class Shapeless(Tensor):
    """Stands for a tensor when a Cell is traced without inputs. Only its batch size has a name."""

    __slots__ = ()

    def __init__(self) -> None:
        self.value = Value(TensorDesc(()))

    shape = property(lambda self: _BatchOnly())
    ndim = property(lambda self: len(self.shape))


def _fresh(item: Any) -> Any:
    """A tensor with an identity of its own, since a call may return the very tensor it got."""
    if isinstance(item, Shapeless):
        return Shapeless()
    return Tensor.wrap(Value(item.value.desc)) if isinstance(item, Tensor) else item


def _tensors(result: Any) -> list[Tensor]:
    items = list(result.values()) if isinstance(result, Mapping) else result
    return [item for item in leaves(items) if isinstance(item, Tensor)]


@dataclass
class Frame:
    """One call of a block's `construct`."""

    sketch: Sketch
    links: dict[Value, Link] = field(default_factory=dict)
    called: set[str] = field(default_factory=set)

    def source(self, item: Any) -> Source:
        if isinstance(item, np.generic):
            item = item.item()
        if isinstance(item, np.ndarray):
            item = as_tensor(item)
        if not isinstance(item, Tensor):
            return Fixed(check_literal(item, "an argument"))
        if item.value not in self.links:
            self.links[item.value] = Link(self._outside_node(item))
        return self.links[item.value]

    def _outside_node(self, tensor: Tensor) -> str:
        """The node for a tensor that no call in this frame made."""
        if isinstance(tensor, Parameter):
            route = self.sketch.route(tensor)
            if route is None:
                raise TraceError(
                    f"It uses the Parameter {tensor.name}, which is not one of its members. Assign "
                    "it to an attribute of this Cell."
                )
            ids, slot = route
            if len(ids) == 1 and slot is None:
                return ids[0]
            return self.sketch.put(REUSE, reuses=ids, attributes={"parameter": slot or ""}).id
        if not tensor.value.has_array:
            raise TraceError(
                "It uses a tensor that is neither one of its arguments nor computed from them with "
                "Cells and ops. Pass that tensor as an argument."
            )
        if tensor.size > MAX_CONSTANT_ELEMENTS or not tensor.size:
            raise TraceError(
                f"It uses a constant of {tensor.size:,} elements, and a design holds 1 to "
                f"{MAX_CONSTANT_ELEMENTS:,}. Make it a Parameter with requires_grad=False."
            )
        held = vars(self.sketch.cell) if self.sketch.cell is not None else {}
        name = next((key for key, value in held.items() if value is tensor), "constant")
        values = {"value": check_literal(tensor.tolist(), name), "dtype": tensor.value.dtype.name}
        return self.sketch.put(CONSTANT, name, attributes=values).id

    def ports(self, arguments: Mapping[str, Any]) -> dict[str, tuple[Source, ...]]:
        def sources(value: Any) -> tuple[Source, ...]:
            if isinstance(value, tuple | list) and _tensors(value):
                return tuple(map(self.source, leaves(value)))
            return (self.source(as_tensor(value) if isinstance(value, list) else value),)

        return {port: sources(value) for port, value in arguments.items() if value is not None}

    def produce(self, node_id: str, result: Any) -> Any:
        if isinstance(result, Mapping):
            result = {key: map_leaves(_fresh, item) for key, item in result.items()}
        else:
            result = map_leaves(_fresh, result)
        for index, tensor in enumerate(_tensors(result)):
            self.links[tensor.value] = Link(node_id, index)
        return result


class Tracer:
    """The Observer. With `shapeless`, layers and functions are noted but not run.

    A `forgiving` one goes on that way after shapes that do not fit.
    """

    def __init__(self, shapeless: bool, forgiving: bool) -> None:
        self.shapeless, self.forgiving = shapeless, forgiving
        self.failure: ShapeError | None = None
        self.frames: list[Frame] = []

    def call_function(
        self, node_type: NodeType, arguments: Mapping[str, Any], proceed: Callable[[], Any]
    ) -> Any:
        frame = self.frames[-1]
        result = self._run_leaf(node_type, proceed)
        defaults = inspect.signature(node_type.target).parameters
        given = {
            port.name: arguments[port.name]
            for port in node_type.ports
            if arguments[port.name] is not defaults[port.name].default
        }
        node = frame.sketch.put(
            node_type.name,
            node_type.python_name.rpartition(".")[2],
            inputs=frame.ports(given),
            attributes=written_attributes(node_type, dict(arguments)),
        )
        return frame.produce(node.id, result)

    def _run_leaf(self, node_type: NodeType, proceed: Callable[[], Any]) -> Any:
        if self.shapeless:
            first, *others = (Shapeless() for _ in node_type.outputs)
            if others and not (self.failure and node_type.is_layer):
                raise TraceError(f"{node_type.name} cannot be drawn without the input's shape.")
            # A layer that takes its state as a pair also gives it as one.
            is_paired = any(port.many for port in node_type.ports)
            return (first, *([tuple(others)] if is_paired else others)) if others else first
        token = observer.set(None)
        try:
            return proceed()
        except ShapeError as error:
            if not self.forgiving:
                raise
            # The design will show this as a problem. What follows is drawn without shapes.
            self.shapeless, self.failure = True, error
            return self._run_leaf(node_type, proceed)
        finally:
            observer.reset(token)

    def call_cell(
        self, cell: Cell, args: tuple[Any, ...], kwargs: dict[str, Any], proceed: Callable[[], Any]
    ) -> Any:
        frame, node_type = self.frames[-1], layer_type(cell)
        sketch, route = frame.sketch, frame.sketch.route(cell)
        if route is None and node_type is None:
            return proceed()  # A slice of a container, say: its calls count as the caller's.
        ids = (
            route[0] if route else (sketch.add_member(default_name(type(cell).__name__), cell).id,)
        )
        holder = sketch.at(ids)
        member = holder.block.nodes[ids[-1]]
        result, arguments = self._call_member(holder, member, args, kwargs)
        inputs = frame.ports(arguments)
        if ids[1:] or member.id in frame.called or sketch.block.in_sequence(member.parent):
            return frame.produce(sketch.put(REUSE, reuses=ids, inputs=inputs).id, result)
        frame.called.add(member.id)
        return frame.produce(sketch.block.put(replace(member, inputs=inputs)).id, result)

    def _call_member(
        self, holder: Sketch, node: Node, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """The result of calling a member, and what stands at each of its ports."""
        cell = holder.objects[node.id]
        if node.type == BLOCK:
            return self._call_block(holder.inner[node.id], args, kwargs)
        bound = inspect.signature(cell.construct).bind(*args, **kwargs).arguments
        if node.type == SEQUENTIAL:
            (result,) = bound.values()
            ports = {"x": result}
            for child in holder.block.children(node.id):
                result, _ = self._call_member(holder, child, (result,), {})
            return result, ports
        node_type = None if container_type(cell) else layer_type(cell)
        if node_type is None:
            return members.call_unobserved(cell, args, kwargs), {}
        return self._run_leaf(node_type, lambda: members.call_unobserved(cell, args, kwargs)), dict(
            bound
        )

    def _call_block(
        self, sketch: Sketch, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        if not sketch.traced:
            return self.trace(sketch, args, kwargs)
        again = Sketch(sketch.cell, [0], sketch.depth)
        outcome = self.trace(again, args, kwargs)
        if list(again.block.walk()) != list(sketch.block.walk()):
            raise TraceError(
                f"It calls one {sketch.block.name} more than once, and that does not do the same "
                "each time. Use two Cells."
            )
        return outcome

    def trace(
        self, sketch: Sketch, args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> tuple[Any, dict[str, Any]]:
        """Run a block's `construct`. Returns its result, and the tensor at each of its Inputs."""
        cell, frame = sketch.cell, Frame(sketch)
        ports: dict[str, Any] = {}
        received: list[tuple[Tensor, Value]] = []
        assert cell is not None
        sketch.traced = True

        def admit(name: str, value: Any) -> Any:
            if isinstance(value, tuple | list) and _tensors(value):
                stem = name.removesuffix("s") or name
                return type(value)(admit(f"{stem}_{i}", item) for i, item in enumerate(value))
            if not isinstance(value, Tensor):
                return value
            node = sketch.put(INPUT, name)
            sketch.block.put(node, len(ports))
            ports[node.name] = value
            own = frame.produce(node.id, value)
            received.append((own, own.value))
            return own

        if isinstance(cell, BlockCell):
            sketch.block.packing = definition_of(cell).packing
            names = [node.name for node in definition_of(cell).of_type(INPUT)]
            args = tuple(admit(name, item) for name, item in zip(names, leaves(args), strict=False))
        else:
            signature = inspect.signature(cell.construct)
            bound = signature.bind(*args, **kwargs)
            sketch.block.packing = _packing(signature, bound.arguments)
            for name, value in bound.arguments.items():
                is_keywords = signature.parameters[name].kind is inspect.Parameter.VAR_KEYWORD
                bound.arguments[name] = (
                    {key: admit(key, item) for key, item in value.items()}
                    if is_keywords
                    else admit(name, value)
                )
            args, kwargs = bound.args, bound.kwargs
        self.frames.append(frame)
        result = members.call_unobserved(cell, args, kwargs)
        if self.frames[1:] and any(tensor.value is not value for tensor, value in received):
            raise TraceError("It changes its caller's tensor in place. Change a copy() of it.")
        self.finish(frame, result, getattr(cell, "output_names", None))
        self.frames.pop()
        return result, ports

    def finish(self, frame: Frame, result: Any, names: list[str] | None) -> None:
        outputs = _tensors(result)
        if isinstance(result, Mapping) and len(result) == len(outputs):
            names = list(map(str, result))
        numbered = [f"output_{index}" for index in range(len(outputs))]
        names = names or (["output"] if len(outputs) == 1 else numbered)
        sources = [frame.source(tensor) for tensor in outputs]
        for name, source in zip(names, sources, strict=True):
            frame.sketch.put(OUTPUT, name, inputs={"x": (source,)})
        # `ops.max(x, 1)[0]` leaves indices that its author never asked for, and
        # `ops.LayerNorm` a mean and a variance.
        block = frame.sketch.block
        for node in reversed(block.children()):
            if node.type in _BY_PRODUCTS and not block.consumers(node.id):
                block.drop(node.id)


def _packing(signature: inspect.Signature, arguments: Mapping[str, Any]) -> str:
    holding = [name for name, value in arguments.items() if _tensors(value)]
    if len(holding) != 1 or not isinstance(arguments[holding[0]], tuple | list):
        return "separate"
    is_variadic = signature.parameters[holding[0]].kind is inspect.Parameter.VAR_POSITIONAL
    return "variadic" if is_variadic else "tuple"
