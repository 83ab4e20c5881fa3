"""The workloads in OpenVINO, which only infers."""

import openvino

from as_onnx import serialized
from workloads import Step, Workload, make_batch

VERSION = openvino.__version__.partition("-")[0]


def build(workload: Workload, train: bool, threads: int, narrow: bool = False) -> list[Step]:
    core, inputs = openvino.Core(), [make_batch(workload, train)[0]]
    settings = {
        "INFERENCE_NUM_THREADS": threads,
        "INFERENCE_PRECISION_HINT": "bf16" if narrow else "f32",
    }
    compiled = core.compile_model(core.read_model(serialized(workload)), "CPU", settings)
    request = compiled.create_infer_request()
    return [lambda: request.infer(inputs, share_inputs=True)]
