"""The workloads in onnxruntime, which only infers, and its int8 files of them."""

import logging
from pathlib import Path

import numpy as np
import onnxruntime

from as_onnx import serialized
from workloads import Step, Workload, make_batch

VERSION = onnxruntime.__version__


def build(workload: Workload, train: bool, threads: int) -> list[Step]:
    return [load(serialized(workload), make_batch(workload, train)[0], threads)]


def load(model: str | bytes, inputs: np.ndarray, threads: int) -> Step:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = threads, 3
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
    runtime = onnxruntime.InferenceSession(model, options, ["CPUExecutionProvider"])
    feed = {runtime.get_inputs()[0].name: inputs}
    return lambda: runtime.run(None, feed)


def quantized(workload: Workload, folder: Path) -> Path:
    """A file of the workload as onnxruntime's own tools make it, in the form that it runs best."""
    from onnxruntime import quantization

    class Samples(quantization.CalibrationDataReader):
        feeds = iter([{"input": make_batch(workload, False)[0]}])

        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(self.feeds, None)

    plain, folded, narrow = (folder / f"{name}.onnx" for name in ("plain", "folded", "int8"))
    plain.write_bytes(serialized(workload))
    logging.getLogger().setLevel(logging.ERROR)
    quantization.quant_pre_process(plain, folded, skip_symbolic_shape=True)
    activations = quantization.QuantType.QUInt8
    quantization.quantize_static(
        folded, narrow, Samples(), per_channel=True, activation_type=activations
    )
    return narrow
