"""The workloads as ONNX files, for the peers that only infer."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from workloads import (
    BatchNorm,
    Conv,
    Dense,
    EncoderLayer,
    Layer,
    Lstm,
    MaxPool,
    Residual,
    Skip,
    Up,
    Workload,
)


class OnnxWriter:
    """Write layers as ONNX nodes with random weights."""

    def __init__(self) -> None:
        self.rng = np.random.default_rng(0)
        self.nodes: list[Any] = []
        self.constants: list[Any] = []

    def node(self, op: str, *inputs: str, **attributes: object) -> str:
        name = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(op, inputs, [name], **attributes))
        return name

    def constant(self, value: object, dtype: str = "float32") -> str:
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value, dtype), name))
        return name

    def weight(self, fan_in: int, *shape: int) -> str:
        return self.constant(self.rng.standard_normal(shape) / math.sqrt(fan_in))

    def positive(self, size: int) -> str:
        return self.constant(self.rng.uniform(0.9, 1.1, size))

    def dense(self, x: str, cin: int, cout: int) -> str:
        product = self.node("MatMul", x, self.weight(cin, cin, cout))
        return self.node("Add", product, self.weight(cin, cout))

    def encoder(self, x: str, layer: EncoderLayer) -> str:
        width, heads = layer.width, layer.heads

        def project(*order: int) -> str:
            shape = self.constant([0, 0, heads, width // heads], "int64")
            split = self.node("Reshape", self.dense(x, width, width), shape)
            return self.node("Transpose", split, perm=order)

        def add_norm(a: str, b: str) -> str:
            scale, shift = self.positive(width), self.weight(width, width)
            return self.node("LayerNormalization", self.node("Add", a, b), scale, shift)

        scores = self.node("MatMul", project(0, 2, 1, 3), project(0, 2, 3, 1))
        scores = self.node("Mul", scores, self.constant((width // heads) ** -0.5))
        mixed = self.node("MatMul", self.node("Softmax", scores), project(0, 2, 1, 3))
        mixed = self.node("Transpose", mixed, perm=(0, 2, 1, 3))
        mixed = self.node("Reshape", mixed, self.constant([0, 0, width], "int64"))
        y = add_norm(x, self.dense(mixed, width, width))
        hidden = self.node("Relu", self.dense(y, width, layer.hidden))
        return add_norm(y, self.dense(hidden, layer.hidden, width))

    def layer(self, x: str, layer: Layer) -> str:
        match layer:
            case Conv(cin, cout, kernel, stride, pad, groups, bias):
                fan_in = cin // groups * kernel * kernel
                weights = [self.weight(fan_in, cout, cin // groups, kernel, kernel)]
                weights += [self.weight(fan_in, cout)] if bias else []
                return self.node(
                    "Conv", x, *weights, strides=[stride] * 2, pads=[pad] * 4, group=groups
                )
            case Dense(cin, cout):
                return self.dense(x, cin, cout)
            case BatchNorm(n):
                moments = self.positive(n), self.weight(n, n), self.weight(n, n), self.positive(n)
                return self.node("BatchNormalization", x, *moments)
            case MaxPool(kernel, stride, pad):
                return self.node(
                    "MaxPool", x, kernel_shape=[kernel] * 2, strides=[stride] * 2, pads=[pad] * 4
                )
            case Residual(body, shortcut):
                return self.node(
                    "Relu", self.node("Add", self.chain(x, body), self.chain(x, shortcut))
                )
            case EncoderLayer():
                return self.encoder(x, layer)
            case Lstm(cin, hidden):
                shapes = [(4 * hidden, cin), (4 * hidden, hidden), (8 * hidden,)]
                weights = [self.weight(hidden, 1, *shape) for shape in shapes]
                steps = self.node("Transpose", x, perm=(1, 0, 2))
                outputs = self.node("LSTM", steps, *weights, hidden_size=hidden)
                return self.node(
                    "Flatten", self.node("Gather", outputs, self.constant(-1, "int64"))
                )
            case Up(cin, cout):
                return self.node(
                    "ConvTranspose", x, self.weight(cin, cin, cout, 2, 2), strides=[2, 2]
                )
            case Skip(body):
                return self.node("Concat", x, self.chain(x, body), axis=1)
            case "relu":
                return self.node("Relu", x)
            case "relu6":
                return self.node("Clip", x, self.constant(0), self.constant(6))
            case "flatten":
                return self.node("Flatten", x)
            case "spatial_mean":
                return self.node("Flatten", self.node("GlobalAveragePool", x))
            case "sequence_mean":
                return self.node("ReduceMean", x, axes=[1], keepdims=0)

    def chain(self, x: str, layers: Sequence[Layer]) -> str:
        for layer in layers:
            x = self.layer(x, layer)
        return x


def serialized(workload: Workload) -> bytes:
    """The network for one sample, whose input is called "input"."""
    writer = OnnxWriter()
    output = writer.chain("input", workload.layers)
    graph = helper.make_graph(
        writer.nodes,
        "workload",
        [helper.make_tensor_value_info("input", TensorProto.FLOAT, (1, *workload.sample))],
        [helper.make_tensor_value_info(output, TensorProto.FLOAT, (1, workload.classes))],
        writer.constants,
    )
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)
    return model.SerializeToString()
