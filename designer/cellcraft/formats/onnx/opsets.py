"""How operators changed between opsets.

A design holds each operator that has a rule in its newest form, so that one rule serves all opsets.
`modern` brings a node into that form, and `aged` takes it back to the opset that is being written.
"""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import NodeProto

from cellcraft.formats.onnx.messages import NEWEST, OnnxCall, schema_of, to_node
from cellcraft_kernel.errors import UnsupportedError
from cellcraft_kernel.graph import Array

OLDEST = 7

REDUCTIONS = [
    f"Reduce{kind}"
    for kind in ("Mean", "Max", "Min", "Prod", "L1", "L2", "LogSum", "LogSumExp", "SumSquare")
]
# The opset from which these attributes are inputs, in this order after the first.
BECAME_INPUTS: dict[str, tuple[int, tuple[str, ...]]] = {
    "Upsample": (9, ("scales",)),
    "Slice": (10, ("starts", "ends", "axes")),
    "TopK": (10, ("k",)),
    "Clip": (11, ("min", "max")),
    "Pad": (11, ("pads", "value")),
    "Dropout": (12, ("ratio",)),
    "Split": (13, ("split",)),
    **dict.fromkeys(("Squeeze", "Unsqueeze", "ReduceSum"), (13, ("axes",))),
    **dict.fromkeys(REDUCTIONS, (18, ("axes",))),
}
_FLOATS = ("scales", "min", "max", "value", "ratio")
_CHANGED_MEANING = {"Scan": 9, "RoiAlign": 16, "DFT": 20}
"""Operators without a rule, which cannot be carried across this opset."""
_LATER_CHOICES = {("mode", "wrap"): 19, ("reduction", "max"): 18, ("reduction", "min"): 18}
_LATER_CHOICES |= {("coordinate_transformation_mode", "half_pixel_symmetric"): 19}
"""The opset from which an attribute may have this value. ONNX's checker does not tell."""
_ALONG_AXIS = ("Softmax", "LogSoftmax", "Hardmax")
_OLD_SAMPLING = {"linear": "bilinear", "cubic": "bicubic"}
_OLD_RESIZE = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}

Hold = Callable[[Array], str]
"""Makes a constant, and returns its name."""


def came_after(type: str, opset: int) -> bool:
    """Whether the operator is ONNX's, but of a later opset."""
    return "." not in type and schema_of(type) is not None and schema_of(type, opset) is None


def modern(old: OnnxCall, opset: int, hold: Hold) -> OnnxCall:
    call = replace(old, inputs=list(old.inputs), attributes=dict(old.attributes))
    attributes = call.attributes
    since, moved = BECAME_INPUTS.get(call.type, (0, ()))
    for name in moved if opset < since else ():
        value = attributes.pop(name, None)
        array = np.array([value] if name == "k" else value)
        if value is not None and array.dtype.kind not in "if":
            raise UnsupportedError(f"cannot have {value!r:.60} as its {name}.")
        dtype = np.float32 if name in _FLOATS else np.int64
        call.inputs.append("" if value is None else hold(array.astype(dtype)))
    if call.type == "Upsample" or (call.type == "Resize" and opset < 11):
        call.type = "Resize"
        call.inputs.insert(1, "")
        attributes |= _OLD_RESIZE
        attributes |= {"mode": "linear"} if attributes.get("mode") == "bilinear" else {}
    elif call.type in _ALONG_AXIS and opset < 13 and attributes.setdefault("axis", 1) != -1:
        attributes["flatten"] = 1
    elif call.type == "GridSample" and attributes.get("mode") in _OLD_SAMPLING.values():
        attributes["mode"] = attributes["mode"].removeprefix("bi")
    elif call.type == "Scatter":
        call.type = "ScatterElements"
    elif call.type == "Split" and not any(call.inputs[1:]):
        attributes.setdefault("num_outputs", len(call.outputs))
    elif call.type == "BatchNormalization" and attributes.get("spatial") == 1:
        del attributes["spatial"]
    return call


