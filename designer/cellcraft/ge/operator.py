"""An operator while it is being described. A graph makes a node of it, and then follows it."""

from __future__ import annotations

import inspect
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import MISSING
from typing import Any, ClassVar, NamedTuple, Self
from weakref import WeakSet

import numpy as np

from cellcraft.catalogue import NodeType, Port, suggestion
from cellcraft.design.document.literals import check_literal
from cellcraft.design.document.names import check_imported_name
from cellcraft.design.edits.holding import as_array
from cellcraft.ge.descriptors import FORMAT_ND, TensorDesc, as_desc
from cellcraft_kernel.errors import (
    CellcraftError,
    InvalidIndexError,
    InvalidTypeError,
    InvalidValueError,
)
from cellcraft_kernel.graph import Array


class UnknownNameError(CellcraftError, AttributeError):
    pass


class Outlet(NamedTuple):
    operator: Operator
    output: int


class Operator:
    """Every setter returns the operator. Keywords of the constructor set inputs and attributes.

    An input takes an operator, an `(operator, output)` pair, or values, which the node then holds.
    """

    node_type: ClassVar[NodeType]

    def __init__(self, name: str | None = None, **given: Any) -> None:
        self.name = None if name is None else check_imported_name(name)
        self.inputs: dict[str, list[Outlet | Array | None]] = {}
        self.attributes: dict[str, Any] = {}
        self.input_descs: dict[str, TensorDesc] = {}
        self.output_descs: dict[str, TensorDesc] = {}
        self.control_inputs: list[Operator] = []
        self._graphs: WeakSet[Any] = WeakSet()
        ports = [port.name for port in self.node_type.ports]
        for key, value in given.items():
            (self.set_input if key in ports else self.set_attr)(key, value)

    @property
    def type(self) -> str:
        return type(self).__name__

    def get_name(self) -> str | None:
        return self.name

    def get_op_type(self) -> str:
        return self.type

    def __repr__(self) -> str:
        return f"{self.name} ({self.type})" if self.name else self.type

    def __getattr__(self, name: str) -> Any:
        hint = suggestion(name, [each for each in dir(type(self)) if each[0] != "_"])
        raise UnknownNameError(f"{self.type} has no {name!r:.80}.{hint}")

    def join(self, graph: Any) -> None:
        """Have a graph follow this operator's later changes."""
        self._graphs.add(graph)

    def _change(self, port: str | None, **fields: Any) -> Self:
        """Give fields new values, unless a graph that has this operator refuses them."""
        before = {name: getattr(self, name) for name in fields}
        vars(self).update(fields)
        try:
            for graph in list(self._graphs):
                graph.follow(self, port)
        except CellcraftError:
            vars(self).update(before)
            raise
        return self

    def _unknown(self, what: str, name: object, known: list[str]) -> InvalidValueError:
        hint = suggestion(name, known) or (f" It has {', '.join(known)}." if known else "")
        return InvalidValueError(f"{self} has no {what} {name!r:.80}.{hint}")

    def _port(self, name: str) -> Port:
        for port in self.node_type.ports:
            if port.name == name:
                return port
        raise self._unknown("input", name, [port.name for port in self.node_type.ports])

    @property
    def output_count(self) -> int:
        if self.type == "IdentityN":
            return len(self.inputs.get("x", ()))
        parts = self.attributes.get("num_split", self.attributes.get("num"))
        return parts if isinstance(parts, int) else len(self.node_type.outputs)

    def outlet(self, output: int | str = 0) -> Outlet:
        """An output by its number or its name. The parts of a Split are y0, y1, …."""
        names = list(self.node_type.outputs)
        if isinstance(output, str):
            numbered = re.fullmatch(rf"{re.escape(names[0])}(\d{{1,9}})", output)
            if output not in names and not numbered:
                raise self._unknown("output", output, names)
            output = names.index(output) if output in names else int(output[len(names[0]) :])
        splits = {"num_split", "num"} & self.node_type.attributes.keys()
        is_open = splits and not splits & self.attributes.keys()
        if type(output) is not int or output < 0 or not (is_open or output < self.output_count):
            raise InvalidIndexError(f"{self} has no output {output!r:.80}.")
        return Outlet(self, output)

    def _source(self, port: str, source: Any, output: int | str = 0) -> Outlet | Array:
        match source:
            case Operator():
                return source.outlet(output)
            case (Operator() as operator, int() | str() as chosen):
                return operator.outlet(chosen)
        if (format := getattr(getattr(source, "desc", None), "format", FORMAT_ND)) != FORMAT_ND:
            self.input_descs.setdefault(port, TensorDesc((), format))
        return as_array(source, f"{self}'s input {port}, unless it is given an operator,")

    def set_input(self, port: str, source: Any, output: int | str = 0) -> Self:
        """A port that takes many, such as ConcatD's x, is given a list."""
        is_list = self._port(port).many and isinstance(source, list | tuple)
        is_pair = is_list and [isinstance(each, Operator) for each in source] == [True, False]
        is_pair = is_pair and isinstance(source, tuple) and isinstance(source[1], int | str)
        sources = source if is_list and not is_pair else [] if source is None else [source]
        wired = [self._source(port, each, output) for each in sources]
        return self._change(port, inputs=self.inputs | {port: wired})

    def create_dynamic_input(self, port: str, count: int) -> Self:
        if not self._port(port).many or type(count) is not int or not 0 < count <= 100_000:
            raise InvalidValueError(f"{self} cannot have {count!r:.80} inputs {port}.")
        self.inputs[port] = [None] * count
        return self

    def set_dynamic_input(self, port: str, index: int, source: Any, output: int | str = 0) -> Self:
        sources = [*self.inputs.get(self._port(port).name, ())]
        if type(index) is not int or not 0 <= index <= len(sources):
            raise InvalidIndexError(f"{self} has no input {port}{index!r:.80}.")
        sources[index : index + 1] = [self._source(port, source, output)]
        is_full = all(each is not None for each in sources)
        return self._change(port if is_full else None, inputs=self.inputs | {port: sources})

    def add_control_input(self, source: Operator) -> Self:
        if not isinstance(source, Operator):
            raise InvalidTypeError(f"A control edge starts at an operator, not {source!r:.80}.")
        return self._change("", control_inputs=[*self.control_inputs, source])

    def set_attr(self, name: str, value: Any) -> Self:
        declared = self.node_type.attributes
        if name not in declared:
            raise self._unknown(
                "attribute", name, [*declared, *(p.name for p in self.node_type.ports)]
            )
        plain = value.tolist() if isinstance(value, np.ndarray | np.generic) else value
        parsed = check_literal(declared[name].parse(plain, f"{self}"), name)
        return self._change(None, attributes=self.attributes | {name: parsed})

    def get_attr(self, name: str) -> Any:
        declared = self.node_type.attributes
        if name not in self.attributes and (
            name not in declared or declared[name].default is MISSING
        ):
            raise self._unknown("value for", name, list(self.attributes))
        return self.attributes[name] if name in self.attributes else declared[name].default

    def update_input_desc(self, port: str, desc: TensorDesc) -> Self:
        """Describe an input. Only the format counts: shapes and dtypes are inferred."""
        descs = self.input_descs | {self._port(port).name: as_desc(desc)}
        return self._change(None, input_descs=descs)

    def update_output_desc(self, output: str, desc: TensorDesc) -> Self:
        self.outlet(output)
        return self._change(None, output_descs=self.output_descs | {output: as_desc(desc)})

    def sources(self) -> Iterator[Operator]:
        for sources in self.inputs.values():
            yield from (each.operator for each in sources if isinstance(each, Outlet))
        yield from self.control_inputs


