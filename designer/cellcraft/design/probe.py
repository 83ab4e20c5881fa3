"""Learning what one node does by recording it, so that no shape rule is written twice.

Results are cached by type, attributes and inputs: after an edit only what changed is recorded.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from cellcraft.catalogue import NodeType, observer
from cellcraft.design.document.structure import CONSTANT, PARAMETER, Fixed, Mode
from cellcraft.design.operators.held import Elements
from cellcraft.design.operators.known import assume, elements_of
from cellcraft.design.operators.registry import OperatorType
from cellcraft.ops.parameter import Parameter
from cellcraft.ops.tensor import Tensor
from cellcraft_kernel.errors import CellcraftError, InvalidTypeError, InvalidValueError
from cellcraft_kernel.graph import Builder, Graph, Symbolic, TensorDesc, Value, constant, substitute
from cellcraft_kernel.graph.randomness import seeded


class Slot(NamedTuple):
    """A parameter that a node needs."""

    desc: TensorDesc
    trainable: bool
    name: str = ""
    """An operator's weight has a name of its own, and `init` to start from: see `Stored`."""
    init: Any = None


@dataclass(frozen=True)
class Probe:
    slots: Mapping[str, Slot] | None = None
    """None if the node cannot even be constructed."""
    error: CellcraftError | None = None
    result: Any = ()
    """What the call returns, with a TensorDesc for each tensor."""
    graph: Graph = field(default_factory=Graph)
    multiply_adds: int = 0
    windows: tuple[tuple[int, int], ...] = ()
    """The extent and the stride of each sliding window."""
    known: tuple[Elements | None, ...] = ()
    """The values of an operator's outputs."""

    @property
    def operators(self) -> list[str]:
        return [node.operator.name for node in self.graph.nodes]


def leaves(result: Any) -> list[Any]:
    """The items of nested tuples and lists, in order, without the Nones."""
    if isinstance(result, tuple | list):
        return [leaf for item in result for leaf in leaves(item)]
    return [] if result is None else [result]


def map_leaves(function: Callable[[Any], Any], result: Any) -> Any:
    if isinstance(result, tuple | list):
        items = [map_leaves(function, item) for item in result]
        return items if isinstance(result, list) else tuple(items)
    return None if result is None else function(result)


def construct(node_type: NodeType, attributes: Mapping[str, Any]) -> Any:
    """A new layer, Parameter or constant Tensor."""
    if node_type.name == PARAMETER:
        return Parameter.starting_as(
            attributes["init"],
            attributes["shape"],
            attributes["dtype"],
            attributes["requires_grad"],
        )
    if node_type.name == CONSTANT:
        try:
            return Tensor(np.array(attributes["value"], attributes["dtype"]))
        except (OverflowError, ValueError) as error:
            raise InvalidValueError(f"cannot hold its value as {attributes['dtype']}.") from error
    return node_type.target(**attributes)


def construct_blank(node_type: NodeType, attributes: Mapping[str, Any]) -> Any:
    """One whose weights go unused. It draws nothing, so no cache changes what a seed gives."""
    with seeded(0):
        return construct(node_type, attributes)


def parameters_of(member: Any) -> dict[str, Parameter]:
    """A constructed node's parameters by slot. A bare Parameter fills the nameless slot."""
    if isinstance(member, Tensor):
        return {"": member} if isinstance(member, Parameter) else {}
    return dict(member.parameters_and_names())


def port_arguments(node_type: NodeType, inputs: Mapping[str, list[Any]]) -> dict[str, Any]:
    many = {port.name for port in node_type.ports if port.many}
    return {
        port: tuple(values) if port in many or len(values) > 1 else values[0]
        for port, values in inputs.items()
    }


def probe(
    node_type: NodeType,
    attributes: Mapping[str, Any],
    inputs: Mapping[str, tuple[TensorDesc | Fixed, ...]] | None,
) -> Probe:
    """Construct the node and, unless `inputs` is None, call it."""
    ports = None if inputs is None else tuple(inputs.items())
    request = _Request(node_type.name, repr(attributes), ports, node_type, attributes)
    return _probe(request)


@dataclass(frozen=True, slots=True)
class _Request:
    type_key: object
    text: str
    ports: tuple[tuple[str, tuple[TensorDesc | Fixed, ...]], ...] | None
    node_type: NodeType = field(compare=False)
    attributes: Mapping[str, Any] = field(compare=False)


