"""ONNX's operators as node types, and whole ONNX graphs applied under the current builder.

An operator runs by its rule if it has one, else by the function that ONNX defines it with, and else
in onnx's reference implementation.
"""

import inspect
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import onnx
from onnx import AttributeProto, FunctionProto, NodeProto

from cellcraft.catalogue import Attribute, Port
from cellcraft.design.operators.registry import (
    NAMESPACES,
    OPERATOR_TYPES,
    OperatorType,
    call_operator,
    declare,
    register_operator_type,
)
from cellcraft.formats.onnx import borrowing, messages
from cellcraft.formats.onnx.control_flow import CONTROL_FLOW
from cellcraft.formats.onnx.messages import NEWEST, OnnxCall, schema_of, to_node
from cellcraft.formats.onnx.opsets import modern
from cellcraft.formats.onnx.rules import RULES, Rule
from cellcraft.formats.onnx.rules.operands import narrowed, widened
from cellcraft_kernel.errors import (
    CellcraftError,
    InvalidTypeError,
    InvalidValueError,
    TraceError,
    UnsupportedError,
)
from cellcraft_kernel.graph import Array, Origin, Value, constant

PREFIX = "onnx."
NEVER_BORROWED = ("LSTM", "GRU", "RNN", "Loop", "Cast", "CastLike", "ConstantOfShape")
"""The reference ignores the recurrent options that the rules lack, stacks a Loop's outputs in the
wrong shape, and has element types that the kernel has not."""
HAD_FLOAT_ATTRIBUTES = ("Clip", "Pad")
"""In old opsets. Those become float32 operands, whatever the dtype of the data."""
NOT_NODE_TYPES = ("Constant", "Upsample", "Scatter")
_FAULTS = (TypeError, ValueError, LookupError, ArithmeticError, AttributeError)

Operands = Sequence[Value | None]


def as_node(node: NodeProto, opsets: Mapping[str, int], hold: Callable[[Array], str]) -> OnnxCall:
    """The node in the form that its type takes."""
    opset = opsets.get(messages.domain_of(node.domain), 1)
    call = modern(messages.to_call(node), opset, hold)
    node_type, captured = OPERATOR_TYPES.get(PREFIX + call.type), messages.captures(node)
    while call.outputs and not call.outputs[-1]:
        call.outputs.pop()
    if captured:
        fixed = sum(not port.many for port in node_type.ports) if node_type else 0
        call.inputs += [""] * (fixed - len(call.inputs)) + captured
        call.attributes["captures"] = tuple(captured)
    if node_type and call.type not in RULES:
        call.attributes["opset"] = opset
    if node_type and "outputs" in node_type.attributes and len(call.outputs) > 1:
        call.attributes["outputs"] = len(call.outputs)
    return call


def apply_nodes(
    nodes: Iterable[NodeProto], values: dict[str, Value], opsets: Mapping[str, int]
) -> None:
    """Add the nodes' outputs to `values`."""

    def hold(array: Array) -> str:
        values[name := f"cellcraft/held{len(values)}"] = constant(array)
        return name

    for node in nodes:
        if (array := messages.constant_of(node)) is not None:
            values[node.output[0]] = constant(array)
            continue
        call = as_node(node, opsets, hold)
        if PREFIX + call.type not in OPERATOR_TYPES:
            raise UnsupportedError(f"Cellcraft does not have the operator {call.type}.")
        operands = [values[name] if name else None for name in call.inputs]
        while operands and operands[-1] is None:
            operands.pop()
        try:
            results = call_operator(OPERATOR_TYPES[PREFIX + call.type], operands, call.attributes)
        except CellcraftError as error:
            error.origin = Origin(call.name or call.outputs[0], PREFIX + call.type)
            raise
        if len(results) < len(call.outputs):
            raise UnsupportedError(f"{call.type} cannot give {len(call.outputs)} outputs.")
        values.update(zip(call.outputs, results, strict=False))


def apply_graph(
    graph: onnx.GraphProto, given: Mapping[str, Value], opsets: Mapping[str, int]
) -> tuple[Value, ...]:
    values = {each.name: constant(messages.to_array(each)) for each in graph.initializer}
    values |= given
    apply_nodes(graph.node, values, opsets)
    return tuple(values[output.name] for output in graph.output)


