"""Running the rare operators in onnx's reference implementation, as custom operators."""

import base64
import functools
import zlib
from collections.abc import Mapping, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from cellcraft.design.operators.known import known
from cellcraft.formats.onnx.messages import NEWEST, OnnxCall, declare, to_node
from cellcraft.formats.onnx.registration import REFERENCE, RESULT
from cellcraft.formats.onnx.rules.operands import dtype_of
from cellcraft_kernel.errors import InvalidValueError, TraceError, UnsupportedError
from cellcraft_kernel.graph import (
    Array,
    Dim,
    TensorDesc,
    Value,
    constant,
    current_builder,
    is_executing,
    random_source,
    symbol,
)
from cellcraft_kernel.operators.custom import Custom

may_borrow: ContextVar[bool] = ContextVar("may_borrow", default=True)


def is_sketching() -> bool:
    """Whether only shapes are wanted: a design's inference records one node, with no inputs."""
    builder = current_builder()
    return builder is not None and not builder.execute and not builder.graph.inputs


def unknown_size(place: str) -> Dim:
    """A symbol for a size that depends on the data, the same each time for one place."""
    return symbol(f"size{zlib.crc32(place.encode()) % 10**4}")


def isolated(
    type: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], opset: int
) -> tuple[str, list[Value]]:
    """A model of just this node, as text, and the values that are its inputs."""
    attributes = dict(attributes)
    captured, count = attributes.pop("captures", ()), attributes.pop("outputs", 1)
    own = len(operands) - len(captured)
    names = [f"cellcraft/{i}" if value else "" for i, value in enumerate(operands[:own])]
    results = [f"cellcraft/result{index}" for index in range(count)]
    node = to_node(OnnxCall(type, names, results, attributes), opset)
    graph, inputs = helper.make_graph([node], type, [], []), []
    for name, value in zip([*names, *captured], operands, strict=True):
        array = known(value) if value else None
        if array is not None and array.dtype != object and array.size <= 64:
            graph.initializer.append(numpy_helper.from_array(np.asarray(array), name))
        elif value:
            graph.input.add(name=name)
            inputs.append(value)
    graph.output.extend(map(helper.make_empty_tensor_value_info, results))
    opsets = {"": NEWEST} | {node.domain: opset}
    imports = [helper.make_opsetid(*entry) for entry in opsets.items()]
    model = helper.make_model(graph, opset_imports=imports)
    return base64.b64encode(model.SerializeToString()).decode(), inputs


def borrow(
    type: str, operands: Sequence[Value | None], attributes: Mapping[str, Any], opset: int
) -> tuple[Value, ...]:
    if not may_borrow.get():
        raise UnsupportedError(f"{type} runs only in {REFERENCE}.")
    model, inputs = isolated(type, operands, attributes, opset)
    if is_executing():
        arrays = Custom(REFERENCE, (("model", model),)).call_guarded(
            "function", compute, *[value.array for value in inputs]
        )
        for array in arrays:
            if not isinstance(array, np.ndarray | np.generic) or array.dtype.kind not in "biuf":
                raise UnsupportedError(f"{type} gives something that is no tensor of numbers.")
        return tuple(Custom(RESULT)(constant(array), *inputs) for array in arrays)
    # A result that read no clock would be worked out once, although it may be random.
    clock = [random_source()[0]] if type.startswith(("Random", "Multinomial", "Dropout")) else []
    return Custom(REFERENCE, (("model", model),)).all_outputs(*inputs, *clock)


def infer(*descs: TensorDesc, model: str) -> tuple[TensorDesc, ...]:
    """The outputs' shapes and dtypes, by ONNX's shape rule.

    In a sketch, a size that depends on the data gets a new symbol.
    """
    typed = onnx.load_from_string(base64.b64decode(model))
    for declared, desc in zip(typed.graph.input, descs, strict=False):
        declared.CopyFrom(declare(declared.name, desc))
    sizes: dict[str, Dim] = {str(size): size for desc in descs for size in desc.shape}
    try:
        outputs = onnx.shape_inference.infer_shapes(typed, strict_mode=True).graph.output
    except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
        raise InvalidValueError(f"cannot take these inputs: {str(error).strip()}") from error

    def size(dim: Any, place: str) -> Dim:
        if dim.HasField("dim_value") or dim.dim_param in sizes:
            return sizes.get(dim.dim_param, dim.dim_value)
        if not is_sketching():
            raise TraceError(f"{typed.graph.name} gives a shape that depends on the data.")
        return unknown_size(f"{model}{descs}{place}")

    results = []
    for index, output in enumerate(outputs):
        tensor = output.type.tensor_type
        if not tensor.HasField("shape"):
            raise TraceError(f"{typed.graph.name} gives something whose shape cannot be foreseen.")
        shape = [size(dim, f"{index} {axis}") for axis, dim in enumerate(tensor.shape.dim)]
        results.append(TensorDesc(shape, dtype_of(tensor.elem_type)))
    return tuple(results)


def compute(*arrays: Array, model: str) -> list[Array]:
    evaluator = _evaluator(model)
    return list(evaluator.run(None, dict(zip(evaluator.input_names, arrays, strict=False))))


@functools.lru_cache(maxsize=256)
def _evaluator(model: str) -> Any:
    from onnx.reference import ReferenceEvaluator

    return ReferenceEvaluator(base64.b64decode(model))