class DataOperator(Operator):
    """An input of the graph. Give it a descriptor, or the keywords shape, format and dtype."""

    def __init__(
        self, name: str | None = None, desc: TensorDesc | None = None, **given: Any
    ) -> None:
        described = {key: given.pop(key) for key in ("shape", "format", "dtype") if key in given}
        super().__init__(name, **given)
        if desc is not None or described:
            self.update_output_desc("y", TensorDesc(**described) if desc is None else desc)

    def set_input(self, port: str, source: Any, output: int | str = 0) -> Self:
        raise InvalidValueError(f"{self} is an input, so its x only carries a descriptor.")

    @property
    def desc(self) -> TensorDesc | None:
        return self.output_descs.get("y") or self.input_descs.get("x")


class ConstOperator(Operator):
    """A constant or a weight. Its values are a `value`, a `source` or an `init`, in that order."""

    values: Array | None = None

    def __init__(self, name: str | None = None, value: Any = None, **given: Any) -> None:
        super().__init__(name, **given)
        self.set_attr("value", value)

    def set_attr(self, name: str, value: Any) -> Self:
        if name != "value":
            return super().set_attr(
                name, os.fspath(value) if isinstance(value, os.PathLike) else value
            )
        desc = getattr(value, "desc", None)
        descs = {"y": desc} if isinstance(desc, TensorDesc) else self.output_descs
        dtype = self.attributes.get("dtype")
        values = None if value is None else as_array(value, f"{self}'s value", dtype)
        return self._change("value", values=values, output_descs=descs)

    def get_attr(self, name: str) -> Any:
        return self.values if name == "value" else super().get_attr(name)