def _by_rule(type: str, rule: Rule, operands: Operands, attributes: dict[str, Any]) -> Any:
    halves = [value for value in operands if value and value.dtype == "float16" and rule.widens]
    wide = [widened(value) if value and value in halves else value for value in operands]
    result = rule.function(*wide, **attributes)
    results = [result] if isinstance(result, Value) else list(result)
    for index, value in enumerate(results[:1] if type == "LayerNormalization" else results):
        is_narrow = halves and (type != "Pow" or operands[0] in halves)
        if is_narrow and value.dtype == "float32":
            results[index] = narrowed(value, halves[0].dtype)
    return results


def _by_function(
    type: str, schema: Any, operands: Operands, attributes: dict[str, Any], opset: int
) -> tuple[Value, ...]:
    count = attributes.pop("outputs", 1)
    names = [f"input{index}" if value else "" for index, value in enumerate(operands)]
    node = to_node(OnnxCall(type, names, [f"output{i}" for i in range(count)], attributes), opset)
    if schema.has_context_dependent_function:
        types = [
            messages.declare("", value.desc).type.SerializeToString() if value else b""
            for value in operands[: len(node.input)]
        ]
        content = schema.get_context_dependent_function(node.SerializeToString(), types)
        body = FunctionProto.FromString(content)
    else:
        body = FunctionProto()
        body.CopyFrom(schema.function_body)
    if not body.node:
        raise UnsupportedError("has no definition for these inputs.")
    settings = {name: each.default_value for name, each in schema.attributes.items()}
    settings |= {each.name: each for each in node.attribute}
    missing = {name for name, value in zip(body.input, operands, strict=False) if not value}
    for inner in body.node:
        inner.input[:] = ["" if name in missing else name for name in inner.input]
        for each in [each for each in inner.attribute if each.ref_attr_name]:
            name, setting = each.name, settings[each.ref_attr_name]
            each.CopyFrom(setting)
            each.name = name
            if not setting.type:
                inner.attribute.remove(each)
    values = {name: value for name, value in zip(body.input, operands, strict=False) if value}
    apply_nodes(body.node, values, messages.opsets_of(body))
    return tuple(values[name] for name in body.output[:count])


def _by_subgraphs(
    type: str, operands: Operands, attributes: Mapping[str, Any], opset: int
) -> tuple[Value, ...]:
    names = attributes.get("captures", ())
    own = len(operands) - len(names)
    captured = dict(zip(names, filter(None, operands[own:]), strict=True))

    def run(name: str, *inputs: Value) -> tuple[Value, ...]:
        graph = AttributeProto.FromString(attributes[name]).g
        given = dict(zip([each.name for each in graph.input], inputs, strict=True))
        return apply_graph(graph, captured | given, {"": opset})

    return CONTROL_FLOW[type](run, *operands[:own])


def _check_dtypes(schema: Any, operands: Operands) -> None:
    """Refuse floats of two dtypes where the schema has one type, as every runtime would."""
    bound: dict[str, Value] = {}
    for index, value in enumerate(operands if schema.inputs else ()):
        formal = schema.inputs[min(index, len(schema.inputs) - 1)]
        if value and value.dtype.kind == "f" and formal.is_homogeneous:
            first = bound.setdefault(formal.type_str, value)
            if first.dtype != value.dtype:
                raise InvalidTypeError(
                    f"gets both {first.dtype} and {value.dtype}, but takes only one dtype. Cast "
                    "one to the other's."
                )


