"""What differs from one framework to another."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import MISSING, replace
from typing import Any, ClassVar

import numpy as np

from cellcraft.catalogue import NodeType
from cellcraft.codegen.syntax import (
    Bracketed,
    Expr,
    Hole,
    Verbatim,
    as_tuple,
    binary,
    call,
    literal,
    with_keyword,
)
from cellcraft.codegen.training import Training
from cellcraft.convert.identifiers import is_plain_name
from cellcraft.design.analysis.body import reads_frozen_statistics
from cellcraft.design.document.instances import NodeInfo
from cellcraft.design.document.structure import Argument, Mode
from cellcraft.ops.dtypes import DType
from cellcraft_kernel.graph import Array, Symbolic
from cellcraft_kernel.graph.dims import Quotient, symbols_in


class Values:
    """One node's attributes as expressions."""

    def __init__(self, info: NodeInfo, target: Target, sizes: Mapping[str, str]) -> None:
        self.info, self._target, self._sizes = info, target, sizes

    def of(self, info: NodeInfo) -> Values:
        return Values(info, self._target, self._sizes)

    def dtype(self, name: str) -> Verbatim:
        return self._target.dtype(name)

    def __getitem__(self, name: str) -> Any:
        return (self.info.resolved or {})[name]

    def __call__(self, name: str, default: Any = MISSING, value: Any = MISSING) -> Expr:
        """The attribute, or `value` made from it. It is left out where it equals `default`."""
        declared = self.info.node_type.attributes[name]
        value = self[name] if value is MISSING else value
        if isinstance(value, Mode):
            return "False" if reads_frozen_statistics(self.info) else "self.training"
        if symbols_in(value):
            return self.plain(value, name)
        if isinstance(declared.kind, DType) or name == "dtype":
            value, default = (
                self._target.dtype(v) if type(v) is str else v for v in (value, default)
            )
        return as_given(
            Hole(value, name, "", default, is_size=declared.is_inferred), self.info, name
        )

    def plain(self, value: Any, hint: str = "value") -> Expr:
        """A value that may hold sizes which are read from a tensor at run time."""
        if isinstance(value, tuple) and symbols_in(value):
            return as_tuple(self.plain(item, hint) for item in value)
        return self._size(value) if isinstance(value, Symbolic) else Hole(value, hint)

    def _size(self, size: Any) -> str:
        if isinstance(size, str):
            return self._sizes[size]
        if isinstance(size, Quotient):
            return f"({self._size(size.dividend)} // {self._size(size.divisor)})"
        if not isinstance(size, Symbolic):
            return str(size)
        terms = [
            " * ".join(map(self._size, factors if scale == 1 and factors else (*factors, scale)))
            for factors, scale in reversed(size.terms)
        ]
        return terms[0] if size.name else f"({' + '.join(terms)})"

    def subscript(self, items: tuple[Any, ...]) -> Expr:
        def bound(value: Any) -> Expr:
            return "" if value is None else self.plain(value, "index")

        def spell(item: Any) -> Expr:
            if not isinstance(item, slice):
                return "..." if item is Ellipsis else literal(None) if item is None else bound(item)
            step = (":", bound(item.step)) if item.step is not None else ""
            return bound(item.start), ":", bound(item.stop), step

        parts = [part for item in items for part in (", ", spell(item))][1:]
        return "[", tuple(parts) or "()", "]"


def as_given(hole: Hole, info: NodeInfo, attribute: str) -> Hole:
    """Name a hole after the enclosing block's argument, if the design gives it one."""
    written = info.node.attributes.get(attribute)
    if not isinstance(written, Argument):
        return hole
    # An argument that nobody named is called after the attribute that it was made for.
    stem = written.name.rstrip("_0123456789")
    is_named = all(node.attributes.get(stem) != written for node in info.block.walk())
    return replace(hole, hint=written.name, is_argument=True, is_named=is_named)


def elements_of(values: Values) -> Any:
    """A constant's value as nested lists, with no more digits than its dtype keeps."""
    array = np.array(values["value"], values["dtype"])
    return (array.astype(str).astype(float) if array.dtype.kind == "f" else array).tolist()


