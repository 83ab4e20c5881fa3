"""For each of TensorFlow's operators, the GE operator that it becomes.

Attributes go across under their own names unless a rule says otherwise, so one that the GE operator
does not have becomes a problem of the node.
"""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from cellcraft.formats.tensorflow.schema import DataType, NodeDef


class Rule(NamedTuple):
    type: str
    renames: Mapping[str, str] = {}
    defaults: Mapping[str, Any] = {}
    """Under GE's names: where TensorFlow's default or meaning differs from GE's."""
    adjust: Callable[[dict[str, Any]], None] | None = None


def _explicit_pads(values: dict[str, Any]) -> None:
    data_format = str(values.get("data_format", "NDHWC" if len(values["pads"]) == 6 else "NHWC"))
    pairs = values.get("explicit_paddings")
    if values.get("padding") == "EXPLICIT" and isinstance(pairs, tuple) and len(pairs) == 8:
        by_axis = dict(zip(data_format, zip(pairs[::2], pairs[1::2], strict=True), strict=False))
        if by_axis.get("N") == by_axis.get("C") == (0, 0) and {"H", "W"} <= by_axis.keys():
            values["pads"] = by_axis["H"] + by_axis["W"]
            del values["explicit_paddings"]


def _lower_case_mode(values: dict[str, Any]) -> None:
    values["mode"] = str(values.get("mode")).lower()


_SAME_NAME = """
    Abs Acos Acosh Add AddN Asin Asinh Atan Atanh AudioSpectrogram AvgPool AvgPool3D BatchMatMul
    BatchToSpaceND BiasAdd BroadcastArgs BroadcastTo Ceil ClipByValue Concat ConcatV2 Cos Cosh
    Cumsum DepthToSpace Div DivNoNan Einsum Elu Equal Erf Erfc Exp ExpandDims Expm1
    ExtractImagePatches FakeQuantWithMinMaxArgs FakeQuantWithMinMaxVars Fill Floor FloorDiv FloorMod
    Gather GatherNd GatherV2 Greater GreaterEqual Identity IdentityN IsInf IsNan LRN Less LessEqual
    Log Log1p LogicalAnd LogicalNot LogicalOr MatrixBandPart MaxPool MaxPool3D Maximum Mfcc Minimum
    Mod Mul Neg NotEqual OneHot OnesLike Pack Pad Pow Range Rank RealDiv Reciprocal Relu Relu6
    ResizeBicubic ReverseV2 RfftMagnitude Round Rsqrt Select SelectV2 Selu Sigmoid Sign Sin Sinh
    Slice SoftmaxCrossEntropyWithLogits Softplus Softsign SpaceToBatchND SpaceToDepth Split SplitV
    Sqrt Square SquaredDifference StopGradient StridedSlice Sub Tan Tanh Tile Transpose Unpack
    ZerosLike
"""
_OTHER_NAME = {
    "AddV2": "Add", "All": "ReduceAll", "Any": "ReduceAny", "BatchMatMulV2": "BatchMatMul",
    "BatchMatMulV3": "BatchMatMul", "BiasAddV1": "BiasAdd", "Inv": "Reciprocal",
    "LogSoftmax": "LogSoftmaxV2", "Max": "ReduceMax", "Mean": "ReduceMean", "Min": "ReduceMin",
    "PadV2": "PadV3", "Prod": "ReduceProd", "ResizeBilinear": "ResizeBilinearV2",
    "ResizeNearestNeighbor": "ResizeNearestNeighborV2", "Rint": "Round", "Softmax": "SoftmaxV2",
    "Sum": "ReduceSum", "TopKV2": "TopK", "TruncateDiv": "Div", "TruncateMod": "Mod",
    "Snapshot": "Identity", "PlaceholderWithDefault": "Identity", "CheckNumerics": "Identity",
    "EnsureShape": "Identity", "ReadVariableOp": "Identity",
    "FakeQuantWithMinMaxVarsPerChannel": "FakeQuantWithMinMaxVars",
}  # fmt: skip
_UNPADDED = {"pads": (0, 0, 0, 0)}
_HWCN = {**_UNPADDED, "filter_format": "HWCN"}

