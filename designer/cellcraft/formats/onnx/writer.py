"""A design as an ONNX model.

A design that came from ONNX goes back with its own nodes, names and metadata, and in its own opset
if that can express what was added.
"""

import base64
from collections.abc import Iterator, Mapping
from dataclasses import replace
from importlib.metadata import version

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import GraphProto, ModelProto, NodeProto, TensorProto, helper, numpy_helper

from cellcraft.design.document.node_types import written_out
from cellcraft.design.document.structure import Link
from cellcraft.design.editor import DesignEditor
from cellcraft.design.operators.constants import CONST
from cellcraft.design.weights.meaning import PREFIX
from cellcraft.formats.onnx import float16, messages
from cellcraft.formats.onnx.checking import RejectedError, require_valid
from cellcraft.formats.onnx.messages import NEWEST, OnnxCall
from cellcraft.formats.onnx.opsets import OLDEST, modern, nodes_of
from cellcraft.formats.onnx.preparing import wrapping
from cellcraft.formats.onnx.preparing.preparation import Preparation
from cellcraft.formats.onnx.spelling import Spelling
from cellcraft.formats.onnx.transcript import Undescribed, transcribe
from cellcraft_kernel.arguments import check_count
from cellcraft_kernel.errors import FileError, UnsupportedError
from cellcraft_kernel.graph import Array, Graph, Origin, Symbolic, Value

MAX_BYTES = 2**31 - 2**26
MAX_INLINE_BYTES = 1024
"""With external data, smaller constants stay in the model: runtimes read shapes from them."""
PAGE = 4096
LOWEST = 17
"""The opset of a design of layers, unless a node needs a later one."""


