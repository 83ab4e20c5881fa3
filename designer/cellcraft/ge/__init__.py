"""Operator graphs in the manner of Ascend's Graph Engine: build, parse, modify, build a model, run.

docs/ge.md maps each call of GE's manual to its form here.
"""

from cellcraft.ge import ir_option, op
from cellcraft.ge.building import (
    OfflineModel,
    build_finalize,
    build_initialize,
    build_model,
    check_support,
    save_model,
)
from cellcraft.ge.custom import register_operator
from cellcraft.ge.descriptors import (
    DT_BOOL,
    DT_DOUBLE,
    DT_FLOAT,
    DT_FLOAT16,
    DT_INT8,
    DT_INT16,
    DT_INT32,
    DT_INT64,
    DT_UINT8,
    DT_UINT16,
    DT_UINT32,
    DT_UINT64,
    FORMAT_HWCN,
    FORMAT_NCHW,
    FORMAT_ND,
    FORMAT_NHWC,
    Shape,
    Tensor,
    TensorDesc,
)
from cellcraft.ge.graph import Graph
from cellcraft.ge.nodes import GNode
from cellcraft.ge.operator import Operator
from cellcraft.ge.parsing import parse_caffe, parse_onnx, parse_tensorflow

__all__ = [
    "DT_BOOL", "DT_DOUBLE", "DT_FLOAT", "DT_FLOAT16", "DT_INT8", "DT_INT16", "DT_INT32", "DT_INT64",
    "DT_UINT8", "DT_UINT16", "DT_UINT32", "DT_UINT64", "FORMAT_HWCN", "FORMAT_NCHW", "FORMAT_ND",
    "FORMAT_NHWC", "GNode", "Graph", "OfflineModel", "Operator", "Shape", "Tensor", "TensorDesc",
    "build_finalize", "build_initialize", "build_model", "check_support", "ir_option", "op",
    "parse_caffe", "parse_onnx", "parse_tensorflow", "register_operator", "save_model",
]  # fmt: skip
