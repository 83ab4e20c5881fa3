"""Graphs, the tensors in them, and the builder that makes or executes them."""

from cellcraft_kernel.graph.builder import (
    Builder,
    assign,
    current_builder,
    is_executing,
    located,
    random_source,
)
from cellcraft_kernel.graph.composite import Composite
from cellcraft_kernel.graph.desc import Array, TensorDesc
from cellcraft_kernel.graph.dims import (
    Dim,
    Shape,
    Symbolic,
    format_shape,
    product,
    substitute,
    symbol,
)
from cellcraft_kernel.graph.graph import MAX_NODES, Graph, Node, Origin
from cellcraft_kernel.graph.operator import INTERNAL, OPSET, Operator
from cellcraft_kernel.graph.randomness import next_key, set_seed
from cellcraft_kernel.graph.replay import bind_sizes, replay, specialise
from cellcraft_kernel.graph.value import OPERATORS, Borrowed, Value, Weight, constant

__all__ = [
    "INTERNAL", "MAX_NODES", "OPERATORS", "OPSET", "Array", "Borrowed", "Builder", "Composite",
    "Dim", "Graph", "Node", "Operator", "Origin", "Shape", "Symbolic", "TensorDesc", "Value",
    "Weight", "assign", "bind_sizes", "constant", "current_builder", "format_shape", "is_executing",
    "located", "next_key", "product", "random_source", "replay", "set_seed", "specialise",
    "substitute", "symbol",
]  # fmt: skip
