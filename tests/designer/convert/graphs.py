"""Small ONNX files, written a node at a time."""

import numpy as np
import onnx
from onnx import helper, numpy_helper

import cellcraft as cc
from cellcraft import nn
from tests.designer.files.models import in_onnxruntime

RANDOM = np.random.default_rng(0)


def drawn(*shape):
    return RANDOM.normal(0, 0.5, shape).astype("f4")


def model(text, stored=None, shape=("N", 4), opset=18, dtype="f4"):
    """From x to y, by nodes in ONNX's text syntax. Python's floats are stored as float32."""
    header = f'<ir_version: 9, opset_import: ["": {opset}]> net () => ()'
    parsed = onnx.parser.parse_model(f"{header} {{ {text} }}")
    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    parsed.graph.input.append(helper.make_tensor_value_info("x", kind, shape))
    parsed.graph.output.append(helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None))
    for name, values in (stored or {}).items():
        array = np.asarray(values)
        array = array.astype("f4") if array.dtype.kind == "f" else array
        parsed.graph.initializer.append(numpy_helper.from_array(array, name))
    return parsed


def opened(parsed, **options):
    return cc.Design.open(parsed.SerializeToString(), **options)


def expected(parsed, x):
    return in_onnxruntime(parsed, {"x": x})[0]


def output(design, x):
    return next(iter(design.run(x).values()))


def learning(design):
    return {name for name, parameter in design.parameters.items() if parameter.requires_grad}


def after_a_step(design, x, target, rate=0.1):
    """The outputs after one step of SGD on the mean squared error."""
    trainer = cc.Model(design, nn.MSELoss(), nn.SGD(design.cell.trainable_params(), rate))
    trainer.train_step(x, target)
    return trainer.predict(x)