@lru_cache(maxsize=16_384)
def _probe(request: _Request) -> Probe:
    node_type, slots = request.node_type, None
    attributes = {
        name: True if isinstance(value, Mode) else value
        for name, value in request.attributes.items()
    }
    token = observer.set(None)
    try:
        if node_type.is_layer or node_type.name in (PARAMETER, CONSTANT):
            member, attributes = construct_blank(node_type, attributes), {}
            slots = {
                name: Slot(parameter.value.desc, parameter.requires_grad)
                for name, parameter in parameters_of(member).items()
            }
        else:
            member, slots = node_type.target, {}
        if request.ports is None:
            return Probe(slots)
        with Builder() as builder:
            given = {
                port: [s.value if isinstance(s, Fixed) else Tensor.wrap(Value(s)) for s in sources]
                for port, sources in request.ports
            }
            arguments = port_arguments(node_type, given) | attributes
            result = member if isinstance(member, Tensor) else member(**arguments)
        graph = builder.graph
        return Probe(
            slots, None, map_leaves(_describe, result), graph, _cost(graph), _windows(graph)
        )
    except CellcraftError as error:
        return Probe(slots, error.with_traceback(None))
    except (TypeError, ValueError, IndexError, AttributeError, ArithmeticError) as error:
        return Probe(slots, InvalidTypeError(f"cannot take these inputs ({error})."))
    finally:
        observer.reset(token)


def lower_operator(
    node_type: OperatorType, attributes: Mapping[str, Any], inputs: Mapping[str, Sequence[Any]]
) -> tuple[Value, ...]:
    """Apply the kernel operators that an operator node stands for.

    At the ports stand Values, Elements, or numbers, which take the first tensor's dtype.
    """
    values = {
        port: [assume(item) if isinstance(item, Elements) else item for item in items]
        for port, items in inputs.items()
    }
    dtypes = (item.dtype for items in values.values() for item in items if isinstance(item, Value))
    dtype = next(dtypes, np.dtype(np.float32))
    for port, items in values.items():
        kind = None if port in node_type.static else dtype
        items[:] = [item if isinstance(item, Value) else constant(item, kind) for item in items]
    return node_type.lower(values, attributes)


def probe_operator(
    node_type: OperatorType, attributes: Mapping[str, Any], inputs: Mapping[str, tuple[Any, ...]]
) -> Probe:
    """Record an operator node on inputs that have only shapes.

    At the ports stand TensorDescs, Elements, or Fixed numbers.
    """
    ports = tuple(inputs.items())
    return _probe_operator(
        _Request(node_type.target, repr(attributes), ports, node_type, attributes)
    )


@lru_cache(maxsize=16_384)
def _probe_operator(request: _Request) -> Probe:
    assert isinstance(request.node_type, OperatorType)

    def operand(item: Any) -> Any:
        if isinstance(item, TensorDesc):
            return Value(item)
        return item.value if isinstance(item, Fixed) else item

    token = observer.set(None)
    try:
        with Builder() as builder:
            given = {port: list(map(operand, items)) for port, items in request.ports or ()}
            outputs = lower_operator(request.node_type, request.attributes, given)
            known = tuple(map(elements_of, outputs))
        graph, descs = builder.graph, tuple(output.desc for output in outputs)
        return Probe({}, None, descs, graph, _cost(graph), _windows(graph), known)
    except CellcraftError as error:
        return Probe({}, error.with_traceback(None))
    except (TypeError, ValueError, LookupError, AttributeError, ArithmeticError) as error:
        return Probe({}, InvalidTypeError(f"cannot take these inputs and attributes ({error})."))
    finally:
        observer.reset(token)


def _describe(item: Any) -> TensorDesc:
    if not isinstance(item, Tensor):
        raise InvalidTypeError("needs a tensor among its inputs.")
    return item.value.desc


class _Ones(dict[str, int]):
    """Gives every symbol the size 1."""

    def __contains__(self, _: object) -> bool:
        return True

    def __missing__(self, _: str) -> int:
        return 1


def per_sample(size: int | Symbolic) -> int:
    return int(substitute(size, _Ones()))


def _cost(graph: Graph) -> int:
    return sum(per_sample(node.operator.multiply_adds(node)) for node in graph.nodes)


def _windows(graph: Graph) -> tuple[tuple[int, int], ...]:
    windows: list[Any] = []
    for node in graph.nodes:
        if node.operator.name in ("Conv", "MaxPool", "AveragePool"):
            attributes = node.operator.attributes
            kernel = (attributes.get("kernel_shape") or node.inputs[1].shape)[-1]
            dilation = (attributes.get("dilations") or (1,))[-1]
            windows.append(((kernel - 1) * dilation + 1, (attributes["strides"] or (1,))[-1]))
    return tuple(windows)
