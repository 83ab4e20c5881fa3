"""The reference ONNX models, and small ones written out in ONNX's text syntax."""

import numpy as np
import onnx
import onnxruntime

from tests import reference

KEY = b"demo-key-0123456"


def entries():
    return reference.models("onnx")


def path_of(name):
    return reference.path("models", "onnx", f"{name}.onnx")


def recorded(name):
    """A reference model's inputs, and its outputs."""
    with np.load(path_of(name).with_suffix(".npz")) as stored:
        return [
            {key.partition(":")[2]: stored[key] for key in stored if key.startswith(side)}
            for side in ("in:", "out:")
        ]


def parse(text, opset=21, domains=""):
    return onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["": {opset}{domains}]>{text}')


def in_onnxruntime(model, inputs):
    source = model.SerializeToString() if isinstance(model, onnx.ModelProto) else model
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 4
    options.add_session_config_entry("session.x64quantprecision", "1")  # or 8-bit sums saturate
    return onnxruntime.InferenceSession(source, options).run(None, inputs)


def weights_of(model):
    return {t.name: onnx.numpy_helper.to_array(t).tobytes() for t in model.graph.initializer}


def normal(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, np.float32)