def _lower(type: str, operands: Operands, settings: dict[str, Any]) -> Any:
    rule = RULES.get(type)
    opset = NEWEST if rule else settings.pop("opset", NEWEST)
    schema, declared = schema_of(type, opset), OPERATOR_TYPES[PREFIX + type]
    if not (schema or rule):
        raise UnsupportedError(f"is not in opset {opset}.")
    if schema and type not in (*CONTROL_FLOW, *HAD_FLOAT_ATTRIBUTES):
        _check_dtypes(schema, operands)
    extra = settings.keys() - declared.attributes.keys()
    for name in extra - {"captures", *(schema.attributes if schema else ())}:
        raise declared.refuse_attribute(name)
    # What is passed on leaves out the defaults, which the schema has too.
    given = {
        name: value
        for name, value in settings.items()
        if name in extra or value != declared.attributes[name].default
    }
    try:
        if rule and extra:
            raise declared.refuse_attribute(min(extra))
        if rule:
            return _by_rule(type, rule, operands, settings)
        if type in CONTROL_FLOW:
            return _by_subgraphs(type, operands, given, opset)
        if _has_function(schema) and "captures" not in given:
            return _by_function(type, schema, operands, dict(given), opset)
    except UnsupportedError:
        if type in NEVER_BORROWED or schema is None or not borrowing.may_borrow.get():
            raise
    except TraceError:
        if not borrowing.is_sketching() or schema is None:
            raise
        given.pop("flatten", None)
        given.setdefault("outputs", _output_count(schema, operands, given))
        model, inputs = borrowing.isolated(type, operands, given, opset)
        return tuple(map(Value, borrowing.infer(*[v.desc for v in inputs], model=model)))
    return borrowing.borrow(type, operands, given, opset)


def _output_count(schema: Any, operands: Operands, attributes: Mapping[str, Any]) -> int:
    if schema.name == "Split":
        return operands[1].sizes[0] if operands[1] else int(attributes["num_outputs"])
    return int(
        schema.max_output if schema.name in ("LSTM", "GRU", "RNN") else max(schema.min_output, 1)
    )


def _has_function(schema: Any) -> bool:
    return bool(schema.has_function or schema.has_context_dependent_function)


def _register(
    type: str, ports: Sequence[Port], attributes: dict[str, Attribute], **traits: Any
) -> None:
    def lower(*operands: Value | None, **settings: Any) -> Any:
        try:
            return _lower(type, operands, settings)
        except CellcraftError:
            raise
        except _FAULTS as error:
            raise InvalidValueError(
                f"cannot take these inputs and attributes ({error})."
            ) from error

    register_operator_type(
        OperatorType(
            name=PREFIX + type,
            family=NAMESPACES["onnx"],
            python_name=PREFIX + type,
            target=lower,
            is_layer=False,
            ports=tuple(ports),
            signature=tuple(ports),
            attributes=attributes,
            gathers_last=any(port.many for port in ports),
            takes_any_attribute=True,
            **traits,
        )
    )


def _register_rule(type: str, rule: Rule) -> None:
    inputs = inspect.signature(rule.function).parameters.values()
    keywords = inspect.signature(RULES[rule.like].function).parameters.values()
    defaults = {p.name: p.default for p in keywords if p.kind is p.KEYWORD_ONLY} | dict(rule.also)
    _register(
        type,
        [
            Port(p.name, p.default is None, p.kind is p.VAR_POSITIONAL)
            for p in inputs
            if p.kind not in (p.KEYWORD_ONLY, p.VAR_KEYWORD)
        ],
        {name: declare(name, default) for name, default in defaults.items()},
        help=f"ONNX's {type}. {inspect.getdoc(rule.function) or ''}".strip(),
        static=rule.static,
        statistics=rule.statistics,
    )


def _register_schema(type: str, schema: Any) -> None:
    option = schema.FormalParameterOption
    ports = [
        Port(each.name.lower(), each.option != option.Single, each.option == option.Variadic)
        for each in schema.inputs
    ]
    has_graphs = any(int(a.type) == AttributeProto.GRAPH for a in schema.attributes.values())
    if has_graphs and not any(port.many for port in ports):
        ports.append(Port("captured", optional=True, many=True))
    slow = type not in CONTROL_FLOW and not _has_function(schema)
    _register(
        type,
        ports,
        {"opset": declare("opset", schema.since_version), "outputs": declare("outputs", 1)},
        help=f"ONNX's {type}." + slow * " It runs in onnx's reference implementation, slowly.",
        slow=slow,
    )


for _type, _rule in RULES.items():
    _register_rule(_type, _rule)
for _schema in onnx.defs.get_all_schemas():
    _type = ".".join(filter(None, (_schema.domain, _schema.name)))
    if _type not in RULES and _type not in NOT_NODE_TYPES:
        _register_schema(_type, _schema)