class OnnxFile:
    """Making one finds every obstacle, and copies no large weight.

    Without an `opset`, it has that of the design's own file, or the lowest that serves. A
    `preparation` goes around the network, and `in_float16` is how its weights are stored.
    """

    def __init__(
        self,
        design: DesignEditor,
        opset: int | None = None,
        preparation: Preparation | None = None,
        in_float16: bool = False,
    ) -> None:
        self._preparation, self._ends = preparation, ""
        self._header = _parsed(ModelProto, design.document.metadata.get("onnx", ""))
        own = messages.opsets_of(self._header).get("", LOWEST)
        if opset is None:
            opsets = sorted({own, *range(max(own, LOWEST), NEWEST + 1)})
        else:
            opsets = [check_count("opset", opset, OLDEST, NEWEST)]
        self._prefers_external = bool(design.document.metadata.get("external_data"))
        # A file's own node that runs, but that the checker rejects, is written as its arithmetic.
        lowered: set[str] = set()
        runnable = {i.type for i in design.nodes if i.probe and i.block is design.document.root}
        while True:
            graph, stems = transcribe(design, opsets[0] if opsets[0] < own else None, lowered)
            self._spell(design, graph, stems, opsets[0])
            if in_float16:
                self._halve_weights()
            try:
                self._model = self._in_first_of(opsets)
                return
            except RejectedError as error:
                if error.node_type in lowered or f"onnx.{error.node_type}" not in runnable:
                    raise
                lowered.add(error.node_type)

    def _spell(
        self, design: DesignEditor, graph: Graph, stems: dict[Value, str], opset: int
    ) -> None:
        taken = self._preparation.names if self._preparation else ()
        self._spelling = Spelling(graph, stems, opset, taken)
        self._unread = {self._spelling.hold(array, name) for name, array in _unread(design)}
        self._fixed = set(_fixed_floats(design))
        self._name, self._inputs, self._outputs = design.name, graph.inputs, graph.outputs

    def _halve_weights(self) -> None:
        spelling, casts = self._spelling, []
        for name, array in list(spelling.constants.items()):
            if name not in self._unread and (half := float16.halved(array)) is not None:
                stored = spelling.hold(half, name + float16.STORED)
                casts.append(OnnxCall("Cast", [stored], [name], {"to": TensorProto.FLOAT}))
                self._fixed |= {stored} if name in self._fixed else set()
                del spelling.constants[name]
        spelling.calls[:0] = casts

    def _in_first_of(self, opsets: list[int]) -> ModelProto:
        refusals = []
        for opset in opsets:
            try:
                require_valid(model := self._assemble(opset), self._spelling.origins)
            except UnsupportedError as error:
                refusals.append(error)
            else:
                return model
        raise refusals[0]

    def files(
        self, name: str, external_data: bool | None, properties: Mapping[str, str]
    ) -> dict[str, list[bytes | memoryview]]:
        """The pieces of each file, by its name. The model itself comes last."""
        model, constants = ModelProto(), self._spelling.constants
        model.CopyFrom(self._model)
        others = {e.key: e.value for e in model.metadata_props if not e.key.startswith(PREFIX)}
        if self._preparation:
            properties = wrapping.properties(properties, self._preparation, self._ends)
        helper.set_model_props(model, others | dict(properties))
        large = [tensor for tensor in model.graph.initializer if messages.lacks_values(tensor)]
        too_large = sum(constants[tensor.name].nbytes for tensor in large) > MAX_BYTES
        if external_data is None:
            external_data = too_large or self._prefers_external
        elif too_large and not external_data:
            raise FileError("One ONNX file holds 2 GB, so these weights need external_data=True.")
        pieces: list[bytes | memoryview] = []
        offset = 0
        for tensor in large:
            array = constants[tensor.name]
            content = np.ascontiguousarray(array, array.dtype.newbyteorder("<")).reshape(-1).data
            if not external_data:
                tensor.raw_data = content.tobytes()
                continue
            tensor.data_location = TensorProto.EXTERNAL
            place = {"location": f"{name}.data", "offset": offset, "length": array.nbytes}
            for key, value in place.items():
                tensor.external_data.add(key=key, value=str(value))
            pieces += [content.cast("B"), bytes(-array.nbytes % PAGE)]
            offset += array.nbytes + len(pieces[-1])
        data = {f"{name}.data": pieces} if pieces else {}
        return data | {name: [model.SerializeToString()]}

    def _assemble(self, opset: int) -> ModelProto:
        model, constants = ModelProto(), self._spelling.constants
        model.CopyFrom(self._header)
        graph = model.graph
        graph.name = graph.name or self._name
        if not self._header.opset_import:
            model.producer_name, model.producer_version = "Cellcraft", version("cellcraft")
        graph.node.extend(n for call in self._spelling.calls for n in self._nodes(call, opset))
        read = {name for node in graph.node for name in messages.reads(node)} | self._unread
        graph.initializer.extend(_tensor(n, array) for n, array in constants.items() if n in read)
        for tensor in (each for each in graph.initializer if each.name in self._fixed):
            tensor.doc_string = messages.FIXED
        self._declare(graph)
        if self._preparation:
            self._ends = wrapping.wrap(graph, self._preparation, opset)
        opsets = messages.opsets_of(model)
        if not opsets or "" in opsets or any(not node.domain for node in graph.node):
            opsets[""] = opset
        for domain in {node.domain for node in graph.node} - opsets.keys():
            kinds = {f"{domain}.{node.op_type}" for node in graph.node if node.domain == domain}
            schemas = filter(None, map(messages.schema_of, kinds))
            newest = max((schema.since_version for schema in schemas), default=1)
            opsets[domain] = wrapping.OPSETS.get(domain, newest) if self._preparation else newest
        if opsets != messages.opsets_of(model):
            del model.opset_import[:]
            model.opset_import.extend(helper.make_opsetid(*entry) for entry in opsets.items())
            model.ir_version = helper.find_min_ir_version_for(model.opset_import, True)
        if {each.name for each in graph.initializer} - {each.name for each in graph.input}:
            model.ir_version = max(model.ir_version, 4)  # Before that, weights were inputs too.
        return model

    def _declare(self, graph: GraphProto) -> None:
        """The inputs and outputs. The file's own words for them are kept while they are true."""
        old_inputs = {each.name: each for each in self._header.graph.input}
        old_outputs = {each.name: each for each in self._header.graph.output}
        inputs = {
            name: _declared(name, v, old_inputs.get(name)) for name, v in self._inputs.items()
        }
        unchanged = all(each is old_inputs.get(name) for name, each in inputs.items())
        stored = {tensor.name: tensor for tensor in graph.initializer}
        for name in old_inputs.keys() & stored.keys():
            value = Value(messages.desc_of(stored[name]))
            inputs[name] = _declared(name, value, old_inputs[name])
        order = old_inputs if unchanged and _in_order(self._inputs, old_inputs) else self._inputs
        graph.ClearField("input")
        graph.input.extend(inputs[n] for n in {**order, **inputs} if n in inputs)
        graph.ClearField("output")
        graph.output.extend(
            _declared(name, value, old_outputs.get(name), leniently=unchanged)
            for name, value in self._outputs.items()
        )

    def _nodes(self, call: OnnxCall, opset: int) -> Iterator[NodeProto]:
        info, origins = self._spelling.kept.get(call.outputs[0]), self._spelling.origins
        attributes = dict(call.attributes)
        captured, own = attributes.pop("captures", ()), attributes.get("opset", opset)
        if "." in call.type and messages.schema_of(call.type):
            attributes.pop("opset", None)  # Otherwise it is the operator's own attribute.
        split = len(call.inputs) - len(captured)
        bare = replace(call, inputs=call.inputs[:split], attributes=attributes)
        try:
            for node in nodes_of(bare, opset, self._spelling.constants, self._spelling.hold):
                messages.rename_captures(
                    node, dict(zip(captured, call.inputs[split:], strict=True))
                )
                if own != opset and not node.domain:
                    self._convert_subgraphs(node, own, opset)
                if info:
                    node.MergeFrom(_parsed(NodeProto, info.node.metadata.get("onnx", "")))
                yield node
        except UnsupportedError as error:
            error.origin = Origin(info.address, info.type) if info else origins.get(call.name)
            raise

    def _convert_subgraphs(self, holder: NodeProto, old: int, new: int) -> None:
        for graph in messages.subgraphs(holder):
            converted = []
            for node in graph.node:
                self._convert_subgraphs(node, old, new)
                call = modern(messages.to_call(node), old, self._spelling.hold)
                call.attributes |= {} if "." in call.type else {"opset": old}
                converted += nodes_of(call, new, self._spelling.constants, self._spelling.hold)
            graph.ClearField("node")
            graph.node.extend(converted)


