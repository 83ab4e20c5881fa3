"""Groups the nodes that one kernel can run, so that what passes between them is never stored."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field

from cellcraft_kernel.compiler.folding import is_constant
from cellcraft_kernel.graph import Graph, Node, Operator, Value
from cellcraft_kernel.operators.activations import Clip, ClipGrad, Relu, ReluGrad, SoftmaxGrad
from cellcraft_kernel.operators.arithmetic import Add, Div, Mul
from cellcraft_kernel.operators.convolution import Conv, ConvTranspose
from cellcraft_kernel.operators.integer_products import IntegerConv, IntegerGemm
from cellcraft_kernel.operators.matrix import Gemm, MatMul
from cellcraft_kernel.operators.normalization import BatchNormalization, BatchNormTraining
from cellcraft_kernel.operators.optimizer_steps import OptimizerStep
from cellcraft_kernel.operators.pooling import MaxPoolGradient
from cellcraft_kernel.operators.shape import Reshape

# What each kernel can do to its result before storing it, in the order in which it does so.
EPILOGUES: dict[type[Operator], tuple[str, ...]] = {
    MatMul: ("scale", "bias", "addend", "clamp", "gate"),
    Gemm: ("addend", "clamp", "gate"),
    Conv: ("addend", "clamp", "gate"),
    ConvTranspose: ("addend", "clamp", "gate"),
    IntegerGemm: ("addend", "clamp"),
    IntegerConv: ("addend", "clamp"),
    BatchNormalization: ("addend", "clamp"),
    BatchNormTraining: ("addend", "clamp"),
    MaxPoolGradient: ("gate",),
    SoftmaxGrad: ("scale",),
}


@dataclass(eq=False)
class FusedGroup:
    """Nodes that run as one: either element-wise nodes, or one node and its epilogue.

    The epilogue is `scale × result + bias + addend`, clamped between `low` and `high`. With a
    `gate` it is instead kept where the gate lies between them, which is a clamp's gradient.
    """

    nodes: list[Node] = field(default_factory=list)
    is_elementwise: bool = False
    scale: float = 1.0
    bias: Value | None = None
    addend: Value | None = None
    gate: Value | None = None
    low: float = -math.inf
    high: float = math.inf


def fuse(graph: Graph, instructions: Callable[[Node], int | None], limit: int) -> list[FusedGroup]:
    """The graph's nodes in groups, in an order in which they can run.

    `instructions` is the length of a node's element-wise program, if it has one. No group's
    programs add up to more than `limit`.
    """
    users = graph.users()
    results = {*graph.outputs.values(), *graph.updates.values()}
    places = {node: place for place, node in enumerate(graph.nodes)}
    groups: dict[Node, FusedGroup] = {}

    # Of two nodes whose results are added, the later one finds its addend ready.
    for head in reversed(graph.nodes):
        if (steps := EPILOGUES.get(type(head.operator))) is None:
            continue
        group = groups[head] = FusedGroup([head])
        readers = [places[user] for value in head.outputs[1:] for user in users.get(value, ())]
        deadline = min(readers, default=len(places))
        while steps:
            value = group.nodes[-1].output
            if value in results or len(users.get(value, ())) != 1:
                break
            (node,) = users[value]
            if node in groups or places[node] >= deadline:
                break
            if not (isinstance(node.operator, Reshape) and isinstance(head.operator, Gemm)):
                if (step := _absorb(group, node, value, steps)) is None:
                    break
                steps = () if step == "clamp" else steps[steps.index(step) + 1 :]
            group.nodes.append(node)
            groups[node] = group

    lengths: dict[FusedGroup, int] = {}
    for node in reversed(graph.nodes):
        if node in groups:
            continue
        length = instructions(node)
        wanting = {groups[user] for value in node.outputs for user in users.get(value, ())}
        group = wanting.pop() if len(wanting) == 1 else FusedGroup()
        if not (
            length is not None
            and group.is_elementwise
            and results.isdisjoint(node.outputs)
            and node.output.shape == group.nodes[-1].output.shape
            and not isinstance(group.nodes[-1].operator, OptimizerStep)  # which runs last
            and lengths[group] + length <= limit
        ):
            group = FusedGroup(is_elementwise=length is not None)
        group.nodes.insert(0, node)
        groups[node] = group
        lengths[group] = lengths.get(group, 0) + (length or 0)
    return [groups[node] for node in graph.nodes if node is groups[node].nodes[-1]]


def _absorb(group: FusedGroup, node: Node, value: Value, steps: tuple[str, ...]) -> str | None:
    """Make `node`, which reads `value`, part of the epilogue if it is one of `steps`."""
    if node.output.shape != value.shape:
        return None
    is_first = node.inputs[0] is value
    other = node.inputs[-1 if is_first else 0]
    is_number = is_constant(other) and other.array.size == 1
    match node.operator:
        case Mul() if "scale" in steps and is_number:
            group.scale = other.array.item()
            return "scale"
        case Div() if "scale" in steps and is_number and is_first and other.array.item():
            group.scale = 1 / other.array.item()
            return "scale"
        case Add() if "addend" in steps and other.shape == value.shape:
            group.addend = other
            return "addend"
        case Add() if "bias" in steps and other.shape == value.shape[-1:]:
            group.bias = other
            return "bias"
        case Relu() | Clip() if "clamp" in steps:
            group.low, group.high = _bounds(node.operator)
            return "clamp"
        case ReluGrad() | ClipGrad() if "gate" in steps and is_first and other.shape == value.shape:
            group.gate, (group.low, group.high) = other, _bounds(node.operator)
            return "gate"
    return None


def _bounds(clamp: Operator) -> tuple[float, float]:
    if not isinstance(clamp, Clip | ClipGrad):
        return 0.0, math.inf
    return (
        -math.inf if clamp.min is None else clamp.min,
        math.inf if clamp.max is None else clamp.max,
    )