RULES = {
    **{name: Rule(name) for name in _SAME_NAME.split()},
    **{name: Rule(type) for name, type in _OTHER_NAME.items()},
    **{f"FusedBatchNorm{version}": Rule("BatchNorm") for version in ("", "V2", "V3")},
    "ArgMax": Rule("ArgMaxV2", {"output_type": "dtype"}),
    "ArgMin": Rule("ArgMin", {"output_type": "dtype"}),
    "Cast": Rule("Cast", {"DstT": "dst_type"}),
    "Conv2D": Rule("Conv2D", {}, {**_HWCN, "groups": None}, _explicit_pads),
    "Conv2DBackpropInput": Rule("Conv2DTranspose", {}, _HWCN, _explicit_pads),
    "Conv3D": Rule("Conv3D", {}, {"pads": (0,) * 6, "filter_format": "DHWCN"}),
    "DepthwiseConv2dNative": Rule("DepthwiseConv2D", {}, _UNPADDED, _explicit_pads),
    "LeakyRelu": Rule("LeakyRelu", {"alpha": "negative_slope"}, {"negative_slope": 0.2}),
    "MatMul": Rule("MatMul", {"transpose_a": "transpose_x1", "transpose_b": "transpose_x2"}),
    "MirrorPad": Rule("PadV3", adjust=_lower_case_mode),
    "Reshape": Rule("Reshape", {}, {"allowzero": True}),
    "Shape": Rule("Shape", {"out_type": "dtype"}),
    "Size": Rule("Size", {"out_type": "dtype"}),
    "Squeeze": Rule("Squeeze", {"squeeze_dims": "axis"}),
}
RULES |= {
    name: Rule("BatchMatMul", {"adj_x": "adj_x1", "adj_y": "adj_x2"})
    for name in RULES
    if "BatchMatMul" in name
}

# Hints that change no result, a count that the wires give, and defaults that switch nothing on.
_HINTS = ("use_cudnn_on_gpu", "validate_indices", "grad_a", "grad_b", "grad_x", "grad_y", "N")
_INERT = {"explicit_paddings": (), "Truncate": False, "incompatible_shape_error": True}
_INERT |= {"bad_indices_policy": ""}

LOOP_OPERATORS = ("Enter", "Exit", "NextIteration", "LoopCond", "While", "StatelessWhile")
_LOOP = "is part of a TensorFlow while loop, which Cellcraft cannot run."
_BRANCH = "is part of a loop, or of a branch that depends on the data, which Cellcraft cannot run."
_VARIABLE = "is a variable, whose values are not in this file. Freeze the graph first."
REASONS = {
    **dict.fromkeys(LOOP_OPERATORS, _LOOP),
    **dict.fromkeys(("Switch", "Merge", "If", "StatelessIf"), _BRANCH),
    **dict.fromkeys(("Variable", "VariableV2", "VarHandleOp"), _VARIABLE),
    **dict.fromkeys(
        ("PartitionedCall", "StatefulPartitionedCall"),
        "calls a function. Freeze the graph with its functions inlined.",
    ),
    **dict.fromkeys(("Const", "Placeholder"), "has a dtype, such as text, that Cellcraft lacks."),
}


def translate(node: NodeDef) -> tuple[str, list[str], dict[str, Any]]:
    """The type, the inputs in GE's order, and the attributes."""
    if (rule := RULES.get(node.op)) is None:
        plain = {k: str(v) if isinstance(v, str) else v for k, v in node.attributes.items()}
        return f"tf.{node.op}", node.inputs, plain
    values = dict(rule.defaults)
    for name, value in node.attributes.items() if rule.type != "Identity" else ():
        is_inert = name in _INERT and type(value) is type(_INERT[name]) and value == _INERT[name]
        # The dtypes of inputs are stated again as attributes. That of a result is renamed.
        first = value[0] if isinstance(value, tuple) and value else value
        is_echo = isinstance(first, DataType) and name not in rule.renames
        if not (is_inert or is_echo or name in _HINTS):
            values[rule.renames.get(name, name)] = str(value) if isinstance(value, str) else value
    if rule.adjust:
        rule.adjust(values)
    inputs = node.inputs
    if node.op == "Conv2DBackpropInput" and len(inputs) == 3:
        inputs = [inputs[0], inputs[2], inputs[1]]
    return f"ge.{rule.type}", inputs, values