def _fixed_floats(design: DesignEditor) -> Iterator[str]:
    """The names of the floats that never learn, which an initializer would not tell by itself."""
    for info in design.nodes:
        held = {
            info.parameter_name(key): s.desc for key, s in info.slots.items() if not s.trainable
        }
        held |= {each.name: each.desc for each in written_out(info.node).values()}
        yield from (name for name, desc in held.items() if desc.dtype.kind == "f")


def _unread(design: DesignEditor) -> Iterator[tuple[str, Array]]:
    """The file's constants that no node reads, such as a BatchNorm's count of batches."""
    for info in design.nodes:
        is_imported = info.node.type == CONST and "outputs" in info.node.metadata
        if is_imported and not info.block.consumers(info.node.id):
            yield from (
                held for held in design.operands(info) if held and not isinstance(held, Link)
            )


def _parsed(kind: type[messages.Proto], text: object) -> messages.Proto:
    try:
        return kind.FromString(base64.b64decode(str(text)))
    except (DecodeError, ValueError) as error:
        raise FileError("What the design noted of its ONNX file is damaged.") from error


def _in_order(names: Mapping[str, object], among: Mapping[str, object]) -> bool:
    return list(names) == [name for name in among if name in names]


def _tensor(name: str, array: Array) -> TensorProto:
    """An array as a TensorProto. A large one is left without its values."""
    if array.nbytes <= MAX_INLINE_BYTES:
        return numpy_helper.from_array(array, name)
    code = helper.np_dtype_to_tensor_dtype(array.dtype)
    return TensorProto(name=name, dims=array.shape, data_type=code)


def _declared(
    name: str, value: Value, old: onnx.ValueInfoProto | None, leniently: bool = False
) -> onnx.ValueInfoProto:
    """`old` if it describes the value. `leniently`, only sizes that both state must agree."""
    if isinstance(value, Undescribed):
        return old or helper.make_empty_tensor_value_info(name)
    new = messages.declare(name, value.desc)
    if old is None or old.type.tensor_type.elem_type != new.type.tensor_type.elem_type:
        return new
    if not old.type.tensor_type.HasField("shape"):
        return new

    def agrees(dim: onnx.TensorShapeProto.Dimension, size: int | Symbolic) -> bool:
        if dim.dim_value > 0:
            return dim.dim_value == size or (leniently and isinstance(size, Symbolic))
        is_renamed = dim.dim_param.isidentifier() and dim.dim_param != str(size)
        return leniently or (isinstance(size, Symbolic) and not is_renamed)

    dims = old.type.tensor_type.shape.dim
    return old if len(dims) == len(value.shape) and all(map(agrees, dims, value.shape)) else new