def aged(
    new: OnnxCall, opset: int, held: Callable[[str], Array | None], hold: Hold
) -> list[OnnxCall] | None:
    """Nodes of that opset which do the same, or None if it has none."""
    call = replace(new, inputs=list(new.inputs), attributes=dict(new.attributes))
    attributes = call.attributes
    if "." in call.type:  # Another domain's operators do not follow this one's opset.
        return [call]
    change = _CHANGED_MEANING.get(call.type, 0)
    if (attributes.pop("opset", opset) < change) != (opset < change):
        return None
    if any(attributes.get(k) == v and opset < since for (k, v), since in _LATER_CHOICES.items()):
        return None
    if call.type in _ALONG_AXIS:
        flattens = attributes.pop("flatten", 0)
        if opset >= 13:
            return _flattened(call) if flattens else [call]
        if attributes.setdefault("axis", -1) != -1 and not flattens:
            return None
    elif call.type == "Resize" and opset < 11:
        if any(call.inputs[3:]) or any(attributes.pop(k, "") != v for k, v in _OLD_RESIZE.items()):
            return None
        call.type, call.inputs = "Resize" if opset == 10 else "Upsample", call.inputs[:3:2]
    elif call.type == "Resize" and opset < 13:
        call.inputs[1:3] = [name or hold(np.zeros(0, np.float32)) for name in call.inputs[1:3]]
    elif call.type == "Resize":
        call.inputs[1:] = ["" if np.size(held(n)) == 0 else n for n in call.inputs[1:]]  # type: ignore[arg-type]
    elif call.type == "GridSample" and opset < 20 and attributes.get("mode") in _OLD_SAMPLING:
        attributes["mode"] = _OLD_SAMPLING[attributes["mode"]]
    elif call.type == "ScatterElements" and opset < 11:
        call.type = "Scatter"
    elif call.type == "Split" and opset < 18:
        attributes.pop("num_outputs", None)
    elif call.type == "Pad" and opset < 18 and any(call.inputs[3:]):
        return None
    elif call.type == "Slice" and opset < 10 and np.all(held("".join(call.inputs[4:])) == 1):
        del call.inputs[4:]
    elif call.type == "Reshape" and opset < 14 and attributes.get("allowzero"):
        del attributes["allowzero"]  # It only matters to empty tensors.
    since, moved = BECAME_INPUTS.get(call.type, (0, ()))
    if opset < since:
        if any(call.inputs[1 + len(moved) :]):
            return None
        for name, tensor in zip(moved, call.inputs[1:], strict=False):
            if tensor and (array := held(tensor)) is None:
                return None
            if tensor and array is not None:
                is_single = name == "k" or (name in _FLOATS and name != "scales")
                attributes[name] = array.item() if is_single else tuple(array.ravel().tolist())
        del call.inputs[1:]
    return [call] if _fits(call, opset) else None


def nodes_of(call: OnnxCall, opset: int, held: Mapping[str, Array], hold: Hold) -> list[NodeProto]:
    """The messages of a call in that opset, or an error that tells which one it needs."""
    calls = aged(call, opset, held.get, hold)
    if calls is None:
        later = (n for n in range(opset, NEWEST + 1) if aged(call, n, held.get, lambda _: "held"))
        remedy = f"It needs opset {first}." if (first := next(later, 0)) else "Nor has a later one."
        raise UnsupportedError(f"computes a {call.type} that opset {opset} does not have. {remedy}")
    return [to_node(each, opset) for each in calls]


def _fits(call: OnnxCall, opset: int) -> bool:
    """Whether the opset has the operator. Attributes that it lacks go, if they say nothing."""
    schema, newest = schema_of(call.type, opset), schema_of(call.type)
    if schema is None:
        return newest is None
    for name in call.attributes.keys() - schema.attributes.keys():
        if name in newest.attributes:
            value: Any = call.attributes.pop(name)
            default = newest.attributes[name].default_value
            neutral = default.i or default.f or default.s.decode() or 0
            if value != neutral and not (name == "dilations" and set(value) == {1}):
                return False
    return True


def _flattened(call: OnnxCall) -> list[OnnxCall]:
    (x,), (y,) = call.inputs, call.outputs
    shape, rows, result = (f"{y}/{part}" for part in ("shape", "rows", "result"))
    return [
        OnnxCall("Shape", [x], [shape]),
        OnnxCall("Flatten", [x], [rows], {"axis": call.attributes.get("axis", -1)}),
        replace(call, inputs=[rows], outputs=[result], attributes={"axis": 1}),
        OnnxCall("Reshape", [result, shape], [y]),
    ]