def operator_call(values: Values, ports: Mapping[str, Expr]) -> Expr:
    """`a + b` or `x[…]`."""
    operator = values.info.node_type.operator or ""
    if operator == "[]":
        return *ports.values(), values.subscript(values["index"])
    left, right = ports.values()
    return binary(left, operator, right)


def positional_first(info: NodeInfo, ports: Mapping[str, Expr]) -> list[Expr]:
    """A layer's arguments: by position until one is left out, and by keyword from there on."""
    arguments, in_order = [], True
    for port, (name, value) in zip(info.ports, ports.items(), strict=False):
        in_order = (
            in_order and port.name == name and not (port.optional and isinstance(value, Hole))
        )
        arguments.append(value if in_order else with_keyword(name, value))
    return arguments


Locate = Callable[[NodeInfo], str]
"""Gives the expression for a member, from the root: `self.blocks[0].conv`."""


class Target(ABC):
    base_class: ClassVar[str]
    method: ClassVar[str]
    """The method that computes."""
    reserved: ClassVar[frozenset[str]]
    """The attributes that the base class has, which a member cannot be named."""
    to_eval: ClassVar[str] = ""
    """What puts a new network in eval mode, if it does not start so."""
    has_original_names: ClassVar[bool] = False
    """Whether members that came from this framework keep names that Python does not allow."""
    weights_suffix: ClassVar[str]
    containers: ClassVar[Mapping[str, str]]
    imports: ClassVar[tuple[str, ...]]
    """Lines that import one name each. A line is written if its name is used."""
    save: ClassVar[str]
    """The statement that saves `network` after training."""
    definitions: ClassVar[Mapping[str, str]] = {}
    """Classes and functions that are written if they are used."""

    @abstractmethod
    def dtype(self, name: str) -> Verbatim: ...

    @abstractmethod
    def has_layer(self, node_type: NodeType) -> bool:
        """Whether code can name the layer. Otherwise it becomes a class with its traced body."""

    @abstractmethod
    def layer(self, values: Values) -> Expr:
        """The expression that constructs a layer."""

    def in_sequence(self, members: tuple[Expr, ...]) -> tuple[Expr, ...]:
        """The arguments of a SequentialCell without names."""
        return (Bracketed("[", members, "]", may_repeat=True),)

    def assignment(self, name: str, member: Expr) -> Expr:
        """The statement that makes a member one of `self`."""
        if is_plain_name(name):
            return f"self.{name} = ", member
        return call("setattr", "self", literal(name), member)

    @abstractmethod
    def tensor_member(self, name: str, values: Values) -> Expr:
        """The statement that makes a Parameter or a constant."""

    @abstractmethod
    def call_layer(self, values: Values, layer: str, ports: Mapping[str, Expr]) -> Expr: ...

    @abstractmethod
    def call_function(self, values: Values, ports: Mapping[str, Expr]) -> Expr: ...

    @abstractmethod
    def finish(self, root: NodeInfo, members: list[NodeInfo], locate: Locate) -> Iterator[str]:
        """Lines for the end of the network's constructor."""

    @abstractmethod
    def freeze(self, member: str) -> Iterator[str]: ...

    @abstractmethod
    def hold_statistics(self, member: str, info: NodeInfo) -> Iterator[str]:
        """Lines that keep training from changing a frozen layer's moving statistics."""

    def slot_name(self, info: NodeInfo, slot: str) -> str:
        return slot

    def convert(self, info: NodeInfo, slot: str, array: Array) -> Array:
        return array

    @abstractmethod
    def write_weights(
        self, arrays: Mapping[str, Array], shared: Mapping[str, str], metadata: Mapping[str, str]
    ) -> bytes:
        """`shared` maps each further name of a tied Parameter to its name in `arrays`."""

    @abstractmethod
    def loader(self, constructor: str, weights_file: str) -> str: ...

    @abstractmethod
    def runner(self, pick: str) -> str:
        """The definition of `run`, from arrays to an array. `pick` chooses among the outputs."""

    @abstractmethod
    def learner(self, training: Training) -> str: ...