def operator_class(
    name: str, node_type: NodeType, base: type[Operator] = Operator
) -> type[Operator]:
    """The class for one type, with a method for each port and attribute, which completion finds."""
    members: dict[str, Any] = {"node_type": node_type, "__module__": "cellcraft.ge.op"}

    def add(method_name: str, general: str, key: str, help: str) -> None:
        def method(self: Operator, *arguments: Any, **keywords: Any) -> Any:
            try:
                signature.bind(self, *arguments, **keywords)
            except TypeError as error:
                raise InvalidTypeError(f"{self}'s {method_name}: {error}.") from None
            return getattr(self, general)(key, *arguments, **keywords)

        function: Callable[..., Any] = getattr(base, general)
        this, _, *others = inspect.signature(function).parameters.values()
        signature = method.__signature__ = inspect.Signature([this, *others])  # type: ignore[attr-defined]
        method.__name__, method.__doc__, members[method_name] = method_name, help, method

    for port in node_type.ports:
        key = port.name
        add(f"set_input_{key}", "set_input", key, f"Connect the input {key}.")
        add(f"set_input_{key}_by_name", "set_input", key, f"Connect {key} to a named output.")
        add(f"update_input_desc_{key}", "update_input_desc", key, f"Describe the input {key}.")
        if port.many:
            add(f"create_dynamic_input_{key}", "create_dynamic_input", key, "Say how many.")
            add(f"set_dynamic_input_{key}", "set_dynamic_input", key, "Connect one of them.")
    for key in node_type.outputs:
        add(f"update_output_desc_{key}", "update_output_desc", key, f"Describe the output {key}.")
    for key, attribute in node_type.attributes.items():
        add(f"set_attr_{key}", "set_attr", key, attribute.help)
        add(f"get_attr_{key}", "get_attr", key, attribute.help)

    lines = [f"{key}: {attribute.help}" for key, attribute in node_type.attributes.items()]
    members["__doc__"] = "\n".join([node_type.help, "", *lines])
    if base is Operator:
        keyword, required = inspect.Parameter.KEYWORD_ONLY, "<required>"
        defaults = {port.name: None for port in node_type.ports} | {
            key: required if each.default is MISSING else each.default
            for key, each in node_type.attributes.items()
        }
        members["__signature__"] = inspect.Signature(
            [inspect.Parameter("name", inspect.Parameter.POSITIONAL_OR_KEYWORD, default=None)]
            + [inspect.Parameter(key, keyword, default=value) for key, value in defaults.items()]
        )
    return type(name, (base,), members)
